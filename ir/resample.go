package ir

import (
	"fmt"
	"math"
	"sort"
)

// Tap adds Weight times the input's element From to the output's element To.
type Tap struct {
	To, From int
	Weight   float32
}

// Resample is a fixed sparse linear map along one axis, which gets length Size. It reverses, mirrors, strides
// and resizes, and its gradient is another Resample.
type Resample struct {
	Axis, Size int
	// Taps are in order of To. An element with none is zero.
	Taps []Tap
}

// Name implements [Op].
func (Resample) Name() string { return "Resample" }

// Infer implements [Op].
func (op Resample) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 1, 0); err != nil {
		return nil, err
	}
	if op.Axis < 0 || op.Axis >= len(in[0]) {
		return nil, fmt.Errorf("axis %d is outside the shape", op.Axis)
	}
	last := 0
	for _, tap := range op.Taps {
		readsInside := tap.From >= 0 && tap.From < in[0][op.Axis]
		writesInOrder := tap.To >= last && tap.To < op.Size
		if !readsInside || !writesInOrder {
			return nil, fmt.Errorf("index %d is outside axis %d", tap.From, op.Axis)
		}
		last = tap.To
	}
	return []Shape{in[0].With(op.Axis, op.Size)}, nil
}

// Picks reports whether each element of the result is one of the input's as it is.
func (op Resample) Picks() bool {
	for i, tap := range op.Taps {
		if tap.To != i || tap.Weight != 1 {
			return false
		}
	}
	return len(op.Taps) == op.Size
}

// Adjoint is the transposed map, back to an axis of that length.
func (op Resample) Adjoint(size int) Resample {
	taps := make([]Tap, len(op.Taps))
	for i, tap := range op.Taps {
		taps[i] = Tap{tap.From, tap.To, tap.Weight}
	}
	sort.SliceStable(taps, func(a, b int) bool { return taps[a].To < taps[b].To })
	return Resample{op.Axis, size, taps}
}

// Grad implements [Differentiable].
func (op Resample) Grad(c *GradContext) { c.Through(op.Adjoint(c.Dim(c.In[0], op.Axis))) }

// Resize scales an NHWC image to Height by Width, as TensorFlow does.
type Resize struct {
	Height, Width int
	// Nearest copies pixels. Otherwise they are interpolated bilinearly.
	Nearest bool
	// AlignCorners maps the corner pixels to each other. HalfPixel puts a pixel's centre at 0.5 and not at 0.
	AlignCorners, HalfPixel bool
}

// Name implements [Op].
func (Resize) Name() string { return "Resize" }

// Infer implements [Op].
func (op Resize) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 1, 0); err != nil {
		return nil, err
	}
	if err := rank4(in[0]); err != nil {
		return nil, err
	}
	if max(op.Height, op.Width) > maxResize {
		return nil, fmt.Errorf("a side is past the limit of %d pixels", maxResize)
	}
	return []Shape{{in[0][0], op.Height, op.Width, in[0][3]}}, nil
}

const maxResize = 1 << 20

// Expand implements [Composite]: a [Resample] along each axis. Whole rows are cheaper to interpolate than pixels, so
// the height is resampled while the image is at its larger: first if it shrinks, and otherwise last.
func (op Resize) Expand(b *Builder, in []OperandID) OperandID {
	const heightAxis, widthAxis = 1, 2
	x := in[0]
	if op.Height < b.Dim(x, heightAxis) {
		return op.along(b, op.along(b, x, heightAxis, op.Height), widthAxis, op.Width)
	}
	return op.along(b, op.along(b, x, widthAxis, op.Width), heightAxis, op.Height)
}

// along resizes one axis of x.
func (op Resize) along(b *Builder, x OperandID, axis, size int) OperandID {
	from := b.Dim(x, axis)
	if from == size {
		return x
	}
	return b.Apply(Resample{axis, size, op.taps(from, size)}, x)
}

// taps returns the map from an axis of one length to another. Like TensorFlow it works in float32, which decides the
// nearest pixel at a tie.
func (op Resize) taps(from, to int) (taps []Tap) {
	scale := float32(from) / float32(to)
	if op.AlignCorners && to > 1 {
		scale = float32(from-1) / float32(to-1)
	}
	centre := float32(0)
	if op.HalfPixel {
		centre = 0.5
	}
	inside := func(position float64) int { return int(min(max(position, 0), float64(from-1))) }
	for out := range to {
		position := float64(float32((float32(out) + centre) * scale))
		if op.Nearest && op.AlignCorners {
			position = math.Round(position)
		}
		if !op.Nearest {
			position -= float64(centre)
		}
		low, high := inside(math.Floor(position)), inside(math.Ceil(position))
		fraction := float32(position - math.Floor(position))
		if op.Nearest || low == high {
			taps = append(taps, Tap{out, low, 1})
		} else {
			taps = append(taps, Tap{out, low, 1 - fraction}, Tap{out, high, fraction})
		}
	}
	return taps
}
