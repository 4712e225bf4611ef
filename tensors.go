package hone

import (
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// Tensor describes an input or output. Its shape is that of one sample, and nil for an output that cannot be computed.
type Tensor struct {
	Name  string
	Shape []int
	// Type is how the file stores it, such as "float32" or "int8".
	Type string
	// Scale is 0 unless it is quantized. A stored integer then stands for (integer - ZeroPoint) * Scale.
	Scale     float32
	ZeroPoint int
	// Classes is the length of the class axis of an output that ends in a softmax, or that of the table which
	// an input indexes. Otherwise it is zero.
	Classes int
	// Labels names an output's classes, or is nil.
	Labels []string
	// MultiLabel says that a sample has each class whose score is above Cutoff: 0.5 for sigmoids, and 0 for logits.
	MultiLabel bool
	Cutoff     float32
	// Threshold is the error above which an autoencoder's sample is anomalous, or zero. See [Trainer.Detect].
	Threshold float64
	// Preprocessing says how data becomes an input's values.
	Preprocessing Preprocessing
}

// Preprocessing is what a model's metadata says of how data becomes an input. Each part may be empty.
type Preprocessing struct {
	// A value becomes (value - Mean) / Std. Each has one number, or one for each channel or column.
	Mean, Std []float32
	// Columns names the columns of a table, in the order in which the input takes them.
	Columns []string
	// LabelColumn is the heading of a table's targets, or their place such as "1 of 43". It is empty for "label".
	LabelColumn string
	Resize      dataset.Resize
	// Frontend names what makes the input's features from sound, with its settings.
	Frontend string
}

// Size is the number of values in one sample.
func (t Tensor) Size() int { return ir.Shape(t.Shape).Size() }

// Inputs describes the model's inputs.
func (t *Trainer) Inputs() []Tensor {
	t.mu.Lock()
	defer t.mu.Unlock()
	return inputsOf(t.network.Model)
}

// Outputs describes the model's outputs.
func (t *Trainer) Outputs() []Tensor {
	t.mu.Lock()
	defer t.mu.Unlock()
	return outputsOf(t.network.Model, t.network.Model.Base())
}

// OutputsFor describes the model's outputs for a data set, whose samples may decide their shapes.
func (t *Trainer) OutputsFor(data dataset.Dataset) ([]Tensor, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return nil, err
	}
	data, err := t.fitTable(data)
	if err != nil {
		return nil, err
	}
	samples, err := t.binder.BindInputs(data)
	if err != nil {
		return nil, err
	}
	return outputsOf(t.network.Model, samples.Loader.Variant), nil
}

func inputsOf(model *modelfile.Model) []Tensor {
	v := model.Base()
	inputs := make([]Tensor, len(v.In))
	for i, port := range v.In {
		inputs[i] = tensorOf(port, v.InputShape(i))
		inputs[i].Classes = v.Vocabulary(i)
		stated := model.Preprocessing(i)
		inputs[i].Preprocessing = Preprocessing{
			Mean: slices.Clone(stated.Mean), Std: slices.Clone(stated.Std),
			Columns: slices.Clone(stated.Columns), LabelColumn: stated.LabelColumn,
			Resize: dataset.Resize(stated.Resize), Frontend: stated.Frontend,
		}
	}
	return inputs
}

func outputsOf(model *modelfile.Model, v *modelfile.Variant) []Tensor {
	outputs := make([]Tensor, len(v.Out))
	for i, port := range v.Out {
		outputs[i] = tensorOf(port, v.OutputShape(i))
		outputs[i].Labels = slices.Clone(model.Labels(v, i))
		outputs[i].Threshold = float64(model.Threshold(i))
		switch {
		case v.EndsInSoftmax(i):
			outputs[i].Classes = v.Classes(i)
		case v.Final[i].Activation != nil && v.Classes(i) > 1:
			outputs[i].MultiLabel = true
			outputs[i].Cutoff = 0.5
		default:
			outputs[i].MultiLabel = model.MultiLabel(i)
		}
	}
	return outputs
}

func tensorOf(port tflite.Port, shape ir.Shape) Tensor {
	return Tensor{
		Name: port.Name, Shape: slices.Clone(shape), Type: port.Type, Scale: port.Scale, ZeroPoint: port.ZeroPoint,
	}
}
