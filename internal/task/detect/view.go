package detect

import (
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// newView shows a detector through an [objective]. distilled has 1 for each class whose scores are to stay as the
// model's file gives them, and 0 for the others. It is nil if there are none.
func newView(distilled []float32) *modelfile.View {
	emit := func(b *ir.Builder, shown, source *modelfile.Variant) (output, logits ir.OperandID, err error) {
		d, err := shown.Detector()
		if err != nil {
			return ir.None, ir.None, err
		}
		var outputs []ir.OperandID
		for _, id := range shown.Outputs {
			outputs = append(outputs, b.Reshape(id, ir.Shape{b.Shape(id).Size()}))
		}
		boxes, classLogits := d.Decode(b)
		in := []ir.OperandID{boxes, classLogits, b.Concat(0, outputs...)}
		if distilled != nil {
			teacher, err := teacherOf(source, distilled)
			if err != nil {
				return ir.None, ir.None, err
			}
			in = append(in, b.Inline(teacher, shown.Inputs...)...)
		}
		if d.Grid != nil {
			return b.Apply(objective{centres: true}, in...), d.Layers[0].Result, nil
		}
		return b.Apply(objective{}, in...), boxes, nil
	}
	return &modelfile.View{Loss: Loss, Emit: emit}
}

// teacherOf returns a graph that gives a detector's boxes, and its scores for the distilled classes. Neither training
// nor calibration will take any part of it for the model's.
func teacherOf(v *modelfile.Variant, distilled []float32) (*ir.Graph, error) {
	d, err := v.Detector()
	if err != nil {
		return nil, err
	}
	b := ir.NewBuilder(v.Clone())
	boxes, logits := d.Decode(b)
	scores := b.Apply(ir.Mul, b.Apply(ir.Logistic, logits), b.Constant(ir.Shape{len(distilled)}, distilled))
	b.Outputs = []ir.OperandID{boxes, scores}
	b.Prune(b.Outputs)
	for i := range b.Operands {
		b.Operands[i].Weight = false
	}
	for i, node := range b.Nodes {
		if rounding, rounds := node.Op.(ir.Quantize); rounds {
			rounding.Range = tflite.NoRange
			b.Nodes[i].Op = rounding
		}
	}
	return b.Graph, b.Err()
}
