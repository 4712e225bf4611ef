package quant

import (
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// rangeStats is what some samples did to a range, before it clamped them.
type rangeStats struct {
	extent ir.Clamp
	// below and above are the mean fractions of values beyond the two ends, for the tensor that has the most.
	below, above float64
	// inner says that a weight comes after, and logits that the values go from a layer to a softmax or a sigmoid.
	inner, logits bool
	samples       int
}

// rangeObserver collects the statistics of a model's activations. Its graph has one output, with an entry for each
// tensor that is watched.
type rangeObserver struct {
	graph   *ir.Graph
	watched []watchedTensor
	samples int
}

// The places in a tensor's entry of the output: its extremes, and the fractions of it beyond and between the ends.
const (
	highestValue = iota
	lowestValue
	fractionBelow
	fractionAbove
	fractionInside
	entrySize
)

type watchedTensor struct {
	id         ir.OperandID
	rangeIndex int
	live       bool
	// entry is the index of its entry in the output.
	entry int
	// sums has the sums over the samples in the place of means.
	sums rangeStats
	// saturated counts the samples with no value between the ends.
	saturated int
}

// tensorStack is tensors of one range and shape, whose entries the same nodes compute.
type tensorStack struct {
	rangeIndex int
	tensors    []ir.OperandID
	// watched has their indices among the watched tensors.
	watched []int
}

// maxStackedValues bounds a tensor that shares a stack. Keeping it for that takes less memory than nodes of its own
// would. An unrolled streaming model has thousands of such tensors.
const maxStackedValues = 4096

// stackFor returns the index of the stack that a tensor of some range joins, or -1.
func stackFor(graph *ir.Graph, stacks []tensorStack, tensor ir.OperandID, rangeIndex int) int {
	shape := graph.Shape(tensor)
	if len(shape) == 0 || shape.Size() > maxStackedValues {
		return -1
	}
	return slices.IndexFunc(stacks, func(s tensorStack) bool {
		first := s.tensors[0]
		alike := slices.Equal(graph.Shape(first), shape) && graph.Scope(first) == graph.Scope(tensor)
		return s.rangeIndex == rangeIndex && alike
	})
}

// newRangeObserver makes graph, a copy of g's, report on the live ranges. Fractions cost time, and are optional.
// With them it also watches the fixed ranges between weights, for checkSaturation.
func newRangeObserver(
	graph *ir.Graph, g *tflite.Graph, trainable []ir.OperandID, withFractions bool,
) (*rangeObserver, error) {
	o := &rangeObserver{graph: graph}
	b := ir.NewBuilder(graph)
	firstAdded := len(graph.Nodes)
	live := liveRanges(g, trainable)
	inner := feedsWeights(graph, trainable)
	logits := findLogits(graph)
	varying := graph.Downstream(trainable)
	var stacks []tensorStack
	for _, node := range graph.Nodes {
		q, ok := storedRange(node)
		out := node.Out[0]
		canSaturate := withFractions && inner[out] && varying[out]
		if !ok || !live[q.Range] && !canSaturate {
			continue
		}
		i := stackFor(graph, stacks, node.In[0], q.Range)
		if i < 0 {
			i = len(stacks)
			stacks = append(stacks, tensorStack{rangeIndex: q.Range})
		}
		stacks[i].tensors = append(stacks[i].tensors, node.In[0])
		stacks[i].watched = append(stacks[i].watched, len(o.watched))
		o.watched = append(o.watched, watchedTensor{
			id: out, rangeIndex: q.Range, live: live[q.Range],
			sums: rangeStats{inner: inner[out], logits: logits[out]},
		})
	}
	var entries []ir.OperandID
	rows := 0
	for _, s := range stacks {
		entries = append(entries, emitEntries(b, s.tensors, g.Ranges[s.rangeIndex], withFractions))
		for _, i := range s.watched {
			o.watched[i].entry = rows
			rows++
		}
	}
	graph.Outputs = []ir.OperandID{b.Concat(0, entries...)}
	graph.Hoist(firstAdded)
	return o, b.Err()
}

// emitEntries adds the nodes that compute the entries of some tensors of one shape, as [tensors, entrySize].
func emitEntries(b *ir.Builder, tensors []ir.OperandID, r tflite.Range, withFractions bool) ir.OperandID {
	count := len(tensors)
	x := b.Reshape(b.Concat(0, tensors...), ir.Shape{count, b.Shape(tensors[0]).Size()})
	reduce := func(to ir.Reduction, x ir.OperandID) ir.OperandID {
		return b.Apply(ir.Reduce{To: to, Axes: []int{1}, KeepDims: true}, x)
	}
	fractions := []ir.OperandID{b.Constant(ir.Shape{count, 3}, slices.Repeat([]float32{0, 0, 1}, count))}
	if withFractions {
		under := func(end float32) ir.OperandID { return b.Apply(ir.Less, x, b.Scalar(end)) }
		over := func(end float32) ir.OperandID { return b.Apply(ir.Less, b.Scalar(end), x) }
		below := reduce(ir.Mean, under(r.Bounds.Min-r.Step))
		above := reduce(ir.Mean, over(r.Bounds.Max+r.Step))
		inside := reduce(ir.Mean, b.Apply(ir.Mul, over(r.Bounds.Min), under(r.Bounds.Max)))
		fractions = []ir.OperandID{below, above, inside}
	}
	extremes := []ir.OperandID{reduce(ir.Highest, x), reduce(ir.Lowest, x)}
	return b.Concat(1, slices.Concat(extremes, fractions)...)
}

// feedsWeights marks the operands that are later combined with a weight, or with another constant that trains.
func feedsWeights(graph *ir.Graph, trainable []ir.OperandID) []bool {
	feeds := make([]bool, len(graph.Operands))
	weights := slices.Clone(trainable)
	for id, operand := range graph.Operands {
		if operand.Weight {
			weights = append(weights, ir.OperandID(id))
		}
	}
	derived := graph.Downstream(weights)
	isWeight := func(id ir.OperandID) bool { return id != ir.None && derived[id] && graph.Scope(id) == ir.Shared }
	for _, node := range slices.Backward(graph.Nodes) {
		weighted := slices.ContainsFunc(node.In, isWeight)
		for id := range ir.Present(node.In) {
			feeds[id] = feeds[id] || weighted || feeds[node.Out[0]]
		}
	}
	return feeds
}

// findLogits marks the operands that go into a softmax or a sigmoid, at most moved or rounded on the way.
func findLogits(graph *ir.Graph) []bool {
	logits := make([]bool, len(graph.Operands))
	for _, node := range slices.Backward(graph.Nodes) {
		passes := false
		switch op := node.Op.(type) {
		case ir.Softmax:
			passes = true
		case ir.Unary:
			passes = op == ir.Logistic
		case ir.Reshape, ir.Quantize, ir.Transpose, ir.Concat, ir.Crop, ir.Resize:
			passes = logits[node.Out[0]]
		}
		for id := range ir.Present(node.In) {
			logits[id] = logits[id] || passes
		}
	}
	return logits
}

// add takes the graph's output for one sample.
func (o *rangeObserver) add(output []float32) {
	o.samples++
	for i := range o.watched {
		t := &o.watched[i]
		entry := output[entrySize*t.entry:]
		t.sums.extent = union(t.sums.extent, ir.Clamp{Min: entry[lowestValue], Max: entry[highestValue]})
		t.sums.below += float64(entry[fractionBelow])
		t.sums.above += float64(entry[fractionAbove])
		if entry[fractionInside] == 0 {
			t.saturated++
		}
	}
}

// stats sums up the samples by live range.
func (o *rangeObserver) stats() map[int]rangeStats {
	stats := map[int]rangeStats{}
	for _, t := range o.watched {
		if !t.live {
			continue
		}
		others := stats[t.rangeIndex]
		stats[t.rangeIndex] = rangeStats{
			extent:  union(others.extent, t.sums.extent),
			below:   max(others.below, t.sums.below/float64(o.samples)),
			above:   max(others.above, t.sums.above/float64(o.samples)),
			inner:   others.inner || t.sums.inner,
			logits:  others.logits || t.sums.logits,
			samples: o.samples,
		}
	}
	return stats
}

// minEvidence is the number of samples from which a model can be said to ignore them.
const minEvidence = 8

// checkSaturation is an error if g's outputs depend on its inputs only through inner tensors with no value inside
// their ranges. No gradient passes those, and no weight after them has anything to learn from.
func (o *rangeObserver) checkSaturation(g *tflite.Graph) error {
	saturated := map[ir.OperandID]bool{}
	var first tflite.Range
	for _, t := range slices.Backward(o.watched) {
		if t.sums.inner && o.samples >= minEvidence && t.saturated == o.samples {
			saturated[t.id] = true
			first = g.Ranges[t.rangeIndex]
		}
	}
	if len(saturated) == 0 {
		return nil
	}
	open := *g.Graph
	open.Nodes = slices.DeleteFunc(slices.Clone(g.Nodes), func(node ir.Node) bool { return saturated[node.Out[0]] })
	reached := open.Downstream(g.Inputs)
	for output := range ir.Present(g.Outputs) {
		if reached[output] {
			return nil
		}
	}
	return fmt.Errorf("the model is saturated, so no gradient passes it: no value of tensor %q lies inside its "+
		"quantized range, %.4g to %.4g. Either the data is not what the model takes, or its weights are damaged",
		first.Name, first.Bounds.Min, first.Bounds.Max)
}
