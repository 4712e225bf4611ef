package params

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// lora is the settings of low-rank adaptation.
type lora struct {
	rank int
	// alpha over rank is the factor on each adapter's product. Zero stands for the rank.
	alpha float64
	// layers, if not nil, selects the filters that get adapters, by name.
	layers *regexp.Regexp
}

// parseLoRA reads RANK[,alpha=ALPHA][,match=REGEXP]. The pattern comes last, as it may hold commas.
func parseLoRA(text string) (l lora, err error) {
	numbers, pattern, hasPattern := strings.Cut(text, ",match=")
	rank, alpha, hasAlpha := strings.Cut(numbers, ",alpha=")
	l.rank, err = strconv.Atoi(rank)
	if err != nil || l.rank < 1 {
		return l, badSelection("lora:" + text)
	}
	if hasAlpha {
		l.alpha, err = strconv.ParseFloat(alpha, 32)
		if err != nil || l.alpha <= 0 || !Finite(l.alpha) {
			return l, fmt.Errorf("LoRA's alpha must be a positive number, not %q", alpha)
		}
	}
	if hasPattern {
		l.layers, err = regexp.Compile(pattern)
	}
	return l, err
}

func (l lora) scale() float32 {
	if l.alpha == 0 {
		return 1
	}
	return float32(l.alpha / float64(l.rank))
}

// Adapter is a change of low rank to a frozen filter [out, ...]: scale times up [out, Rank] times down [Rank, ...].
type Adapter struct {
	// Filter is the filter's operand in one variant, and Name its name in all.
	Filter ir.OperandID
	Name   string
	Rank   int

	frozen ir.Operand
	scale  float32
}

// Down names the matrix that takes the layer's input. It starts at random.
func (a Adapter) Down() string { return a.Name + "/lora_down" }

// Up names the matrix that adds to the layer's output. It starts at zero.
func (a Adapter) Up() string { return a.Name + "/lora_up" }

func (a Adapter) downShape() ir.Shape { return a.frozen.Shape.With(0, a.Rank) }

func (a Adapter) upShape() ir.Shape { return ir.Shape{a.frozen.Shape[0], a.Rank} }

// adapters gives one to each of the sorted filters that only dense layers and ungrouped convolutions use,
// where it has at most half the filter's values.
func (l lora) adapters(g *tflite.Graph, filters []ir.OperandID) (adapters []Adapter) {
	suits := map[ir.OperandID]bool{}
	for _, node := range g.Nodes {
		for slot, id := range node.In {
			suitedSoFar, seen := suits[id]
			asFilter := slot == ir.LayerFilter && takesAdapter(g.Graph, node)
			suits[id] = asFilter && (suitedSoFar || !seen)
		}
	}
	for _, c := range g.Constants {
		_, listed := slices.BinarySearch(filters, c.Operand)
		named := l.layers == nil || l.layers.MatchString(c.Name)
		if !listed || !named || !suits[c.Operand] {
			continue
		}
		filter := g.Operands[c.Operand]
		maxRank := filter.Shape.Size() / (2 * (filter.Shape[0] + filter.Shape[1:].Size()))
		if l.rank <= maxRank {
			adapters = append(adapters, Adapter{
				Filter: c.Operand, Name: c.Name, Rank: l.rank,
				frozen: filter, scale: l.scale(),
			})
		}
	}
	return adapters
}

func takesAdapter(g *ir.Graph, node ir.Node) bool {
	switch node.Op.(type) {
	case ir.FullyConnected:
		return true
	case ir.Conv2D:
		return g.Shape(node.In[ir.LayerInput]).Last() == g.Shape(node.In[ir.LayerFilter]).Last()
	}
	return false
}

// initialValues returns a down that keeps the size of its input, and an up of zeros.
func (a Adapter) initialValues(seed uint64) (down, up []float32) {
	random := rand.New(rand.NewPCG(seed, uint64(a.frozen.Shape.Size())))
	fanIn := a.frozen.Shape[1:].Size()
	down = make([]float32, a.Rank*fanIn)
	for i := range down {
		down[i] = float32(random.NormFloat64() / math.Sqrt(float64(fanIn)))
	}
	return down, make([]float32, a.upShape().Size())
}

// merge returns the filter with the adapter's change added.
func (a Adapter) merge(down, up []float32) []float32 {
	merged := a.frozen.Values()
	if a.frozen.Stored == nil {
		merged = slices.Clone(merged)
	}
	fanIn := len(down) / a.Rank
	for i, entry := range up {
		factor := a.scale * entry
		row := merged[i/a.Rank*fanIn:][:fanIn]
		for j, x := range down[i%a.Rank*fanIn:][:fanIn] {
			row[j] += factor * x
		}
	}
	return merged
}

// maxMergedOutputs is the most outputs of a convolution whose adapter is added to its filter at each step. A thin
// branch takes three products that are each a whole vector wide, which up to there cost more than the filter's own
// gradient does.
const maxMergedOutputs = 64

// attach gives the adapted layers a thin branch, so that no gradient of a large filter is ever made.
// valuesOf gives a matrix by name, and the result has each one's operand.
func attach(g *ir.Graph, adapters []Adapter, valuesOf func(string) []float32) (map[string]ir.OperandID, error) {
	operands := map[string]ir.OperandID{}
	byFilter := map[ir.OperandID]Adapter{}
	b := ir.NewBuilder(g)
	for _, a := range adapters {
		byFilter[a.Filter] = a
		operands[a.Down()] = b.Weight(a.Down(), a.downShape(), valuesOf(a.Down()))
		operands[a.Up()] = b.Weight(a.Up(), a.upShape(), valuesOf(a.Up()))
	}
	if b.Err() != nil {
		return nil, b.Err()
	}
	return operands, g.Rewrite(func(b *ir.Builder, node ir.Node) {
		if a, adapted := byFilter[node.Input(ir.LayerFilter)]; adapted {
			a.emit(b, node, operands[a.Down()], operands[a.Up()])
			return
		}
		b.Keep(node)
	})
}

// emit adds the nodes of an adapted layer.
func (a Adapter) emit(b *ir.Builder, layer ir.Node, down, up ir.OperandID) {
	if a.scale != 1 {
		up = b.Scale(up, a.scale)
	}
	if _, convolves := layer.Op.(ir.Conv2D); convolves && a.frozen.Shape[0] <= maxMergedOutputs {
		rows := b.Reshape(down, ir.Shape{a.Rank, a.frozen.Shape[1:].Size()})
		change := b.Reshape(b.Apply(ir.MatMul{}, up, rows), a.frozen.Shape)
		layer.In = slices.Clone(layer.In)
		layer.In[ir.LayerFilter] = b.Apply(ir.Add, a.Filter, change)
		b.Keep(layer)
		return
	}
	thin := b.Apply(layer.Op, layer.In[ir.LayerInput], down)
	frozen := b.Apply(layer.Op, layer.In...)
	change := b.Apply(ir.FullyConnected{KeepDims: true}, thin, up)
	b.Emit(ir.Add, []ir.OperandID{frozen, change}, layer.Out...)
}
