package quant

import (
	"slices"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
)

// observeMeans finds the mean input of each layer that has one of the filters and a bias. It returns nil if there are
// none.
//
// A shipped filter starts on its quantized values, so rounding takes back each update of less than half a quantization
// step, while a bias keeps all of its own. Much of what such updates do is to move the mean of the layer's output, and
// a bias can do that too.
func (c *Calibrator) observeMeans(
	control loop.Control, samples feed.Subset, filters map[ir.OperandID]string,
) (*inputObserver, error) {
	v := samples.Loader.Variant
	isBias := map[ir.OperandID]bool{}
	for _, constant := range v.Constants {
		isBias[constant.Operand] = constant.Bias
	}
	wanted := func(filter, bias ir.OperandID) bool { return filters[filter] != "" && isBias[bias] }
	observer, err := newInputObserver(c.TrainingGraph(v), wanted)
	if observer == nil || err != nil {
		return nil, err
	}
	return observer, c.engine.Probe(control, observer.graph.Clone(), samples, observer.add)
}

// inputObserver finds the mean input, by channel, of some layers. Its graph has one output, with all those means.
type inputObserver struct {
	graph  *ir.Graph
	layers []*observedLayer
	// sums adds up the outputs of that many samples.
	sums    []float64
	samples int
}

// observedLayer is all the nodes that apply one filter and one bias, as the iterations of a loop do.
type observedLayer struct {
	op           ir.Op
	input        ir.Shape
	filter, bias ir.OperandID
	// transpose is nil, or the op between the stored filter and the layer.
	transpose ir.Op
	// starts has the place of each node's channels in the observer's output.
	starts   []int
	channels int
}

// newInputObserver makes graph report on the layers whose stored filter and bias are wanted. It returns nil if there
// are none.
func newInputObserver(graph *ir.Graph, wanted func(filter, bias ir.OperandID) bool) (*inputObserver, error) {
	o := &inputObserver{graph: graph}
	b := ir.NewBuilder(graph)
	firstAdded, producers := len(graph.Nodes), graph.Producers()
	known := map[[2]ir.OperandID]*observedLayer{}
	size := 0
	var means []ir.OperandID
	for _, node := range graph.Nodes {
		_, isLayer := node.Op.(ir.Layer)
		if !isLayer || node.Input(ir.LayerBias) == ir.None || graph.Scope(node.In[ir.LayerInput]) != ir.PerSample {
			continue
		}
		l := newObservedLayer(graph, node, producers)
		if !wanted(l.filter, l.bias) {
			continue
		}
		key := [2]ir.OperandID{l.filter, l.bias}
		if known[key] == nil {
			known[key] = l
			o.layers = append(o.layers, l)
		}
		if first := known[key]; l.channels == first.channels {
			first.starts = append(first.starts, size)
			size += l.channels
			means = append(means, channelMeans(b, node.In[ir.LayerInput], l.channels))
		}
	}
	if size == 0 {
		return nil, nil
	}
	o.sums = make([]float64, size)
	graph.Outputs = []ir.OperandID{b.Concat(0, means...)}
	graph.Hoist(firstAdded)
	return o, b.Err()
}

func newObservedLayer(graph *ir.Graph, node ir.Node, producers []int) *observedLayer {
	input := graph.Shape(node.In[ir.LayerInput])
	l := &observedLayer{
		op: node.Op, input: input, channels: input.Last(), filter: node.In[ir.LayerFilter], bias: node.In[ir.LayerBias],
	}
	if _, dense := node.Op.(ir.FullyConnected); dense {
		l.channels = graph.Shape(l.filter).Last()
		l.input = ir.Shape{1, l.channels}
	}
	if producers[l.filter] < 0 {
		return l
	}
	before := graph.Nodes[producers[l.filter]]
	_, transposes := before.Op.(ir.Transpose)
	switch {
	case transposes:
		l.filter = before.In[0]
		l.transpose = before.Op
	case before.Op == ir.Mask: // pruned weights are zero, and have no rounding error
		l.filter = before.In[0]
	case before.Op == ir.Add: // an adapter's change
		l.filter = before.In[0]
	}
	return l
}

// channelMeans reads x as rows of that many channels, and returns their mean.
func channelMeans(b *ir.Builder, x ir.OperandID, channels int) ir.OperandID {
	rows := b.Reshape(x, ir.Shape{b.Shape(x).Size() / channels, channels})
	return b.Apply(ir.Reduce{To: ir.Mean, Axes: []int{0}}, rows)
}

// add takes the graph's output for one sample.
func (o *inputObserver) add(output []float32) {
	o.samples++
	for i, x := range output {
		o.sums[i] += float64(x)
	}
}

// correctedBiases returns the new values of the biases that change. roundingError gives a filter's values less the
// rounded ones. A bias that layers with different filters share gets the mean of their shifts.
func (o *inputObserver) correctedBiases(
	roundingError func(filter ir.OperandID) []float32, fold modelfile.Fold,
) (map[ir.OperandID][]float32, error) {
	users := map[ir.OperandID]float32{}
	for _, l := range o.layers {
		users[l.bias]++
	}
	biases := map[ir.OperandID][]float32{}
	for _, l := range o.layers {
		filter := roundingError(l.filter)
		if !slices.ContainsFunc(filter, func(x float32) bool { return x != 0 }) {
			continue
		}
		shift, err := o.meanResponse(l, filter, fold)
		if err != nil {
			return nil, err
		}
		if biases[l.bias] == nil {
			biases[l.bias] = slices.Clone(o.graph.Operands[l.bias].Values())
		}
		for i, x := range shift {
			biases[l.bias][i] += x / users[l.bias]
		}
	}
	return biases, nil
}

// meanResponse is the mean of each channel that a filter's values make of the layer's mean input. The layer's own op
// works that out, so taps that lie in the padding count for nothing.
func (o *inputObserver) meanResponse(l *observedLayer, values []float32, fold modelfile.Fold) ([]float32, error) {
	mean := make([]float32, l.channels)
	for _, start := range l.starts {
		for i := range mean {
			mean[i] += float32(o.sums[start+i] / float64(o.samples) / float64(len(l.starts)))
		}
	}
	b := ir.NewBuilder(&ir.Graph{})
	filter := b.Constant(o.graph.Shape(l.filter), values)
	if l.transpose != nil {
		filter = b.Apply(l.transpose, filter)
	}
	input := b.Broadcast(b.Constant(ir.Shape{l.channels}, mean), l.input)
	b.Outputs = []ir.OperandID{channelMeans(b, b.Apply(l.op, input, filter), o.graph.Shape(l.bias).Size())}
	if err := b.Err(); err != nil {
		return nil, err
	}
	outputs, err := fold(b.Graph)
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}
