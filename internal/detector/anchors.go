package detector

import (
	"errors"
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

const (
	// maxExponent keeps a box within 55 times its anchor while it trains, and so its gradient finite.
	maxExponent = 4
	// silentBias keeps a background's sigmoid, which nothing trains, below every score that matters.
	silentBias = -8
)

// anchorHead is the end of a model that gives each box as offsets from an anchor. Offsets, scales and anchors are all
// in the order y, x, height, width.
type anchorHead struct {
	tracer  *tracer
	offsets table
	scores  scoreTable
	// scales divide the offsets. exponential says that those of the sizes are logarithms.
	scales      [4]float32
	exponential bool
}

func (h *anchorHead) newDetector(family string) (*Detector, error) {
	if h.offsets.columns != 4 {
		return nil, errors.New("its boxes come with keypoints, which hone cannot train")
	}
	isUsable := func(scale float32) bool { return scale > 0 && scale <= math.MaxFloat32 }
	if slices.ContainsFunc(h.scales[:], func(scale float32) bool { return !isUsable(scale) }) {
		return nil, errors.New("the scales of its boxes are not all positive")
	}
	d, err := h.tracer.newDetector(family, &h.scores)
	if err != nil {
		return nil, err
	}
	d.Pixels = signedPixels
	if !isSoftmax(h.scores.activation) {
		d.backgroundBias = silentBias
	}
	return d, nil
}

// decodeAgainst is [Detector.Decode] for anchors of shape [N, 4].
func (h *anchorHead) decodeAgainst(b *ir.Builder, anchors ir.OperandID) (boxes, logits ir.OperandID) {
	offsets := h.offsets.slice(b, h.offsets.operand, 0, 4)
	offsets = b.Apply(ir.Div, offsets, b.Constant(ir.Shape{4}, h.scales[:]))
	// pair takes two columns, and puts x before y.
	pair := func(x ir.OperandID, y int) ir.OperandID {
		return b.Concat(1, b.Slice(x, 1, y+1, y+2), b.Slice(x, 1, y, y+1))
	}
	anchorSizes := pair(anchors, 2)
	centres := b.Apply(ir.Add, b.Apply(ir.Mul, pair(offsets, 0), anchorSizes), pair(anchors, 0))
	factors := pair(offsets, 2)
	if h.exponential {
		factors = b.Apply(ir.Exp, b.Apply(ir.Minimum, factors, b.Scalar(maxExponent)))
	}
	boxes = corners(b, centres, b.Apply(ir.Mul, factors, anchorSizes))
	return boxes, h.scores.logits(b, h.tracer.logitsOf(b, h.scores.operand))
}

// box decodes one prediction's offsets.
func (h *anchorHead) box(offsets, anchor []float32) [4]float32 {
	var centre, size [2]float32
	for axis := range 2 {
		centre[axis] = offsets[axis]/h.scales[axis]*anchor[2+axis] + anchor[axis]
		factor := offsets[2+axis] / h.scales[2+axis]
		if h.exponential {
			factor = float32(math.Exp(float64(factor)))
		}
		size[axis] = factor * anchor[2+axis]
	}
	return boxAround(centre[1], centre[0], size[1], size[0])
}
