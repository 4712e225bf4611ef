package wav

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func join(parts ...any) (file []byte) {
	for _, part := range parts {
		if text, ok := part.(string); ok {
			part = []byte(text)
		}
		file, _ = binary.Append(file, le, part)
	}
	return file
}

// monoFormat returns the format chunk of one channel at 8 kHz.
func monoFormat(tag, valueSize, bits uint16) []byte {
	return join("fmt ", uint32(16), tag, uint16(1), uint32(8000), 8000*uint32(valueSize), valueSize, bits)
}

func valuesOf(content []byte) ([]float32, error) {
	file, err := Open(io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
	if err != nil {
		return nil, err
	}
	values := make([]float32, file.frames)
	return values, new(Resampler).Read(values, file, Mix, 8000, 0)
}

func TestSizesThatHeadersState(t *testing.T) {
	const size, unknown = 400, uint32(math.MaxUint32)
	format, audio := monoFormat(pcm, 2, 16), join(slices.Repeat([]int16{1 << 14, -1 << 13}, size/4))
	riff := func(whole, data uint32, chunks ...any) []byte {
		return join("RIFF", whole, "WAVE", format, join(chunks...), "data", data, audio)
	}
	rf64 := func(magic string, whole, data uint64) []byte {
		return join(magic, unknown, "WAVEds64", uint32(28), whole, data, [12]byte{}, format, "data", unknown, audio)
	}
	for name, content := range map[string][]byte{
		"the file's size":        riff(size+80, size+44),
		"the RIFF chunk's size":  riff(size+72, size+36),
		"with a long header":     riff(size+296, size+152, "JUNK", uint32(100), [100]byte{}),
		"only the file's right":  riff(size+36, 2*size),
		"never filled in":        riff(36, 0),
		"from a pipe":            riff(unknown, unknown),
		"RF64 and a later chunk": join(rf64("RF64", size+84, size), "LIST", uint32(4), "INFO"),
		"RF64 from a pipe":       rf64("RF64", 0, 0),
		"RF64 of unknown size":   rf64("RF64", math.MaxUint64, math.MaxUint64),
		"BW64":                   rf64("BW64", size+72, size),
	} {
		values, err := valuesOf(content)
		require.NoError(t, err, name)
		assert.Equal(t, slices.Repeat([]float32{0.5, -0.25}, size/4), values, name)
	}
	for _, whole := range [][]byte{riff(size+36, size), riff(size+80, size+44), rf64("RF64", size+72, size)} {
		for _, lost := range []int{1, 46, size / 2} {
			_, err := valuesOf(whole[:len(whole)-lost])
			assert.ErrorContains(t, err, "cut short")
		}
	}
	_, err := valuesOf(rf64("RF64", 5<<30, 5<<30))
	require.ErrorContains(t, err, "cut short")
}

func TestTwentyFourBitsInFourBytes(t *testing.T) {
	const step, silence = 1.0 / (1 << 23), 10_000
	for name, c := range map[string]struct {
		stored []int32
		want   []float32
	}{
		"low, with the sign":    {[]int32{1<<22 + 1, -1 << 21}, []float32{0.5 + step, -0.25}},
		"low, without the sign": {[]int32{1<<22 + 1, 0xe00000}, []float32{0.5 + step, -0.25}},
		"low, from 16 bits":     {[]int32{1 << 22, -1 << 21}, []float32{0.5, -0.25}},
		"high":                  {[]int32{1<<30 + 1<<8, -1 << 29}, []float32{0.5 + step, -0.25}},
	} {
		audio := join(make([]int32, silence), c.stored)
		size := uint32(len(audio))
		values, err := valuesOf(join("RIFF", size+36, "WAVE", monoFormat(pcm, 4, 24), "data", size, audio))
		require.NoError(t, err, name)
		assert.Equal(t, c.want, values[silence:], name)
	}
}

func TestOtherFormsAreNamed(t *testing.T) {
	for want, content := range map[string][]byte{
		"IMA ADPCM": join("RIFF", uint32(28), "WAVE", monoFormat(0x11, 256, 4)),
		"but MP3":   join("ID3"),
		"but MP4":   join(uint32(0), "ftypM4A "),
		"but WebM":  join("\x1a\x45\xdf\xa3"),
	} {
		_, err := valuesOf(content)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "convert it")
	}
}
