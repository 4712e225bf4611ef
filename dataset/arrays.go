package dataset

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/internal/npz"
)

// Array is a named array in memory, in row-major order. Set either Floats or Ints.
type Array struct {
	Name   string
	Shape  []int // samples first
	Floats []float32
	Ints   []int

	// Annotation and Classes are those of the [Field], for an array of boxes or masks.
	Annotation Annotation
	Classes    []string
}

// FromArrays returns a data set with one field for each array. It borrows the arrays' values:
// they may change between runs, but not during one.
func FromArrays(arrays ...Array) (Dataset, error) {
	if len(arrays) == 0 {
		return nil, errors.New("a data set needs at least one array")
	}
	if err := checkArrays(arrays); err != nil {
		return nil, err
	}
	t := &table{}
	for _, a := range arrays {
		values := len(a.Floats) + len(a.Ints)
		if len(a.Shape) == 0 || values == 0 {
			return nil, noSamplesError(a.Name, a.Shape)
		}
		t.samples = arrays[0].Shape[0]
		if a.Shape[0] != t.samples {
			return nil, sampleCountError(a.Name, int64(a.Shape[0]), arrays[0].Name, int64(t.samples))
		}
		field := Field{Name: a.Name, Shape: slices.Clone(a.Shape[1:]), Type: "float32"}
		field.Annotation = a.Annotation
		field.Classes = slices.Clone(a.Classes)
		if len(a.Ints) > 0 {
			field.Integer = true
			field.Type = "int64"
		}
		t.add(field, column{width: values / t.samples, read: a.read})
	}
	return t, nil
}

func (a Array) read(dst []float32, first int64) error {
	if len(a.Ints) == 0 {
		copy(dst, a.Floats[first:])
		return nil
	}
	for i, v := range a.Ints[first:][:len(dst)] {
		dst[i] = float32(v)
	}
	return nil
}

// checkArrays checks that each array has a name of its own and the values that its shape calls for.
func checkArrays(arrays []Array) error {
	seen := npz.Names{}
	for _, a := range arrays {
		if err := seen.Add(a.Name); err != nil {
			return err
		}
		if len(a.Floats) > 0 && len(a.Ints) > 0 {
			return fmt.Errorf("array %q has both Floats and Ints", a.Name)
		}
		if err := npz.CheckShape(a.Name, a.Shape, len(a.Floats)+len(a.Ints)); err != nil {
			return err
		}
	}
	return nil
}

func noSamplesError[T int | int64](name string, shape []T) error {
	return fmt.Errorf("array %q has no samples: its shape is %v", name, shape)
}

func sampleCountError(name string, samples int64, otherName string, otherSamples int64) error {
	return fmt.Errorf("array %q has %d samples, but array %q has %d", name, samples, otherName, otherSamples)
}
