package tflite

import (
	"slices"

	"github.com/hone/hone/ir"
)

// Recurrent operators are unrolled. The input's share of each gate is one dense layer over all steps.

var recurrentOps = map[string]opRow{
	"LSTM":                         recurrent(5, 24, lstm, wholeLSTM).noted("Full and basic kernels"),
	"UNIDIRECTIONAL_SEQUENCE_LSTM": recurrent(20, 24, oneWay(wholeLSTM), wholeLSTM).noted("With CIFG, peepholes, projection and layer norm"),
	"BIDIRECTIONAL_SEQUENCE_LSTM":  recurrent(39, 48, bothWays(forwardLSTM, backwardLSTM, 39), forwardLSTM, backwardLSTM),
	"RNN":                          recurrent(5, 5, oneWay(wholeRNN), wholeRNN),
	"UNIDIRECTIONAL_SEQUENCE_RNN":  recurrent(5, 5, oneWay(wholeRNN), wholeRNN),
	"BIDIRECTIONAL_SEQUENCE_RNN":   recurrent(9, 12, bothWays(forwardRNN, backwardRNN, 9), forwardRNN, backwardRNN),
	"SVDF":                         {required: 5, allowed: 5, convert: svdf, weights: []int{1, 2, 3}, biases: map[int]int{3: 2}},
}

// cell says which inputs hold one direction's weights and state. Each list has an entry for each gate: one for an RNN,
// or an LSTM's input, forget, cell and output gates.
type cell struct {
	input, recurrent, peephole, bias, auxiliary, norm []int
	projection, projectionBias, hidden, memory        int
}

const absent = -1

func lstmCell(first, state, auxiliary, norm int) cell {
	gates := func(first int) []int {
		if first == absent {
			return []int{absent, absent, absent, absent}
		}
		return []int{first, first + 1, first + 2, first + 3}
	}
	peepholes := []int{first + 8, first + 9, absent, first + 10}
	return cell{gates(first), gates(first + 4), peepholes, gates(first + 11), gates(auxiliary), gates(norm), first + 15, first + 16, state, state + 1}
}

func rnnCell(first, auxiliary int) cell {
	none := []int{absent}
	return cell{[]int{first}, []int{first + 1}, none, []int{first + 2}, []int{auxiliary}, none, absent, absent, first + 3, absent}
}

var (
	wholeLSTM, forwardLSTM, backwardLSTM = lstmCell(1, 18, absent, 20), lstmCell(1, 35, 40, absent), lstmCell(18, 37, 44, absent)
	wholeRNN, forwardRNN, backwardRNN    = rnnCell(1, absent), rnnCell(1, 10), rnnCell(5, 11)
)

func recurrent(required, allowed int, convert func(*call) id, cells ...cell) opRow {
	r := opRow{required: required, allowed: allowed, convert: convert, recurrent: true, biases: map[int]int{}}
	for _, k := range cells {
		r.weights = slices.Concat(r.weights, k.input, k.recurrent, k.peephole, k.bias, k.auxiliary, k.norm, []int{k.projection, k.projectionBias})
		for gate, bias := range k.bias {
			r.biases[bias] = k.input[gate]
		}
		r.biases[k.projectionBias] = k.projection
	}
	return r
}

// scaledBy returns the weight whose scale a bias's is a multiple of: its gate's layer norm, if there is one.
func (op *operator) scaledBy(bias int) *tensor {
	if gate := slices.Index(wholeLSTM.bias, bias); gate >= 0 && len(op.inputs) == 24 && op.input(wholeLSTM.norm[gate]) != nil {
		return op.input(wholeLSTM.norm[gate])
	}
	return op.input(opTable[op.name].biases[bias])
}

// remembered returns a state that starts at zero. A variable's goes on from the model's last run.
func (c *call) remembered(input int, shape ir.Shape) id {
	t := c.op.input(input)
	if held, ok := c.state[t]; ok {
		check(held.err)
		return c.Reshape(held.id, shape)
	}
	if c.value(input).id != ir.None {
		return c.firstValue(t, c.Reshape(c.x(input), shape), nil)
	}
	return c.firstValue(t, c.Full(shape, 0), nil)
}

