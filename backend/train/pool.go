package train

import (
	"math"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// poolTap is one tap of the windows of an output row: it reaches the image for count outputs from first on,
// starting at offset in.
type poolTap struct{ in, first, count int }

// pooling goes through an image an output row at a time. It keeps that row in scratch, and combines it with each
// tap in row-major order.
type pooling struct {
	isa  *simd.ISA
	rows [][]poolTap
	// step is the distance between the inputs of neighbouring outputs, and pitch that between outputs in scratch.
	channels, width, step, pitch int
	inSize                       int
}

func newPooling(isa *simd.ISA, pool ir.Pool, in, out ir.Shape) *pooling {
	down := newAxis(pool.Window[0], pool.Height, in[1], out[1])
	across := newAxis(pool.Window[1], pool.Width, in[2], out[2])
	p := &pooling{
		isa: isa, rows: make([][]poolTap, out[1]),
		channels: in[3], width: out[2], inSize: in[1:].Size(),
		step: across.Stride * in[3], pitch: poolPitch(isa, pool, in[3]),
	}
	for y := range p.rows {
		top, bottom := down.Taps(y, down.taps, down.in)
		for row := top; row < bottom; row++ {
			for column := range across.taps {
				if left, right := across.outputsOf(column); left < right {
					pixel := down.input(y, row)*across.in + across.input(left, column)
					p.rows[y] = append(p.rows[y], poolTap{in: pixel * p.channels, first: left, count: right - left})
				}
			}
		}
	}
	return p
}

// poolPitch is the distance between a row's outputs in scratch. Pixels that end in a partial vector are slow
// one by one. With the outputs spaced like their inputs, a tap is one run along the row.
func poolPitch(isa *simd.ISA, pool ir.Pool, channels int) int {
	if stride := pool.Window[1].Stride; channels%isa.Lanes() != 0 && stride <= 8*isa.Lanes()/channels {
		return stride * channels
	}
	return channels
}

func (p *pooling) work() float64 { return 3 * float64(len(p.rows)*len(p.rows[0])*p.width*p.channels) }

// mapTap applies op to a tap's pixels of the operands, each of which is an input image or a row in scratch.
func (p *pooling) mapTap(op simd.MapOp, tap poolTap, operands ...simd.Operand) {
	if p.pitch == p.step {
		p.isa.Map(op, nil, 1, (tap.count-1)*p.step+p.channels, operands...)
	} else {
		p.isa.Map(op, nil, tap.count, p.channels, operands...)
	}
}

func (p *pooling) inImage(image []float32, tap poolTap) simd.Operand {
	return simd.Operand{Data: image[tap.in:], Stride: p.step}
}

func (p *pooling) inScratch(row []float32, first int) simd.Operand {
	return simd.Operand{Data: row[first*p.pitch:], Stride: p.pitch}
}

// outRow is a row of a tensor shaped like the output, counted through all images.
func (p *pooling) outRow(tensor []float32, row int) simd.Operand {
	return simd.Operand{Data: tensor[row*p.width*p.channels:], Stride: p.channels}
}

func (p *pooling) copyRow(dst, src simd.Operand) {
	p.isa.Map(simd.Copy, nil, p.width, p.channels, dst, src)
}

type maxPool ir.MaxPool2D

func (op maxPool) needs(isa *simd.ISA, g *ir.Graph, node ir.Node) backend.Needs {
	out := g.Shape(node.Out[0])
	return backend.Needs{Scratch: floatBytes(out[2] * poolPitch(isa, op.Pool, out[3]))}
}

func (op maxPool) bind(b *binding) []backend.Kernel {
	in, out := b.In[0], b.Out[0]
	p := newPooling(b.isa, op.Pool, in.Shape, out.Shape)
	lowest := splatOf(float32(math.Inf(-1)))
	return []backend.Kernel{b.kernel(p.work(), func(r *backend.Run) {
		from, to := r.Range(r.Count * in.Shape[0] * len(p.rows))
		for row := from; row < to; row++ {
			x := in.At(r)[row/len(p.rows)*p.inSize:]
			taps := p.rows[row%len(p.rows)]
			line := r.FloatScratch()
			if p.pitch == p.channels {
				line = p.outRow(out.At(r), row).Data
			}
			if len(taps) > 1 && taps[0].count == p.width && taps[1].count == p.width {
				p.mapTap(simd.Max, taps[0], p.inScratch(line, 0), p.inImage(x, taps[0]), p.inImage(x, taps[1]))
				taps = taps[2:]
			} else {
				p.isa.Map(simd.Copy, nil, 1, p.width*p.pitch, p.inScratch(line, 0), lowest)
			}
			for _, tap := range taps {
				best := p.inScratch(line, tap.first)
				p.mapTap(simd.Max, tap, best, best, p.inImage(x, tap))
			}
			if p.pitch != p.channels {
				p.copyRow(p.outRow(out.At(r), row), p.inScratch(line, 0))
			}
		}
	})}
}

type maxPoolGrad ir.MaxPool2DGrad

func (op maxPoolGrad) needs(isa *simd.ISA, g *ir.Graph, node ir.Node) backend.Needs {
	out := g.Shape(node.In[0])
	needs := backend.Needs{Scratch: floatBytes(2 * out[2] * poolPitch(isa, op.Pool, out[3]))}
	if op.tiles(isa, out[3]) {
		needs.InPlace = []int{1}
	}
	return needs
}

// tiles reports whether the windows lie side by side from the corner on, and taps touch only their own pixels.
// The gradient can then overwrite the input as it goes.
func (op maxPoolGrad) tiles(isa *simd.ISA, channels int) bool {
	down, across := op.Pool.Window[0], op.Pool.Window[1]
	adjacent := down.Stride == op.Pool.Height && across.Stride == op.Pool.Width
	return adjacent && down.Before+across.Before == 0 && poolPitch(isa, op.Pool, channels) == channels
}

// bind goes through the taps of each output row in turn. The first tap that holds the maximum takes the gradient.
func (op maxPoolGrad) bind(b *binding) []backend.Kernel {
	upstream, result := b.In[0], b.Out[0]
	in, out := b.In[1], b.In[2]
	p := newPooling(b.isa, op.Pool, in.Shape, out.Shape)
	line := in.Shape[2:].Size()
	tiles := op.tiles(b.isa, p.channels)
	route := simd.RouteAdd
	if tiles {
		route = simd.Route
	}
	return []backend.Kernel{b.kernel(p.work(), func(r *backend.Run) {
		// unrouted is the gradient of an output row that no tap has taken yet, and best the row itself.
		unrouted, best := r.FloatScratch()[:p.width*p.pitch], r.FloatScratch()[p.width*p.pitch:]
		clear(unrouted) // the gaps have no gradient to give
		from, to := r.Range(r.Count * in.Shape[0])
		for image := from; image < to; image++ {
			x, dx := in.At(r)[image*p.inSize:], result.At(r)[image*p.inSize:][:p.inSize]
			cleared := 0 // dx is cleared just before it is needed, so that it is in cache
			for y, taps := range p.rows {
				end := roundUp(taps[len(taps)-1].in+1, line)
				for ; tiles && cleared < end; cleared += line {
					clear(dx[cleared:][min(p.width*p.step, line):line])
				}
				clear(dx[cleared:end])
				cleared = end
				row := image*len(p.rows) + y
				p.copyRow(p.inScratch(unrouted, 0), p.outRow(upstream.At(r), row))
				if p.pitch == p.channels {
					best = p.outRow(out.At(r), row).Data
				} else {
					p.copyRow(p.inScratch(best, 0), p.outRow(out.At(r), row))
				}
				for _, tap := range taps {
					p.mapTap(route, tap, p.inImage(dx, tap), p.inScratch(unrouted, tap.first),
						p.inImage(x, tap), p.inScratch(best, tap.first))
				}
			}
			clear(dx[cleared:])
		}
	})}
}
