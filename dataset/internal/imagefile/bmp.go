package imagefile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"io"
	"math/bits"

	"golang.org/x/image/bmp"
)

// This file reads the BMPs whose pixels are bit fields, such as a camera board's RGB565. Package bmp reads the rest.

// bitFields is the header of such a file.
type bitFields struct {
	width, height int
	topDown       bool
	// start is the offset of the pixels, and pixelSize is 2 or 4 bytes.
	start     int64
	pixelSize int
	// masks picks red, green, blue and alpha from a pixel. Without the last, the image is opaque.
	masks [4]uint32
}

// bitFieldsOf returns a file's header, and whether its pixels are bit fields.
func bitFieldsOf(content *io.SectionReader) (bitFields, bool) {
	const (
		uncompressed, colourMasks, alphaMasks = 0, 3, 6
		infoSize, infoSizeWithAlpha           = 40, 56
	)
	le := binary.LittleEndian
	header := bytesAt(content, 0, 70)
	info := le.Uint32(header[14:])
	depth := le.Uint16(header[28:])
	compression := le.Uint32(header[30:])
	height := int(int32(le.Uint32(header[22:])))
	b := bitFields{
		width:     int(int32(le.Uint32(header[18:]))),
		height:    max(height, -height),
		topDown:   height < 0,
		start:     int64(le.Uint32(header[10:])),
		pixelSize: int(depth / 8),
	}
	switch {
	case info < infoSize || depth != 16 && depth != 32:
		return b, false
	case compression == uncompressed:
		b.masks = [4]uint32{0x7c00, 0x3e0, 0x1f}
		return b, depth == 16
	}
	for i := range b.masks {
		b.masks[i] = le.Uint32(header[54+4*i:])
	}
	if info < infoSizeWithAlpha && compression != alphaMasks {
		b.masks[3] = 0
	}
	return b, compression == colourMasks || compression == alphaMasks
}

func bmpConfig(content *io.SectionReader) (image.Config, error) {
	if b, ok := bitFieldsOf(content); ok {
		return image.Config{ColorModel: color.NRGBAModel, Width: b.width, Height: b.height}, nil
	}
	config, err := buffered(bmp.DecodeConfig)(content)
	if errors.Is(err, bmp.ErrUnsupported) {
		return config, errors.New("it is compressed, or has a rare kind of header; save it as a PNG or a 24-bit BMP")
	}
	return config, err
}

func decodeBMP(content *io.SectionReader) (image.Image, error) {
	if b, ok := bitFieldsOf(content); ok {
		return b.decode(content)
	}
	return buffered(bmp.Decode)(content)
}

func (b bitFields) decode(content *io.SectionReader) (image.Image, error) {
	if min(b.masks[0], b.masks[1], b.masks[2]) == 0 {
		return nil, fmt.Errorf("its colour masks %#x leave a colour out", b.masks[:3])
	}
	stride := (b.width*b.pixelSize + 3) &^ 3
	size := int64(stride) * int64(b.height)
	if b.start+size > content.Size() {
		return nil, io.ErrUnexpectedEOF
	}
	rows := bufio.NewReaderSize(io.NewSectionReader(content, b.start, size), bufferSize)
	decoded := image.NewNRGBA(image.Rect(0, 0, b.width, b.height))
	row := make([]byte, stride+2) // each pixel is read as 4 bytes
	for i := range b.height {
		if _, err := io.ReadFull(rows, row[:stride]); err != nil {
			return nil, err
		}
		y := b.height - 1 - i
		if b.topDown {
			y = i
		}
		for x := range b.width {
			pixel := binary.LittleEndian.Uint32(row[x*b.pixelSize:])
			for channel, mask := range b.masks {
				decoded.Pix[y*decoded.Stride+4*x+channel] = level(pixel, mask)
			}
		}
	}
	return decoded, nil
}

// level scales one field of a pixel to a byte, rounding down as Pillow does. An absent field is full.
func level(pixel, mask uint32) byte {
	if mask == 0 {
		return 255
	}
	shift := bits.TrailingZeros32(mask)
	value, highest := uint64(pixel&mask>>shift), uint64(mask>>shift)
	return byte(255 * value / highest)
}
