package writer

import (
	"errors"
	"slices"

	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/internal/model"
	"github.com/hone/hone/tflite/schema"
)

// postProcess decodes an SSD's boxes, and suppresses those that overlap.
const postProcess = schema.CustomPrefix + "TFLite_Detection_PostProcess"

// setCounts changes some integers among a custom operator's options.
func setCounts(out *edit.Model, op *model.Operator, counts map[string]int) error {
	options, err := flat.WithFlexCounts(op.CustomOptions, counts)
	if err == nil {
		out.SetCustomOptions(op.Subgraph, op.Index, options)
	}
	return err
}

// WithMaxDetections returns a copy of the file whose TFLite_Detection_PostProcess gives up to limit detections, which
// may all be of one class.
func WithMaxDetections(file *model.File, signature string, limit int) ([]byte, error) {
	entry, err := file.Signature(signature)
	if err != nil {
		return nil, err
	}
	operators := entry.Subgraph.Operators
	at := slices.IndexFunc(operators, func(op *model.Operator) bool { return op.Name == postProcess })
	if at < 0 {
		return nil, errors.New("the model has no limit on detections")
	}
	options, err := flat.FlexNumbers(operators[at].CustomOptions)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{"max_detections": limit}
	if perClass := options["detections_per_class"]; perClass > 0 && perClass < float64(limit) {
		counts["detections_per_class"] = limit
	}
	out, err := edit.Open(file.Data)
	if err != nil {
		return nil, err
	}
	if err := setCounts(out, operators[at], counts); err != nil {
		return nil, err
	}
	// Many files leave these shapes for the runtime to work out. The number of detections has rank 1.
	rows := limit * int(options["max_classes_per_detection"])
	for _, t := range entry.Subgraph.Tensors {
		source, _ := t.TraceBack(len(operators), "QUANTIZE", "DEQUANTIZE")
		if source.Producer != operators[at] || len(t.Shape) < 2 {
			continue
		}
		stated := slices.Clone(t.ShapeSignature)
		if len(stated) > 1 && stated[1] >= 0 {
			stated[1] = rows
		}
		out.SetShape(placeOf(t), t.Shape.With(1, rows), stated)
	}
	return out.Bytes()
}
