package modelfile

import (
	"math"
	"slices"

	"github.com/hone/hone/internal/imagelayout"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/tflite/metadata"
	"github.com/hone/hone/tflite/tuning"
)

// ClassMap is an output that could be a segmenter's: scores on a grid that covers the input image, or their arg max.
type ClassMap struct {
	train.Scores
	// Layout is that of the scores, whose channels are the classes. A single channel stands for class 1 of two.
	imagelayout.Layout
	ChannelsFirst bool
}

// Classes is the number that a pixel can have.
func (m ClassMap) Classes() int { return max(m.Channels, 2) }

// Pixels is the size of the grid.
func (m ClassMap) Pixels() int { return m.Height * m.Width }

// ClassMap reads an output as a class map, if its shape allows that. So may those of other models that give images.
func (v *Variant) ClassMap(output int) (ClassMap, bool) {
	if len(v.Inputs) != 1 || v.Outputs[output] == ir.None {
		return ClassMap{}, false
	}
	image, isImage := imagelayout.Of(v.InputShape(0))
	scores := train.ScoresOf(v.Graph.Graph, v.Outputs[output])
	shape := scores.Shape
	if !isImage || len(shape) != 4 {
		return ClassMap{}, false
	}
	m := ClassMap{Scores: scores, Layout: imagelayout.ChannelsLast(shape[1], shape[2], shape[3])}
	first := imagelayout.ChannelsFirst(shape[1], shape[2], shape[3])
	if !scores.ArgMax && distortion(first, image) < distortion(m.Layout, image) {
		m.Layout, m.ChannelsFirst = first, true
	}
	_, isSoftmax := scores.Final.Activation.(ir.Softmax)
	spansOtherAxis := isSoftmax && v.Shape(scores.Final.Logits).Last() != m.Channels
	return m, distortion(m.Layout, image) <= maxDistortion && !spansOtherAxis
}

// maxDistortion is what strides make of a grid's sides by rounding them, in cells.
const maxDistortion = 2

// distortion is how many cells a grid is from having an image's proportions. It is infinite for a single row or column.
func distortion(grid, image imagelayout.Layout) float64 {
	if min(grid.Height, grid.Width) < 2 {
		return math.Inf(1)
	}
	height, width := float64(image.Height), float64(image.Width)
	return math.Abs(float64(grid.Height)*width-float64(grid.Width)*height) / max(height, width)
}

// labelCount is the number of labels that an output has room for.
func (v *Variant) labelCount(output int) int {
	if d := v.boxDetector(); d != nil {
		if output > 0 { // a detector's labels count as its first output's, whatever that holds
			return 0
		}
		return d.Classes
	}
	if m, found := v.ClassMap(output); found {
		return m.Channels
	}
	return v.Classes(output)
}

// layerResult follows an output's logits back to the layer that gives them. It returns the logits as they are before
// any resizing, and the operand that holds their bias if that is added apart.
func (m ClassMap) layerResult(g *ir.Graph, producers []int) (logits ir.OperandID, layer *ir.Node, bias ir.OperandID) {
	logits = m.Final.Logits
	if len(m.Final.Inner) == 1 {
		logits = m.Final.Inner[0]
	}
	logits, layer = g.TraceBack(producers, logits, func(node ir.Node) bool {
		_, transposes := node.Op.(ir.Transpose)
		return transposes || keepsClasses(node)
	})
	if layer == nil || layer.Op != ir.Op(ir.Add) || g.Scope(layer.In[1]) != ir.Shared {
		return logits, layer, ir.None
	}
	bias = layer.In[1]
	_, layer = g.TraceBack(producers, layer.In[0], func(node ir.Node) bool { return ir.KeepsElements(node.Op) })
	return logits, layer, bias
}

// ReplacePixelHead is [Model.ReplaceHead] for a segmenter.
func (m *Model) ReplacePixelHead(from *File, rows []int) error {
	data, err := tuning.WithPixelHead(from.Parsed, m.options.Signature, rows)
	if err != nil {
		return err
	}
	m.sharedLabels = nil
	return m.adoptHead(data, rows, false)
}

// MaskLevels says what stood for an output's classes in the masks that it was trained on. It is nil if there were none.
func (m *Model) MaskLevels(output int) []metadata.MaskLevel { return m.info.Outputs[output].MaskLevels }

// SetMaskLevels replaces that record, which is then saved with the model.
func (m *Model) SetMaskLevels(output int, levels []metadata.MaskLevel) {
	if !slices.Equal(m.MaskLevels(output), levels) {
		m.info.Outputs[output].MaskLevels = slices.Clone(levels)
		m.infoChanged = true
	}
}

// NameFromMasks gives the classes of a head that stays the names that some masks have for them.
func (m *Model) NameFromMasks(labels []string) {
	if m.sharedLabels == nil {
		m.sharedLabels = new(m.Labels(m.Base(), 0))
	}
	m.SetLabels(0, labels)
}

// SharedLabels returns the first output's labels as all who train the same head have them, whatever their masks.
func (m *Model) SharedLabels() []string {
	if m.sharedLabels != nil {
		return *m.sharedLabels
	}
	return m.Labels(m.Base(), 0)
}
