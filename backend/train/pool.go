package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// poolTap is one tap of the windows of an output row: count outputs from out, and their inputs from in.
// Offsets are floats into an image.
type poolTap struct{ in, out, count int }

// pooling lists, for each output row, the taps that reach the image, in row-major order.
type pooling struct {
	rows                            [][]poolTap
	channels, step, inSize, outSize int
}

func newPooling(pool ir.Pool, in, out ir.Shape) pooling {
	down, across := newAxis(pool.Window[0], pool.Height, in[1], out[1]), newAxis(pool.Window[1], pool.Width, in[2], out[2])
	p := pooling{make([][]poolTap, out[1]), in[3], across.Stride * in[3], in[1:].Size(), out[1:].Size()}
	for y := range p.rows {
		top, bottom := down.Taps(y, down.taps, down.in)
		for row := top; row < bottom; row++ {
			for column := range across.taps {
				if left, right := across.outputsOf(column); left < right {
					pixel := down.input(y, row)*across.in + across.input(left, column)
					p.rows[y] = append(p.rows[y], poolTap{pixel * p.channels, (y*across.out + left) * p.channels, right - left})
				}
			}
		}
	}
	return p
}

func (p *pooling) work() float64 { return 3 * float64(len(p.rows[0])) * float64(p.outSize) }

func (p *pooling) inputs(image []float32, tap poolTap) simd.Operand {
	return simd.Operand{Data: image[tap.in:], Stride: p.step}
}

func (p *pooling) outputs(image []float32, tap poolTap) simd.Operand {
	return simd.Operand{Data: image[tap.out:], Stride: p.channels}
}

func bindMaxPool(b *binding) []backend.Kernel {
	set, in, out := b.set, b.In[0], b.Out[0]
	p := newPooling(b.Op.(ir.MaxPool2D).Pool, in.Shape, out.Shape)
	lowest, rowSize := simd.Operand{Data: []float32{-infinity}, Splat: true}, p.outSize/len(p.rows)
	return []backend.Kernel{b.kernel(p.work(), func(r *backend.Run) {
		src, dst := in.At(r), out.At(r)
		from, to := r.Share(len(dst) / rowSize)
		for row := from; row < to; row++ {
			set.Map(simd.Copy, nil, 1, rowSize, simd.Operand{Data: dst[row*rowSize:]}, lowest)
			image := row / len(p.rows)
			x, y := src[image*p.inSize:], dst[image*p.outSize:]
			for _, tap := range p.rows[row%len(p.rows)] {
				best := p.outputs(y, tap)
				set.Map(simd.Max, nil, tap.count, p.channels, best, best, p.inputs(x, tap))
			}
		}
	})}
}

type maxPoolGrad ir.MaxPool2DGrad

func (maxPoolGrad) needs(g *ir.Graph, node ir.Node) backend.Needs {
	return backend.Needs{Scratch: g.Shape(node.In[0])[2:].Size()}
}

// bind offers each row's gradient to the taps in turn. The first that holds the maximum takes it.
func (op maxPoolGrad) bind(b *binding) []backend.Kernel {
	set, grad, in, out, result := b.set, b.In[0], b.In[1], b.In[2], b.Out[0]
	p := newPooling(op.Pool, in.Shape, out.Shape)
	rowSize := p.outSize / len(p.rows)
	return []backend.Kernel{b.kernel(p.work(), func(r *backend.Run) {
		from, to := r.Share(r.Live * in.Shape[0])
		for image := from; image < to; image++ {
			x, y := in.At(r)[image*p.inSize:], out.At(r)[image*p.outSize:]
			dx := result.At(r)[image*p.inSize:][:p.inSize]
			clear(dx)
			for row, taps := range p.rows {
				copy(r.Scratch[:rowSize], grad.At(r)[image*p.outSize+row*rowSize:])
				for _, tap := range taps {
					left := simd.Operand{Data: r.Scratch[tap.out-row*rowSize:], Stride: p.channels}
					set.Map(simd.Route, nil, tap.count, p.channels, p.inputs(dx, tap), left, p.inputs(x, tap), p.outputs(y, tap))
				}
			}
		}
	})}
}
