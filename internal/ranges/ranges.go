// Package ranges decides what becomes of a quantized model's activation ranges while it trains.
//
// A range also clamps. The ends that the model relies on stay in force while it trains. The others are let go,
// so that values can grow, and are fitted to the trained model before it is saved.
package ranges

import (
	"fmt"
	"math"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// Live marks the ranges that may move as the given weights train.
func Live(g *tflite.Graph, trainable []ir.OperandID) []bool {
	live, varying := make([]bool, len(g.Ranges)), g.Downstream(trainable)
	for _, node := range g.Nodes {
		if q, ok := node.Op.(ir.Quantize); ok && q.Range != tflite.NoRange && varying[node.Out[0]] && !g.Ranges[q.Range].Fixed {
			live[q.Range] = true
		}
	}
	return live
}

// Relax takes the rounding out of what follows the trainable weights in a copy of g's graph, and gives each live range
// its entry of clamps. What comes before them stays as the file has it.
func Relax(graph *ir.Graph, g *tflite.Graph, trainable []ir.OperandID, clamps map[int]ir.Clamp) {
	live, varying, producers := Live(g, trainable), graph.Downstream(trainable), graph.Producers()
	for i, node := range graph.Nodes {
		q, ok := node.Op.(ir.Quantize)
		if !ok || q.Range == tflite.NoRange || !live[q.Range] && !varying[node.Out[0]] {
			continue
		}
		if clamp, known := clamps[q.Range]; known {
			q.Bounds = clamp
		} else if live[q.Range] {
			q.Bounds = implied(g.Ranges[q.Range])
		}
		if before := producers[node.In[0]]; before >= 0 && bounded(graph.Nodes[before].Op) && !live[q.Range] {
			q.Bounds = ir.Unbounded()
		}
		q.Step = 0
		graph.Nodes[i].Op = q
	}
}

// bounded ops have a prescribed range that holds all their values.
func bounded(op ir.Op) bool {
	switch op := op.(type) {
	case ir.Softmax:
		return true
	case ir.Unary:
		return op == ir.Logistic || op == ir.Tanh
	}
	return false
}

// implied returns the ends of a range that stand for an activation which the converter has dropped.
func implied(r tflite.Range) ir.Clamp {
	clamp := ir.Unbounded()
	near := func(x, to float32) bool { return max(x-to, to-x) <= 1.01*r.Step }
	if r.Bounds.Min == 0 {
		clamp.Min = 0
	}
	if r.Bounds.Max == 0 || r.Bounds.Min == 0 && (near(r.Bounds.Max, 6) || near(r.Bounds.Max, 1)) {
		clamp.Max = r.Bounds.Max
	}
	if near(r.Bounds.Min, -1) && near(r.Bounds.Max, 1) {
		return r.Bounds
	}
	return clamp
}

// Seen is what some samples did to a range, before it clamped them.
type Seen struct {
	Extent ir.Clamp
	// Below and Above are the mean shares of values beyond the two ends, for the tensor that has the most.
	Below, Above float64
	// Inner says that a weight that trains comes after.
	Inner   bool
	Samples int
}

// Survey is a graph with one output, and what its samples have shown.
type Survey struct {
	Graph  *ir.Graph
	probes []probe
	// samples counts those added.
	samples int
}

// probe is a tensor's entry in the output: its highest value, its lowest, the shares beyond the ends and the share between them.
type probe struct {
	Seen
	index  int
	live   bool
	tensor ir.OperandID
	// saturated counts the samples with no value between the ends.
	saturated int
}

const probeSize = 5

// NewSurvey makes graph, a copy of g's, report on the live ranges. Shares cost time, and are optional. With them it
// also watches the fixed ranges between weights, for [Survey.Saturation].
func NewSurvey(graph *ir.Graph, g *tflite.Graph, trainable []ir.OperandID, withShares bool) (*Survey, error) {
	s, b, live, inner := &Survey{Graph: graph}, ir.NewBuilder(graph), Live(g, trainable), feedsWeights(graph, trainable)
	varying := graph.Downstream(trainable)
	var report []ir.OperandID
	for _, node := range graph.Nodes {
		q, ok := node.Op.(ir.Quantize)
		watched := withShares && inner[node.Out[0]] && varying[node.Out[0]]
		if !ok || q.Range == tflite.NoRange || !live[q.Range] && !watched {
			continue
		}
		r, x := g.Ranges[q.Range], b.Reshape(node.In[0], ir.Shape{b.Shape(node.In[0]).Size()})
		over := func(to ir.Reduction, x ir.OperandID) ir.OperandID {
			return b.Apply(ir.Reduce{To: to, Axes: []int{0}, KeepDims: true}, x)
		}
		shares := b.Constant(ir.Shape{3}, []float32{0, 0, 1})
		if withShares {
			under := func(end float32) ir.OperandID { return b.Apply(ir.Less, x, b.Scalar(end)) }
			past := func(end float32) ir.OperandID { return b.Apply(ir.Less, b.Scalar(end), x) }
			shares = b.Concat(0, over(ir.Mean, under(r.Bounds.Min-r.Step)), over(ir.Mean, past(r.Bounds.Max+r.Step)),
				over(ir.Mean, b.Apply(ir.Mul, past(r.Bounds.Min), under(r.Bounds.Max))))
		}
		report = append(report, over(ir.Highest, x), over(ir.Lowest, x), shares)
		s.probes = append(s.probes, probe{Seen: Seen{Inner: inner[node.Out[0]]}, index: q.Range, live: live[q.Range], tensor: node.Out[0]})
	}
	graph.Outputs = []ir.OperandID{b.Concat(0, report...)}
	graph.Hoist(len(g.Nodes))
	return s, b.Err()
}

// feedsWeights marks the operands that are later combined with a weight that trains.
func feedsWeights(graph *ir.Graph, trainable []ir.OperandID) []bool {
	feeds, varying := make([]bool, len(graph.Operands)), graph.Downstream(trainable)
	for _, node := range slices.Backward(graph.Nodes) {
		weighted := slices.ContainsFunc(node.In, func(id ir.OperandID) bool { return id != ir.None && varying[id] && graph.Scope(id) == ir.Shared })
		for id := range ir.Present(node.In) {
			feeds[id] = feeds[id] || weighted || feeds[node.Out[0]]
		}
	}
	return feeds
}

// Add takes one sample's output.
func (s *Survey) Add(output []float32) {
	s.samples++
	for i := range s.probes {
		p, values := &s.probes[i], output[probeSize*i:]
		p.Extent = ir.Clamp{Min: min(p.Extent.Min, values[1]), Max: max(p.Extent.Max, values[0])}
		p.Below, p.Above = p.Below+float64(values[2]), p.Above+float64(values[3])
		if values[4] == 0 {
			p.saturated++
		}
	}
}

// Seen sums up the samples by live range.
func (s *Survey) Seen() map[int]Seen {
	seen := map[int]Seen{}
	for _, p := range s.probes {
		if !p.live {
			continue
		}
		all, count := seen[p.index], float64(s.samples)
		extent := ir.Clamp{Min: min(all.Extent.Min, p.Extent.Min), Max: max(all.Extent.Max, p.Extent.Max)}
		seen[p.index] = Seen{extent, max(all.Below, p.Below/count), max(all.Above, p.Above/count), all.Inner || p.Inner, s.samples}
	}
	return seen
}

// leastEvidence is the number of samples from which a model can be said to ignore them.
const leastEvidence = 8

// Saturation is an error if g's outputs depend on its inputs only through inner tensors with no value inside
// their ranges. No gradient passes those, and no weight after them has anything to learn from.
func (s *Survey) Saturation(g *tflite.Graph) error {
	saturated, first := map[ir.OperandID]bool{}, -1
	for _, p := range slices.Backward(s.probes) {
		if p.Inner && s.samples >= leastEvidence && p.saturated == s.samples {
			saturated[p.tensor], first = true, p.index
		}
	}
	if first < 0 {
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
	r := g.Ranges[first]
	return fmt.Errorf("the model is saturated, so no gradient passes it: no value of tensor %q lies inside its quantized range, %.4g to %.4g. "+
		"Either the data is not what the model takes, or its weights are damaged", r.Name, r.Bounds.Min, r.Bounds.Max)
}

// reliedOn is the share of values beyond an end from which the layers after it count on the clamp.
const reliedOn = 0.005

// Clamp returns the ends of a range that stay in force. Results may always outgrow theirs, or else a model that is
// sure of a wrong class would get no gradient.
func Clamp(r tflite.Range, seen Seen) ir.Clamp {
	clamp := implied(r)
	low, high := seen.Inner && seen.Below > reliedOn, seen.Inner && seen.Above > reliedOn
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
	// A range moves once values pass an end by overshoot times its width, or take less than leastFill of it.
	overshoot = 0.02
	leastFill = 0.5
	// It then leaves headroom for the samples that were not seen.
	headroom = 1.1
	// Shrinking needs trustedSamples, and stops at mostShrink: kernels limit the ratios between scales.
	trustedSamples = 32
	mostShrink     = 16
)

// Refit returns new bounds for a range that trained with the given clamp, if it has moved. An output's only ever widens.
func Refit(r tflite.Range, clamp ir.Clamp, seen Seen) (ir.Clamp, bool) {
	low, high, width := max(seen.Extent.Min, clamp.Min), min(seen.Extent.Max, clamp.Max), r.Bounds.Max-r.Bounds.Min
	under, over := low < r.Bounds.Min-overshoot*width, high > r.Bounds.Max+overshoot*width
	bounds := r.Bounds
	if seen.Samples >= trustedSamples && !r.Output && (under || over || high-low < leastFill*width) {
		bounds = ir.Clamp{Min: r.Bounds.Min / mostShrink, Max: r.Bounds.Max / mostShrink}
	} else if !under && !over {
		return r.Bounds, false
	}
	bounds = ir.Clamp{Min: min(bounds.Min, headroom*low), Max: max(bounds.Max, headroom*high)}
	if !math.IsInf(float64(clamp.Min), 0) {
		bounds.Min = clamp.Min
	}
	if !math.IsInf(float64(clamp.Max), 0) {
		bounds.Max = clamp.Max
	}
	return bounds, bounds != r.Bounds
}
