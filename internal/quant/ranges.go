package quant

import (
	"math"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// asStored is the clamp of a range that trains as the file has it, with both ends and its rounding. It never moves.
var asStored = ir.Clamp{}

// liveRanges marks the ranges that may move as the given weights train.
func liveRanges(g *tflite.Graph, trainable []ir.OperandID) []bool {
	live := make([]bool, len(g.Ranges))
	varying := g.Downstream(trainable)
	for _, node := range g.Nodes {
		if q, ok := storedRange(node); ok && varying[node.Out[0]] && !g.Ranges[q.Range].Fixed {
			live[q.Range] = true
		}
	}
	return live
}

// innerRanges lists the ranges, fixed ones too, of the tensors that lie after a trainable weight and before any weight.
func innerRanges(g *tflite.Graph, trainable []ir.OperandID) (inner []int) {
	varying, feeds := g.Downstream(trainable), feedsWeights(g.Graph, trainable)
	for _, node := range g.Nodes {
		out := node.Out[0]
		between := varying[out] && feeds[out] && g.Scope(out) == ir.PerSample
		if q, ok := storedRange(node); ok && between {
			inner = append(inner, q.Range)
		}
	}
	return inner
}

// storedRange returns a node's op if that is the fake quantization of a tensor that the file stores as integers.
func storedRange(node ir.Node) (ir.Quantize, bool) {
	q, ok := node.Op.(ir.Quantize)
	return q, ok && q.Range != tflite.NoRange
}

// removeFakeQuantization takes the rounding out of what follows the trainable weights in a copy of g's graph, and
// gives each live range its entry of clamps. What comes before them stays as the file has it.
func removeFakeQuantization(graph *ir.Graph, g *tflite.Graph, trainable []ir.OperandID, clamps map[int]ir.Clamp) {
	live := liveRanges(g, trainable)
	varying := graph.Downstream(trainable)
	producers := graph.Producers()
	for i, node := range graph.Nodes {
		q, ok := storedRange(node)
		if !ok || !live[q.Range] && !varying[node.Out[0]] {
			continue
		}
		if clamp, known := clamps[q.Range]; known && clamp == asStored {
			continue
		}
		if live[q.Range] {
			q.Bounds = liveClamp(clamps, q.Range, g.Ranges[q.Range])
		}
		if before := producers[node.In[0]]; before >= 0 && isBounded(graph.Nodes[before].Op) && !live[q.Range] {
			q.Bounds = ir.Unbounded()
		}
		q.Step = 0
		graph.Nodes[i].Op = q
	}
}

// liveClamp returns a live range's entry of clamps or, before any samples have shown that, its implied activation.
func liveClamp(clamps map[int]ir.Clamp, index int, r tflite.Range) ir.Clamp {
	if clamp, known := clamps[index]; known {
		return clamp
	}
	return impliedActivation(r)
}

// isBounded reports whether an op has a prescribed range that holds all its values.
func isBounded(op ir.Op) bool {
	switch op := op.(type) {
	case ir.Softmax:
		return true
	case ir.Unary:
		return op == ir.Logistic || op == ir.Tanh
	}
	return false
}

// impliedActivation returns the ends of a range that stand for an activation which the converter has dropped.
// A range always holds 0, so one that ends there only shows that all its values were negative.
func impliedActivation(r tflite.Range) ir.Clamp {
	near := func(x, to float32) bool { return max(x-to, to-x) <= 1.01*r.Step }
	if near(r.Bounds.Min, -1) && near(r.Bounds.Max, 1) {
		return r.Bounds
	}
	clamp := ir.Unbounded()
	if r.Bounds.Min == 0 {
		clamp.Min = 0
	}
	if r.Bounds.Min == 0 && (near(r.Bounds.Max, 6) || near(r.Bounds.Max, 1)) {
		clamp.Max = r.Bounds.Max
	}
	return clamp
}

// reliedOn is the fraction of values beyond an end from which the layers after it count on the clamp.
const reliedOn = 0.005

// trainingClamp returns the ends of a range that stay in force. Results may always outgrow theirs, or else a model
// that is sure of a wrong class would get no gradient.
func trainingClamp(r tflite.Range, stats rangeStats) ir.Clamp {
	clamp := impliedActivation(r)
	// A range also starts at 0 if its values were all positive. Logits have no ReLU, and an idle one is no loss.
	idleRelu := clamp.Max > r.Bounds.Max && stats.below == 0
	if !stats.inner && (stats.logits || idleRelu) {
		return ir.Unbounded()
	}
	low := stats.inner && stats.below > reliedOn
	high := stats.inner && stats.above > reliedOn
	symmetric := math.Abs(float64(r.Bounds.Min+r.Bounds.Max)) <= 1.01*float64(r.Step) // both ends move together
	if low || high && symmetric {
		clamp.Min = r.Bounds.Min
	}
	if high || low && symmetric {
		clamp.Max = r.Bounds.Max
	}
	return clamp
}

const (
	// A range moves once values pass an end by overshoot times its width, or take less than minFill of it.
	overshoot = 0.02
	minFill   = 0.5
	// It then leaves headroom for the samples that were not seen.
	headroom = 1.1
	// Shrinking needs trustedSamples, and stops at maxShrink: kernels limit the ratios between scales.
	trustedSamples = 32
	maxShrink      = 16
)

// refit returns new bounds for a range that trained with the given clamp, and whether it has moved. An output's only
// ever widens.
func refit(r tflite.Range, clamp ir.Clamp, stats rangeStats) (ir.Clamp, bool) {
	low, high := max(stats.extent.Min, clamp.Min), min(stats.extent.Max, clamp.Max)
	width := r.Bounds.Max - r.Bounds.Min
	outgrown := low < r.Bounds.Min-overshoot*width || high > r.Bounds.Max+overshoot*width
	underfilled := high-low < minFill*width
	mayShrink := stats.samples >= trustedSamples && !r.Output
	least := r.Bounds
	switch {
	case mayShrink && (outgrown || underfilled):
		least = ir.Clamp{Min: r.Bounds.Min / maxShrink, Max: r.Bounds.Max / maxShrink}
	case !outgrown:
		return r.Bounds, false
	}
	bounds := union(least, ir.Clamp{Min: headroom * low, Max: headroom * high})
	if !math.IsInf(float64(clamp.Min), 0) {
		bounds.Min = clamp.Min
	}
	if !math.IsInf(float64(clamp.Max), 0) {
		bounds.Max = clamp.Max
	}
	return bounds, bounds != r.Bounds
}

// union is the least interval that holds two others.
func union(a, b ir.Clamp) ir.Clamp { return ir.Clamp{Min: min(a.Min, b.Min), Max: max(a.Max, b.Max)} }
