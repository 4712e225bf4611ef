package dtype_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dtype"
)

func TestElementsHaveTheirStandardBytes(t *testing.T) {
	for _, c := range []struct {
		name   string
		values []float64
		bytes  []byte
	}{
		{"bool", []float64{1, 0}, []byte{1, 0}},
		{"int4", []float64{-8, 7, -1}, []byte{0x78, 0x0f}},
		{"int8", []float64{-128, 127}, []byte{0x80, 0x7f}},
		{"uint8", []float64{255, 1}, []byte{0xff, 1}},
		{"int16", []float64{-2, 258}, []byte{0xfe, 0xff, 2, 1}},
		{"uint16", []float64{65534}, []byte{0xfe, 0xff}},
		{"int32", []float64{-2}, []byte{0xfe, 0xff, 0xff, 0xff}},
		{"uint32", []float64{1 << 31}, []byte{0, 0, 0, 0x80}},
		{"int64", []float64{-1 << 40}, []byte{0, 0, 0, 0, 0, 0xff, 0xff, 0xff}},
		{"uint64", []float64{1 << 40}, []byte{0, 0, 0, 0, 0, 1, 0, 0}},
		{"float16", []float64{1, -65504}, []byte{0, 0x3c, 0xff, 0xfb}},
		{"bfloat16", []float64{-1.5}, []byte{0xc0, 0xbf}},
		{"float32", []float64{-1.5}, []byte{0, 0, 0xc0, 0xbf}},
		{"float64", []float64{-1.5}, []byte{0, 0, 0, 0, 0, 0, 0xf8, 0xbf}},
	} {
		t.Run(c.name, func(t *testing.T) {
			elements, known := dtype.Named(c.name)
			require.True(t, known)
			require.Equal(t, c.name, elements.String())
			data := make([]byte, elements.Bytes(len(c.values)))
			for i, value := range c.values {
				elements.Put(data, i, value)
			}
			require.Equal(t, c.bytes, data)
			for i, value := range c.values {
				require.Equal(t, value, elements.Get(data, i))
			}
		})
	}
	_, known := dtype.Named("complex64")
	require.False(t, known)
}

func TestPuttingANibbleKeepsItsNeighbour(t *testing.T) {
	data := []byte{0xff, 0xff}
	dtype.Int4.Put(data, 0, 2)
	dtype.Int4.Put(data, 3, 5)
	require.Equal(t, []byte{0xf2, 0x5f}, data)
}

func TestViewsShareMemory(t *testing.T) {
	floats := []float32{0, 0}
	bytes := dtype.AsBytes(floats)
	dtype.Float32.Put(bytes, 1, 3)
	require.Equal(t, []float32{0, 3}, floats)
	require.Equal(t, []float32{0}, dtype.View[float32](bytes[:7]))
	require.Nil(t, dtype.View[float32](nil))
}
