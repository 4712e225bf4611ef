package main

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
)

// photoFiles is a folder that gets one image for each sample, under the sample's own name.
type photoFiles struct {
	folder string
	paths  []string
}

// newPhotoFiles names the files, whose extension is .png or .jpg. It returns nil if folder is empty.
// It refuses to replace a file that hone did not make.
func newPhotoFiles(folder string, data dataset.Dataset, extension, dataPath string) (*photoFiles, error) {
	if folder == "" {
		return nil, nil
	}
	if err := checkPhotoFolder(folder, dataPath); err != nil {
		return nil, err
	}
	f := &photoFiles{folder: folder}
	taken := map[string]bool{}
	for sample := range data.Len() {
		stem := stemOf(data, sample)
		name := stem + extension
		for copies := 2; taken[strings.ToLower(name)]; copies++ { // as for a.jpg and a.png
			name = fmt.Sprintf("%s_%d%s", stem, copies, extension)
		}
		taken[strings.ToLower(name)] = true
		path := filepath.Join(folder, name)
		if exists(path) && !isOwnImage(path) {
			return nil, fmt.Errorf("writing %s would overwrite a file that hone did not make: choose another folder", path)
		}
		f.paths = append(f.paths, path)
	}
	return f, nil
}

// checkPhotoFolder refuses a path that is meant for a file, and a part of the data that holds the user's own files.
func checkPhotoFolder(folder, dataPath string) error {
	info, err := os.Stat(folder)
	namesImage := slices.Contains([]string{".png", ".jpg", ".jpeg"}, strings.ToLower(filepath.Ext(folder)))
	if err == nil && !info.IsDir() || err != nil && namesImage {
		return fmt.Errorf("%s names a file, but the images need a folder", folder)
	}
	if !atomicfile.Inside(filepath.Join(folder, "image"), dataPath) {
		return nil
	}
	entries, _ := os.ReadDir(folder) // it may be yet to be made
	isForeign := func(entry os.DirEntry) bool {
		return !entry.IsDir() && !isOwnImage(filepath.Join(folder, entry.Name()))
	}
	if slices.ContainsFunc(entries, isForeign) || !atomicfile.Inside(folder, dataPath) {
		return fmt.Errorf("writing images to %s would mix them with the data: choose another folder", folder)
	}
	return nil
}

// stemOf returns a photo's path within its data, with no extension and no leading images folder, or else its number.
func stemOf(data dataset.Dataset, sample int) string {
	named, isNamed := data.(dataset.Named)
	if _, arePhotos := data.(dataset.Placed); !isNamed || !arePhotos {
		return fmt.Sprint(sample)
	}
	name := filepath.FromSlash(named.Name(sample))
	if !filepath.IsLocal(name) {
		name = filepath.Base(name)
	}
	if first, rest, nested := strings.Cut(name, string(filepath.Separator)); nested && strings.EqualFold(first, "images") {
		name = rest
	}
	return strings.TrimSuffix(name, filepath.Ext(name))
}

// write saves a sample's image, whole or not at all.
func (f *photoFiles) write(sample int, picture image.Image) error {
	path := f.paths[sample]
	var encoded bytes.Buffer
	var err error
	if filepath.Ext(path) == ".png" {
		err = png.Encode(&encoded, picture)
	} else {
		err = jpeg.Encode(&encoded, picture, &jpeg.Options{Quality: 90})
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, signed(encoded.Bytes()))
}

// An image that hone has made says so in a comment, right after its header. A later run may replace only those.
const (
	pngHeaderBytes, jpegHeaderBytes = 33, 2
	// pngComment is a tEXt chunk with its length and checksum, and jpegComment a COM segment.
	pngComment  = "\x00\x00\x00\x0dtEXtSoftware\x00hone\x41\x10\x27\x84"
	jpegComment = "\xff\xfe\x00\x06hone"
)

// signed returns an encoded PNG or JPEG with the comment.
func signed(encoded []byte) []byte {
	at, comment := commentFor(encoded)
	return slices.Insert(encoded, at, []byte(comment)...)
}

func commentFor(encoded []byte) (at int, comment string) {
	if bytes.HasPrefix(encoded, []byte("\x89PNG")) {
		return pngHeaderBytes, pngComment
	}
	return jpegHeaderBytes, jpegComment
}

func isOwnImage(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, pngHeaderBytes+len(pngComment))
	if _, err := io.ReadFull(file, start); err != nil {
		return false
	}
	at, comment := commentFor(start)
	return bytes.HasPrefix(start[at:], []byte(comment))
}

// photoOf returns a sample's upright photo, to draw on.
func photoOf(data dataset.Dataset, sample int) (*image.RGBA, error) {
	photos, ok := data.(dataset.Placed)
	if !ok {
		return nil, fmt.Errorf("%w: --annotate is for photos, and the data has none", hone.ErrConfig)
	}
	return photos.Photo(sample)
}
