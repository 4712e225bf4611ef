package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Array is a named array in memory, in row-major order. Set either Floats or Ints.
type Array struct {
	Name   string
	Shape  []int // samples first
	Floats []float32
	Ints   []int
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
		if len(a.Ints) > 0 {
			field.Integer, field.Type = true, "int64"
		}
		t.add(field, column{width: values / t.samples, read: a.read})
	}
	return t, nil
}

func (a Array) read(dst []float32, first int64) error {
	if len(a.Ints) > 0 {
		convert(dst, a.Ints[first:])
	} else {
		copy(dst, a.Floats[first:])
	}
	return nil
}

// checkArrays checks that each array has a name of its own and the values that its shape calls for.
func checkArrays(arrays []Array) error {
	seen := nameSet{}
	for _, a := range arrays {
		if err := seen.add(a.Name); err != nil {
			return err
		}
		if len(a.Floats) > 0 && len(a.Ints) > 0 {
			return fmt.Errorf("array %q has both Floats and Ints", a.Name)
		}
		values := len(a.Floats) + len(a.Ints)
		if want, ok := product(a.Shape, math.MaxInt); !ok || want != int64(values) {
			return fmt.Errorf("array %q has %d values, which do not make the shape %v", a.Name, values, a.Shape)
		}
	}
	return nil
}

// nameSet holds the names of arrays seen so far.
type nameSet map[string]bool

func (s nameSet) add(name string) error {
	if name == "" {
		return errors.New("an array has no name")
	}
	if s[name] {
		return fmt.Errorf("two arrays are named %q", name)
	}
	s[name] = true
	return nil
}

func noSamplesError[T int | int64](name string, shape []T) error {
	return fmt.Errorf("array %q has no samples: its shape is %v", name, shape)
}

func sampleCountError(name string, samples int64, otherName string, otherSamples int64) error {
	return fmt.Errorf("array %q has %d samples, but array %q has %d", name, samples, otherName, otherSamples)
}
