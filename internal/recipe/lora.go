package recipe

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// Adapter stands for a change of low rank to a filter [out, ...]: up, [out, Rank], times down, [Rank, ...].
type Adapter struct {
	Filter ir.OperandID
	Name   string
	Shape  ir.Shape
	Rank   int
}

// Down and Up name the two matrices.
func (a Adapter) Down() string { return a.Name + "/lora_down" }

// Up is the one that starts at zero.
func (a Adapter) Up() string { return a.Name + "/lora_up" }

// Adapters gives one to each of the sorted filters that only dense layers and ungrouped convolutions use,
// where it has at most half the filter's values.
func Adapters(g *tflite.Graph, filters []ir.OperandID, rank int) (adapters []Adapter) {
	suits := map[ir.OperandID]bool{}
	for _, node := range g.Nodes {
		for i, id := range node.In {
			earlier, seen := suits[id]
			suits[id] = (earlier || !seen) && i == 1 && adapts(g.Graph, node)
		}
	}
	for _, c := range g.Constants {
		_, listed := slices.BinarySearch(filters, c.Operand)
		if shape := g.Shape(c.Operand); listed && suits[c.Operand] && rank <= shape.Size()/(2*(shape[0]+shape[1:].Size())) {
			adapters = append(adapters, Adapter{c.Operand, c.Name, shape, rank})
		}
	}
	return adapters
}

func adapts(g *ir.Graph, node ir.Node) bool {
	switch node.Op.(type) {
	case ir.FullyConnected:
		return true
	case ir.Conv2D:
		return g.Shape(node.In[0])[3] == g.Shape(node.In[1])[3]
	}
	return false
}

// Start returns the first values. Down keeps the size of its input.
func (a Adapter) Start(seed uint64) (down, up []float32) {
	random, fanIn := rand.New(rand.NewPCG(seed, uint64(a.Shape.Size()))), a.Shape[1:].Size()
	down = make([]float32, a.Rank*fanIn)
	for i := range down {
		down[i] = float32(random.NormFloat64() / math.Sqrt(float64(fanIn)))
	}
	return down, make([]float32, a.Shape[0]*a.Rank)
}

// Merge returns the filter with the change added.
func (a Adapter) Merge(filter, down, up []float32) []float32 {
	merged, fanIn := slices.Clone(filter), len(down)/a.Rank
	for i, factor := range up {
		row := merged[i/a.Rank*fanIn:][:fanIn]
		for j, x := range down[i%a.Rank*fanIn:][:fanIn] {
			row[j] += factor * x
		}
	}
	return merged
}

// mostMerged is the most outputs of a convolution whose adapter is added to its filter at each step. A thin branch takes
// three products that are each a whole vector wide, which up to there is more than the filter's own gradient does.
const mostMerged = 64

// Attach gives the adapted layers a thin branch, so that no gradient of a large filter is ever made. values has
// the matrices by name; so has the result their operands.
func Attach(g *ir.Graph, adapters []Adapter, values map[string][]float32) (map[string]ir.OperandID, error) {
	operands, of, b := map[string]ir.OperandID{}, map[ir.OperandID]Adapter{}, ir.NewBuilder(g)
	for _, a := range adapters {
		of[a.Filter] = a
		operands[a.Down()] = b.Weight(a.Down(), a.Shape.With(0, a.Rank), values[a.Down()])
		operands[a.Up()] = b.Weight(a.Up(), ir.Shape{a.Shape[0], a.Rank}, values[a.Up()])
	}
	if b.Err() != nil {
		return nil, b.Err()
	}
	return operands, g.Rewrite(func(b *ir.Builder, node ir.Node) {
		a, ok := of[node.Input(1)]
		if !ok {
			b.Keep(node)
			return
		}
		if _, convolves := node.Op.(ir.Conv2D); convolves && a.Shape[0] <= mostMerged {
			down := b.Reshape(operands[a.Down()], ir.Shape{a.Rank, a.Shape[1:].Size()})
			node.In = slices.Clone(node.In)
			node.In[1] = b.Apply(ir.Add, a.Filter, b.Reshape(b.Apply(ir.MatMul{}, operands[a.Up()], down), a.Shape))
			b.Keep(node)
			return
		}
		thin := b.Apply(node.Op, node.In[0], operands[a.Down()])
		b.Emit(ir.Add, []ir.OperandID{b.Apply(node.Op, node.In...), b.Apply(ir.FullyConnected{KeepDims: true}, thin, operands[a.Up()])}, node.Out...)
	})
}
