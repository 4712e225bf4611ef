// Package train turns a forward graph into a TrainableGraph: it adds the loss and derives the backward pass.
package train

import (
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/rewrite"
)

// Weight is a trainable constant and the Summed operand that receives its gradient.
type Weight struct{ Value, Grad ir.OperandID }

// TrainableGraph is a model's forward, loss and backward nodes in one graph.
// Operands of the model keep their IDs.
type TrainableGraph struct {
	*ir.Graph
	// Targets has the target of each output, or None where the output is not in the loss.
	Targets []ir.OperandID
	// Loss is the scalar loss of one sample, or None if no output has a loss.
	Loss ir.OperandID
	// SampleWeight is the scalar factor on a sample's loss in the gradients, or None if nothing trains.
	SampleWeight ir.OperandID
	// Weights lists the trainable weights that the loss depends on.
	Weights []Weight
}

// New builds the trainable graph of model, which it leaves unchanged. losses is empty or has an entry for each
// output; their sum is minimised over the trainable weights. An output may be None, if it has no loss.
func New(model *ir.Graph, losses []Loss, trainable []ir.OperandID) (*TrainableGraph, error) {
	return NewWith(model, losses, trainable, nil)
}

// NewWith is [New] with a function that builds the loss of each output whose loss is [Custom].
func NewWith(model *ir.Graph, losses []Loss, trainable []ir.OperandID, custom LossGraph) (*TrainableGraph, error) {
	if len(losses) > len(model.Outputs) {
		return nil, fmt.Errorf("%d losses for %d outputs", len(losses), len(model.Outputs))
	}
	t := forwardOnly(model.Clone())
	for _, id := range trainable {
		weight := &t.Operands[id]
		weight.SetValues(weight.Values()) // what stays stored is frozen
	}
	for _, pass := range t.passes(losses, trainable, custom) {
		if err := pass.run(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// forwardOnly returns g as a graph with no loss.
func forwardOnly(g *ir.Graph) *TrainableGraph {
	return &TrainableGraph{Graph: g, Loss: ir.None, SampleWeight: ir.None}
}

// pass is one step from a model's graph to its trainable graph.
type pass struct {
	name string
	run  func() error
}

// passes lists the steps of [NewWith] in order. The tests verify the graph after each.
//
// The losses come first, as they look for the model's final activation before it is expanded. Patterns are fused before
// the backward pass is derived, so that each fused op supplies its own gradient.
func (t *TrainableGraph) passes(losses []Loss, trainable []ir.OperandID, custom LossGraph) []pass {
	return []pass{
		{"add losses", func() error { return t.addLosses(losses, custom) }},
		{"prune", t.pruneToResults},
		{"expand", t.Expand},
		{"simplify", func() error { return rewrite.Simplify(t.Graph, t.Results()) }},
		{"fuse patterns", func() error { return rewrite.FusePatterns(t.Graph, slices.Concat(t.Results(), trainable)) }},
		{"add backward pass", func() error { return t.addBackward(trainable) }},
	}
}

func (t *TrainableGraph) pruneToResults() error {
	t.Prune(t.Results())
	return nil
}

// Clone returns a graph that can be changed without affecting t.
func (t *TrainableGraph) Clone() *TrainableGraph {
	clone := *t
	clone.Graph = t.Graph.Clone()
	clone.Targets = slices.Clone(t.Targets)
	clone.Weights = slices.Clone(t.Weights)
	return &clone
}

// Results lists the operands that the executor reads: outputs, the loss and the weights' gradients.
func (t *TrainableGraph) Results() []ir.OperandID {
	results := append(slices.Clone(t.Outputs), t.Loss)
	for _, weight := range t.Weights {
		results = append(results, weight.Grad)
	}
	return slices.Collect(ir.Present(results))
}

// Varying marks the operands whose values for one sample change from step to step: those that depend on a
// trainable weight or on a random op.
func (t *TrainableGraph) Varying() []bool {
	values := make([]ir.OperandID, len(t.Weights))
	for i, weight := range t.Weights {
		values[i] = weight.Value
	}
	for _, node := range t.Nodes {
		if node.Random() {
			values = append(values, node.Out...)
		}
	}
	return t.Downstream(values)
}
