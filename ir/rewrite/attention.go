package rewrite

import (
	"slices"

	"github.com/hone/hone/ir"
)

// A fused attention's scale lies between these, as the mask's gradient is divided by it.
const (
	minAttentionScale = 1e-6
	maxAttentionScale = 1e6
)

// fuseAttention finds softmax(scale * queries x keys + mask) x values, where the scale and the mask are optional.
// It starts from valueProduct, the product of the attention weights and the values, and works backwards.
func (f *fuser) fuseAttention(valueProduct ir.Einsum, weights, values ir.OperandID) ir.OperandID {
	matrix := matrixOf(f.Shape(weights))
	softmax := f.producerOfMatrices(weights, matrix)
	if softmax.Op != (ir.Softmax{Beta: 1}) || f.Scope(weights) != ir.PerSample {
		return ir.None
	}
	sumsOverKeys := endsInMatrices(valueProduct, 0) && slices.Contains(valueProduct[1], last(valueProduct[0]))
	if !sumsOverKeys {
		return ir.None
	}
	op := ir.Attention{Values: valueProduct, Scale: 1, Softmax: f.Shape(softmax.In[0])}
	node := f.producerOfMatrices(softmax.In[0], matrix)

	mask := ir.None
	if node.Op == ir.Add && f.addsMask(node, op.Softmax, matrix[1]) {
		mask = node.In[1]
		node = f.producerOfMatrices(node.In[0], matrix)
	}

	if node.Op == ir.Mul {
		op.Scale, _ = f.scalarValue(node.In[1]) // 0 unless it is a fixed scalar
		if inRange := op.Scale > minAttentionScale && op.Scale < maxAttentionScale; !inRange {
			return ir.None
		}
		node = f.producerOfMatrices(node.In[0], matrix)
	}

	scores, ok := f.asEinsum(node)
	if !ok || len(op.Softmax) < 2 || !endsInMatrices(scores, einsumResult) {
		return ir.None
	}
	queries, keys := node.In[0], node.In[1]
	if keysComeFirst := slices.Contains(scores[0], last(scores[einsumResult])); keysComeFirst {
		scores[0], scores[1] = scores[1], scores[0]
		queries, keys = keys, queries
	}
	op.Scores = scores
	return f.ApplyMulti(2, op, queries, keys, values, mask)[0]
}

// fuseTransposedAttention is fuseAttention for a product that has the values first, and so a column for each query.
func (f *fuser) fuseTransposedAttention(product ir.Einsum, values, weights ir.OperandID) ir.OperandID {
	labels, columns := slices.Clone(product[einsumResult]), len(product[einsumResult])-1
	slices.Reverse(labels[columns-1:])
	result := f.fuseAttention(ir.Einsum{product[1], product[0], labels}, weights, values)
	if result == ir.None {
		return ir.None
	}
	return f.MoveAxis(result, columns-1, columns)
}

// matrixOf returns the last two axes of a shape.
func matrixOf(shape ir.Shape) ir.Shape {
	shape = shape.WithRank(2)
	return shape[len(shape)-2:]
}

// producerOfMatrices is [rewriter.soleProducer], but looks through reshapes that leave the last two axes as matrix.
func (f *fuser) producerOfMatrices(id ir.OperandID, matrix ir.Shape) ir.Node {
	node := f.soleProducer(id)
	for isReshape(node.Op) {
		if !matrixOf(f.Shape(node.In[0])).Equal(matrix) {
			break
		}
		node = f.soleProducer(node.In[0])
	}
	return node
}

// addsMask reports whether an addition has the scores as its first input, and as its second a mask that broadcasts to
// them and has an element for each key.
func (f *fuser) addsMask(add ir.Node, scores ir.Shape, keys int) bool {
	mask := f.Shape(add.In[1])
	return f.Shape(add.In[0]).WithRank(len(scores)).Equal(scores) && mask.Last() == keys && len(mask) <= len(scores)
}
