package writer

import (
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/model"
)

// writeBlockScales gives the tensor at a place, which is old or replaces it, a blockwise quantization. The scales stay
// in their tensor unless something else needs that as it is. It returns where they are.
func writeBlockScales(out *edit.Model, at edit.Tensor, old *model.Tensor, q *model.Quantization) edit.Tensor {
	scales := placeOf(old.BlockScales())
	if at != placeOf(old) || !isOwnDenseConstant(old.BlockScales()) {
		scales = out.AddTensor(at.Subgraph, out.Name(at)+"_scales", q.ScaleType.String(), nil)
		out.SetBlockwise(at, scales, q.Run)
	}
	data := tensorData{element: q.ScaleType, shape: out.Shape(scales), values: q.Scales}
	if len(data.shape) == 0 || data.shape.Size() != len(q.Scales) {
		shape := ir.Shape(out.Shape(at))
		data.shape = shape.With(len(shape)-1, shape.Last()/q.Run)
	}
	data.writeTo(out, scales)
	return scales
}

// haveSameBlocks reports whether two tensors of one size read their blocks' scales from the same data, or have none.
func haveSameBlocks(a, b *model.Tensor) bool {
	x, y := a.BlockScales(), b.BlockScales()
	if x == nil || y == nil {
		return x == y
	}
	return x.Data == y.Data && x.Type == y.Type
}

// followScales has a blockwise constant of another signature share its leader's new scales.
func (s *saver) followScales(c *model.Constant, leader *writtenConstant) {
	q := leader.quantization
	if q == nil || !q.Blockwise || q.Equal(c.Quantization) {
		return
	}
	scales := writeBlockScales(s.out, placeOf(c.Tensor), c.Tensor, q)
	s.out.ShareData(scales, leader.scales)
}
