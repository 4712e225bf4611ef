package detector

import (
	"errors"
	"math"
	"slices"

	"github.com/hone/hone/ir"
)

// boxForm is what the four columns of a model's own boxes mean. No file states it.
type boxForm struct {
	// corners says that they are x1, y1, x2 and y2, and not a centre and a size.
	corners bool
	// width and height are those of the input in the boxes' unit: 1, or its pixels.
	width, height float32
}

// decode turns columns [N, 4] into boxes.
func (f boxForm) decode(b *ir.Builder, columns ir.OperandID) ir.OperandID {
	if f.width != 1 || f.height != 1 {
		columns = b.Apply(ir.Div, columns, b.Constant(ir.Shape{4}, []float32{f.width, f.height, f.width, f.height}))
	}
	if f.corners {
		return columns
	}
	return corners(b, b.Slice(columns, 1, 0, 2), b.Slice(columns, 1, 2, 4))
}

// box is decode for one prediction.
func (f boxForm) box(columns [4]float32) [4]float32 {
	box := [4]float32{columns[0] / f.width, columns[1] / f.height, columns[2] / f.width, columns[3] / f.height}
	if f.corners {
		return box
	}
	return boxAround(box[0], box[1], box[2], box[3])
}

var errBoxes = errors.New("its graph does not decode its boxes onto a grid over the image, " +
	"and its metadata has no anchors")

// findBoxForm works the form out from the boxes that the model gives when its last layers give zeros. In the right
// form, those are centred on the cells of its grids.
func (t *tracer) findBoxForm(boxes table) (boxForm, error) {
	priors, err := t.priorBoxes(boxes)
	if err != nil {
		return boxForm{}, err
	}
	// Boxes of no size, given by their corners, would pass for centres too.
	hasExtent := func(columns [4]float32) bool { return columns[0] != columns[2] || columns[1] != columns[3] }
	width, height := float32(t.width), float32(t.height)
	for _, form := range []boxForm{{false, 1, 1}, {false, width, height}, {true, 1, 1}, {true, width, height}} {
		if (form.corners || slices.ContainsFunc(priors, hasExtent)) && form.tilesImage(priors) {
			return form, nil
		}
	}
	return boxForm{}, errBoxes
}

// tilesImage reports whether the centres of boxes lie within the image, around its middle, and row after row.
func (f boxForm) tilesImage(priors [][4]float32) bool {
	const tolerance = 0.05
	var sum, travel, previous [2]float64
	for i, columns := range priors {
		box := f.box(columns)
		for axis := range 2 {
			centre := float64(box[axis]+box[2+axis]) / 2
			if inside := centre >= -tolerance && centre <= 1+tolerance; !inside { // as NaN is not
				return false
			}
			if i > 0 {
				travel[axis] += math.Abs(centre - previous[axis])
			}
			sum[axis] += centre
			previous[axis] = centre
		}
	}
	// Some families put a prior on its cell's corner, half a cell off.
	const offCentre = 0.25
	isCentred := func(sum float64) bool { return math.Abs(sum/float64(len(priors))-0.5) <= offCentre }
	return isCentred(sum[0]) && isCentred(sum[1]) && travel[0] > travel[1]
}

// priorBoxes computes the first four columns of a table, with zeros for the results of the layers that lead to them.
func (t *tracer) priorBoxes(boxes table) ([][4]float32, error) {
	p := priorGraph{tracer: t, Builder: ir.NewBuilder(&ir.Graph{}), copies: map[ir.OperandID]ir.OperandID{}}
	outputOf := map[ir.OperandID]int{}
	sources := make([]element, 4*boxes.rows)
	for i := range sources {
		source, activation := t.origin(boxes.at(i/4, i%4))
		if activation != nil {
			return nil, errBoxes
		}
		if _, known := outputOf[source.operand]; !known {
			outputOf[source.operand] = len(p.Outputs)
			p.Outputs = append(p.Outputs, p.copyOf(source.operand))
		}
		sources[i] = source
	}
	if p.Err() != nil {
		return nil, errBoxes
	}
	values, err := t.model.Fold(p.Graph)
	if err != nil {
		return nil, err
	}
	priors := make([][4]float32, boxes.rows)
	for i, source := range sources {
		priors[i/4][i%4] = values[outputOf[source.operand]][source.index]
	}
	return priors, nil
}

// maxDecodingOperands bounds the part of a graph that decodes boxes.
const maxDecodingOperands = 1024

// priorGraph is a copy of the nodes that follow a model's last layers.
type priorGraph struct {
	*ir.Builder
	tracer *tracer
	copies map[ir.OperandID]ir.OperandID
}

// copyOf returns the copy of one of the model's operands, without its rounding.
func (p *priorGraph) copyOf(id ir.OperandID) ir.OperandID {
	if id == ir.None || p.Err() != nil {
		return ir.None
	}
	if copied, known := p.copies[id]; known {
		return copied
	}
	p.copies[id] = ir.None
	operand, node := p.tracer.Operands[id], p.tracer.producer(id)
	_, rounds := node.Op.(ir.Quantize)
	switch {
	case operand.IsConstant():
		p.copies[id] = p.Constant(operand.Shape, operand.Values())
	case len(node.Out) != 1 || len(p.copies) > maxDecodingOperands:
		p.Fail(errBoxes)
	case rounds:
		p.copies[id] = p.copyOf(node.In[0])
	case p.tracer.isLayer(id) && operand.Shape.Last() > 1: // the DFL's sum over its bins has one channel
		p.copies[id] = p.Full(operand.Shape, 0)
	default:
		in := make([]ir.OperandID, len(node.In))
		for i, input := range node.In {
			in[i] = p.copyOf(input)
		}
		p.copies[id] = p.Apply(node.Op, in...)
	}
	return p.copies[id]
}

// corners turns centres and sizes, each [N, 2] with x first, into boxes.
func corners(b *ir.Builder, centres, sizes ir.OperandID) ir.OperandID {
	half := b.Scale(sizes, 0.5)
	return b.Concat(1, b.Apply(ir.Sub, centres, half), b.Apply(ir.Add, centres, half))
}

// boxAround is [corners] for one box.
func boxAround(x, y, width, height float32) [4]float32 {
	return [4]float32{x - width/2, y - height/2, x + width/2, y + height/2}
}
