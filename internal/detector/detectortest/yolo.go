package detectortest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
)

// bins is the number of distances that each side of a YOLOv8's box chooses among. Real ones have 16.
const bins = 4

// unit is the input's width in a YOLO's boxes, and boxSpan holds those.
func (b *builder) unit() float32 {
	if b.InPixels {
		return float32(b.Size)
	}
	return 1
}

func (b *builder) boxSpan() span { return span{-b.unit(), 2 * b.unit()} }

// yolov8 returns [1, 4 + classes, N].
func (b *builder) yolov8(levels []int) int {
	flatten := func(x int) int { // [1, channels, cells]
		shape := b.shape(x)
		if shape[3] > 1 { // or else a converter leaves it out
			x = b.transpose(x, 0, 3, 1, 2)
		}
		return b.reshape(x, 1, shape[3], shape[1]*shape[2])
	}
	var sides, classes, both []int
	for _, x := range levels {
		side, class := b.pointwise(x, 4*bins), b.pointwise(x, b.Classes)
		if b.Family == YOLO11 {
			sides = append(sides, flatten(side))
			classes = append(classes, flatten(class))
		} else {
			both = append(both, flatten(b.concatenate(3, logitSpan, side, class)))
		}
	}
	var parts []int
	if b.Family == YOLO11 {
		parts = []int{b.concatenate(2, logitSpan, sides...), b.concatenate(2, logitSpan, classes...)}
	} else {
		parts = b.cut(b.concatenate(2, logitSpan, both...), 1, 4*bins, b.Classes)
	}
	columns := append(b.decodeSides(parts[0], levels), b.sigmoid(parts[1]))
	if b.Keypoints {
		columns = append(columns, parts[0])
	}
	return b.concatenate(1, b.boxSpan(), columns...)
}

// decodeSides turns the logits of the bins into two pairs of columns.
func (b *builder) decodeSides(logits int, levels []int) []int {
	var xs, ys, widths []float32
	b.cells(levels, func(x, y, width float32) {
		xs, ys, widths = append(xs, x*b.unit()), append(ys, y*b.unit()), append(widths, width*b.unit())
	})
	count, s := len(xs), b.boxSpan()
	logits = b.transpose(b.reshape(logits, 1, 4, bins, count), 0, 1, 3, 2)
	chances := b.op("SOFTMAX", modeltest.Options{"beta": 1}, b.shape(logits), scoreSpan, logits)
	positions := b.weights("positions", ir.Shape{1, 1, 1, bins}, []float32{0, 1, 2, 3}, bins-1)
	distances := b.reshape(b.convolve(chances, positions, 1, "NONE", span{0, bins}), 1, 4, count)
	distances = b.arithmetic("MUL", distances, b.constant(ir.Shape{1, 4, count}, slices.Repeat(widths, 4)...), s)
	centres := b.constant(ir.Shape{1, 2, count}, slices.Concat(xs, ys)...)
	sides := b.cut(distances, 1, 2, 2)
	first, second := b.arithmetic("SUB", centres, sides[0], s), b.arithmetic("ADD", sides[1], centres, s)
	if b.Corners {
		return []int{first, second}
	}
	sum := b.arithmetic("ADD", first, second, span{2 * s.low, 2 * s.high})
	return []int{b.arithmetic("MUL", sum, b.constant(ir.Shape{}, 0.5), s), b.arithmetic("SUB", second, first, s)}
}

// yolov5 returns [1, N, 5 + classes], with two anchors a cell.
func (b *builder) yolov5(levels []int) int {
	const anchors = 2
	var tables []int
	width, s := 5+b.Classes, b.boxSpan()
	for _, level := range levels {
		var grid []float32
		var cell float32
		b.cells([]int{level}, func(x, y, width float32) {
			cell = width * b.unit()
			grid = append(grid, x*b.unit()-cell, y*b.unit()-cell)
		})
		cells := len(grid) / 2
		parts := b.cut(b.reshape(b.pointwise(level, anchors*width), 1, cells, anchors, width), 3, 2, 2, width-4)
		centres := b.arithmetic("MUL", b.sigmoid(parts[0]), b.constant(ir.Shape{}, 2*cell), s)
		centres = b.arithmetic("ADD", centres, b.constant(ir.Shape{1, cells, 1, 2}, grid...), s)
		sizes := b.sigmoid(parts[1])
		largest := b.constant(ir.Shape{1, 1, anchors, 2}, 5*cell, 7*cell, 8*cell, 6*cell)
		sizes = b.arithmetic("MUL", b.arithmetic("MUL", sizes, sizes, scoreSpan), largest, s)
		tables = append(tables, b.reshape(b.concatenate(3, s, centres, sizes, b.sigmoid(parts[2])), 1, cells*anchors, width))
	}
	return b.concatenate(1, s, tables...)
}

// finishYOLO makes a table the output, and stores the labels as the family's exporter does.
func (b *builder) finishYOLO(table int) {
	if b.Transposed {
		table = b.transpose(table, 0, 2, 1)
	}
	b.Output(table)
	if b.Labels == nil {
		return
	}
	entries := func(format string) string {
		var list []string
		for class, label := range b.Labels {
			list = append(list, fmt.Sprintf(format, class, label))
		}
		return strings.Join(list, ", ")
	}
	switch b.Family {
	case YOLOv8:
		b.describe(1, 0, axisLabels, []string{"{'stride': 16, 'names': {" + entries("%d: '%s'") + "}, 'batch': 1}"}, nil)
	case YOLO11:
		b.Files = map[string]string{"metadata.json": `{"names": {` + entries(`"%d": "%s"`) + `}, "batch": 1}`}
	default:
		b.Files = map[string]string{"meta.txt": "{'stride': 16, 'names': [" + entries("'%[2]s'") + "]}"}
	}
}
