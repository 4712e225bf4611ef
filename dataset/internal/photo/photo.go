// Package photo decodes JPEG, PNG, BMP, WebP and GIF files to upright pixels of a chosen size.
package photo

import (
	"bufio"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"slices"

	"golang.org/x/image/bmp"
	"golang.org/x/image/webp"
)

// The largest photo. At 8 bytes a pixel it still fits a 32-bit int.
const (
	maxPixels = 1 << 27
	maxSide   = 1<<16 - 1
)

// maxScanned bounds a progressive JPEG's pixels times its scans, each of which can take a few bytes and visits them all.
const maxScanned = 1 << 33

const scanMarker = 0xda

type format struct {
	name   string
	magic  string // '?' matches any byte
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
	exif   func(*io.SectionReader) int64 // nil if it has no orientation
}

// formats is ours, not package image's register, to which the program may have added anything.
var formats = []format{
	{"JPEG", "\xff\xd8\xff", jpeg.DecodeConfig, jpeg.Decode, jpegExif},
	{"PNG", "\x89PNG\r\n\x1a\n", png.DecodeConfig, png.Decode, pngExif},
	{"WebP", "RIFF????WEBP", webp.DecodeConfig, webp.Decode, webpExif},
	{"BMP", "BM????\x00\x00\x00\x00", bmp.DecodeConfig, bmp.Decode, nil},
	{"GIF", "GIF8?a", gif.DecodeConfig, gif.Decode, nil},
}

func formatOf(start []byte) int {
	return slices.IndexFunc(formats, func(f format) bool {
		return slices.EqualFunc([]byte(f.magic), start[:min(len(start), len(f.magic))],
			func(want, got byte) bool { return want == '?' || want == got })
	})
}

// Is reports whether a file starts like a photo that can be decoded.
func Is(start []byte) bool { return formatOf(start) >= 0 }

// Size is the shape of pixels: bytes [Height, Width, Channels], which are grey, RGB or RGBA.
type Size struct{ Height, Width, Channels int }

// Bytes returns the length of the pixels.
func (s Size) Bytes() int { return s.Height * s.Width * s.Channels }

// File is a photo whose header has been checked.
type File struct {
	format
	header  image.Config
	content *io.SectionReader
}

// Open reads a photo's header.
func Open(content *io.SectionReader) (*File, error) {
	var start [12]byte
	n, err := content.ReadAt(start[:], 0)
	i := formatOf(start[:n])
	switch {
	case n == 0 && errors.Is(err, io.EOF):
		return nil, errors.New("the file is empty")
	case n == 0:
		return nil, err
	case i < 0 && string(start[4:8]) == "ftyp":
		return nil, errors.New("it is a HEIC or AVIF photo, whatever its name; convert it to JPEG or PNG")
	case i < 0:
		return nil, errors.New("it is not a JPEG, PNG, BMP, WebP or GIF photo")
	}
	f := &File{format: formats[i], content: content}
	if f.header, err = f.config(bufio.NewReader(f.reader())); err != nil {
		return nil, f.damaged(err)
	}
	width, height := f.header.Width, f.header.Height
	if min(width, height) < 1 {
		return nil, f.damaged(errors.New("it has no pixels"))
	}
	if max(width, height) > maxSide || f.pixels() > maxPixels {
		return nil, fmt.Errorf("it has %d×%d pixels, over the limit of %d in all or %d a side", width, height, maxPixels, maxSide)
	}
	if f.name == "JPEG" && f.progressive() {
		if scans := f.scans(); scans*f.pixels() > maxScanned {
			return nil, fmt.Errorf("it has %d scans, over the limit of %d for its size; save it as a baseline JPEG", scans, maxScanned/f.pixels())
		}
	}
	return f, nil
}

// scans counts a JPEG's from above: metadata may hold the marker by chance. Decoding reports a failure to read.
func (f *File) scans() (count int64) {
	for r := bufio.NewReader(f.reader()); ; {
		if _, err := r.ReadSlice(0xff); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return count
		} else if next, _ := r.Peek(1); err == nil && len(next) == 1 && next[0] == scanMarker {
			count++
		}
	}
}

func (f *File) reader() *io.SectionReader { return io.NewSectionReader(f.content, 0, f.content.Size()) }

func (f *File) pixels() int64 { return int64(f.header.Width) * int64(f.header.Height) }

func (f *File) damaged(err error) error {
	return fmt.Errorf("cannot decode this %s photo: %w", f.name, err)
}

// Memory estimates from above the bytes that Decode takes.
func (f *File) Memory() int64 {
	const decoder = 128 << 10
	perPixel := int64(8) // RGBA, and as much for interlacing or conversion
	switch model := f.header.ColorModel; {
	case f.name == "JPEG":
		planes := int64(4)
		switch model {
		case color.GrayModel:
			perPixel, planes = 1, 1
		case color.YCbCrModel:
			perPixel, planes = 3, 3
		default:
			perPixel = 12
		}
		if f.progressive() {
			perPixel += 4 * planes // every coefficient is kept, as an int32
		}
	case model == color.RGBA64Model || model == color.NRGBA64Model || model == color.Gray16Model:
		perPixel = 20
	}
	return decoder + perPixel*f.pixels()
}

// progressive reports whether a JPEG's segments lead to anything but a sequential frame.
func (f *File) progressive() bool {
	const baseline, extended = 0xc0, 0xc1
	for marker := range jpegSegments(f.content) {
		if marker == baseline || marker == extended {
			return false
		}
	}
	return true
}

// Decode fills dst with the photo, upright and stretched to size. Without an alpha channel, what
// is transparent is white.
func (f *File) Decode(dst []byte, size Size) error {
	decoded, err := f.decode(bufio.NewReaderSize(f.reader(), 32<<10))
	if _, malformed := errors.AsType[jpeg.FormatError](err); malformed && f.progressive() {
		// image/jpeg miscounts the restart intervals of some valid progressive files.
		err = fmt.Errorf("%w; if it opens elsewhere, save it as a baseline JPEG", err)
	}
	if err != nil {
		return f.damaged(err)
	}
	canvas := image.Rect(0, 0, f.header.Width, f.header.Height)
	render(dst, size, decoded, canvas, f.orientation(), f.name == "WebP")
	return nil
}
