package rewrite

import (
	"slices"

	"github.com/hone/hone/ir"
)

// einsumResult is the index of the result's labels in an [ir.Einsum]. Those of the inputs are 0 and 1.
const einsumResult = 2

// asEinsum returns a node's op as an einsum, and reports whether it is a matrix product at all.
func (f *fuser) asEinsum(node ir.Node) (ir.Einsum, bool) {
	if product, ok := node.Op.(ir.MatMul); ok {
		return product.Einsum(len(f.Shape(node.In[0]))), true
	}
	einsum, ok := node.Op.(ir.Einsum)
	return einsum, ok
}

// fuseMatMul takes the transposes before a matrix product into it, and the rest of an attention if it ends one.
func (f *fuser) fuseMatMul(product ir.MatMul, node ir.Node) ir.OperandID {
	batch := f.batchBehind(node.In)
	op := product.Einsum(len(batch) + 2)
	sources := slices.Clone(node.In)
	var absorbed [2]bool
	for i, id := range node.In {
		producer := f.producer[f.withBatch(id, batch)]
		transpose, ok := producer.Op.(ir.Transpose)
		if !ok {
			continue
		}
		if labels := transpose.Inverse().Of(op[i]); !op.IsBatch(last(labels)) {
			op[i] = labels
			sources[i], absorbed[i] = producer.In[0], true
		}
	}
	// factor returns an input in the shape that op takes.
	factor := func(i int) ir.OperandID {
		if absorbed[i] {
			return sources[i]
		}
		return f.Reshape(sources[i], slices.Concat(batch, matrixOf(f.Shape(sources[i]))))
	}
	right := factor(1)
	result := f.fuseAttention(op, sources[0], right)
	if result == ir.None && absorbed[1] {
		result = f.fuseTransposedAttention(op, factor(0), right)
	}
	if result == ir.None && !absorbed[0] && !absorbed[1] {
		return ir.None
	}
	if result == ir.None {
		result = f.Apply(op, factor(0), right)
	}
	return f.Reshape(result, f.Shape(node.Out[0]))
}

// batchBehind returns the batch axes of a product's factors. Converters flatten those after a transpose, and then it
// returns them as they were before.
func (f *fuser) batchBehind(factors []ir.OperandID) ir.Shape {
	for _, id := range factors {
		source := f.skipReshapes(id)
		shape := f.Shape(source)
		_, transposed := f.producer[source].Op.(ir.Transpose)
		if transposed && len(shape) >= 2 && matrixOf(shape).Equal(matrixOf(f.Shape(id))) {
			return shape[:len(shape)-2]
		}
	}
	shape := f.Shape(factors[0])
	return shape[:len(shape)-2]
}

// withBatch returns the operand behind a factor's reshapes that has the same matrices under those batch axes, or None.
func (f *fuser) withBatch(factor ir.OperandID, batch ir.Shape) ir.OperandID {
	source := f.skipReshapes(factor)
	if f.Shape(source).Equal(slices.Concat(batch, matrixOf(f.Shape(factor)))) {
		return source
	}
	return ir.None
}

// fuseTransposedProduct takes a transpose into the matrix product or the attention that makes x.
func (f *fuser) fuseTransposedProduct(transpose ir.Transpose, x ir.OperandID) ir.OperandID {
	producer := f.soleProducerBehindReshapes(x)
	if producer.Op == nil || !f.Shape(producer.Out[0]).Equal(f.Shape(x)) {
		return ir.None
	}
	if attention, ok := producer.Op.(ir.Attention); ok {
		attention.Values, ok = transposeResult(attention.Values, transpose)
		if !ok {
			return ir.None
		}
		return f.ApplyMulti(2, attention, producer.In...)[0]
	}
	product, ok := f.asEinsum(producer)
	if !ok {
		return ir.None
	}
	product, ok = transposeResult(product, transpose)
	if !ok {
		return ir.None
	}
	return f.Apply(product, producer.In...)
}

// transposeResult returns the einsum that gives op's result transposed. It reports false if that would end in a batch
// axis, which no einsum may.
func transposeResult(op ir.Einsum, transpose ir.Transpose) (ir.Einsum, bool) {
	op[einsumResult] = transpose.Of(op[einsumResult])
	return op, !op.IsBatch(last(op[einsumResult]))
}

// endsInMatrices reports whether one of an einsum's three operands has its matrices in its last two axes.
func endsInMatrices(op ir.Einsum, operand int) bool {
	labels := op[operand]
	return !op.IsBatch(labels[len(labels)-2])
}