func (c *call) remember(input int, x id) { c.state[c.op.input(input)] = held{value: valueOf(x)} }

// timeFirst takes a sequence to [time, batch, features], and back. One step has no time axis.
func (c *call) timeFirst(x id) id {
	if len(c.Shape(x)) == 3 && !optionOr(c.op, "time_major", true) {
		return c.Transpose(x, 1, 0, 2)
	}
	return x
}

// unroll runs a cell over the input x, and the auxiliary one if the cell has weights for it.
func (c *call) unroll(k cell, x, auxiliary id, backwards bool) id {
	rank := len(c.Shape(x))
	require(rank == 2 || rank == 3, "its input has shape %v, and needs 2 or 3 axes", c.Shape(x))
	x = c.timeFirst(x)
	x = c.Reshape(x, c.Shape(x).WithRank(3))
	steps, batch, last := c.Shape(x)[0], c.Shape(x)[1], len(k.input)-1
	c.spend(steps)
	fed, dense := make([]id, len(k.input)), ir.FullyConnected{KeepDims: true}
	for gate := range fed {
		if fed[gate] = ir.None; gate == 0 && last > 0 && !c.has(k.input[0]) {
			continue // it is coupled to the forget gate
		}
		bias := c.optional(k.bias[gate])
		if c.has(k.norm[gate]) {
			bias = ir.None
		}
		if fed[gate] = c.Apply(dense, x, c.x(k.input[gate]), bias); c.has(k.auxiliary[gate]) {
			require(auxiliary != ir.None, "it has auxiliary weights and no auxiliary input")
			fed[gate] = c.Apply(ir.Add, fed[gate], c.Apply(dense, c.timeFirst(auxiliary), c.x(k.auxiliary[gate])))
		}
	}
	s := &cellState{call: c, cell: k, fed: fed, h: c.remembered(k.hidden, ir.Shape{batch, c.shape(k.recurrent[last]).Last()})}
	advance := s.rnnStep
	if last > 0 {
		advance, s.c = s.lstmStep, c.remembered(k.memory, ir.Shape{batch, c.Shape(fed[last]).Last()})
	}
	results := make([]id, steps)
	for turn := range steps {
		if s.step = turn; backwards {
			s.step = steps - 1 - turn
		}
		c.spend(0) // for the nodes so far
		advance()
		results[s.step] = s.h
	}
	if c.remember(k.hidden, s.h); last > 0 {
		c.remember(k.memory, s.c)
	}
	if rank == 2 {
		return s.h
	}
	return c.timeFirst(c.Stack(0, results...))
}

// cellState is a cell on its way through a sequence.
type cellState struct {
	*call
	cell
	// fed has each gate's share of the input, for all steps.
	fed  []id
	step int
	h, c id
}

// gate returns what goes into a gate's activation.
func (s *cellState) gate(gate int) id {
	var carried id
	if weights := s.x(s.recurrent[gate]); len(s.Shape(weights)) == 1 { // a diagonal matrix
		carried = s.Apply(ir.Mul, s.h, weights)
	} else {
		carried = s.Apply(ir.FullyConnected{}, s.h, weights)
	}
	sum := s.Apply(ir.Add, s.At(s.fed[gate], 0, s.step), carried)
	if s.has(s.peephole[gate]) {
		sum = s.Apply(ir.Add, sum, s.Apply(ir.Mul, s.c, s.x(s.peephole[gate])))
	}
	if s.has(s.norm[gate]) {
		const epsilon = 1e-8 // LiteRT's
		sum = s.Apply(ir.Add, s.Apply(ir.Mul, s.Normalize(sum, epsilon, -1), s.x(s.norm[gate])), s.x(s.bias[gate]))
	}
	return sum
}

func (s *cellState) rnnStep() { s.h = s.activate(s.gate(0)) }

