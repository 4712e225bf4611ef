package tflite

import (
	"fmt"
	"math"

	"github.com/hone/hone/ir"
)

var signalOps = map[string]opRow{
	"RFFT2D": row(2, 2, pins, fourier).noted(fmt.Sprintf("A matrix product, for lengths up to %d", maxFourier)),
	"REAL":   row(1, 1, pins, func(c *call) id { return c.complex().id }),
	"IMAG":   row(1, 1, pins, func(c *call) id { return c.complex().imaginary }),
	"COMPLEX_ABS": row(1, 1, pins, func(c *call) id {
		return c.Apply(ir.Sqrt, c.Apply(ir.Add, c.Square(c.complex().id), c.Square(c.complex().imaginary)))
	}),
}

const maxFourier = 4096

func (c *call) complex() value {
	require(c.value(0).imaginary != ir.None, "%v is not complex", c.op.inputs[0])
	return c.in[0]
}

func fourier(c *call) id {
	x, lengths, rank := c.x(0), checked(c.list(1, 2)), len(c.shape(0))
	require(rank >= 2 && max(lengths[0], lengths[1]) <= maxFourier, "it cannot transform shape %v at lengths %v", c.shape(0), lengths)
	// Zeros that pad the input add nothing, so the matrices leave them out.
	rows, columns := min(c.shape(0)[rank-2], lengths[0]), min(c.shape(0)[rank-1], lengths[1])
	x = c.Slice(c.Slice(x, rank-2, 0, rows), rank-1, 0, columns)
	cos, sin := c.wave(lengths[1]/2+1, columns, lengths[1])
	re, im := c.Apply(ir.FullyConnected{KeepDims: true}, x, cos), c.Apply(ir.FullyConnected{KeepDims: true}, x, sin)
	if lengths[0] > 1 {
		cos, sin = c.wave(lengths[0], rows, lengths[0])
		product := func(a, b id) id { return c.Apply(ir.MatMul{}, a, b) }
		re, im = c.Apply(ir.Sub, product(cos, re), product(sin, im)), c.Apply(ir.Add, product(cos, im), product(sin, re))
	}
	return c.hand([]value{{id: re, imaginary: im}})
}

// wave returns the real and imaginary parts of exp(-2 pi i * frequency * time / length).
func (c *call) wave(frequencies, times, length int) (cos, sin id) {
	key := [3]int{frequencies, times, length}
	parts, known := c.waves[key]
	if known {
		return parts[0], parts[1]
	}
	c.allot(2, max(frequencies*times, length))
	var turn [2][]float32
	for step := range length {
		s, k := math.Sincos(-2 * math.Pi * float64(step) / float64(length))
		turn[0], turn[1] = append(turn[0], float32(k)), append(turn[1], float32(s))
	}
	for part := range parts {
		values := make([]float32, frequencies*times)
		for i := range values {
			values[i] = turn[part][i/times*(i%times)%length]
		}
		parts[part] = c.Constant(ir.Shape{frequencies, times}, values)
	}
	check(c.Err())
	c.waves[key] = parts
	return parts[0], parts[1]
}
