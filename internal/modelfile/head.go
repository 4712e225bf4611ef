package modelfile

import (
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/metadata"
	"github.com/hone/hone/tflite/tuning"
)

// Head is the layer that gives an output's logits. Bias may be None.
type Head struct {
	Features, Logits, Filter, Bias ir.OperandID
	// The filter is [Outputs, Width], once flattened.
	Width, Outputs int
	// Linear says that the logits are one product of the filter with a vector of features.
	Linear bool
	// Pointwise says that they are such a product at each position of the features.
	Pointwise bool
}

// keepsClasses reports whether a node only reshapes, resizes or rounds.
func keepsClasses(node ir.Node) bool {
	_, resizes := node.Op.(ir.Resize)
	return resizes || ir.KeepsElements(node.Op)
}

// Head looks back from an output's logits to the layer that gives them, through what reshapes, resizes or rounds.
func (v *Variant) Head(output int) (Head, bool) {
	g := v.Graph.Graph
	producers := g.Producers()
	logits, layer := g.TraceBack(producers, v.Final[output].Logits, keepsClasses)
	addedBias := ir.None
	if m, isMap := v.ClassMap(output); isMap {
		logits, layer, addedBias = m.layerResult(g, producers)
	}
	if layer == nil {
		return Head{}, false
	}
	filterID := layer.Input(ir.LayerFilter)
	switch layer.Op.(type) {
	case ir.FullyConnected, ir.Conv2D:
	case ir.TransposeConv2D:
		// Its filter is the file's, transposed.
		filterID, _ = g.TraceBack(producers, filterID, func(node ir.Node) bool {
			_, transposes := node.Op.(ir.Transpose)
			return transposes
		})
	default:
		return Head{}, false
	}
	filter := g.Shape(filterID)
	h := Head{
		Features: layer.In[ir.LayerInput],
		Logits:   logits,
		Filter:   WeightBehind(g, producers, filterID),
		Bias:     WeightBehind(g, producers, layer.Input(ir.LayerBias)),
		Width:    filter[1:].Size(),
		Outputs:  filter[0],
	}
	if addedBias != ir.None {
		h.Bias = WeightBehind(g, producers, addedBias)
	}
	_, transposed := layer.Op.(ir.TransposeConv2D)
	h.Pointwise = !transposed && h.Width == filter.Last() &&
		g.Shape(h.Features).Size()/h.Width == g.Shape(h.Logits).Size()/h.Outputs
	onePosition := g.Shape(h.Features).Size() == h.Width && g.Shape(h.Logits).Size() == h.Outputs
	h.Linear = onePosition && h.Pointwise
	return h, g.Scope(h.Features) == ir.PerSample
}

// ClassHead returns the head of a model with one output, if it is linear, has a bias, and shares its weights with no
// other layer. It can then be solved for from its features alone.
func (v *Variant) ClassHead() (Head, bool) {
	if len(v.Outputs) != 1 || v.CheckOutputs() != nil {
		return Head{}, false
	}
	head, found := v.Head(0)
	if !found || !head.Linear || head.Bias == ir.None {
		return Head{}, false
	}
	uses := 0
	for _, node := range v.Nodes {
		for _, id := range node.In {
			if id == head.Filter || id == head.Bias {
				uses++
			}
		}
	}
	return head, uses == 2 && v.Operands[head.Filter].IsConstant() && v.Operands[head.Bias].IsConstant()
}

// Classes counts a head's classes. A single sigmoid has a negative and a positive one.
func (h Head) Classes() int { return max(h.Outputs, 2) }

// WeightBehind returns the constant behind a layer's filter or bias, which may be masked or rounded on its way.
func WeightBehind(g *ir.Graph, producers []int, id ir.OperandID) ir.OperandID {
	weight, _ := g.TraceBack(producers, id, func(node ir.Node) bool {
		_, reorders := node.Op.(ir.Transpose)
		return !reorders && g.Scope(node.Out[0]) == ir.Shared && g.Shape(node.In[0]).Equal(g.Shape(node.Out[0]))
	})
	return weight
}

// HasHead reports whether the model ends in a layer that gives classes, and not in an embedding.
func (m *Model) HasHead() bool { return tuning.HasHead(m.file.Parsed, m.options.Signature) }

// NewClasses marks the classes of a changed head that the source lacks. It is nil if the head has not changed.
func (m *Model) NewClasses() []bool { return m.newClasses }

// ReplaceHead goes on with a copy of from that has another head. Each of rows is the old class that it continues, or
// tflite.NewClass. from is the model's file, or one that was saved from it.
func (m *Model) ReplaceHead(from *File, rows []int) error {
	if d := m.Base().boxDetector(); d != nil {
		return m.replaceClasses(d, from, rows)
	}
	data, err := from.Parsed.WithHead(m.options.Signature, rows)
	if err != nil {
		return err
	}
	return m.adoptHead(data, rows, !m.HasHead())
}

// adoptHead goes on with the content of a file whose head has those rows. added says that the old one had no head.
func (m *Model) adoptHead(data []byte, rows []int, added bool) (err error) {
	switch {
	case !m.usesMetadata():
	case added:
		data, err = metadata.ForgetOutputs(data)
	case slices.Max(rows) == tflite.NewClass:
		data, err = metadata.ForgetClasses(data)
	}
	if err != nil {
		return err
	}
	file, err := Parse(data)
	if err != nil {
		return err
	}
	file.Package, file.source = m.file.Package, m.file.source
	if err := m.load(file); err != nil {
		return err
	}
	m.markNewClasses(rows)
	m.SetThreshold(0, 0)
	if added {
		m.info.Outputs[0] = metadata.Output{} // as it now is in the file
	}
	return nil
}

func (m *Model) markNewClasses(rows []int) {
	m.newClasses = make([]bool, len(rows))
	for class, row := range rows {
		m.newClasses[class] = row == tflite.NewClass
	}
}

// Graft returns a copy of the file whose one output is the result of the graph that head returns. That graph takes
// the tensor named by features. What the metadata says of the old outputs is left out.
func (f *File) Graft(features string, fold Fold, head func(ir.Shape) (*ir.Graph, error)) (*File, error) {
	data, err := tuning.Graft(f.Parsed, features, fold, head)
	if err != nil {
		return nil, fmt.Errorf("the new head: %w", err)
	}
	data, err = metadata.ForgetOutputs(data)
	if err != nil {
		return nil, err
	}
	return Parse(data)
}
