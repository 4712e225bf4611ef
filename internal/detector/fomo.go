package detector

import "github.com/hone/hone/ir"

// minCell is the least width of FOMO's cells, in pixels. A finer grid is a segmenter's.
const minCell = 2

// fomo decodes Edge Impulse's FOMO: a softmax over a background and the classes, for each cell of a grid.
type fomo struct {
	tracer        *tracer
	scores        scoreTable
	rows, columns int
}

func recogniseFOMO(t *tracer) (*Detector, error) {
	shape := t.Shape(t.Outputs[0])
	if len(t.Outputs) != 1 || len(shape) != 4 || shape[0] != 1 || shape[3] < 2 {
		return nil, errOtherFamily
	}
	f := &fomo{tracer: t, rows: shape[1], columns: shape[2]}
	if min(f.rows, f.columns) < 2 || f.rows*minCell > t.height || f.columns*minCell > t.width {
		return nil, errOtherFamily
	}
	f.scores = scoreTable{table: t.tableOf(t.Outputs[0]), first: 1, background: true}
	d, err := t.newDetector("FOMO", &f.scores)
	if err != nil || !isSoftmax(f.scores.activation) || !t.Shape(d.Layers[0].Result).Equal(shape) {
		return nil, errOtherFamily
	}
	d.decoder = f
	d.Grid = ir.Shape{f.rows, f.columns}
	d.Pixels = unitPixels
	return d, nil
}

// cell returns the box of a prediction's cell.
func (f *fomo) cell(prediction int) [4]float32 {
	x, y := float32(prediction%f.columns), float32(prediction/f.columns)
	width, height := float32(f.columns), float32(f.rows)
	return [4]float32{x / width, y / height, (x + 1) / width, (y + 1) / height}
}

func (f *fomo) decode(b *ir.Builder) (boxes, logits ir.OperandID) {
	var cells []float32
	for prediction := range f.scores.rows {
		cell := f.cell(prediction)
		cells = append(cells, cell[:]...)
	}
	boxes = b.Constant(ir.Shape{f.scores.rows, 4}, cells)
	return boxes, f.scores.logits(b, f.tracer.logitsOf(b, f.scores.operand))
}

func (f *fomo) read(found []Detection, outputs [][]float32, least float32) []Detection {
	for prediction := range f.scores.rows {
		if class, score := f.scores.best(outputs[0], prediction); score >= least {
			found = append(found, Detection{f.cell(prediction), class, score})
		}
	}
	return found
}
