// Package imagefile decodes JPEG, PNG, BMP, WebP and GIF files to upright pixels of a chosen size.
package imagefile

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

	"golang.org/x/image/webp"
)

// The largest image. At 8 bytes a pixel it still fits a 32-bit int.
const (
	maxPixels = 1 << 27
	maxSide   = 1<<16 - 1
)

const bufferSize = 32 << 10

// format is an image file format that can be decoded.
type format struct {
	name   string
	magic  string // '?' matches any byte
	config func(*io.SectionReader) (image.Config, error)
	decode func(*io.SectionReader) (image.Image, error)
	exif   func(*io.SectionReader) int64 // nil if it has no orientation
}

// formats is our own list, and not package image's registry, to which the program may have added anything.
var formats = []format{
	{"JPEG", "\xff\xd8\xff", buffered(jpeg.DecodeConfig), decodeJPEG, jpegExif},
	{"PNG", "\x89PNG\r\n\x1a\n", buffered(png.DecodeConfig), buffered(png.Decode), pngExif},
	{"WebP", "RIFF????WEBP", buffered(webp.DecodeConfig), buffered(webp.Decode), webpExif},
	{"BMP", "BM????\x00\x00\x00\x00", bmpConfig, decodeBMP, nil},
	{"GIF", "GIF8?a", buffered(gif.DecodeConfig), buffered(gif.Decode), nil},
}

// buffered makes a function of a file's content from one that reads it in order.
func buffered[T any](read func(io.Reader) (T, error)) func(*io.SectionReader) (T, error) {
	return func(content *io.SectionReader) (T, error) {
		return read(bufio.NewReaderSize(fromStart(content), int(min(content.Size(), bufferSize))))
	}
}

func fromStart(content *io.SectionReader) io.Reader {
	return io.NewSectionReader(content, 0, content.Size())
}

// formatOf returns the format that a file starts like, and whether there is one.
func formatOf(start []byte) (format, bool) {
	matches := func(want, got byte) bool { return want == '?' || want == got }
	for _, f := range formats {
		if len(start) >= len(f.magic) && slices.EqualFunc([]byte(f.magic), start[:len(f.magic)], matches) {
			return f, true
		}
	}
	return format{}, false
}

// Is reports whether a file starts like an image that can be decoded.
func Is(start []byte) bool {
	_, known := formatOf(start)
	return known
}

// Size is the shape of pixels: bytes [Height, Width, Channels], which are grey, RGB or RGBA.
type Size struct {
	Height, Width, Channels int
	// Fit says how an image of another aspect ratio gets that shape.
	Fit Fit
	// Padding is the grey of a letterbox's bars.
	Padding byte
}

// Bytes returns the length of the pixels.
func (s Size) Bytes() int { return s.Height * s.Width * s.Channels }

// File is an image whose header has been checked.
type File struct {
	format
	header  image.Config
	content *io.SectionReader
}

// Open reads an image's header.
func Open(content *io.SectionReader) (*File, error) {
	var start [12]byte
	n, err := content.ReadAt(start[:], 0)
	fileFormat, known := formatOf(start[:n])
	switch {
	case n == 0 && errors.Is(err, io.EOF):
		return nil, errors.New("the file is empty")
	case n == 0:
		return nil, err
	case !known && string(start[4:8]) == "ftyp":
		return nil, errors.New("it is a HEIC or AVIF image, whatever its name; convert it to JPEG or PNG")
	case !known:
		return nil, errors.New("it is not a JPEG, PNG, BMP, WebP or GIF image")
	}
	f := &File{format: fileFormat, content: content}
	f.header, err = f.config(content)
	if err != nil {
		return nil, f.damaged(err)
	}
	if err := f.checkSize(); err != nil {
		return nil, err
	}
	return f, nil
}

// checkSize refuses an image that is empty, or would take too much memory or time to decode.
func (f *File) checkSize() error {
	width, height := f.header.Width, f.header.Height
	if min(width, height) < 1 {
		return f.damaged(errors.New("it has no pixels"))
	}
	if max(width, height) > maxSide || f.pixels() > maxPixels {
		return fmt.Errorf("it has %d×%d pixels, over the limit of %d in all or %d a side",
			width, height, maxPixels, maxSide)
	}
	if f.name == "JPEG" && f.progressive() {
		if scans := f.countScans(); scans*f.pixels() > maxScanned {
			return fmt.Errorf("it has %d scans, over the limit of %d for its size; save it as a baseline JPEG",
				scans, maxScanned/f.pixels())
		}
	}
	return nil
}

func (f *File) pixels() int64 { return int64(f.header.Width) * int64(f.header.Height) }

func (f *File) damaged(err error) error {
	if f.name == "JPEG" {
		if form := f.rareForm(err); form != "" {
			return fmt.Errorf("it is a JPEG with %s, which is not supported; save it as a baseline JPEG or a PNG", form)
		}
	}
	return fmt.Errorf("cannot decode this %s image: %w", f.name, err)
}

// Memory returns an upper estimate of the bytes that Decode takes.
func (f *File) Memory() int64 {
	const decoderBytes = 128 << 10
	if f.name == "JPEG" {
		return decoderBytes + f.jpegBytes()
	}
	return decoderBytes + f.bytesPerPixel()*f.pixels()
}

func (f *File) bytesPerPixel() int64 {
	switch f.header.ColorModel {
	case color.RGBA64Model, color.NRGBA64Model, color.Gray16Model:
		return 20
	}
	return 8 // RGBA, and as much for interlacing or conversion
}

// Decode fills dst with the image, upright and resized. Without an alpha channel, what is transparent is white.
// If dst has room for two images, the second is resized without antialiasing.
func (f *File) Decode(dst []byte, size Size) error {
	decoded, err := f.decode(f.content)
	if err != nil {
		return f.damaged(err)
	}
	canvas := image.Rect(0, 0, f.header.Width, f.header.Height)
	render(dst, size, decoded, canvas, f.orientation(), f.name == "WebP")
	return nil
}
