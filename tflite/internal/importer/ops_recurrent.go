package importer

import (
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/model"
)

// Recurrent operators are unrolled. The input's term of each gate is one dense layer over all time steps.

var recurrentOps = map[string]*opRow{
	"LSTM": recurrentRow(5, 24, convertLSTM, plainLSTM).withNote("Full and basic kernels"),
	"UNIDIRECTIONAL_SEQUENCE_LSTM": recurrentRow(20, 24, unidirectional(plainLSTM), plainLSTM).
		withNote("With CIFG, peepholes, projection and layer norm"),
	"BIDIRECTIONAL_SEQUENCE_LSTM": bidirectionalRow(39, 48, forwardLSTM, backwardLSTM),
	"RNN":                         recurrentRow(5, 5, unidirectional(plainRNN), plainRNN),
	"UNIDIRECTIONAL_SEQUENCE_RNN": recurrentRow(5, 5, unidirectional(plainRNN), plainRNN),
	"BIDIRECTIONAL_SEQUENCE_RNN":  bidirectionalRow(9, 12, forwardRNN, backwardRNN),

	"SVDF": newRow(5, 5, fixedRanges, convertSVDF).withWeights(1, 2, 3).withBiases(map[int]int{3: 2}),
}

// cellSlots says which of an operator's inputs hold one direction's weights and state. Each list has an entry for
// each gate: an LSTM has four, and an RNN one.
type cellSlots struct {
	inputWeights, recurrentWeights, auxiliaryWeights []int
	peepholes, biases, norms                         []int
	projection, projectionBias                       int
	hiddenState, cellState                           int
}

// absent is the slot of an input that a kind of cell does not have.
const absent = -1

// An LSTM's gates, in the order of its inputs.
const (
	inputGate = iota
	forgetGate
	cellGate
	outputGate
)

func (k cellSlots) isLSTM() bool { return len(k.inputWeights) > 1 }

// lstmSlots takes the first slot of an LSTM's weights, of its state, of its auxiliary weights and of its layer norms.
func lstmSlots(weights, state, auxiliary, norms int) cellSlots {
	gates := func(first int) []int {
		if first == absent {
			return []int{absent, absent, absent, absent}
		}
		return []int{first, first + 1, first + 2, first + 3}
	}
	return cellSlots{
		inputWeights:     gates(weights),
		recurrentWeights: gates(weights + 4),
		auxiliaryWeights: gates(auxiliary),
		peepholes:        []int{weights + 8, weights + 9, absent, weights + 10},
		biases:           gates(weights + 11),
		norms:            gates(norms),
		projection:       weights + 15,
		projectionBias:   weights + 16,
		hiddenState:      state,
		cellState:        state + 1,
	}
}

// rnnSlots takes the first slot of an RNN's weights, and that of its auxiliary weights.
func rnnSlots(weights, auxiliary int) cellSlots {
	return cellSlots{
		inputWeights:     []int{weights},
		recurrentWeights: []int{weights + 1},
		auxiliaryWeights: []int{auxiliary},
		peepholes:        []int{absent},
		biases:           []int{weights + 2},
		norms:            []int{absent},
		projection:       absent,
		projectionBias:   absent,
		hiddenState:      weights + 3,
		cellState:        absent,
	}
}

var (
	plainLSTM    = lstmSlots(1, 18, absent, 20)
	forwardLSTM  = lstmSlots(1, 35, 40, absent)
	backwardLSTM = lstmSlots(18, 37, 44, absent)
	plainRNN     = rnnSlots(1, absent)
	forwardRNN   = rnnSlots(1, 10)
	backwardRNN  = rnnSlots(5, 11)
)

// recurrentRow is the row of an operator that has the weights of the given cells.
func recurrentRow(minInputs, maxInputs int, convert converter, cells ...cellSlots) *opRow {
	row := newRow(minInputs, maxInputs, fixedRanges, convert).withOwnActivation()
	row.Biases = map[int]int{}
	row.BiasNorms = map[int]int{}
	for _, k := range cells {
		row.Weights = slices.Concat(row.Weights, k.inputWeights, k.recurrentWeights, k.auxiliaryWeights,
			k.peepholes, k.biases, k.norms, []int{k.projection, k.projectionBias})
		for gate, bias := range k.biases {
			row.Biases[bias] = k.inputWeights[gate]
			row.BiasNorms[bias] = k.norms[gate]
		}
		row.Biases[k.projectionBias] = k.projection
	}
	return row
}

func unidirectional(k cellSlots) converter {
	return func(c *call) id { return c.unroll(k, c.input(0), ir.None, false) }
}

