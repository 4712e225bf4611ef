package integer

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/ir"
)

// movement is any op that only rearranges levels. It is a list of strided copies, the same for each sample.
type movement struct {
	inputs int
	// pads says that the boxes leave a part of the result to be filled with its zero point.
	pads  bool
	boxes []box
}

// box is a strided copy from one of the inputs. Its loops are listed from the outermost on.
type box struct {
	input    int
	dst, src int
	loops    []loop
}

// loop is one axis of a box. Its steps count levels.
type loop struct{ count, dstStep, srcStep int }

func newMovement(g *ir.Graph, node ir.Node) implementation {
	if len(node.In) == 0 || node.Out[0] == ir.None || !hasLevels(g, node.In[0], node.Out[0]) {
		return nil
	}
	in, out := g.Shape(node.In[0]), g.Shape(node.Out[0])
	m := &movement{inputs: 1}
	switch op := node.Op.(type) {
	case ir.Transpose:
		m.add(box{loops: loopsOver(out, out.Strides(), op.Of(in.Strides()))})
	case ir.Crop:
		m.add(box{src: offsetOf(op.Before, in), loops: loopsOver(out, out.Strides(), in.Strides())})
	case ir.Pad:
		m.pads = true
		m.add(box{dst: offsetOf(op.Before, out), loops: loopsOver(in, out.Strides(), in.Strides())})
	case ir.Broadcast:
		m.addBroadcast(in.WithRank(len(out)), out)
	case ir.Concat:
		if !hasLevels(g, node.In...) {
			return nil
		}
		m.addConcat(g.Shapes(node.In), out, op.Axis)
	case ir.Resample:
		indices := make([]int, len(op.Taps))
		for i, tap := range op.Taps {
			indices[i] = tap.From
		}
		m.addPicks(in, op.Axis, indices)
	case ir.Gather:
		indices, known := constantIndices(g, node, op)
		if !known {
			return nil
		}
		m.addPicks(in, op.Axis, indices)
	default:
		return nil
	}
	return m
}

// constantIndices returns the indices of a gather, if they are a constant that suits its table.
func constantIndices(g *ir.Graph, node ir.Node, op ir.Gather) (indices []int, known bool) {
	for _, value := range g.Operands[node.In[1]].Data {
		index, err := ir.GatherIndex(value, g.Shape(node.In[0])[op.Axis])
		if err != nil {
			return nil, false
		}
		indices = append(indices, index)
	}
	return indices, indices != nil && op.Batch == 0 && !g.Operands[node.In[1]].Weight
}

func loopsOver(shape ir.Shape, dstSteps, srcSteps []int) []loop {
	loops := make([]loop, len(shape))
	for i, count := range shape {
		loops[i] = loop{count, dstSteps[i], srcSteps[i]}
	}
	return loops
}

// offsetOf returns the row-major position of an element.
func offsetOf(indices []int, shape ir.Shape) (offset int) {
	for i, stride := range shape.Strides() {
		offset += indices[i] * stride
	}
	return offset
}

func (m *movement) addBroadcast(in, out ir.Shape) {
	steps := in.Strides()
	for i, length := range in {
		if length == 1 {
			steps[i] = 0
		}
	}
	m.add(box{loops: loopsOver(out, out.Strides(), steps)})
}

func (m *movement) addConcat(in []ir.Shape, out ir.Shape, axis int) {
	m.inputs = len(in)
	dst := 0
	for input, shape := range in {
		m.add(box{input: input, dst: dst, loops: loopsOver(shape, out.Strides(), shape.Strides())})
		dst += shape[axis:].Size()
	}
}

// addPicks takes the entries with those indices along an axis. Each run of evenly spaced indices is one box.
func (m *movement) addPicks(in ir.Shape, axis int, indices []int) {
	inner := in[axis+1:].Size()
	outer := loop{in[:axis].Size(), len(indices) * inner, in[axis] * inner}
	for start := 0; start < len(indices); {
		run := loop{count: 1, dstStep: inner}
		for rest := indices[start:]; run.count < len(rest); run.count++ {
			if rest[run.count]-rest[run.count-1] != rest[1]-rest[0] {
				break
			}
			run.srcStep = (rest[1] - rest[0]) * inner
		}
		m.add(box{dst: start * inner, src: indices[start] * inner, loops: []loop{outer, run, {inner, 1, 1}}})
		start += run.count
	}
}

