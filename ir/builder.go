package ir

import (
	"fmt"
	"slices"
)

// Builder appends nodes to a graph and infers their shapes. The first error sticks:
// later calls return None, and Err reports it.
type Builder struct {
	*Graph
	// Origin is given to the nodes that follow.
	Origin
	err error
}

// NewBuilder returns a builder that appends to g.
func NewBuilder(g *Graph) *Builder {
	return &Builder{Graph: g, Origin: Origin{Source: Source{Index: NoOp}}}
}

// Err returns the first error.
func (b *Builder) Err() error { return b.err }

// Fail records err unless there is an earlier one.
func (b *Builder) Fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// Recover returns the first error and forgets it, so that the graph can go on without what failed.
func (b *Builder) Recover() error {
	err := b.err
	b.err = nil
	return err
}

// Operand adds an operand that no node writes yet.
func (b *Builder) Operand(operand Operand) OperandID {
	if err := operand.checkSize(); err != nil {
		b.Fail(err)
	}
	if b.err != nil {
		return None
	}
	operand.Shape = operand.Shape.Clone()
	b.Operands = append(b.Operands, operand)
	return OperandID(len(b.Operands) - 1)
}

// Input adds an input of the graph.
func (b *Builder) Input(name string, shape Shape) OperandID {
	id := b.Operand(Operand{Name: name, Shape: shape, Scope: PerSample})
	b.Inputs = append(b.Inputs, id)
	return id
}

// Constant adds fixed values. The graph keeps data.
//
//go:noinline
func (b *Builder) Constant(shape Shape, data []float32) OperandID {
	return b.Operand(Operand{Shape: shape, Data: data})
}

// Scalar adds a constant of rank 0.
func (b *Builder) Scalar(value float32) OperandID { return b.Constant(nil, []float32{value}) }

// Weight adds values that training may change. The graph keeps data, and never writes it.
func (b *Builder) Weight(name string, shape Shape, data []float32) OperandID {
	return b.Operand(Operand{Name: name, Shape: shape, Data: data, Weight: true})
}

// Apply adds a node with one output, and returns the output.
//
//go:noinline
func (b *Builder) Apply(op Op, in ...OperandID) OperandID { return b.ApplyMulti(1, op, in...)[0] }

// ApplyMulti adds a node with count outputs, of an op that gives at least as many, and returns them.
func (b *Builder) ApplyMulti(count int, op Op, in ...OperandID) []OperandID {
	out := slices.Repeat([]OperandID{None}, count)
	if b.err != nil {
		return out
	}
	shapes, err := op.Infer(b.Shapes(in))
	if err == nil {
		err = shapes[0].Check()
	}
	if err != nil {
		b.Fail(fmt.Errorf("%s of %v: %w", op.Name(), b.Shapes(in), err))
		return out
	}
	for i := range out {
		out[i] = b.Operand(Operand{Shape: shapes[i], Scope: b.Scope(in...)})
	}
	b.Emit(op, in, out...)
	return out
}

// Emit adds a node that writes operands which already exist.
//
//go:noinline
func (b *Builder) Emit(op Op, in []OperandID, out ...OperandID) {
	if b.err == nil {
		b.Nodes = append(b.Nodes, Node{op, slices.Clone(in), slices.Clone(out), b.Origin})
	}
}

// Rewrite replaces each node by what rule emits for it. The builder carries the node's origin.
//
//go:noinline
func (g *Graph) Rewrite(rule func(b *Builder, node Node)) error {
	b := NewBuilder(g)
	nodes := g.Nodes
	g.Nodes = make([]Node, 0, len(nodes))
	for _, node := range nodes {
		b.Origin = node.Origin
		rule(b, node)
	}
	return b.err
}

// Keep emits node unchanged.
func (b *Builder) Keep(node Node) { b.Emit(node.Op, node.In, node.Out...) }

// Replace makes result the output of node, in place of what node's op would give. first is the number of nodes that
// the graph had before result was computed: a node emitted since then writes the output itself, and any other
// result is passed on by a reshape, which costs nothing.
func (b *Builder) Replace(node Node, first int, result OperandID) {
	if last := len(b.Nodes) - 1; last >= first && b.Nodes[last].Out[0] == result {
		b.Nodes[last].Out[0] = node.Out[0]
	} else {
		b.Emit(Reshape{b.Shape(result)}, []OperandID{result}, node.Out...)
	}
}

// Expand replaces each [Composite] op by the ops that it is written with, and each [Stateful] op by its first run.
func (g *Graph) Expand() error {
	if err := g.expandStateless(); err != nil {
		return err
	}
	for again := true; again; {
		again = false
		err := g.Rewrite(func(b *Builder, node Node) {
			first, result := len(b.Nodes), None
			if composite, ok := node.Op.(Composite); ok {
				result = composite.Expand(b, node.In)
			}
			if result == None {
				b.Keep(node)
				return
			}
			again = true
			b.Replace(node, first, result)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Inline appends the nodes and constants of g, with the given operands for its inputs, and returns its outputs.
// Each of g's nodes must have one output.
func (b *Builder) Inline(g *Graph, inputs ...OperandID) []OperandID {
	translated := map[OperandID]OperandID{None: None}
	for i, id := range g.Inputs {
		translated[id] = inputs[i]
	}
	translate := func(ids []OperandID) []OperandID {
		var result []OperandID
		for _, id := range ids {
			if _, ok := translated[id]; !ok {
				translated[id] = b.Operand(g.Operands[id])
			}
			result = append(result, translated[id])
		}
		return result
	}
	for _, node := range g.Nodes {
		translated[node.Out[0]] = b.Apply(node.Op, translate(node.In)...)
	}
	return translate(g.Outputs)
}