func (s *cellState) lstmStep() {
	var admit id
	forget := s.Apply(ir.Logistic, s.gate(1))
	if s.fed[0] == ir.None {
		admit = s.Apply(ir.Sub, s.Scalar(1), forget)
	} else {
		admit = s.Apply(ir.Logistic, s.gate(0))
	}
	memory := s.Apply(ir.Add, s.Apply(ir.Mul, forget, s.c), s.Apply(ir.Mul, admit, s.activate(s.gate(2))))
	s.c = s.quantized(s.clip(memory, "cell_clip"), s.op.input(s.memory))
	h := s.Apply(ir.Mul, s.Apply(ir.Logistic, s.gate(3)), s.activate(s.c))
	if s.has(s.projection) {
		h = s.clip(s.Apply(ir.FullyConnected{}, h, s.x(s.projection), s.optional(s.projectionBias)), "proj_clip")
	}
	s.h = s.quantized(h, s.op.input(s.hidden))
}

func (c *call) clip(x id, name string) id {
	if limit := c.finiteOption(name); limit > 0 {
		return c.Apply(ir.Clamp{Min: -limit, Max: limit}, x)
	}
	return x
}

func oneWay(k cell) func(*call) id {
	return func(c *call) id { return c.unroll(k, c.x(0), ir.None, false) }
}

// bothWays takes the auxiliary input for the backward cell's own, where there are no weights for it.
func bothWays(forward, backward cell, auxiliary int) func(*call) id {
	return func(c *call) id {
		second := c.x(0)
		links := len(forward.input) > 1 || option[bool](c.op, "time_major") // LiteRT's batch-major RNN does not
		if links && c.has(auxiliary) && !c.has(forward.auxiliary[len(forward.auxiliary)-1]) {
			second = c.x(auxiliary)
		}
		there, back := c.unroll(forward, c.x(0), c.optional(auxiliary), false), c.unroll(backward, second, c.optional(auxiliary), true)
		if option[bool](c.op, "merge_outputs") {
			return c.Concat(-1, there, back)
		}
		return c.give(there, back)
	}
}

// lstm's basic kernel takes the input, the last output, one filter and bias for all gates, and the last memory.
func lstm(c *call) id {
	if option[string](c.op, "kernel_type") != "BASIC" {
		return c.unroll(wholeLSTM, c.x(0), ir.None, false)
	}
	batch, units := c.ranked(0, 2)[0], c.ranked(2, 2)[0]/4
	joined := c.Concat(1, c.x(0), c.remembered(1, ir.Shape{batch, units}))
	gates := c.Apply(ir.FullyConnected{}, joined, c.x(2), c.x(3))
	gate := func(op ir.Op, i int) id { return c.Apply(op, c.Slice(gates, 1, i*units, (i+1)*units)) }
	kept := c.Apply(ir.Mul, gate(ir.Logistic, 2), c.remembered(4, ir.Shape{batch, units}))
	memory := c.Apply(ir.Add, c.Apply(ir.Mul, gate(ir.Logistic, 0), gate(ir.Tanh, 1)), kept)
	h := c.Apply(ir.Mul, gate(ir.Logistic, 3), c.Apply(ir.Tanh, memory))
	c.remember(1, h)
	c.remember(4, memory)
	return c.give(h, memory, joined, gates)
}

// svdf filters the features, remembers the last results, and filters those in time.
func svdf(c *call) id {
	batch, time, rank := c.ranked(0, 2)[0], c.ranked(2, 2), c.sizeOption("rank")
	filters, length := time[0], time[1]
	past := c.remembered(4, ir.Shape{batch, length, filters})
	memory := c.Reshape(c.quantized(c.Apply(ir.FullyConnected{}, c.x(0), c.x(1)), c.op.input(4)), ir.Shape{batch, 1, filters})
	if length > 1 {
		memory = c.Concat(1, c.Slice(past, 1, 1, length), memory)
	}
	c.remember(4, memory)
	terms := c.Reshape(c.Apply(ir.Mul, memory, c.Transpose(c.x(2), 1, 0)), ir.Shape{batch, length, filters / rank, rank})
	sum := c.Apply(ir.Reduce{To: ir.Total, Axes: []int{1, 3}}, terms)
	if c.has(3) {
		return c.Apply(ir.Add, sum, c.x(3))
	}
	return sum
}
