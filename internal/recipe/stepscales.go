package recipe

import (
	"cmp"
	"math"
	"slices"

	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/optimizer"
)

// startScaled compiles a program that trains on samples like the given ones, with a step scale for each weight. The
// samples give the scales, and the centres if they cover the whole data. stored, if not nil, has a checkpoint's
// centres. multiplier is that of the learning rate, or notProbed.
func startScaled(
	control loop.Control, n *network.Network, samples feed.Subset, covered coverage,
	stored Centres, multiplier float32,
) error {
	if err := n.PrepareTraining(control, samples); err != nil {
		return err
	}
	scaling, err := measureLayers(control, n, samples, covered)
	if err != nil {
		return err
	}
	if stored != nil {
		if err := scaling.adoptCentres(samples.Loader.Variant, stored); err != nil {
			return err
		}
	}
	if err := n.StartTraining(samples, scaling); err != nil {
		return err
	}
	setStepScales(n, scaling, multiplier)
	return nil
}

// setStepScales gives each variable of the program that trains the factors on its steps.
func setStepScales(n *network.Network, s *scaling, multiplier float32) {
	training := n.Engine.Training()
	headFactors := headFactors(training)
	s.markNewRows(training.Variant())
	adapters := map[string]params.Adapter{}
	for _, a := range n.Weights.Trainable(training.Variant()).Adapters {
		adapters[a.Down()], adapters[a.Up()] = a, a
	}
	for name, id := range training.Variables {
		scales := training.Variable(id)
		if a, adapts := adapters[name]; adapts {
			s.fillAdapterScales(a, name == a.Up(), scales)
		} else {
			s.fillScales(id, scales)
		}
		factor := cmp.Or(headFactors[id], 1) * s.layerMultiplier(id, cmp.Or(multiplier, 1))
		limit := s.scaleLimit(id, adapters[name])
		for i := range scales {
			scales[i] = min(scales[i], limit) * factor
		}
		training.SetMoment(id, optimizer.StepScales, scales)
	}
}

// scaleLimit bounds a variable's step scales by the size of its layer's weights in the file, unless they were measured
// on the whole data. a is zero unless the variable is one of an adapter's matrices.
func (s *scaling) scaleLimit(variable ir.OperandID, a params.Adapter) float32 {
	l := s.byWeight[variable]
	if a.Rank > 0 {
		l = s.byWeight[a.Filter]
	}
	if s.coverage == wholeData || l == nil {
		return math.MaxFloat32
	}
	fanIn := float64(s.graph.Shape(l.filter).Size() / l.outChannels)
	// gain is the size of an output for inputs of size 1. A new layer has none yet.
	gain := cmp.Or(rootMeanSquare(s.graph.Operands[l.filter].Values())*math.Sqrt(fanIn), 1)
	switch {
	case a.Rank > 0:
		return float32(maxOnlineScale * max(gain/math.Sqrt(float64(a.Rank)), 1/math.Sqrt(fanIn)))
	case variable == l.bias:
		return float32(maxOnlineScale * max(gain, rootMeanSquare(s.graph.Operands[l.bias].Values())))
	}
	return float32(maxOnlineScale * gain / math.Sqrt(fanIn))
}

// rootMeanSquare is zero for no values.
func rootMeanSquare(values []float32) float64 {
	squares := 0.0
	for _, x := range values {
		squares += float64(x) * float64(x)
	}
	return math.Sqrt(squares / float64(max(len(values), 1)))
}

// headFactors returns the factors on the steps of the heads' weights, where they are not 1.
func headFactors(training *engine.Training) map[ir.OperandID]float32 {
	factors := map[ir.OperandID]float32{}
	if training.Variant().View != nil { // its new rows are marked
		return factors
	}
	for output := range training.Variant().Outputs {
		for _, id := range innerHeadWeights(training.Variant(), output) {
			factors[id] = unprobedHeadFactor
		}
		head, found := training.Variant().Head(output)
		if found && training.Moves(head.Filter) && !slices.ContainsFunc(training.Variable(head.Filter), nonzero) {
			factors[head.Filter], factors[head.Bias] = unprobedHeadFactor, unprobedHeadFactor
		}
	}
	return factors
}

func nonzero(x float32) bool { return x != 0 }

