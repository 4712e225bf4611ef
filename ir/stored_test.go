package ir_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

func TestStoredConstantsDecodeFromAnyPosition(t *testing.T) {
	// Each is a matrix of 2 rows of 4.
	oneToEight := []byte{1, 2, 3, 4, 5, 6, 7, 8}
	for _, c := range []struct {
		name   string
		stored ir.Stored
		want   []float32
	}{
		{"by row", ir.Stored{
			Type: dtype.Int8, Bytes: oneToEight, Quantization: &ir.Quantization{Scales: []float32{1, -2}, Run: 4},
		}, []float32{1, 2, 3, 4, -10, -12, -14, -16}},
		{"by column", ir.Stored{
			Type: dtype.Uint8, Bytes: oneToEight,
			Quantization: &ir.Quantization{Scales: []float32{1, 2, 3, 4}, Run: 1, ZeroPoints: []int32{0, 0, 0, 8}},
		}, []float32{1, 4, 9, -16, 5, 12, 21, 0}},
		{"in blocks", ir.Stored{
			Type: dtype.Int4, Bytes: []byte{0x21, 0xf1, 0x78, 0x10},
			Quantization: &ir.Quantization{Scales: []float32{1, 2, 3, 4}, Run: 2},
		}, []float32{1, 2, 2, -2, -24, 21, 0, 4}},
	} {
		t.Run(c.name, func(t *testing.T) {
			operand := ir.Operand{Shape: ir.Shape{2, 4}, Stored: &c.stored}
			require.Equal(t, c.want, operand.Values())
			for from := range c.want {
				rest := make([]float32, len(c.want)-from)
				c.stored.Decode(rest, from)
				require.Equal(t, c.want[from:], rest)
			}
		})
	}
}