// add merges the neighbouring loops of a box that run on from each other, and leaves it at least two.
func (m *movement) add(b box) {
	var merged []loop
	for _, l := range b.loops {
		last := len(merged) - 1
		switch {
		case l.count == 1:
		case last >= 0 && merged[last].dstStep == l.count*l.dstStep && merged[last].srcStep == l.count*l.srcStep:
			merged[last] = loop{merged[last].count * l.count, l.dstStep, l.srcStep}
		default:
			merged = append(merged, l)
		}
	}
	for len(merged) < 2 {
		merged = slices.Insert(merged, 0, loop{1, 1, 1})
	}
	if last := merged[len(merged)-1]; !last.isDense() && !isRepeat(last) {
		orderForApart(merged)
	}
	b.loops = merged
	m.boxes = append(m.boxes, b)
}

// orderForApart orders loops whose innermost is not dense in the source. If another is, the two become the innermost,
// as a transpose. Else levels are moved one by one, and the longer of the last two should be the inner one.
func orderForApart(loops []loop) {
	pair := loops[len(loops)-2:]
	across := slices.IndexFunc(loops, func(l loop) bool { return isTranspose(l, pair[1]) })
	switch {
	case across >= 0:
		loops[across], pair[0] = pair[0], loops[across]
	case pair[0].count > pair[1].count:
		slices.Reverse(pair)
	}
}

// isTranspose reports whether two loops suit [transposeLevels].
func isTranspose(across, down loop) bool {
	return across.srcStep == 1 && down.dstStep == 1 && down.srcStep > 1 && min(across.count, down.count) >= side
}

func (l loop) isDense() bool { return l.dstStep == 1 && l.srcStep == 1 }

func (m *movement) needs() backend.Needs {
	return backend.Needs{InTypes: slices.Repeat([]dtype.Type{dtype.Uint8}, m.inputs), OutTypes: oneOfLevels}
}

// bind splits the outermost loop of each box among the workers. Padding is left to one, as it must come first.
func (m *movement) bind(b *backend.Binding) backend.Kernel {
	out := b.Out[0]
	if m.isRuns() && out.Size < elementsPerPart {
		return backend.Kernel{Run: m.bindRuns(b)}
	}
	kernel := newKernel(b, float64(out.Size), 4*elementsPerPart, func(r *backend.Run) {
		dst := out.Bytes(r)
		if m.pads {
			quantized.Fill(dst, out.Quant.ZeroPoint)
		}
		for i := range m.boxes {
			box := &m.boxes[i]
			in := b.In[box.input]
			outer := box.loops[0]
			from, to := r.Range(outer.count)
			outer.count = to - from
			for sample := range r.Count {
				dstAt, srcAt := sample*out.Size+box.dst+from*outer.dstStep, sample*in.Size+box.src+from*outer.srcStep
				copyLoops(dst, in.Bytes(r), dstAt, srcAt, outer, box.loops[1:])
			}
		}
	})
	if m.pads {
		kernel.Parts = 1
	}
	return kernel
}

// isRuns reports whether each box is one run of levels, and together they fill the result.
func (m *movement) isRuns() bool {
	isStrided := func(b box) bool { return len(b.loops) > 2 || b.loops[0].count > 1 || !b.loops[1].isDense() }
	return !m.pads && !slices.ContainsFunc(m.boxes, isStrided)
}

// bindRuns spares the small slices and joins of a recurrent model the upkeep of loops.
func (m *movement) bindRuns(b *backend.Binding) func(r *backend.Run) error {
	out := b.Out[0]
	return func(r *backend.Run) error {
		for sample := r.First; sample < r.First+r.Count; sample++ {
			for i := range m.boxes {
				box := &m.boxes[i]
				in := b.In[box.input]
				copy(out.Memory[sample*out.Size+box.dst:][:box.loops[1].count], in.Memory[sample*in.Size+box.src:])
			}
		}
		return nil
	}
}