// bidirectionalRow is the row of an operator with two cells. Its first optional input is the auxiliary one, which is
// the backward cell's own input where there are no weights for it.
func bidirectionalRow(minInputs, maxInputs int, forward, backward cellSlots) *opRow {
	auxiliary := minInputs
	convert := func(c *call) id {
		backwardInput := c.input(0)
		crossLinks := forward.isLSTM() || c.boolOption("time_major") // LiteRT's batch-major RNN does not
		hasWeights := c.has(forward.auxiliaryWeights[len(forward.auxiliaryWeights)-1])
		if crossLinks && c.has(auxiliary) && !hasWeights {
			backwardInput = c.input(auxiliary)
		}
		forwardResult := c.unroll(forward, c.input(0), c.optional(auxiliary), false)
		backwardResult := c.unroll(backward, backwardInput, c.optional(auxiliary), true)
		if c.boolOption("merge_outputs") {
			return c.Concat(-1, forwardResult, backwardResult)
		}
		return c.setOutputs(forwardResult, backwardResult)
	}
	return recurrentRow(minInputs, maxInputs, convert, forward, backward)
}

// loadState returns the state in an input, in the given shape. It starts at the input's value or else at zero, and a
// variable's goes on from the model's last run.
func (c *call) loadState(input int, shape ir.Shape) id {
	t := c.op.Input(input)
	if current, ok := c.state[t]; ok {
		abortOn(current.err)
		return c.Reshape(current.id, shape)
	}
	var first id
	if c.value(input).id != ir.None {
		first = c.Reshape(c.input(input), shape)
	} else {
		first = c.Full(shape, 0)
	}
	return c.fakeQuantize(c.valueAtStart(t, first, nil), t)
}

// storeState makes x the state in an input.
func (c *call) storeState(input int, x id) { c.state[c.op.Input(input)] = variable{value: valueOf(x)} }

// timeFirst takes a sequence to [time, batch, features], and back. A single time step has no time axis.
func (c *call) timeFirst(x id) id {
	if len(c.Shape(x)) == 3 && !model.OptionOr(c.op, "time_major", true) {
		return c.Transpose(x, 1, 0, 2)
	}
	return x
}

// unroll runs a cell over the input x, and over the auxiliary one if the cell has weights for it.
func (c *call) unroll(k cellSlots, x, auxiliary id, backwards bool) id {
	rank := len(c.Shape(x))
	abortUnless(rank == 2 || rank == 3, "its input has shape %v, and needs 2 or 3 axes", c.Shape(x))
	x = c.timeFirst(x)
	x = c.Reshape(x, c.Shape(x).WithRank(3))
	steps, batch := c.Shape(x)[0], c.Shape(x)[1]
	c.chargeOperations(steps)

	cell := &runningCell{call: c, slots: k, inputTerms: c.inputTerms(k, x, auxiliary)}
	lastGate := len(k.inputWeights) - 1
	cell.hidden = c.loadState(k.hiddenState, ir.Shape{batch, c.shape(k.recurrentWeights[lastGate]).Last()})
	advance := cell.advanceRNN
	if k.isLSTM() {
		cell.cellState = c.loadState(k.cellState, ir.Shape{batch, c.Shape(cell.inputTerms[lastGate]).Last()})
		advance = cell.advanceLSTM
	}
	results := make([]id, steps)
	for i := range steps {
		step := i
		if backwards {
			step = steps - 1 - i
		}
		c.chargeOperations(0) // for the nodes so far
		advance(step)
		results[step] = cell.hidden
	}
	c.storeState(k.hiddenState, cell.hidden)
	if k.isLSTM() {
		c.storeState(k.cellState, cell.cellState)
	}
	if rank == 2 {
		return cell.hidden
	}
	return c.timeFirst(c.Stack(0, results...))
}

// inputTerms returns what the inputs add to each gate, as [time, batch, units]. It is ir.None for an input gate that
// is coupled to the forget gate (CIFG).
func (c *call) inputTerms(k cellSlots, x, auxiliary id) []id {
	dense := ir.FullyConnected{KeepDims: true}
	terms := make([]id, len(k.inputWeights))
	for gate, weights := range k.inputWeights {
		if k.isLSTM() && gate == inputGate && !c.has(weights) {
			terms[gate] = ir.None
			continue
		}
		bias := c.optional(k.biases[gate])
		if c.has(k.norms[gate]) { // the bias is then added after the normalization
			bias = ir.None
		}
		terms[gate] = c.Apply(dense, x, c.input(weights), bias)
		if c.has(k.auxiliaryWeights[gate]) {
			abortUnless(auxiliary != ir.None, "it has auxiliary weights and no auxiliary input")
			extra := c.Apply(dense, c.timeFirst(auxiliary), c.input(k.auxiliaryWeights[gate]))
			terms[gate] = c.Apply(ir.Add, terms[gate], extra)
		}
	}
	return terms
}

// runningCell is a cell on its way through a sequence.
type runningCell struct {
	*call
	slots             cellSlots
	inputTerms        []id
	hidden, cellState id
}

