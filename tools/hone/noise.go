package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// noise is random data for a model: values from 0 to 1, class numbers for a softmax, and integers where
// an input takes those. Each sample
// is a window on one run of values, so that it takes no memory to speak of.
type noise struct {
	samples int
	fields  []dataset.Field
	runs    [][]float32
}

const noiseWindows = 1024

func newNoise(trainer *hone.Trainer, samples int) *noise {
	n, random := &noise{samples: samples}, rand.New(rand.NewPCG(trainer.Config().Seed, 0))
	for letter, tensors := range [][]hone.Tensor{trainer.Inputs(), trainer.Outputs()} {
		for i, tensor := range tensors {
			field, run := dataset.Field{Name: fmt.Sprintf("%c%d", "xy"[letter], i), Shape: tensor.Shape}, make([]float32, tensor.Size()+noiseWindows)
			if tensor.Shape == nil {
				continue
			}
			if letter == 1 && tensor.Classes == tensor.Size() {
				field.Shape, field.Integer = nil, true
			}
			for j := range run {
				switch run[j] = random.Float32(); {
				case field.Integer || letter == 0 && tensor.Classes > 0:
					run[j] = float32(random.IntN(tensor.Classes))
				case letter == 0 && tensor.Scale != 0:
					field.Type, run[j] = tensor.Type, float32(random.IntN(128))
				case letter == 0 && tensor.Type != "float32":
					run[j] = float32(random.IntN(2))
				}
			}
			n.fields, n.runs = append(n.fields, field), append(n.runs, run)
		}
	}
	return n
}

func (n *noise) Len() int                { return n.samples }
func (n *noise) Fields() []dataset.Field { return n.fields }

func (n *noise) Read(field, sample int, dst []float32) error {
	copy(dst, n.runs[field][sample%noiseWindows:])
	return nil
}
