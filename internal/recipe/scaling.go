package recipe

import (
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
)

// scaling gives back what batch normalization did for training. Folding it away leaves layers whose scales differ
// wildly, so that no one learning rate suits them. Each weight therefore moves in units that change its layer's output
// by about its standard deviation, and a filter's steps leave the output's mean alone. It is an engine.Centring.
type scaling struct {
	graph    *ir.Graph
	coverage coverage
	// layers is in the order of the graph. byWeight has the layer of each filter and bias.
	layers   []*scaledLayer
	byWeight map[ir.OperandID]*scaledLayer
	tables   []*pooledTable
}

// scaledLayer is a filter and its bias, which may be None, with the statistics of what goes in and comes out.
type scaledLayer struct {
	filter, bias ir.OperandID
	// nodes has the places of those that apply it. A recurrent layer has several.
	nodes                   []int
	depthwise               bool
	inChannels, outChannels int
	in, out                 moments
	// centred says that the bias trains as the layer's output at the mean input. It then belongs to the filter alone,
	// and both train.
	centred bool
	// centre is the mean input, once it has been asked for or given.
	centre []float32
	// newRows marks the output channels that have learned nothing yet, or is nil.
	newRows []bool
}

// coverage says how far the samples that are measured stand for those that will train.
type coverage int

const (
	// wholeData is an even choice of them all. Only then are biases centred.
	wholeData coverage = iota
	// dataSoFar is the start of a stream, which may be far quieter or louder than the rest. The step scales are then
	// bounded by the size of the weights.
	dataSoFar
)

// newScaling finds the layers whose filter or bias trains.
func newScaling(g *ir.Graph, trainable params.Trainable, covered coverage) *scaling {
	s := &scaling{graph: g, coverage: covered, byWeight: map[ir.OperandID]*scaledLayer{}}
	readers := map[ir.OperandID]int{}
	producers := g.Producers()
	s.tables = pooledTables(g, producers, trainable)
	for i, node := range g.Nodes {
		for id := range ir.Present(node.In) {
			readers[id]++
		}
		use := newScaledLayer(g, producers, node)
		if use != nil && (trainable.Has(use.filter) || trainable.Has(use.bias)) {
			s.addUse(use, i)
		}
	}
	for _, l := range s.layers {
		ownBias := readers[l.bias] == len(l.nodes) && g.Nodes[l.nodes[0]].Input(ir.LayerBias) == l.bias
		bothTrain := trainable.Has(l.filter) && trainable.Has(l.bias)
		l.centred = covered == wholeData && ownBias && bothTrain
	}
	return s
}

// newScaledLayer returns nil for a node that is no dense layer or convolution of samples.
func newScaledLayer(g *ir.Graph, producers []int, node ir.Node) *scaledLayer {
	_, isLayer := node.Op.(ir.Layer)
	_, transposed := node.Op.(ir.TransposeConv2D)
	if !isLayer || transposed || g.Scope(node.In[ir.LayerInput]) != ir.PerSample {
		return nil
	}
	l := &scaledLayer{
		filter:      modelfile.WeightBehind(g, producers, node.In[ir.LayerFilter]),
		bias:        modelfile.WeightBehind(g, producers, node.Input(ir.LayerBias)),
		inChannels:  g.Shape(node.In[ir.LayerInput]).Last(),
		outChannels: g.Shape(node.Out[0]).Last(),
	}
	switch node.Op.(type) {
	case ir.DepthwiseConv2D:
		l.depthwise = true
	case ir.FullyConnected:
		l.inChannels = g.Shape(node.In[ir.LayerFilter]).Last()
	}
	return l
}

// addUse counts a node under the first layer that has its filter, if the two are alike.
func (s *scaling) addUse(use *scaledLayer, node int) {
	l := s.byWeight[use.filter]
	if l == nil {
		l = use
		s.layers = append(s.layers, l)
		s.byWeight[l.filter] = l
		s.byWeight[l.bias] = l
	}
	sameChannels := l.inChannels == use.inChannels && l.outChannels == use.outChannels
	if sameChannels && l.bias == use.bias && l.depthwise == use.depthwise {
		l.nodes = append(l.nodes, node)
	}
}

// measureLayers runs some of the samples through the network, for the statistics of each layer that trains.
func measureLayers(
	control loop.Control, n *network.Network, samples feed.Subset, covered coverage,
) (*scaling, error) {
	v := samples.Loader.Variant
	s := newScaling(v.Graph.Graph, n.Weights.Trainable(v), covered)
	if len(s.layers) == 0 {
		return s, nil
	}
	graph := n.Quant.TrainingGraph(v)
	measured, err := s.emitStatistics(graph)
	if err != nil {
		return nil, err
	}
	return s, n.Engine.Probe(control, graph, samples.Spread(scalingSamples), func(output []float32) {
		take := func(m *moments, channels int) {
			m.add(output[:channels], output[channels:2*channels])
			output = output[2*channels:]
		}
		for _, l := range measured {
			take(&l.in, l.inChannels)
			take(&l.out, l.outChannels)
		}
		for _, table := range s.tables {
			size := s.graph.Shape(table.indices).Size()
			table.count(output[:size])
			output = output[size:]
		}
	})
}

// emitStatistics gives a copy of the graph one output. For each use of a layer that it returns, that has the mean and
// the mean square by channel, of the input and then of the output. The indices of each pooled table follow.
func (s *scaling) emitStatistics(g *ir.Graph) (measured []*scaledLayer, err error) {
	b, firstAdded := ir.NewBuilder(g), len(g.Nodes)
	var parts []ir.OperandID
	emit := func(id ir.OperandID, channels int) {
		rows := b.Reshape(id, ir.Shape{g.Shape(id).Size() / channels, channels})
		mean := ir.Reduce{To: ir.Mean, Axes: []int{0}}
		parts = append(parts, b.Apply(mean, rows), b.Apply(mean, b.Square(rows)))
	}
	for _, l := range s.layers {
		for i := 0; i < len(l.nodes); i += (len(l.nodes)-1)/maxMeasuredUses + 1 {
			node := s.graph.Nodes[l.nodes[i]]
			emit(node.In[ir.LayerInput], l.inChannels)
			emit(node.Out[0], l.outChannels)
			measured = append(measured, l)
		}
	}
	for _, table := range s.tables {
		parts = append(parts, b.Reshape(table.indices, ir.Shape{g.Shape(table.indices).Size()}))
	}
	g.Outputs = []ir.OperandID{b.Concat(0, parts...)}
	g.Hoist(firstAdded)
	return measured, b.Err()
}

// eachWeight gives each of a filter's elements with the channels that it joins.
func (s *scaling) eachWeight(l *scaledLayer, visit func(i, from, to int)) {
	shape := s.graph.Shape(l.filter)
	in, out := l.inChannels, l.outChannels
	size, width := shape.Size(), shape.Last()
	for first := 0; first < size; first += width {
		to := first / (size / out)
		groupStart := to / (out / max(in/width, 1)) * width
		for i := range width {
			if l.depthwise {
				visit(first+i, i/(out/in), i)
			} else {
				visit(first+i, groupStart+i, to)
			}
		}
	}
}
