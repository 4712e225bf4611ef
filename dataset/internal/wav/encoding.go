package wav

import (
	"fmt"
	"io"
	"math"
	"slices"
)

// encoding is how a value is stored: a format tag, and a size in bytes.
type encoding struct {
	tag       uint16
	valueSize int
}

// The format tags.
const (
	pcm   = 1
	float = 3
	aLaw  = 6
	muLaw = 7

	// extensible says that the real tag comes later in the format chunk.
	extensible = 0xfffe
)

// compressions names the tags of the usual encodings that have no decoder.
var compressions = map[uint16]string{2: "Microsoft ADPCM", 0x11: "IMA ADPCM", 0x31: "GSM", 0x50: "MPEG", 0x55: "MP3"}

// unsupported is the error for an encoding that has no decoder.
func unsupported(tag uint16, bits int) error {
	name := fmt.Sprintf("format %#x, %d bits", tag, bits)
	if compression, known := compressions[tag]; known {
		name = compression + ": " + name
	}
	return fmt.Errorf("its encoding (%s) is not supported; convert it to PCM, as with: %s", name, conversion)
}

// decoders scale the first value of their bytes to run from -1 to 1.
var decoders = map[encoding]func([]byte) float32{
	{pcm, 1}:   func(b []byte) float32 { return (float32(b[0]) - 128) / (1 << 7) },
	{pcm, 2}:   func(b []byte) float32 { return float32(int16(le.Uint16(b))) / (1 << 15) },
	{pcm, 3}:   func(b []byte) float32 { return float32(int32(int8(b[2]))<<16|int32(le.Uint16(b))) / (1 << 23) },
	{pcm, 4}:   func(b []byte) float32 { return float32(int32(le.Uint32(b))) / (1 << 31) },
	{float, 4}: func(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) },
	{float, 8}: func(b []byte) float32 { return float32(math.Float64frombits(le.Uint64(b))) },
	{aLaw, 1}:  decodeALaw,
	{muLaw, 1}: decodeMuLaw,
}

// paddedDecoder returns the decoder for 24 bits in each 4 bytes. arecord fills the low three, and other recorders the
// high three, under the same header. Only the values show which: in the second case every low byte is zero, and the
// high byte is more than a sign.
func paddedDecoder(data *io.SectionReader) (func([]byte) float32, error) {
	inLowBytes, inHighBytes := decoders[encoding{pcm, 3}], decoders[encoding{pcm, 4}]
	buffer := make([]byte, 32<<10)
	size := data.Size() &^ 3
	for offset := int64(0); offset < size; offset += int64(len(buffer)) {
		block := buffer[:min(size-offset, int64(len(buffer)))]
		if _, err := data.ReadAt(block, offset); err != nil {
			return nil, err
		}
		usesHighByte := false
		for value := range slices.Chunk(block, 4) {
			if value[0] != 0 {
				return inLowBytes, nil
			}
			usesHighByte = usesHighByte || value[3] != 0 && value[3] != 0xff
		}
		if usesHighByte {
			return inHighBytes, nil
		}
	}
	return inLowBytes, nil
}

// decodeALaw decodes G.711's A-law: a sign, 3 bits of exponent and 4 of fraction, with every other bit inverted.
func decodeALaw(b []byte) float32 {
	code := int(b[0] ^ 0x55)
	magnitude := code&15<<4 + 8
	if exponent := code >> 4 & 7; exponent > 0 {
		magnitude = (magnitude + 256) << (exponent - 1)
	}
	return signed(magnitude, b[0])
}

// decodeMuLaw decodes G.711's mu-law: a sign, 3 bits of exponent and 4 of fraction, all inverted.
func decodeMuLaw(b []byte) float32 {
	const bias = 132
	code := int(^b[0])
	exponent, fraction := code>>4&7, code&15
	return signed((fraction<<3+bias)<<exponent-bias, b[0])
}

func signed(magnitude int, stored byte) float32 {
	if stored < 0x80 {
		magnitude = -magnitude
	}
	return float32(magnitude) / (1 << 15)
}
