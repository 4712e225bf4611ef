package boxfile

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

type vocFile struct {
	XMLName xml.Name
	File    string `xml:"filename"`
	Width   string `xml:"size>width"`
	Height  string `xml:"size>height"`
	Objects []struct {
		Name string `xml:"name"`
		Box  *struct {
			X1 string `xml:"xmin"`
			Y1 string `xml:"ymin"`
			X2 string `xml:"xmax"`
			Y2 string `xml:"ymax"`
		} `xml:"bndbox"`
	} `xml:"object"`
}

var declaresLatin1 = regexp.MustCompile(`(?i)^<\?xml[^>]*encoding=.iso-8859-1\b`)

// fromLatin1 does without package charmap, whose tables would add 100 KB to every program.
func fromLatin1(text []byte) (decoded []byte) {
	for _, b := range text {
		decoded = utf8.AppendRune(decoded, rune(b))
	}
	return decoded
}

// ParseVOC reads a Pascal VOC file. The corners are taken as they stand: tools differ in whether they count from 0
// or 1, and do not say. An object's parts are left out, and a difficult object is like any other.
func ParseVOC(r io.Reader) (Photo, error) {
	text, err := readSmall(r)
	if err != nil {
		return Photo{}, err
	}
	if declaresLatin1.Match(text) {
		text = fromLatin1(text)
	}
	text = bytes.ToValidUTF8(text, []byte(string(utf8.RuneError))) // a folder's name may be in any code page
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.Strict = false // scripts leave the & of a path as it is
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	var file vocFile
	err = decoder.Decode(&file)
	root := file.XMLName.Local
	switch {
	case root != "" && !strings.EqualFold(root, "annotation"):
		return Photo{}, ErrOtherFormat
	case errors.Is(err, io.EOF):
		return Photo{}, errors.New("it holds no XML")
	case err != nil:
		return Photo{}, err
	}
	photo := Photo{File: withSlashes(file.File)}
	photo.Width, _ = parseDecimal(file.Width) // a size that is no number is not stated
	photo.Height, _ = parseDecimal(file.Height)
	for i, object := range file.Objects {
		name := strings.TrimSpace(object.Name)
		switch {
		case name == "":
			return photo, fmt.Errorf("object %d has no name", i+1)
		case strings.ContainsRune(name, utf8.RuneError):
			return photo, fmt.Errorf("the name of object %d is not in UTF-8: save the file in that encoding", i+1)
		case object.Box == nil:
			return photo, fmt.Errorf("object %d (%.60q) has no bndbox", i+1, name)
		}
		var corners [4]float64
		for j, corner := range []string{object.Box.X1, object.Box.Y1, object.Box.X2, object.Box.Y2} {
			corners[j], err = parseDecimal(corner)
			if err != nil {
				return photo, fmt.Errorf("object %d (%.60q) has the corner %.20q, which is no number", i+1, name, corner)
			}
		}
		if err := photo.Add(Bounding(name, corners[:])); err != nil {
			return photo, err
		}
	}
	return photo, nil
}

// parseDecimal reads a number whose decimal mark is a point or a comma.
func parseDecimal(text string) (float64, error) {
	return strconv.ParseFloat(strings.Replace(strings.TrimSpace(text), ",", ".", 1), 64)
}

func withSlashes(path string) string { return strings.ReplaceAll(strings.TrimSpace(path), `\`, "/") }
