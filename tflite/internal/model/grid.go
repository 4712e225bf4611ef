package model

import (
	"math"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// Grid is the real values that a quantized constant can be saved with, once it has some new values.
type Grid struct {
	values       []float32
	element      dtype.Type
	quantization *Quantization
	extents      []ir.Clamp
}

// NewGrid returns the grid that saving would fit to values, which it keeps.
func NewGrid(storage *Storage, values []float32) *Grid {
	stored := storage.Quantization
	g := &Grid{values: values, element: storage.Type, quantization: stored.Fit(values), extents: stored.Extents(values)}
	if stored.symmetric { // only the largest magnitude bears on the scale
		for channel, extent := range g.extents {
			largest := max(-extent.Min, extent.Max)
			g.extents[channel] = ir.Clamp{Min: -largest, Max: largest}
		}
	}
	return g
}

// Step is the distance between the values that the element at a row-major position can have.
func (g *Grid) Step(position int) float32 {
	return g.quantization.Scales[g.quantization.channelAt(position)]
}

// Round returns the grid's nearest value to an element plus an offset. A channel's extremes take no offset, and nothing
// passes them, so that saving fits the same grid to the results.
func (g *Grid) Round(position int, offset float32) float32 {
	channel := g.quantization.channelAt(position)
	x, extent := g.values[position], g.extents[channel]
	if extent == (ir.Clamp{}) { // the scale of a channel of zeros may be zero
		return 0
	}
	if x != extent.Min && x != extent.Max {
		x = min(max(x+offset, extent.Min), extent.Max)
	}
	scale := float64(g.quantization.Scales[channel])
	return float32(math.Round(float64(x)/scale) * scale)
}

// Store returns the nearest values on the grid, at the size that they have in a file.
func (g *Grid) Store(values []float32) *ir.Operand {
	storage := Storage{Type: g.element, Quantization: g.quantization, Count: len(values)}
	data := make([]byte, storage.Bytes())
	storage.Write(data, values)
	return &ir.Operand{Shape: ir.Shape{len(values)}, Stored: storage.Stored(data)}
}
