package train

import "github.com/hone/hone/ir"

// Objective is an op that gives an output, and brings that output's loss. The loss is built from the op's inputs, so it
// may use what the output no longer shows, such as a detector's boxes before they are suppressed.
type Objective interface {
	ir.Op
	// Loss names the loss.
	Loss() Loss
	// TargetShape is that of one sample's target.
	TargetShape() ir.Shape
	// EmitLoss returns the scalar loss of one sample.
	EmitLoss(b *ir.Builder, in []ir.OperandID, target ir.OperandID) ir.OperandID
}

// objectiveOf returns the objective that gives an output, with its inputs, or nil.
func objectiveOf(g *ir.Graph, output ir.OperandID) (Objective, []ir.OperandID) {
	_, node := g.TraceBack(g.Producers(), output, func(ir.Node) bool { return false })
	if node == nil {
		return nil, nil
	}
	objective, _ := node.Op.(Objective)
	return objective, node.In
}

// TargetShapeOf returns the shape of the target of an output that an [Objective] gives, or nil for any other.
func TargetShapeOf(g *ir.Graph, output ir.OperandID) ir.Shape {
	if objective, _ := objectiveOf(g, output); objective != nil {
		return objective.TargetShape()
	}
	return nil
}
