package detectortest

import (
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
)

// anchorHead returns the offsets [1, N, 4], the scores [1, N, columns], and each anchor's y, x, height and width.
func (b *builder) anchorHead(levels []int, columns int) (offsets, scores int, anchors []float32) {
	const perCell = 2
	b.cells(levels, func(x, y, width float32) {
		anchors = append(anchors, y, x, 1.8*width, 1.4*width, y, x, 2*width, 2.6*width)
	})
	head := func(width int) int {
		var parts []int
		var filter int
		for i, x := range levels {
			shape := b.shape(x)
			if i == 0 || b.Family == SSD {
				filter = b.filter(perCell*width, 3, shape[3], 1)
			}
			parts = append(parts, b.reshape(b.convolve(x, filter, 1, "NONE", logitSpan), 1, shape[1]*shape[2]*perCell, width))
		}
		return b.concatenate(1, logitSpan, parts...)
	}
	offsets, logits := head(4), head(columns)
	if b.Softmax {
		return offsets, b.op("SOFTMAX", modeltest.Options{"beta": 1}, b.shape(logits), scoreSpan, logits), anchors
	}
	return offsets, b.sigmoid(logits), anchors
}

func (b *builder) ssd(levels []int) {
	columns := b.Classes
	if b.Family == SSD {
		columns++
	}
	offsets, scores, anchors := b.anchorHead(levels, columns)
	inputs := []int{offsets, scores, b.Constant("anchors", []int{len(anchors) / 4, 4}, anchors...)}
	for i, x := range inputs[:2] {
		if b.Int8 {
			inputs[i] = b.Op("DEQUANTIZE", nil, x)
			b.Tensors[inputs[i]].Shape = b.shape(x)
		}
	}
	results := b.Ops(4, "CUSTOM:TFLite_Detection_PostProcess", nil, inputs...)
	b.Operators[len(b.Operators)-1].Custom = modeltest.FlexMap(map[string]any{
		"num_classes": b.Classes, "max_detections": Limit, "max_classes_per_detection": 1,
		"nms_score_threshold": 1e-8, "nms_iou_threshold": 0.6,
		"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0,
	})
	classesOutput := 1
	if b.Family == SSD {
		b.Output(results...)
	} else {
		for i, shape := range []ir.Shape{{1, Limit, 4}, {1, Limit}, {1, Limit}, {1}} {
			b.Tensors[results[i]].Shape = shape
		}
		b.Output(results[2], results[0], results[3], results[1])
		classesOutput = 3
	}
	if b.Labels != nil {
		b.describe(4, classesOutput, valueLabels, b.Labels, nil)
	}
}

func (b *builder) mediaPipe(levels []int) {
	columns, labels := b.Classes, b.Labels
	if labels != nil {
		columns++
		labels = append([]string{"background"}, labels...)
	}
	offsets, scores, anchors := b.anchorHead(levels, columns)
	b.Output(offsets, scores)
	b.describe(2, 1, axisLabels, labels, detectorOptions(anchors, columns))
}
