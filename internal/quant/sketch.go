package quant

import (
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
)

const (
	// A sketch has maxSketchSize vectors, or as few as minSketchSize if they would have more than maxSketchValues.
	minSketchSize   = 8
	maxSketchSize   = 128
	maxSketchValues = 1 << 18
	// sketchedRows is the most of a sample's pixels or tokens that go into a sketch.
	sketchedRows = 32
	// damping is the variance that each channel is taken to have on its own, as a fraction of their mean square.
	damping = 0.03
)

// inputSketch is a few vectors with about the second moments of a layer's inputs: each is a sum of inputs with random
// signs. All the taps of a convolution count as seeing the same pixel.
type inputSketch struct {
	// The stored filter is read as rows, one for each output channel, of columns weights.
	rows, columns           int
	rowStride, columnStride int
	// values is [channels, size], and added counts the inputs in it.
	values         []float32
	channels, size int
	added          int
}

// newInputSketch returns an empty sketch for a node, and the stored filter that it applies. The sketch is nil unless
// the node is a product of each of its input's rows with all of that filter.
func newInputSketch(graph *ir.Graph, node ir.Node, producers []int) (*inputSketch, ir.OperandID) {
	input, filter := graph.Shape(node.Input(ir.LayerInput)), graph.Shape(node.Input(ir.LayerFilter))
	stored := modelfile.WeightBehind(graph, producers, node.Input(ir.LayerFilter))
	s := &inputSketch{}
	byColumns := false
	switch op := node.Op.(type) {
	case ir.FullyConnected:
		s.rows, s.channels = filter[0], filter.Last()
	case ir.Conv2D:
		if input.Last() != filter.Last() {
			return nil, ir.None
		}
		s.rows, s.channels = filter[0], filter.Last()
	case ir.TransposeConv2D:
		s.rows, s.channels = filter.Last(), filter[0]
		stored = newObservedLayer(graph, node, producers).filter
	case ir.DepthwiseConv2D:
		s.rows, s.channels = filter.Last(), 1
		byColumns = true
	case ir.MatMul:
		_, s.channels, s.rows = ir.Matrices(filter, op.TransposeB)
		if op.TransposeA || s.channels*s.rows != filter.Size() {
			return nil, ir.None
		}
		byColumns = !op.TransposeB
	default:
		return nil, ir.None
	}
	s.columns = filter.Size() / s.rows
	s.rowStride, s.columnStride = s.columns, 1
	if byColumns {
		s.rowStride, s.columnStride = 1, s.rows
	}
	s.size = min(max(maxSketchValues/s.columns, minSketchSize), maxSketchSize)
	return s, stored
}

// sketchInputs returns a sketch for each of the filters, by name, that a layer applies to the samples.
func (c *Calibrator) sketchInputs(
	control loop.Control, samples feed.Subset, filters map[ir.OperandID]string,
) (map[string]*inputSketch, error) {
	graph := c.TrainingGraph(samples.Loader.Variant)
	b := ir.NewBuilder(graph)
	firstAdded, producers := len(graph.Nodes), graph.Producers()
	sketches := map[string]*inputSketch{}
	var parts []ir.OperandID
	var owners []*inputSketch // of each row in the parts
	for _, node := range graph.Nodes {
		s, filter := newInputSketch(graph, node, producers)
		name := filters[filter]
		if s == nil || name == "" || graph.Scope(node.In[ir.LayerInput]) != ir.PerSample {
			continue
		}
		if sketches[name] == nil {
			s.values = make([]float32, s.channels*s.size)
			sketches[name] = s
		}
		if first := sketches[name]; first.channels == s.channels && first.rowStride == s.rowStride {
			rows := someRows(b, node.In[ir.LayerInput], s.channels, sketchedRows)
			parts = append(parts, rows)
			for range b.Shape(rows).Size() / s.channels {
				owners = append(owners, first)
			}
		}
	}
	if parts == nil {
		return sketches, nil
	}
	graph.Outputs = []ir.OperandID{b.Concat(0, parts...)}
	graph.Hoist(firstAdded)
	if b.Err() != nil {
		return nil, b.Err()
	}
	release := c.engine.Hold(sketchBytes(sketches))
	defer release()
	signs := rand.New(rand.NewPCG(0, 0))
	return sketches, c.engine.Probe(control, graph, samples, func(output []float32) {
		for _, s := range owners {
			s.add(output[:s.channels], float32(2*signs.IntN(2)-1))
			output = output[s.channels:]
		}
	})
}

func sketchBytes(sketches map[string]*inputSketch) (bytes int64) {
	for _, s := range sketches {
		bytes += dtype.Float32.Bytes(len(s.values))
	}
	return bytes
}

// someRows reads x as rows of that many channels, and returns at most limit from all over it, as one vector.
func someRows(b *ir.Builder, x ir.OperandID, channels, limit int) ir.OperandID {
	count := b.Shape(x).Size() / channels
	if count <= limit {
		return b.Reshape(x, ir.Shape{count * channels})
	}
	random := rand.New(rand.NewPCG(0, uint64(count)))
	picked := make([]int, limit)
	for i := range picked {
		picked[i] = random.IntN(count)
	}
	rows := b.Reshape(x, ir.Shape{count, channels})
	return b.Reshape(b.Pick(rows, 0, picked), ir.Shape{limit * channels})
}

func (s *inputSketch) add(input []float32, sign float32) {
	for channel, x := range input {
		s.values[channel*s.size+s.added%s.size] += sign * x
	}
	s.added++
}

// column returns what the weights in one of the filter's columns see of each vector.
func (s *inputSketch) column(column int) []float32 {
	return s.values[column%s.channels*s.size:][:s.size]
}

// feedbackGains returns a vector for each column. Its product with the response that a row is missing is that column's
// part in the best repair by the columns from there on: the ridge regression of the response on them.
func (s *inputSketch) feedbackGains() [][]float32 {
	ridge := damping * float64(dot(s.values, s.values)) / float64(s.channels)
	// inverse is that of ridge plus the later columns' outer products. The Sherman-Morrison formula adds each of those.
	inverse := make([]float64, s.size*s.size)
	for i := 0; i < s.size && ridge > 0; i++ {
		inverse[i*s.size+i] = 1 / ridge
	}
	gains := make([][]float32, s.columns)
	x, product := make([]float64, s.size), make([]float64, s.size)
	for column := s.columns - 1; column >= 0; column-- {
		for i, value := range s.column(column) {
			x[i] = float64(value)
		}
		for i := range product {
			product[i] = floats.Dot(inverse[i*s.size:][:s.size], x)
		}
		divisor := 1 + floats.Dot(product, x)
		gains[column] = make([]float32, s.size)
		for i, p := range product {
			gain := p / divisor
			gains[column][i] = float32(gain)
			floats.AddScaled(inverse[i*s.size:][:s.size], -gain, product)
		}
	}
	return gains
}
