package tflite

import (
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// Format is a kind of model file, by its usual extension. A file's content tells which it is, and its name does not.
type Format string

// The formats.
const (
	TFLite Format = "tflite"
	Circle Format = "circle"
)

var identifiers = map[Format]string{TFLite: schema.Identifier, Circle: schema.CircleIdentifier}

// circleType names a tensor's type. Data that is not plain values gets a name that no element type has, and so is refused.
func circleType(tensor flat.Table) string {
	code := int8(tensor.Byte(schema.TensorType))
	switch name := schema.TypeName(code); {
	case tensor.Byte(schema.TensorCompression) != 0:
		return "compressed " + name
	case code < 0 && name != "uint4":
		return "block-quantized " + name
	default:
		return name
	}
}

// reformat gives a model that is being saved its format and its training settings.
func (f *File) reformat(model *edit.Model, to Format, training *Training) error {
	if to == "" {
		to = f.format
	}
	if training != nil {
		data, err := training.encode()
		if err != nil {
			return err
		}
		model.SetMetadata(schema.TrainingEntry, data)
	}
	if to == Circle && (f.format != Circle || training != nil) {
		model.FixBatch()
	}
	return model.SetIdentifier(identifiers[to])
}
