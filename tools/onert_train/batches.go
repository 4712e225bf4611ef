package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// batches reads the raw files a batch at a time.
type batches struct {
	dataset.Source
	size int
	// tensors has the model's inputs and then its outputs, like the data's fields, and values a batch for each.
	tensors                 []hone.Tensor
	values, inputs, targets [][]float32
	train, validation       part
}

// part is a run of whole batches.
type part struct{ first, steps int }

func openBatches(args *arguments, trainer *hone.Trainer) (*batches, error) {
	files, err := dataset.Open(args.inputs, dataset.Targets(args.targets))
	if err != nil {
		return nil, err
	}
	b, inputs := &batches{size: trainer.Config().BatchSize, tensors: slices.Concat(trainer.Inputs(), trainer.Outputs())}, len(trainer.Inputs())
	var fields []dataset.Field
	for _, tensor := range b.tensors {
		fields = append(fields, dataset.Field{Shape: tensor.Shape, Type: tensor.Type})
	}
	b.Source, err = files.(dataset.Media).Decode(context.Background(), dataset.Format{Inputs: fields[:inputs], Outputs: fields[inputs:]})
	if err := errors.Join(err, files.Close()); err != nil {
		return nil, err
	}
	if err := b.divide(args.split); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	for _, tensor := range b.tensors {
		b.values = append(b.values, make([]float32, b.size*tensor.Size()))
	}
	b.inputs, b.targets = b.values[:inputs], b.values[inputs:]
	return b, nil
}

// divide rounds in float32 as onert does, so that the same samples fall on each side.
func (b *batches) divide(split float32) error {
	count, share := float32(b.Len()), 1-split
	training := int(min(int64(count*share), int64(b.Len())))
	validation := int(min(int64(count*(1-share)), int64(b.Len()-training)))
	switch {
	case training < b.size:
		return fmt.Errorf("training data is not enough for training: %d samples, and a batch takes %d", training, b.size)
	case validation > 0 && validation < b.size:
		return fmt.Errorf("validation data is not enough for validation: %d samples, and a batch takes %d", validation, b.size)
	}
	b.train, b.validation = part{0, training / b.size}, part{training, validation / b.size}
	return nil
}

// read fills the inputs and targets with real values.
func (b *batches) read(from part, step int) error {
	for field, tensor := range b.tensors {
		values, width := b.values[field], tensor.Size()
		for i := range b.size {
			if err := b.Read(field, from.first+step*b.size+i, values[i*width:][:width]); err != nil {
				return err
			}
		}
		for i := 0; tensor.Scale != 0 && i < len(values); i++ {
			values[i] = (values[i] - float32(tensor.ZeroPoint)) * tensor.Scale
		}
	}
	return nil
}

// accuracy is the share of the batch whose first output is largest where its target is.
func (b *batches) accuracy(outputs [][]float32) float64 {
	hits, width := 0, len(b.targets[0])/b.size
	best := func(values []float32, sample int) int {
		row := values[sample*width:][:width]
		return slices.Index(row, slices.Max(row))
	}
	for sample := range b.size {
		if best(outputs[0], sample) == best(b.targets[0], sample) {
			hits++
		}
	}
	return float64(hits) / float64(b.size)
}
