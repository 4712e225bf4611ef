// Package ir is the graph that hone compiles: operands, nodes, and the definition of every op.
//
// Shapes describe one sample. The sample axis is not in them: it belongs to the compiler, and an
// operand's [Scope] says whether it has one. Ops are defined on real numbers, and a backend picks their type.
//
// A [Builder] adds nodes to a [Graph], [Verify] checks one, and [Graph.String] prints it. Each family of ops has a
// file, with its attributes, shape rules and gradient rules.
package ir

import (
	"fmt"
	"iter"
	"slices"

	"github.com/hone/hone/dtype"
)

// OperandID is an index into [Graph.Operands].
type OperandID int32

// None stands for an absent optional input or an output that nobody wants.
const None OperandID = -1

// Scope says how many values an operand has in a step. A node's outputs take the widest scope of its inputs.
type Scope uint8

const (
	// Shared operands have one value for all samples: constants, weights, and what is derived from them.
	Shared Scope = iota
	// Summed operands are sums over the batch: weight gradients, and what is derived from them.
	// They alone may have several writers, each of which adds to the sum.
	Summed
	// PerSample operands have one value for each sample.
	PerSample
)

// Layout is an order of an operand's elements in memory; nil is row-major.
// Implementations are comparable values.
type Layout interface {
	// Bytes is the size of one sample in this layout, with any padding.
	Bytes(shape Shape, elements dtype.Type) int
	// Pack writes the row-major src into dst in this layout. It writes the padding too.
	Pack(dst, src []byte, shape Shape)
	// Unpack writes src, which is in this layout, into the row-major dst.
	Unpack(dst, src []byte, shape Shape)
}

// Place names a device, and so the memory that an operand lies in.
type Place string

// Host is the memory that Go can address.
const Host Place = ""

// Operand is a tensor of a graph.
type Operand struct {
	Name  string
	Shape Shape
	Scope Scope
	// Type, Layout and Place say as what, how and where the elements lie. The compiler sets them.
	Type   dtype.Type
	Layout Layout
	Place  Place
	// Quant is set by the compiler where it finds that all values are 8-bit levels, whatever the Type.
	Quant QuantParams
	// Data holds a constant's row-major values. Graphs share it, so it is never written. A constant that a file has in
	// a narrower type may have Stored instead. [Operand.Values] reads either.
	Data   []float32
	Stored *Stored
	// Weight marks a constant that training may change.
	Weight bool
	// Fed marks an operand that the caller fills although it is not among the graph's inputs: a loss's target,
	// or the sample weight.
	Fed bool
}

// SampleBytes is the memory that one sample of the operand takes, in its type and layout.
func (o *Operand) SampleBytes() int {
	if o.Layout != nil {
		return o.Layout.Bytes(o.Shape, o.Type)
	}
	return int(o.Type.Bytes(o.Shape.Size()))
}

// checkSize reports a shape past the limits, or data that does not fill the shape.
func (o Operand) checkSize() error {
	if err := o.Shape.Check(); err != nil {
		return err
	}
	if o.Data != nil && len(o.Data) != o.Shape.Size() {
		return fmt.Errorf("%d values do not fill shape %v", len(o.Data), o.Shape)
	}
	if o.Stored != nil {
		return o.Stored.check(o.Shape.Size())
	}
	return nil
}

// Source names the model op that a node was made for. Its gradient nodes have the same source.
type Source struct {
	// Index is the op's position in the model, or NoOp.
	Index int
	Name  string
}

// NoOp is the source index of nodes that belong to no model op, such as those of the loss.
const NoOp = -1

// Pass is the part of a training step that a node belongs to.
type Pass uint8

// The passes, in the order in which they run.
const (
	Forward Pass = iota
	Loss
	Backward
)

// Node applies an op to operands.
type Node struct {
	Op      Op
	In, Out []OperandID
	Origin
}

// Origin is what a node hands down to the nodes that replace it.
type Origin struct {
	Source Source
	Pass   Pass
	// Backend is the index of the backend that the compiler gave the node to.
	Backend int
}

// Input returns the i-th input, or None where the node has fewer.
func (n Node) Input(i int) OperandID {
	if i < len(n.In) {
		return n.In[i]
	}
	return None
}

// Graph holds nodes in an order in which they can run.
type Graph struct {
	Operands        []Operand
	Nodes           []Node
	Inputs, Outputs []OperandID
}

// Clone returns a graph that can be changed without affecting g. Constants' data is shared.
func (g *Graph) Clone() *Graph {
	clone := &Graph{
		Operands: slices.Clone(g.Operands),
		Nodes:    slices.Clone(g.Nodes),
		Inputs:   slices.Clone(g.Inputs),
		Outputs:  slices.Clone(g.Outputs),
	}
	for i, node := range clone.Nodes {
		clone.Nodes[i].In = slices.Clone(node.In)
		clone.Nodes[i].Out = slices.Clone(node.Out)
	}
	return clone
}

// Shape returns an operand's shape, or nil for None.
//
//go:noinline
func (g *Graph) Shape(id OperandID) Shape {
	if id == None {
		return nil
	}
	return g.Operands[id].Shape
}

// Shapes returns the shape of each operand.
func (g *Graph) Shapes(ids []OperandID) []Shape {
	shapes := make([]Shape, len(ids))
	for i, id := range ids {
		shapes[i] = g.Shape(id)
	}
	return shapes
}

// Scope returns the widest scope among the operands.
func (g *Graph) Scope(ids ...OperandID) Scope {
	scope := Shared
	for id := range Present(ids) {
		scope = max(scope, g.Operands[id].Scope)
	}
	return scope
}

// Present yields the operands that are not None.
func Present(ids []OperandID) iter.Seq[OperandID] {
	return func(yield func(OperandID) bool) {
		for _, id := range ids {
			if id != None && !yield(id) {
				return
			}
		}
	}
}
