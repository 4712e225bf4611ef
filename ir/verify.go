package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Verify returns the first way in which g breaks the rules that every pass relies on:
//
//   - Each operand ID is in range. Only a node's inputs and outputs, and the graph's outputs, may be None.
//   - Each shape is within the limits. A constant is Shared, and its data fills its shape.
//   - An operand is an input, a constant, [Operand.Fed] or written by an earlier node before it is read.
//   - An operand has one writer. A Summed operand may have several, and is read only after the last.
//   - A node's outputs have the widest scope of its inputs, or are sums over the samples of its inputs.
//   - A node's outputs have the shapes that [Op.Infer] gives. Any of them may be None or left off.
//
// Errors name operands and nodes as [Graph.String] prints them. Operands that nothing uses are allowed.
func Verify(g *Graph) error {
	if err := verifyIDs(g); err != nil {
		return err
	}
	for id, operand := range g.Operands {
		if err := verifyOperand(operand); err != nil {
			return fmt.Errorf("operand %%%d: %w", id, err)
		}
	}
	v := newVerifier(g)
	for position, node := range g.Nodes {
		if err := v.verifyNode(position, node); err != nil {
			return fmt.Errorf("node %d, %s: %w", position, g.formatNode(node), err)
		}
	}
	for id := range Present(g.Outputs) {
		if !v.defined[id] {
			return fmt.Errorf("nothing defines the output %%%d", id)
		}
	}
	return nil
}

// verifyIDs checks all that the other checks index with or call.
func verifyIDs(g *Graph) error {
	inRange := func(ids []OperandID) error {
		for id := range Present(ids) {
			if !g.has(id) {
				return fmt.Errorf("%%%d is not among the %d operands", id, len(g.Operands))
			}
		}
		return nil
	}
	if slices.Contains(g.Inputs, None) {
		return errors.New("an input of the graph is None")
	}
	if err := inRange(slices.Concat(g.Inputs, g.Outputs)); err != nil {
		return fmt.Errorf("the graph's inputs and outputs: %w", err)
	}
	for position, node := range g.Nodes {
		if node.Op == nil {
			return fmt.Errorf("node %d has no op", position)
		}
		if err := inRange(slices.Concat(node.In, node.Out)); err != nil {
			return fmt.Errorf("node %d, %s: %w", position, node.Op.Name(), err)
		}
	}
	return nil
}

func verifyOperand(operand Operand) error {
	if err := operand.checkSize(); err != nil {
		return err
	}
	switch {
	case operand.Shape == nil:
		return errors.New("its shape is nil, which stands for an absent operand")
	case operand.Scope > PerSample:
		return fmt.Errorf("%d is not a scope", operand.Scope)
	case operand.IsConstant() && operand.Scope != Shared:
		return fmt.Errorf("a constant is %v, and must be shared", operand.Scope)
	}
	return nil
}

// verifier checks a graph's nodes in order.
type verifier struct {
	g *Graph
	// given marks the operands that have their values before any node runs, and defined those that have them so far.
	given, defined []bool
	// lastWriter is the position of the last node that makes or adds to each operand, or -1.
	lastWriter []int
}

func newVerifier(g *Graph) *verifier {
	given := g.mark(g.Inputs)
	for id, operand := range g.Operands {
		if operand.IsConstant() || operand.Fed {
			given[id] = true
		}
	}
	lastWriter := slices.Repeat([]int{-1}, len(g.Operands))
	for position, node := range g.Nodes {
		if _, inPlace := node.Op.(SumShards); inPlace {
			continue
		}
		for id := range Present(node.Out) {
			lastWriter[id] = position
		}
	}
	return &verifier{g: g, given: given, defined: slices.Clone(given), lastWriter: lastWriter}
}

func (v *verifier) verifyNode(position int, node Node) error {
	if err := v.verifyReads(position, node); err != nil {
		return err
	}
	if err := v.verifyWrites(node); err != nil {
		return err
	}
	if err := v.verifyScopes(node); err != nil {
		return err
	}
	return v.verifyShapes(node)
}

func (v *verifier) verifyReads(position int, node Node) error {
	for id := range Present(node.In) {
		if !v.defined[id] {
			return fmt.Errorf("it reads %%%d before anything defines it", id)
		}
		if v.g.Scope(id) == Summed && v.lastWriter[id] >= position {
			return fmt.Errorf("it reads the sum %%%d before node %d adds to it", id, v.lastWriter[id])
		}
	}
	return nil
}

// verifyWrites also marks the node's outputs as defined.
func (v *verifier) verifyWrites(node Node) error {
	if !slices.ContainsFunc(node.Out, func(id OperandID) bool { return id != None }) {
		return errors.New("it has no output")
	}
	for id := range Present(node.Out) {
		if v.given[id] {
			return fmt.Errorf("it writes %%%d, which is an input or a constant", id)
		}
		if v.defined[id] && v.g.Scope(id) != Summed {
			return fmt.Errorf("it writes %%%d a second time", id)
		}
		v.defined[id] = true
	}
	return nil
}

func (v *verifier) verifyScopes(node Node) error {
	widest := v.g.Scope(node.In...)
	for id := range Present(node.In) {
		if widest == PerSample && v.g.Scope(id) == Summed {
			return fmt.Errorf("it runs for each sample, and reads %%%d, a sum over the batch", id)
		}
	}
	for id := range Present(node.Out) {
		scope := v.g.Scope(id)
		sumsSamples := widest == PerSample && scope == Summed
		if scope != widest && !sumsSamples {
			return fmt.Errorf("%%%d is %v, and the node's inputs are %v", id, scope, widest)
		}
	}
	return nil
}

func (v *verifier) verifyShapes(node Node) error {
	inferred, err := node.Op.Infer(v.g.Shapes(node.In))
	if err != nil {
		return fmt.Errorf("its inputs have shapes %v: %w", v.g.Shapes(node.In), err)
	}
	for slot, id := range node.Out {
		if id == None {
			continue
		}
		if slot >= len(inferred) {
			return fmt.Errorf("it writes output %d, and its op has %d", slot, len(inferred))
		}
		got, want := v.g.Shape(id), inferred[slot]
		// A bias may have any shape with one element a channel. Its gradient has that shape, which no input shows.
		isBiasGradient := slot == BiasGradient && len(want) == 1 && got.Size() == want.Size()
		if !got.Equal(want) && !isBiasGradient {
			return fmt.Errorf("%%%d has shape %v, and its op gives %v", id, got, want)
		}
	}
	return nil
}