// gateInput returns what goes into a gate's activation at a time step.
func (r *runningCell) gateInput(gate, step int) id {
	k := r.slots
	var fromState id
	if weights := r.input(k.recurrentWeights[gate]); len(r.Shape(weights)) == 1 { // a diagonal matrix
		fromState = r.Apply(ir.Mul, r.hidden, weights)
	} else {
		fromState = r.Apply(ir.FullyConnected{}, r.hidden, weights)
	}
	sum := r.Apply(ir.Add, r.At(r.inputTerms[gate], 0, step), fromState)
	if r.has(k.peepholes[gate]) {
		sum = r.Apply(ir.Add, sum, r.Apply(ir.Mul, r.cellState, r.input(k.peepholes[gate])))
	}
	if r.has(k.norms[gate]) {
		const epsilon = 1e-8 // LiteRT's
		scaled := r.Apply(ir.Mul, r.Normalize(sum, epsilon, -1), r.input(k.norms[gate]))
		sum = r.Apply(ir.Add, scaled, r.input(k.biases[gate]))
	}
	return sum
}

func (r *runningCell) advanceRNN(step int) { r.hidden = r.activate(r.gateInput(0, step)) }

func (r *runningCell) advanceLSTM(step int) {
	k := r.slots
	forget := r.Apply(ir.Logistic, r.gateInput(forgetGate, step))
	var admit id
	if r.inputTerms[inputGate] == ir.None {
		admit = r.Apply(ir.Sub, r.Scalar(1), forget)
	} else {
		admit = r.Apply(ir.Logistic, r.gateInput(inputGate, step))
	}
	kept := r.Apply(ir.Mul, forget, r.cellState)
	added := r.Apply(ir.Mul, admit, r.activate(r.gateInput(cellGate, step)))
	cellState := r.clip(r.Apply(ir.Add, kept, added), "cell_clip")
	r.cellState = r.fakeQuantize(cellState, r.op.Input(k.cellState))

	hidden := r.Apply(ir.Mul, r.Apply(ir.Logistic, r.gateInput(outputGate, step)), r.activate(r.cellState))
	if r.has(k.projection) {
		hidden = r.Apply(ir.FullyConnected{}, hidden, r.input(k.projection), r.optional(k.projectionBias))
		hidden = r.clip(hidden, "proj_clip")
	}
	r.hidden = r.fakeQuantize(hidden, r.op.Input(k.hiddenState))
}

// clip limits x's magnitude to an option, if that is positive.
func (c *call) clip(x id, option string) id {
	if limit := c.finiteOption(option); limit > 0 {
		return c.Apply(ir.Clamp{Min: -limit, Max: limit}, x)
	}
	return x
}

func convertLSTM(c *call) id {
	if c.stringOption("kernel_type") == "BASIC" {
		return convertBasicLSTM(c)
	}
	return c.unroll(plainLSTM, c.input(0), ir.None, false)
}

// convertBasicLSTM runs one time step of the basic kernel, which has one filter and one bias for all gates.
func convertBasicLSTM(c *call) id {
	const input, lastHidden, filter, bias, lastCellState = 0, 1, 2, 3, 4
	const admit, candidate, forget, output = 0, 1, 2, 3 // the order of the filter's rows
	batch := c.shapeOfRank(input, 2)[0]
	units := c.shapeOfRank(filter, 2)[0] / 4
	joined := c.Concat(1, c.input(input), c.loadState(lastHidden, ir.Shape{batch, units}))
	gates := c.Apply(ir.FullyConnected{}, joined, c.input(filter), c.input(bias))
	gate := func(activation ir.Op, i int) id { return c.Apply(activation, c.Slice(gates, 1, i*units, (i+1)*units)) }
	kept := c.Apply(ir.Mul, gate(ir.Logistic, forget), c.loadState(lastCellState, ir.Shape{batch, units}))
	added := c.Apply(ir.Mul, gate(ir.Logistic, admit), gate(ir.Tanh, candidate))
	cellState := c.Apply(ir.Add, added, kept)
	hidden := c.Apply(ir.Mul, gate(ir.Logistic, output), c.Apply(ir.Tanh, cellState))
	c.storeState(lastHidden, hidden)
	c.storeState(lastCellState, cellState)
	return c.setOutputs(hidden, cellState, joined, gates)
}

// convertSVDF filters the features, keeps a history of the last results, and filters that in time.
func convertSVDF(c *call) id {
	const input, featureFilter, timeFilter, bias, state = 0, 1, 2, 3, 4
	batch := c.shapeOfRank(input, 2)[0]
	timeShape := c.shapeOfRank(timeFilter, 2)
	filters, length := timeShape[0], timeShape[1]
	rank := c.sizeOption("rank")
	past := c.loadState(state, ir.Shape{batch, length, filters})
	features := c.Apply(ir.FullyConnected{}, c.input(input), c.input(featureFilter))
	history := c.Reshape(c.fakeQuantize(features, c.op.Input(state)), ir.Shape{batch, 1, filters})
	if length > 1 {
		history = c.Concat(1, c.Slice(past, 1, 1, length), history)
	}
	c.storeState(state, history)
	terms := c.Apply(ir.Mul, history, c.Transpose(c.input(timeFilter), 1, 0))
	terms = c.Reshape(terms, ir.Shape{batch, length, filters / rank, rank})
	sum := c.Apply(ir.Reduce{To: ir.Total, Axes: []int{1, 3}}, terms)
	if c.has(bias) {
		return c.Apply(ir.Add, sum, c.input(bias))
	}
	return sum
}
