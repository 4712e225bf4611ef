package imagefile

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/jpeg"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pixelsOf decodes a file to RGB at its own size.
func pixelsOf(content []byte) ([]byte, error) {
	file, err := Open(io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
	if err != nil {
		return nil, err
	}
	size := Size{Height: file.header.Height, Width: file.header.Width, Channels: 3}
	pixels := make([]byte, size.Bytes())
	return pixels, file.Decode(pixels, size)
}

// baselineJPEG returns a busy image, so that its coded data is long.
func baselineJPEG(t *testing.T) []byte {
	picture := image.NewRGBA(image.Rect(0, 0, 45, 37))
	for i := range 45 * 37 {
		picture.Set(i%45, i/45, color.RGBA{byte(i * i), byte(i * 37), byte(i), 255})
	}
	var file bytes.Buffer
	require.NoError(t, jpeg.Encode(&file, picture, nil))
	return file.Bytes()
}

func progressiveJPEG(t *testing.T) []byte {
	content, err := os.ReadFile("../../testdata/progressive.jpg")
	require.NoError(t, err)
	return content
}

func withoutTables(content []byte) []byte {
	start, end := bytes.Index(content, []byte{0xff, tablesMarker}), bytes.Index(content, []byte{0xff, scanMarker})
	return slices.Concat(content[:start], content[end:])
}

func TestJPEGsThatLackTablesOrAnEnd(t *testing.T) {
	baseline, progressive := baselineJPEG(t), progressiveJPEG(t)
	for _, c := range []struct{ whole, stored []byte }{
		{baseline, baseline}, {baseline, withoutTables(baseline)}, {progressive, progressive},
	} {
		want, err := pixelsOf(c.whole)
		require.NoError(t, err)
		for _, end := range []string{
			"\xff\xd9", "", "\xff", "\xff\xff\xff", "trailer", "\x00\x01\xff\x12\xff\xda\x00", "\xff\xd9\xff\xc4",
			string(make([]byte, 3*bufferSize)), string(baseline),
		} {
			got, err := pixelsOf(slices.Concat(c.stored[:len(c.stored)-2], []byte(end)))
			require.NoError(t, err, "%.20q", end)
			require.Equal(t, want, got, "%.20q", end)
		}
	}
}

func TestJPEGsThatAreCutShort(t *testing.T) {
	baseline := baselineJPEG(t)
	for _, content := range [][]byte{baseline, withoutTables(baseline), progressiveJPEG(t)} {
		for size := 3; size < len(content)-2; size++ {
			_, err := pixelsOf(content[:size])
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, "%d of %d bytes", size, len(content))
		}
	}
	_, err := pixelsOf(slices.Concat(baseline[:len(baseline)-200], make([]byte, 5000)))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestRareJPEGsAreNamed(t *testing.T) {
	// withFrame changes one byte of the frame's segment, counted from its marker.
	withFrame := func(offset int, value byte) []byte {
		content := baselineJPEG(t)
		content[bytes.Index(content, []byte{0xff, baselineFrame})+1+offset] = value
		return content
	}
	progressive := progressiveJPEG(t)
	restarts := []byte{0xff, restartsMarker, 0, 4, 0, 1}
	for want, content := range map[string][]byte{
		"arithmetic coding":          withFrame(0, arithmeticFrame),
		"lossless coding":            withFrame(0, losslessFrame),
		"more than 8 bits":           withFrame(3, 12),
		"unusual chroma subsampling": withFrame(13, 0x21),
		"restart markers":            slices.Concat(progressive[:2], restarts, progressive[2:]),
	} {
		_, err := pixelsOf(content)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "save it as a baseline JPEG")
	}
}

// bitmap returns a BMP that is one pixel wide. rows has one pixel and its padding in each value.
func bitmap(infoSize, height int32, depth uint16, compression uint32, masks []uint32, rows ...uint32) []byte {
	start := max(14+infoSize, 54+4*int32(len(masks)))
	file := []byte("BM")
	for _, value := range []any{
		[]int32{0, 0, start, infoSize, 1, height}, []uint16{1, depth}, compression, [5]uint32{}, masks,
		make([]byte, int(start)-54-4*len(masks)), rows,
	} {
		file, _ = binary.Append(file, binary.LittleEndian, value)
	}
	return file
}

func TestBMPsOfBitFields(t *testing.T) {
	rgb565 := []uint32{0xf800, 0x7e0, 0x1f}
	want := []byte{255, 0, 0, 0, 255, 255}
	for name, content := range map[string][]byte{
		"565, top first":    bitmap(40, -2, 16, 3, rgb565, 0xf800, 0x7ff),
		"565, bottom first": bitmap(40, 2, 16, 3, rgb565, 0x7ff, 0xf800),
		"565, OpenMV":       bitmap(56, -2, 16, 3, rgb565, 0xf800, 0x7ff),
		"565, GIMP":         bitmap(124, 2, 16, 3, rgb565, 0x7ff, 0xf800),
		"555":               bitmap(40, -2, 16, 0, nil, 0x7c00, 0x3ff),
		"4444":              bitmap(56, -2, 16, 3, []uint32{0xf00, 0xf0, 0xf, 0xf000}, 0xff00, 0xf0ff),
		"RGBX":              bitmap(40, -2, 32, 3, []uint32{0xff000000, 0xff0000, 0xff00}, 0xff000000, 0xffff00),
	} {
		got, err := pixelsOf(content)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
		_, err = pixelsOf(content[:len(content)-3])
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF, name)
	}
	grey, err := pixelsOf(bitmap(40, 1, 16, 3, rgb565, 0x8410))
	require.NoError(t, err)
	require.Equal(t, []byte{131, 129, 131}, grey)

	_, err = pixelsOf(bitmap(40, 1, 8, 1, nil, 0))
	require.ErrorContains(t, err, "it is compressed")
	_, err = pixelsOf(bitmap(40, 1, 16, 3, []uint32{0, 0, 0}, 0))
	require.ErrorContains(t, err, "leave a colour out")
}
