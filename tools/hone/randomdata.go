package main

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// randomData is a data set of random samples for a model: values from 0 to 1, class indices for a softmax, and
// integers where an input takes those. A field's samples are overlapping windows on one slice of values, so they take
// next to no memory.
type randomData struct {
	samples int
	fields  []dataset.Field
	values  [][]float32 // by field
	random  *rand.Rand
}

const (
	// randomWindows is how many samples differ.
	randomWindows = 1024
	// randomBoxes is how many boxes a detector's sample has.
	randomBoxes = 8
)

func newRandomData(trainer *hone.Trainer, samples int) *randomData {
	d := &randomData{samples: samples, random: rand.New(rand.NewPCG(trainer.Config().Seed, 0))}
	for i, tensor := range trainer.Inputs() {
		if tensor.Shape != nil {
			d.addInput(fmt.Sprint("x", i), tensor)
		}
	}
	if trainer.Detector() != nil {
		d.fields = append(d.fields, dataset.Field{
			Name: "y", Shape: []int{randomBoxes, dataset.BoxValues}, Annotation: dataset.Boxes,
		})
		return d
	}
	for i, tensor := range trainer.Outputs() {
		if tensor.Shape != nil {
			d.addTarget(outputName(i), tensor)
		}
	}
	return d
}

func (d *randomData) addInput(name string, tensor hone.Tensor) {
	field := dataset.Field{Name: name, Shape: tensor.Shape}
	switch {
	case tensor.Classes > 0: // indices into an embedding
		d.add(field, tensor.Size(), tensor.Classes)
	case tensor.Scale != 0: // quantized values that both int8 and uint8 hold
		field.Type = tensor.Type
		d.add(field, tensor.Size(), 128)
	case tensor.Type != "float32":
		d.add(field, tensor.Size(), 2)
	default:
		d.add(field, tensor.Size(), 0)
	}
}

func (d *randomData) addTarget(name string, tensor hone.Tensor) {
	if tensor.Classes == tensor.Size() {
		d.add(dataset.Field{Name: name, Integer: true}, tensor.Size(), tensor.Classes)
		return
	}
	d.add(dataset.Field{Name: name, Shape: tensor.Shape}, tensor.Size(), 0)
}

// add appends a field with size values a sample: integers below bound, or reals from 0 to 1 if bound is 0.
func (d *randomData) add(field dataset.Field, size, bound int) {
	values := make([]float32, size+randomWindows)
	for i := range values {
		if bound > 0 {
			values[i] = float32(d.random.IntN(bound))
		} else {
			values[i] = d.random.Float32()
		}
	}
	d.fields = append(d.fields, field)
	d.values = append(d.values, values)
}

func (d *randomData) Len() int                { return d.samples }
func (d *randomData) Fields() []dataset.Field { return d.fields }

func (d *randomData) Read(field, sample int, dst []float32) error {
	if d.fields[field].Annotation == dataset.Boxes {
		fillBoxes(dst, sample)
		return nil
	}
	copy(dst, d.values[field][sample%randomWindows:])
	return nil
}

// fillBoxes places a sample's boxes, which are of the first class and a fifth of the input's sides.
func fillBoxes(dst []float32, sample int) {
	const side = 0.2
	var random rand.PCG
	random.Seed(uint64(sample), 0)
	corner := func() float32 { return float32(random.Uint64()%100) / 100 * (1 - side) }
	for row := range slices.Chunk(dst, dataset.BoxValues) {
		x := corner()
		y := corner()
		copy(row, []float32{0, x, y, x + side, y + side})
	}
}