// markNewRows notes the rows of the head that are zero in the file, which have no deviation of their own yet. In a
// variant that a view shows, they lie among rows that have trained. A segmenter's would be measured after one online
// step, and then hardly move.
func (s *scaling) markNewRows(v *modelfile.Variant) {
	_, segments := v.ClassMap(0)
	if v.View == nil && (!segments || s.coverage == wholeData) {
		return
	}
	for _, id := range params.HeadOnly.Operands(v.Graph) {
		l := s.byWeight[id]
		if l == nil || l.filter != id || l.depthwise {
			continue
		}
		filter := v.Operands[id].Values()
		l.newRows = nil
		for row := range slices.Chunk(filter, len(filter)/l.outChannels) {
			l.newRows = append(l.newRows, !slices.ContainsFunc(row, nonzero))
		}
	}
}

// innerHeadWeights returns those of the layers whose activations an output is made of, if other ops follow them.
func innerHeadWeights(v *modelfile.Variant, output int) (weights []ir.OperandID) {
	g := v.Graph.Graph
	producers := g.Producers()
	for _, logits := range v.Final[output].Inner {
		_, layer := g.TraceBack(producers, logits, func(node ir.Node) bool {
			addsBias := node.Op == ir.Op(ir.Add) && g.Scope(node.In[1]) == ir.Shared
			return addsBias || ir.KeepsElements(node.Op)
		})
		if layer == nil {
			continue
		}
		for id := range ir.Present(layer.In) {
			if g.Scope(id) == ir.Shared {
				weights = append(weights, modelfile.WeightBehind(g, producers, id))
			}
		}
	}
	return weights
}

// fillScales replaces a weight's values by the factors on its steps. A bias's is the standard deviation of its output,
// and a filter's that over the standard deviation of its input and the root of its fan-in.
func (s *scaling) fillScales(weight ir.OperandID, values []float32) {
	l := s.byWeight[weight]
	table := slices.IndexFunc(s.tables, func(table *pooledTable) bool { return table.weight == weight })
	if l == nil && table >= 0 {
		s.tables[table].fillScales(values, s.sizeOf(weight, values))
		return
	}
	if l == nil || l.out.count == 0 {
		fill(values, unmeasuredStep*s.sizeOf(weight, values))
		return
	}
	_, in := l.in.describe(l.centred)
	_, out := l.out.describe(true)
	for row, isNew := range l.newRows {
		if isNew {
			out[row] = newRowDeviation
		}
	}
	if weight == l.bias {
		for i := range values {
			values[i] = float32(out[i])
		}
		return
	}
	rootFanIn := math.Sqrt(float64(len(values) / len(out)))
	s.eachWeight(l, func(i, from, to int) { values[i] = float32(out[to] / (in[from] * rootFanIn)) })
}

// sizeOf is the root mean square of a weight. It has a floor for offsets and fresh layers, which start near zero.
func (s *scaling) sizeOf(weight ir.OperandID, values []float32) float64 {
	size := rootMeanSquare(values)
	if isVector := len(values) == s.graph.Shape(weight).Last(); isVector || size == 0 {
		return max(size, minUnmeasuredSize)
	}
	return size
}

// fillAdapterScales fills in the factors on the steps of an adapter's up or down matrix.
func (s *scaling) fillAdapterScales(a params.Adapter, up bool, scales []float32) {
	l := s.byWeight[a.Filter]
	if !up || l == nil || l.out.count == 0 {
		fill(scales, 1/math.Sqrt(float64(len(scales)/a.Rank)))
		return
	}
	_, in := l.in.describe(false)
	_, out := l.out.describe(true)
	meanSquare := 0.0
	for _, x := range in {
		meanSquare += x * x / float64(len(in))
	}
	for i := range scales {
		scales[i] = float32(out[i/a.Rank] / math.Sqrt(meanSquare*float64(a.Rank)))
	}
}

func fill(values []float32, x float64) {
	for i := range values {
		values[i] = float32(x)
	}
}

// layerMultiplier returns a weight's part of the linear probe's learning-rate multiplier. One below 1 means that the
// features are good as they are, and that holds most of all for the first layers.
func (s *scaling) layerMultiplier(weight ir.OperandID, multiplier float32) float32 {
	index := slices.Index(s.layers, s.byWeight[weight])
	if multiplier >= 1 || index < 0 || len(s.layers) == 1 {
		return multiplier
	}
	power := firstLayerPower - (firstLayerPower-lastLayerPower)*float64(index)/float64(len(s.layers)-1)
	return float32(math.Pow(float64(multiplier), power))
}
