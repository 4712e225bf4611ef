package hone

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/ir"
)

// The arrays of a file of weights that are not weights. They are floats too, so that a tool which averages such
// files needs no special case.
const (
	// fingerprintArray has a digest of the model's file, one of its classes and one of what trains, a byte to a float.
	fingerprintArray = "hone/fingerprint"
	digestBytes      = 8
	// rangesArray has the two ends of each of a quantized model's ranges.
	rangesArray = "hone/ranges"
	// averagingError is the share of a range's width by which float32 sums over thousands of files may move its ends.
	averagingError = 0x1p-12
)

// exchanged lists what Config.Train selects, even if a Fit has narrowed that.
func (t *Trainer) exchanged() ([]Weight, error) {
	if err := t.idle(); err != nil {
		return nil, err
	}
	if err := errors.Join(t.calibrate(context.Background()), t.choose(t.config.Train)); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(t.listConstants(true), func(w Weight) bool { return !w.Trains }), nil
}

func (t *Trainer) fingerprint(weights []Weight) (floats []float32) {
	for _, part := range [][]byte{t.source.data, fmt.Appendf(nil, "%q %v", t.classes(t.base, 0).Labels, t.newRows), fmt.Append(nil, weights)} {
		sum := sha256.Sum256(part)
		for _, b := range sum[:digestBytes] {
			floats = append(floats, float32(b))
		}
	}
	return floats
}

// ExportWeights writes the weights that train to an .npz file, as float32 arrays under their names: unrounded, and with
// adapters unmerged. docs/federated.md has the format.
func (t *Trainer) ExportWeights(path string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	weights, err := t.exchanged()
	if err != nil {
		return err
	}
	arrays, masters := []checkpoint.Array{{Name: fingerprintArray, Shape: []int{3 * digestBytes}, Floats: t.fingerprint(weights)}}, t.masters()
	for _, w := range weights {
		arrays = append(arrays, checkpoint.Array{Name: w.Name, Shape: w.Shape, Floats: t.valuesOf(w.Name, masters)})
	}
	var ends []float32
	for index, r := range t.base.Ranges {
		bounds, moved := t.calibration.moved[index]
		if !moved {
			bounds = r.Bounds
		}
		ends = append(ends, bounds.Min, bounds.Max)
	}
	if ends != nil {
		arrays = append(arrays, checkpoint.Array{Name: rangesArray, Shape: []int{len(ends) / 2, 2}, Floats: ends})
	}
	return checkpoint.WriteFile(path, nil, slices.Values(arrays))
}

// ImportWeights takes the weights of such a file, which must be of the same model, classes and Config.Train. The head is then
// no longer fitted apart from the rest, nor are classes protected by default: the weights stand for data that lies elsewhere.
func (t *Trainer) ImportWeights(path string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	weights, err := t.exchanged()
	if err != nil {
		return err
	}
	file, err := checkpoint.ReadFile(path)
	if err != nil {
		return err
	}
	return errors.Join(t.importFrom(path, file, weights), file.Close())
}

func (t *Trainer) importFrom(path string, file *checkpoint.Snapshot, weights []Weight) error {
	found, wanted := make([]float32, 3*digestBytes), t.fingerprint(weights)
	if err := file.Read(fingerprintArray, found); err != nil {
		return fmt.Errorf("a file of hone's weights has a fingerprint: %w", err)
	}
	for i, x := range found {
		if math.Round(float64(x)) != float64(wanted[i]) {
			return fmt.Errorf("%s: these weights are for %s", path, []string{"another model", "other classes or another head", "another choice of what trains"}[i/digestBytes])
		}
	}
	values, shapes := map[string][]float32{}, map[string]ir.Shape{}
	for _, a := range file.Arrays() {
		shapes[a.Name] = a.Shape
	}
	for _, w := range weights {
		if shape, ok := shapes[w.Name]; ok && !shape.Equal(w.Shape) {
			return fmt.Errorf("%s: array %q has shape %v, not %v", path, w.Name, shape, ir.Shape(w.Shape))
		}
		values[w.Name] = make([]float32, ir.Shape(w.Shape).Size())
		if err := file.Read(w.Name, values[w.Name]); err != nil {
			return err
		}
	}
	moved, err := t.readRanges(path, file)
	if err != nil {
		return err
	}
	if err := t.retire(); err != nil {
		return err
	}
	for name, array := range values {
		t.changed[name] = array
	}
	t.stream.unsaved = true
	t.touched, t.imported, t.calibration.moved, t.calibration.stale = true, true, moved, false
	t.calibration.biases = nil // they made up for other weights
	return nil
}

// readRanges returns those that have moved by more than averaging would round them.
func (t *Trainer) readRanges(path string, file *checkpoint.Snapshot) (map[int]ir.Clamp, error) {
	ends, moved := make([]float32, 2*len(t.base.Ranges)), map[int]ir.Clamp{}
	if len(ends) == 0 {
		return moved, nil
	}
	if err := file.Read(rangesArray, ends); err != nil {
		return nil, err
	}
	for index, r := range t.base.Ranges {
		bounds := ir.Clamp{Min: ends[2*index], Max: ends[2*index+1]}
		if math.Abs(float64(bounds.Min-r.Bounds.Min))+math.Abs(float64(bounds.Max-r.Bounds.Max)) <= averagingError*float64(r.Bounds.Max-r.Bounds.Min) {
			continue
		}
		if r.Fixed || bounds.Min >= bounds.Max {
			return nil, fmt.Errorf("%s: the range of %q cannot be %v to %v", path, r.Name, bounds.Min, bounds.Max)
		}
		moved[index] = bounds
	}
	return moved, nil
}
