package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// lstmBlock is some rows of an LSTM's time step, which stay in the first-level cache through all the passes over them.
type lstmBlock struct {
	isa                *simd.ISA
	run                *backend.Run
	first, rows, units int
	// prepared, unless it is nil, collects the calls of the kernels, which then do not run.
	prepared *[]simd.Call
}

// lstmBlockFloats is the size of a block's cell state.
const lstmBlockFloats = 512

// The slots of a cell's inputs are the first two. Its gradient has all five, with the gates activated.
const (
	lstmGates = iota
	lstmPreviousState
	lstmState
	lstmOutputGrad
	lstmStateGrad
)

func lstmNeeds(g *ir.Graph, node ir.Node) backend.Needs {
	units := g.Shape(node.In[lstmPreviousState]).Last()
	return backend.Needs{InPlace: []int{lstmGates}, Scratch: floatBytes(2 * max(lstmBlockFloats, units))}
}

// do applies a map op without parameters to the block.
func (k *lstmBlock) do(op simd.MapOp, operands ...simd.Operand) {
	k.doWith(op, &noParams, operands...)
}

// noParams is never written.
var noParams simd.Params

func (k *lstmBlock) doWith(op simd.MapOp, params *simd.Params, operands ...simd.Operand) {
	if k.prepared != nil {
		*k.prepared = append(*k.prepared, k.isa.PrepareMap(op, *params, k.rows, k.units, operands...))
		return
	}
	k.isa.Map(op, params, k.rows, k.units, operands...)
}

// of returns the block's rows of a tensor shaped like the cell state.
func (k *lstmBlock) of(t *backend.Tensor) simd.Operand {
	if t.Scope != ir.PerSample && t.Size == k.units {
		return simd.Operand{Data: t.At(k.run)}
	}
	return simd.Operand{Data: t.At(k.run)[k.first*k.units:], Stride: k.units}
}

// gates returns the block's rows of each gate, from a tensor whose rows hold all four at the given positions.
func (k *lstmBlock) gates(t *backend.Tensor, positions [4]int) (input, forget, candidate, output simd.Operand) {
	rows := t.At(k.run)[4*k.first*k.units:]
	gate := func(i int) simd.Operand { return simd.Operand{Data: rows[positions[i]*k.units:], Stride: 4 * k.units} }
	return gate(0), gate(1), gate(2), gate(3)
}

// lstmKernel makes a kernel that calls run for each block. With prepares, it does that once, when it is bound.
func (b *binding) lstmKernel(prepares bool, run func(k lstmBlock)) []backend.Kernel {
	isa, state := b.isa, b.In[lstmPreviousState]
	units := state.Shape.Last()
	rows := state.Size / units
	eachBlock := func(r *backend.Run, prepared *[]simd.Call) {
		for from, to := r.Range(r.Count * rows); from < to; {
			k := lstmBlock{isa: isa, run: r, first: from, units: units, prepared: prepared}
			k.rows = min(max(lstmBlockFloats/units, 1), to-from)
			run(k)
			from += k.rows
		}
	}
	work := 8 * float64(b.In[lstmGates].Size)
	if prepares {
		return []backend.Kernel{b.preparedKernel(work, func(r *backend.Run) (calls []simd.Call) {
			eachBlock(r, &calls)
			return calls
		})}
	}
	kernel := b.samplesKernel
	if rows == 1 {
		kernel = b.kernel // a shared row is read again and again
	}
	return []backend.Kernel{kernel(work, func(r *backend.Run) { eachBlock(r, nil) })}
}

// lstmCell gives the activated gates, the new cell state and the output of one time step.
type lstmCell ir.LSTMCell

func (lstmCell) needs(_ *simd.ISA, g *ir.Graph, node ir.Node) backend.Needs {
	return lstmNeeds(g, node)
}

func (op lstmCell) bind(b *binding) []backend.Kernel {
	return b.lstmKernel(b.hasFixedOperands(), func(k lstmBlock) {
		toInput, toForget, toCandidate, toOutput := k.gates(b.In[lstmGates], op.Positions)
		input, forget, candidate, output := k.gates(b.Out[0], op.Positions)
		state, h := k.of(b.Out[1]), k.of(b.Out[2])
		k.do(simd.Logistic, input, toInput)
		k.do(simd.Logistic, forget, toForget)
		k.do(simd.Tanh, candidate, toCandidate)
		k.do(simd.Logistic, output, toOutput)
		k.do(simd.Mul, state, input, candidate)
		k.do(simd.MulAdd, state, forget, k.of(b.In[lstmPreviousState]), state)
		if op.Clip != ir.Unbounded() {
			k.doWith(simd.Clamp, &simd.Params{op.Clip.Min, op.Clip.Max}, state, state)
		}
		k.do(simd.Tanh, h, state)
		k.do(simd.Mul, h, h, output)
	})
}

// lstmCellGrad gives the gradients of the gates before their activations, and of the previous cell state.
type lstmCellGrad ir.LSTMCell

func (lstmCellGrad) needs(_ *simd.ISA, g *ir.Graph, node ir.Node) backend.Needs {
	return lstmNeeds(g, node)
}

// bind reads each gate before it writes that gate's gradient, which may take its place.
func (op lstmCellGrad) bind(b *binding) []backend.Kernel {
	return b.lstmKernel(false, func(k lstmBlock) {
		input, forget, candidate, output := k.gates(b.In[lstmGates], op.Positions)
		dInput, dForget, dCandidate, dOutput := k.gates(b.Out[0], op.Positions)
		state, dState := k.of(b.In[lstmState]), k.of(b.Out[1])
		dh := k.of(b.In[lstmOutputGrad])
		one := simd.Operand{Data: k.run.FloatScratch(), Stride: k.units}
		other := simd.Operand{Data: k.run.FloatScratch()[k.rows*k.units:], Stride: k.units}

		// The new state's gradient comes through the output, and from the next time step.
		k.do(simd.Tanh, one, state)
		k.do(simd.TanhGrad, other, dh, one)
		if later := b.Input(lstmStateGrad); later != nil {
			k.do(simd.MulAdd, dState, other, output, k.of(later))
		} else {
			k.do(simd.Mul, dState, other, output)
		}
		if op.Clip != ir.Unbounded() {
			bounds := simd.Params{op.Clip.Min, op.Clip.Max}
			k.doWith(simd.ActivationMask, &bounds, dState, dState, state)
		}

		k.do(simd.Mul, one, dh, one)
		k.do(simd.LogisticGrad, dOutput, one, output)

		k.do(simd.Mul, one, dState, candidate)
		k.do(simd.Mul, other, dState, input)
		k.do(simd.LogisticGrad, dInput, one, input)
		k.do(simd.TanhGrad, dCandidate, other, candidate)

		k.do(simd.Mul, one, dState, k.of(b.In[lstmPreviousState]))
		k.do(simd.Mul, dState, dState, forget)
		k.do(simd.LogisticGrad, dForget, one, forget)
	})
}
