package recipe

import (
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// Scaling gives back what a batch normalisation did for training. Folding it away leaves layers whose scales differ
// wildly, so that no one rate suits them. Each weight therefore moves in units that change its layer's output by
// about its own deviation, and the filter's steps leave the output's mean alone.
type Scaling struct {
	// layers is in the order of the graph.
	layers []*scaledLayer
	of     map[ir.OperandID]*scaledLayer
	// probes has a layer for each of its uses that is measured, in the order of the survey's output.
	probes []*scaledLayer
	graph  *ir.Graph
}

// scaledLayer is a filter and its bias, which may be None, with what goes in and comes out.
type scaledLayer struct {
	filter, bias ir.OperandID
	nodes        []int
	depthwise    bool
	in, out      moments
	// channels counts those of the input and the output.
	channels [2]int
	// centred says that the bias belongs to the filter alone, and both train.
	centred bool
	// centre is the mean input, once it has been asked for or given.
	centre []float32
}

// mostProbes bounds the uses of a recurrent layer that are measured.
const mostProbes = 8

// NewScaling finds the layers whose filter or bias trains. Centring suits only samples that stand for all that follow.
func NewScaling(g *ir.Graph, trainable []ir.OperandID, centre bool) *Scaling {
	s, trains, readers := &Scaling{of: map[ir.OperandID]*scaledLayer{}, graph: g}, map[ir.OperandID]bool{}, map[ir.OperandID]int{}
	for _, id := range trainable {
		trains[id] = true
	}
	producers := g.Producers()
	for i, node := range g.Nodes {
		for id := range ir.Present(node.In) {
			readers[id]++
		}
		_, isLayer := node.Op.(ir.Layer)
		if _, adjoint := node.Op.(ir.TransposeConv2D); !isLayer || adjoint || g.Scope(node.In[0]) != ir.PerSample {
			continue
		}
		filter, bias := origin(g, producers, node.In[1]), origin(g, producers, node.Input(2))
		if !trains[filter] && !trains[bias] {
			continue
		}
		_, depthwise := node.Op.(ir.DepthwiseConv2D)
		channels := [2]int{g.Shape(node.In[0]).Last(), g.Shape(node.Out[0]).Last()}
		if _, dense := node.Op.(ir.FullyConnected); dense {
			channels[0] = g.Shape(node.In[1])[1]
		}
		l := s.of[filter]
		if l == nil {
			l = &scaledLayer{filter: filter, bias: bias, depthwise: depthwise, channels: channels}
			s.layers, s.of[l.filter], s.of[l.bias] = append(s.layers, l), l, l
		}
		if l.bias == bias && l.channels == channels && l.depthwise == depthwise {
			l.nodes = append(l.nodes, i)
		}
	}
	for _, l := range s.layers {
		l.centred = centre && trains[l.filter] && trains[l.bias] && readers[l.bias] == len(l.nodes) && g.Nodes[l.nodes[0]].Input(2) == l.bias
	}
	return s
}

// Survey makes a copy of the graph report on the layers, in one output. It returns false if there are none.
func (s *Scaling) Survey(g *ir.Graph) bool {
	b, first := ir.NewBuilder(g), len(g.Nodes)
	var report []ir.OperandID
	for _, l := range s.layers {
		for i := 0; i < len(l.nodes); i += (len(l.nodes)-1)/mostProbes + 1 {
			node := g.Nodes[l.nodes[i]]
			for side, id := range []ir.OperandID{node.In[0], node.Out[0]} {
				rows, mean := b.Reshape(id, ir.Shape{g.Shape(id).Size() / l.channels[side], l.channels[side]}), ir.Reduce{To: ir.Mean, Axes: []int{0}}
				report = append(report, b.Apply(mean, rows), b.Apply(mean, b.Square(rows)))
			}
			s.probes = append(s.probes, l)
		}
	}
	if report == nil {
		return false
	}
	g.Outputs = []ir.OperandID{b.Concat(0, report...)}
	g.Hoist(first)
	return b.Err() == nil
}

// Add takes one sample's output of the survey.
func (s *Scaling) Add(report []float32) {
	for _, l := range s.probes {
		for side, m := range []*moments{&l.in, &l.out} {
			count := l.channels[side]
			m.add(report[:count], report[count:2*count])
			report = report[2*count:]
		}
	}
}

// Centre rewrites a copy of the graph so that each centred bias trains as the layer's output at the mean input.
func (s *Scaling) Centre(g *ir.Graph) error {
	for _, l := range s.layers {
		if l.centred {
			g.Operands[l.bias].Data = s.shift(l, slices.Clone(g.Operands[l.bias].Data), g.Operands[l.filter].Data, 1)
		}
	}
	effective := map[ir.OperandID]ir.OperandID{}
	return g.Rewrite(func(b *ir.Builder, node ir.Node) {
		if l := s.of[node.Input(2)]; l != nil && l.centred && l.bias == node.Input(2) {
			if _, done := effective[l.bias]; !done {
				effective[l.bias] = b.Apply(ir.Sub, l.bias, b.Reshape(l.atMean(b, node.Op), b.Shape(l.bias)))
			}
			node.In = []ir.OperandID{node.In[0], node.In[1], effective[l.bias]}
		}
		b.Keep(node)
	})
}

// Uncentre turns the trained values of a weight into the model's, in place. They differ only for a centred bias.
func (s *Scaling) Uncentre(weight ir.OperandID, values []float32, valuesOf func(ir.OperandID) []float32) []float32 {
	if l := s.of[weight]; l != nil && l.centred && l.bias == weight {
		return s.shift(l, values, valuesOf(l.filter), -1)
	}
	return values
}

// shift adds a multiple of the filter's response to the mean input.
func (s *Scaling) shift(l *scaledLayer, bias, filter []float32, factor float64) []float32 {
	mean, response := l.meanInput(), make([]float64, len(bias))
	s.eachWeight(l, func(i, from, to int) { response[to] += float64(filter[i]) * float64(mean[from]) })
	for i := range bias {
		bias[i] += float32(factor * response[i])
	}
	return bias
}

// eachWeight gives each of a filter's elements with the channels that it joins.
func (s *Scaling) eachWeight(l *scaledLayer, visit func(i, from, to int)) {
	shape, in, out := s.graph.Shape(l.filter), l.channels[0], l.channels[1]
	size, width := shape.Size(), shape.Last()
	for first := 0; first < size; first += width {
		to := first / (size / out)
		group := to / (out / max(in/width, 1)) * width
		for i := range width {
			if l.depthwise {
				visit(first+i, i/(out/in), i)
			} else {
				visit(first+i, group+i, to)
			}
		}
	}
}

// atMean applies the filter to one window of the mean input.
func (l *scaledLayer) atMean(b *ir.Builder, op ir.Op) ir.OperandID {
	pixel, shape := l.meanInput(), b.Shape(l.filter)
	if _, dense := op.(ir.FullyConnected); dense {
		return b.Apply(op, b.Constant(ir.Shape{1, len(pixel)}, pixel), l.filter)
	}
	window := ir.Window{{Stride: 1, Dilation: 1}, {Stride: 1, Dilation: 1}}
	if op = (ir.Conv2D{Window: window}); l.depthwise {
		op = ir.DepthwiseConv2D{Window: window}
	}
	return b.Apply(op, b.Constant(ir.Shape{1, shape[1], shape[2], len(pixel)}, slices.Repeat(pixel, shape[1]*shape[2])), l.filter)
}

// ownScale is the step of a weight that belongs to no measured layer, as a share of its root mean square.
const ownScale = 0.3

// Fill replaces a weight's values by the factors on its steps.
func (s *Scaling) Fill(weight ir.OperandID, values []float32) {
	l := s.of[weight]
	if l == nil || l.out.count == 0 {
		squares := 0.0
		for _, x := range values {
			squares += float64(x) * float64(x)
		}
		// Offsets and fresh layers start at or near zero.
		size := math.Sqrt(squares / float64(len(values)))
		if size == 0 || len(values) == s.graph.Shape(weight).Last() {
			size = max(size, 0.1)
		}
		fill(values, ownScale*size)
		return
	}
	_, in := l.in.describe(l.centred)
	_, out := l.out.describe(true)
	if weight == l.bias {
		for i := range values {
			values[i] = float32(out[i])
		}
		return
	}
	root := math.Sqrt(float64(len(values) / len(out)))
	s.eachWeight(l, func(i, from, to int) { values[i] = float32(out[to] / (in[from] * root)) })
}

// FillAdapter is Fill for one of the two matrices of a layer's adapter.
func (s *Scaling) FillAdapter(a Adapter, up bool, values []float32) {
	l := s.of[a.Filter]
	if !up || l == nil || l.out.count == 0 {
		fill(values, 1/math.Sqrt(float64(len(values)/a.Rank)))
		return
	}
	_, in := l.in.describe(false)
	_, out := l.out.describe(true)
	size := 0.0
	for _, x := range in {
		size += x * x / float64(len(in))
	}
	for i := range values {
		values[i] = float32(out[i/a.Rank] / math.Sqrt(size*float64(a.Rank)))
	}
}

func fill(values []float32, x float64) {
	for i := range values {
		values[i] = float32(x)
	}
}

// Pace shares the factor of [HeadFit.Pace] out among the weights. One below 1 means that the features are good as they are,
// and that holds most of the first layers: they get its cube, and the last ones its root.
func (s *Scaling) Pace(weight ir.OperandID, pace float32) float32 {
	index := slices.Index(s.layers, s.of[weight])
	if pace >= 1 || index < 0 || len(s.layers) == 1 {
		return pace
	}
	return float32(math.Pow(float64(pace), 3-2.5*float64(index)/float64(len(s.layers)-1)))
}
