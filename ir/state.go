package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Stateful is an op whose result depends on the runs before. The op holds nothing: its state is tensors, which
// belong to whoever runs the graph. In training, and unless the graph keeps its state, each sample is a first run.
// One of its inputs must have samples, and so it is never folded. A [Composite] must not expand to one.
type Stateful interface {
	Op
	// Start emits the state of the first run.
	Start(b *Builder, in []OperandID) []OperandID
	// Step emits the result, and the state of the next run.
	Step(b *Builder, state, in []OperandID) (out OperandID, next []OperandID)
}

// StateStore holds the state of stateful ops in numbered slots.
type StateStore interface {
	// Recall returns what a slot holds, which at first is start.
	Recall(slot int, start OperandID) OperandID
	// Store gives what a slot holds in the next run.
	Store(slot int, next OperandID)
}

// stateless is the [StateStore] of a graph whose every run is a first one.
type stateless struct{}

func (stateless) Recall(_ int, start OperandID) OperandID { return start }
func (stateless) Store(int, OperandID)                    {}

// ExpandStateful replaces the stateful nodes from position first on by their steps, whose state lies in store.
func (b *Builder) ExpandStateful(first int, store StateStore) {
	origin := b.Origin
	expander := &stateExpander{b: b, store: store}
	expander.expand(first)
	b.Origin = origin
}

// stateExpander replaces stateful nodes by their steps, and numbers their states' slots as it meets them.
type stateExpander struct {
	b        *Builder
	store    StateStore
	nextSlot int
}

func isStateful(node Node) bool {
	_, ok := node.Op.(Stateful)
	return ok
}

// expand replaces the stateful nodes from position first on, and those that their steps emit.
func (e *stateExpander) expand(first int) {
	b := e.b
	if !slices.ContainsFunc(b.Nodes[first:], isStateful) {
		return
	}
	nodes := slices.Clone(b.Nodes[first:])
	b.Nodes = b.Nodes[:first]
	for _, node := range nodes {
		b.Origin = node.Origin
		op, ok := node.Op.(Stateful)
		if !ok {
			b.Keep(node)
			continue
		}
		firstOfStep := len(b.Nodes)
		if err := e.emitStep(op, node); err != nil {
			b.Fail(fmt.Errorf("%s of %v: %w", op.Name(), b.Shapes(node.In), err))
		}
		e.expand(firstOfStep)
	}
}

// emitStep emits one run of a stateful node: it recalls the state, computes the result and stores the next state.
func (e *stateExpander) emitStep(op Stateful, node Node) error {
	b := e.b
	sampled := slices.IndexFunc(node.In, func(id OperandID) bool { return b.Scope(id) == PerSample })
	if sampled < 0 {
		return errors.New("a stateful op needs an input that is not constant")
	}
	state := slices.Clone(op.Start(b, node.In))
	firstSlot := e.nextSlot
	e.nextSlot += len(state)
	for i, start := range state {
		state[i] = e.store.Recall(firstSlot+i, start)
	}
	out, next := op.Step(b, slices.Clone(state), node.In)
	if err := b.checkCarried(state, next); err != nil {
		return err
	}
	if out == None || !b.Shape(out).Equal(b.Shape(node.Out[0])) {
		return fmt.Errorf("its step gives shape %v, and its shape rule %v", b.Shape(out), b.Shape(node.Out[0]))
	}
	for i, id := range next {
		e.store.Store(firstSlot+i, id)
	}
	if b.Scope(out) != PerSample {
		// A delay's first result is its start, a constant, and the nodes that follow expect one for each sample.
		out = b.repeatForSamples(out, node.In[sampled])
	}
	b.Emit(Reshape{b.Shape(out)}, []OperandID{out}, node.Out...)
	return nil
}

// repeatForSamples makes a Shared operand PerSample, by adding a zero that is computed from a PerSample one.
func (b *Builder) repeatForSamples(shared, sampled OperandID) OperandID {
	flat := b.Reshape(sampled, Shape{b.Shape(sampled).Size()})
	zero := b.Apply(Mask, b.At(flat, 0, 0), b.Scalar(0))
	return b.Apply(Add, shared, zero)
}

// KeptState is a [StateStore] that lasts from one run of a graph to the next. It adds inputs and as many outputs to
// the graph, after all the graph's own. Those inputs are zeros in the first run, and in any other the outputs of the
// run before.
type KeptState struct {
	b *Builder
	// started is 0 in the first run.
	started      OperandID
	inputs, next []OperandID
	// positions has each slot's index in inputs and next.
	positions map[int]int
}

// NewKeptState returns an empty store for the graph that b builds.
func NewKeptState(b *Builder) *KeptState {
	return &KeptState{b: b, started: None, positions: map[int]int{}}
}

// Recall implements [StateStore]. A slot is recalled once.
func (k *KeptState) Recall(slot int, start OperandID) OperandID {
	b := k.b
	value := k.add(b.Shape(start), None)
	k.positions[slot] = len(k.next) - 1
	if !b.isZeros(start) { // which the input is anyway, in the first run
		if k.started == None {
			k.started = k.add(Shape{}, b.Scalar(1))
		}
		value = b.Select(k.started, value, start)
	}
	k.Store(slot, value)
	return value
}

// isZeros reports whether an operand is a fixed constant of zeros, or a broadcast of one.
func (b *Builder) isZeros(id OperandID) bool {
	for _, node := range slices.Backward(b.Nodes) {
		if _, ok := node.Op.(Broadcast); ok && node.Out[0] == id {
			id = node.In[0]
		}
	}
	operand := &b.Operands[id]
	nonZero := func(x float32) bool { return x != 0 }
	return operand.IsConstant() && !operand.Weight && !slices.ContainsFunc(operand.Values(), nonZero)
}

// add makes an input for one more state, and notes the output that gives its next value.
func (k *KeptState) add(shape Shape, next OperandID) OperandID {
	input := k.b.Operand(Operand{Name: "state", Shape: shape, Scope: PerSample})
	k.inputs = append(k.inputs, input)
	k.next = append(k.next, next)
	return input
}

// Store implements [StateStore].
func (k *KeptState) Store(slot int, next OperandID) { k.next[k.positions[slot]] = next }

// Attach adds the state to the graph's inputs and outputs, and returns how many there are of each.
func (k *KeptState) Attach() (states int) {
	if err := k.b.checkCarried(k.inputs, k.next); err != nil {
		k.b.Fail(fmt.Errorf("the model's state: %w", err))
	}
	k.b.Inputs = append(k.b.Inputs, k.inputs...)
	k.b.Outputs = append(k.b.Outputs, k.next...)
	return len(k.inputs)
}

// KeepState gives the graph's stateful ops a [KeptState], and returns the number of inputs and outputs that it added.
func (g *Graph) KeepState() (states int, err error) {
	b := NewBuilder(g)
	kept := NewKeptState(b)
	b.ExpandStateful(0, kept)
	states = kept.Attach()
	return states, b.err
}

// expandStateless makes each run of the stateful ops their first.
func (g *Graph) expandStateless() error {
	b := NewBuilder(g)
	b.ExpandStateful(0, stateless{})
	return b.err
}
