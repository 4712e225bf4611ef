package hone

import (
	"slices"

	"github.com/hone/hone/dataset"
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
	// Threshold is the error above which an autoencoder's sample is anomalous, or zero. See [Trainer.Detect].
	Threshold float64
}

// Size is the number of values in one sample.
func (t Tensor) Size() int { return ir.Shape(t.Shape).Size() }

// Inputs describes the model's inputs.
func (t *Trainer) Inputs() []Tensor {
	t.mu.Lock()
	defer t.mu.Unlock()
	v := t.base
	inputs := v.tensors(v.Inputs, v.In)
	for i, id := range v.Inputs {
		if node, ok := v.firstUse(id); ok && node.Input(1) != ir.None && v.Scope(node.In[0]) == ir.Shared {
			if gather, ok := node.Op.(ir.Gather); ok {
				inputs[i].Classes = v.Shape(node.In[0])[gather.Axis]
			}
		}
	}
	return inputs
}

// firstUse returns the first node that does more with an operand than rearrange it.
func (v *view) firstUse(id ir.OperandID) (ir.Node, bool) {
	for _, node := range v.Nodes {
		if !slices.Contains(node.In, id) {
			continue
		}
		switch node.Op.(type) {
		case ir.Reshape, ir.Transpose, ir.Crop:
			id = node.Out[0]
		default:
			return node, true
		}
	}
	return ir.Node{}, false
}

// Outputs describes the model's outputs.
func (t *Trainer) Outputs() []Tensor {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.outputs(t.base)
}

// OutputsFor describes them for a data set, whose samples may decide their shapes.
func (t *Trainer) OutputsFor(data dataset.Dataset) ([]Tensor, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f, err := t.match(data, false)
	if err != nil {
		return nil, err
	}
	return t.outputs(f.view), nil
}

func (t *Trainer) outputs(v *view) []Tensor {
	outputs := v.tensors(v.Outputs, v.Out)
	for i, head := range v.heads {
		outputs[i].Labels, outputs[i].Threshold = slices.Clone(t.classes(v, i).Labels), float64(t.info.Outputs[i].Threshold)
		if _, ok := head.Activation.(ir.Softmax); ok {
			outputs[i].Classes = v.classes(i)
		}
	}
	return outputs
}

func (v *view) tensors(ids []ir.OperandID, ports []tflite.Port) []Tensor {
	tensors := make([]Tensor, len(ids))
	for i, port := range ports {
		tensors[i] = Tensor{Name: port.Name, Shape: slices.Clone(v.Shape(ids[i])), Type: port.Type, Scale: port.Scale, ZeroPoint: port.ZeroPoint}
	}
	return tensors
}
