package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// The slots of an attention's inputs. Its gradient has the same first three, and gives their gradients in the same
// order.
const (
	querySlot = iota
	keySlot
	valueSlot
	// maskSlot is the optional mask. The gradient takes the softmax there instead, and gives the scores' gradient.
	maskSlot
	// upstreamSlot is where the gradient takes that of the attention's result.
	upstreamSlot
)

// attentionLayout is how an attention's operands hold their matrices, one for each head. scores and weights
// describe the same softmax, as the result of the first product and as a factor of the second.
type attentionLayout struct{ queries, keys, scores, weights, values, result matrixBatch }

// attentionLayoutOf takes the shapes of the node's inputs, which the op's Infer has accepted.
func attentionLayoutOf(op ir.Attention, in []ir.Shape) *attentionLayout {
	queries, keys, values := in[querySlot], in[keySlot], in[valueSlot]
	scores, _ := op.Scores.Infer([]ir.Shape{queries, keys})
	out, _ := op.Infer([]ir.Shape{queries, keys, values})
	// Both products go through the heads in the softmax's order.
	return &attentionLayout{
		queries: matrixBatchOf(op.Scores, einsumLeft, queries, einsumResult),
		keys:    matrixBatchOf(op.Scores, einsumRight, keys, einsumResult),
		scores:  matrixBatchOf(op.Scores, einsumResult, scores[0], einsumResult),
		weights: matrixBatchOf(op.Values, einsumLeft, op.WeightsShape(values), einsumLeft),
		values:  matrixBatchOf(op.Values, einsumRight, values, einsumLeft),
		result:  matrixBatchOf(op.Values, einsumResult, out[0], einsumLeft),
	}
}

// work is the multiplications of both products for one sample.
func (h *attentionLayout) work() float64 {
	return float64(h.scores.count*h.scores.size) * float64((h.keys.size+h.values.size)/h.scores.across)
}

// eachRowBlock visits some rows of one head's scores, in blocks that stay in cache.
func (h *attentionLayout) eachRowBlock(isa *simd.ISA, rows span, scratch []float32, visit func(k rowBlock, row int)) {
	for row := rows.from; row < rows.to; {
		k := nextRowBlock(isa, rows.to-row, h.scores.across, scratch)
		visit(k, row)
		row += k.rows
	}
}

// attention takes each head's scores through both products and the softmax while they are in cache.
type attention ir.Attention

// plan returns the query-key product, the attention-value product, and the scratch that those and the softmax need.
// One head's scores follow that in scratch.
func (op attention) plan(isa *simd.ISA, in []ir.Shape) (h *attentionLayout, score, weigh *matrixProduct, scratch int) {
	h = attentionLayoutOf(ir.Attention(op), in)
	score = newMatrixProduct(isa, h.queries, h.keys, h.scores)
	weigh = newMatrixProduct(isa, h.weights, h.values, h.result)
	return h, score, weigh, roundUp(max(rowScratch, score.scratch(), weigh.scratch()), lineFloats)
}

func (op attention) needs(isa *simd.ISA, g *ir.Graph, node ir.Node) backend.Needs {
	h, _, _, scratch := op.plan(isa, g.Shapes(node.In))
	return backend.Needs{Scratch: floatBytes(scratch + h.scores.size)}
}

// maskLayout says how a mask, which may be nil, is broadcast over the heads and the queries.
func (op attention) maskLayout(mask *backend.Tensor) (masks matrixBatch) {
	if mask == nil {
		return masks
	}
	strides := broadcastView(mask, op.Softmax).strides
	rowAxis := len(op.Softmax) - 2
	for axis, count := range op.Softmax[:rowAxis] {
		masks.batch = append(masks.batch, batchAxis{count, strides[axis]})
	}
	masks.stride = strides[rowAxis]
	return masks
}

