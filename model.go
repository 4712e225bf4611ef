// Package hone fine-tunes a shipped .tflite model on the device, and saves a plain model that the stock
// runtime loads.
//
// [Open] a model, make a [Trainer], [Trainer.Fit] it to a data set or [Trainer.Step] through batches of your
// own, and [Trainer.Save] it.
package hone

import (
	"bytes"
	"fmt"
	"os"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/tflite"
)

// Model is an opened model file. Nothing changes it, so any number of trainers and goroutines may share one.
type Model struct {
	file *tflite.File
	size int64
}

// Open reads a .tflite file. It accepts one with ops that hone lacks; [NewTrainer] reports those.
func Open(path string) (*Model, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	model, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}

// OpenBytes is [Open] for a file's content, which it copies.
func OpenBytes(data []byte) (*Model, error) { return parse(bytes.Clone(data)) }

func parse(data []byte) (*Model, error) {
	file, err := tflite.Parse(data)
	if err != nil {
		return nil, err
	}
	return &Model{file, int64(len(data))}, nil
}

// Summary gives the model's inputs, outputs and ops as the file states them.
func (m *Model) Summary() tflite.Summary { return m.file.Summary() }

// Tensor describes an input or output. Its shape is that of one sample.
type Tensor struct {
	Name  string
	Shape []int
	// Classes is the length of the class axis of an output that ends in a softmax, and otherwise zero.
	Classes int
}

// Size is the number of values in one sample.
func (t Tensor) Size() int { return ir.Shape(t.Shape).Size() }

// Inputs describes the model's inputs.
func (t *Trainer) Inputs() []Tensor { return t.tensors(t.graph.Inputs) }

// Outputs describes the model's outputs.
func (t *Trainer) Outputs() []Tensor {
	outputs := t.tensors(t.graph.Outputs)
	for i, head := range t.heads {
		if _, ok := head.Activation.(ir.Softmax); ok {
			outputs[i].Classes = t.classes(i)
		}
	}
	return outputs
}

func (t *Trainer) tensors(ids []ir.OperandID) []Tensor {
	tensors := make([]Tensor, len(ids))
	for i, id := range ids {
		tensors[i] = Tensor{Name: t.graph.Operands[id].Name, Shape: t.graph.Shape(id).Clone()}
	}
	return tensors
}

// classes is the length of an output's class axis, were it read as scores.
func (t *Trainer) classes(output int) int { return t.graph.Shape(t.heads[output].Logits).Last() }

func headsOf(g *ir.Graph) []train.Head {
	heads := make([]train.Head, len(g.Outputs))
	for i, output := range g.Outputs {
		heads[i] = train.HeadOf(g, output)
	}
	return heads
}