func (op attention) bind(b *binding) []backend.Kernel {
	queries, keys, values := b.In[querySlot], b.In[keySlot], b.In[valueSlot]
	mask := b.Input(maskSlot)
	result, weights := b.Out[0], b.Out[1]
	h, score, weigh, scratch := op.plan(b.isa, b.inShapes(valueSlot+1))
	masks := op.maskLayout(mask)
	return []backend.Kernel{b.kernel(h.work(), func(r *backend.Run) {
		space := r.FloatScratch()
		// Too few heads are split by their queries instead, if those are the rows of the result.
		heads := span{0, r.Count * h.scores.count}
		scoreRows, resultRows := score.allRows(), weigh.allRows()
		if splitsEvenly(heads.to, r.Parts) || weigh.swapped {
			heads.from, heads.to = r.Range(heads.to)
		} else {
			scoreRows.from, scoreRows.to = r.Range(scoreRows.to)
			resultRows = scoreRows
		}
		for i := heads.from; i < heads.to; i++ {
			var queue simd.PrefetchQueue
			scores := space[scratch:]
			if weights != nil {
				scores = h.scores.at(weights, r, i)
				h.scores.prefetch(&queue, weights, r, i)
			}
			h.queries.prefetch(&queue, queries, r, i)
			h.keys.prefetch(&queue, keys, r, i)
			h.values.prefetch(&queue, values, r, i)
			h.result.prefetch(&queue, result, r, i)
			score.multiply(scores, h.queries.at(queries, r, i), h.keys.at(keys, r, i), scoreRows, space, &queue)
			h.eachRowBlock(b.isa, scoreRows, space, func(k rowBlock, row int) {
				rows := scores[row*k.columns:]
				scale := op.Scale
				if mask != nil {
					added := simd.Operand{Data: masks.at(mask, r, i)[row*masks.stride:], Stride: masks.stride}
					whole := k.whole(rows)
					k.isa.Map(simd.Blend, &simd.Params{scale, 1}, k.rows, k.columns, whole, whole, added)
					scale = 1
				}
				k.softmax(rows, rows, scale)
			})
			weigh.multiply(h.result.at(result, r, i), scores, h.values.at(values, r, i), resultRows, space, &queue)
		}
	})}
}

// attentionGrad gives the gradients of the queries, the keys, the values and the scores. The last stays in scratch
// unless it is wanted for the mask.
type attentionGrad ir.Attention

// plan returns, by output slot, the products that give the gradients, and the scratch that they need.
func (op attentionGrad) plan(isa *simd.ISA, in []ir.Shape) (*attentionLayout, [4]*matrixProduct, int) {
	h := attentionLayoutOf(ir.Attention(op), in)
	products := [4]*matrixProduct{
		querySlot: newMatrixProduct(isa, h.scores, h.keys, h.queries),
		keySlot:   newMatrixProduct(isa, h.scores, h.queries, h.keys),
		valueSlot: newMatrixProduct(isa, h.weights, h.result, h.values),
		maskSlot:  newMatrixProduct(isa, h.result, h.values, h.weights),
	}
	scratch := rowScratch
	for _, product := range products {
		scratch = max(scratch, product.scratch())
	}
	return h, products, roundUp(scratch, lineFloats)
}

func (op attentionGrad) needs(isa *simd.ISA, g *ir.Graph, node ir.Node) backend.Needs {
	h, _, scratch := op.plan(isa, g.Shapes(node.In))
	return backend.Needs{Scratch: floatBytes(scratch + h.scores.size)}
}

func (op attentionGrad) bind(b *binding) []backend.Kernel {
	queries, keys, values := b.In[querySlot], b.In[keySlot], b.In[valueSlot]
	weights, upstream := b.In[maskSlot], b.In[upstreamSlot]
	h, products, scratch := op.plan(b.isa, b.inShapes(valueSlot+1))
	layouts := [3]*matrixBatch{querySlot: &h.queries, keySlot: &h.keys, valueSlot: &h.values}
	toWeights := products[maskSlot]
	return []backend.Kernel{b.kernel(2*h.work(), func(r *backend.Run) {
		space := r.FloatScratch()
		from, to := r.Range(r.Count * h.scores.count)
		for i := from; i < to; i++ {
			var queue simd.PrefetchQueue
			h.scores.prefetch(&queue, weights, r, i)
			h.result.prefetch(&queue, upstream, r, i)
			for slot, layout := range layouts {
				layout.prefetch(&queue, b.In[slot], r, i)
				if b.Out[slot] != nil {
					layout.prefetch(&queue, b.Out[slot], r, i)
				}
			}
			// gradient writes one output, if that is wanted.
			gradient := func(slot int, left, right []float32) {
				if b.Out[slot] != nil {
					dst := layouts[slot].at(b.Out[slot], r, i)
					products[slot].multiply(dst, left, right, products[slot].allRows(), space, &queue)
				}
			}
			softmax := h.scores.at(weights, r, i)
			dy := h.result.at(upstream, r, i)
			dScores := space[scratch:]
			if b.Out[maskSlot] != nil {
				dScores = h.scores.at(b.Out[maskSlot], r, i)
			}
			gradient(valueSlot, softmax, dy)
			toWeights.multiply(dScores, dy, h.values.at(values, r, i), toWeights.allRows(), space, &queue)
			h.eachRowBlock(b.isa, toWeights.allRows(), space, func(k rowBlock, row int) {
				k.softmaxGrad(dScores[row*k.columns:], dScores[row*k.columns:], softmax[row*k.columns:], op.Scale)
			})
			gradient(querySlot, dScores, h.keys.at(keys, r, i))
			gradient(keySlot, dScores, h.queries.at(queries, r, i))
		}
	})}
}
