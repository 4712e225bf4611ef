// Package exchange writes and reads files of weights, by which boards that train one model average their results.
// docs/federated.md has the format.
package exchange

import (
	"fmt"
	"math"
	"slices"

	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// The arrays that are not weights. They are floats too, so that a tool which averages such files needs no special case.
const (
	fingerprintArray = "hone/fingerprint"
	// rangesArray has the two ends of each of a quantized model's ranges.
	rangesArray = "hone/ranges"
)

// averagingError is the fraction of a range's width by which float32 sums over thousands of files may move its ends.
const averagingError = 0x1p-12

// exchanged calibrates the network, and lists what a selection trains, even if a Fit has narrowed that.
func exchanged(n *network.Network, selection params.Selection) ([]params.Info, error) {
	if err := n.Calibrate(loop.Control{}); err != nil {
		return nil, err
	}
	if err := n.Select(selection); err != nil {
		return nil, err
	}
	weights, _ := n.Weights.List()
	return thoseThatTrain(weights), nil
}

func thoseThatTrain(weights []params.Info) []params.Info {
	return slices.DeleteFunc(weights, func(w params.Info) bool { return !w.Trains })
}

// Export writes the weights that a selection trains to a file: unrounded, and with adapters unmerged.
func Export(n *network.Network, selection params.Selection, path string) error {
	weights, err := exchanged(n, selection)
	if err != nil {
		return err
	}
	marks := fingerprint(n, weights)
	names := []string{fingerprintArray}
	shapes := map[string][]int{fingerprintArray: {len(marks)}}
	values := params.Computed{fingerprintArray: params.Given(marks)}
	for _, w := range weights {
		names = append(names, w.Name)
		shapes[w.Name] = w.Shape
		values[w.Name] = func() []float32 { return n.Weights.Get(w.Name) }
	}
	var ends []float32
	for index, r := range n.Model.Base().Ranges {
		bounds, moved := n.Quant.MovedRanges()[index]
		if !moved {
			bounds = r.Bounds
		}
		ends = append(ends, bounds.Min, bounds.Max)
	}
	if ends != nil {
		names = append(names, rangesArray)
		shapes[rangesArray] = []int{len(ends) / 2, 2}
		values[rangesArray] = params.Given(ends)
	}
	values = n.Engine.Paced(values) // a weight that is as in the file is decoded only in its turn
	return checkpoint.WriteFile(path, nil, func(yield func(checkpoint.Array) bool) {
		for _, name := range names {
			if !yield(checkpoint.Array{Name: name, Shape: shapes[name], Floats: values[name]()}) {
				return
			}
		}
	})
}

// Import takes the weights of a file that is of the same model, classes and selection. Any other changes nothing.
func Import(n *network.Network, selection params.Selection, path string) error {
	weights, err := exchanged(n, selection)
	if err != nil {
		return err
	}
	file, err := checkpoint.ReadFile(path)
	if err != nil {
		return err
	}
	defer file.Close()
	mismatch := checkFingerprint(path, file, fingerprint(n, weights))
	if mismatch != nil { // the file may follow the former rules for what trains
		former, err := n.Weights.FormerWeights()
		weights = thoseThatTrain(former)
		if err != nil || checkFingerprint(path, file, fingerprint(n, weights)) != nil {
			return mismatch
		}
	}
	values, err := readWeights(path, file, weights)
	if err != nil {
		return err
	}
	moved, err := readRanges(path, file, n.Model.Base().Ranges)
	if err != nil {
		return err
	}
	if err := n.Engine.Stop(); err != nil {
		return err
	}
	if mismatch != nil {
		if err := n.Weights.UseFormerLayers(); err != nil {
			return err
		}
	}
	n.Weights.Import(values)
	n.Quant.AdoptRanges(moved)
	return nil
}

func readWeights(path string, file *checkpoint.Snapshot, weights []params.Info) (map[string][]float32, error) {
	shapes := map[string]ir.Shape{}
	for _, a := range file.Arrays() {
		shapes[a.Name] = a.Shape
	}
	values := map[string][]float32{}
	for _, w := range weights {
		wanted := ir.Shape(w.Shape)
		if shape, ok := shapes[w.Name]; ok && !shape.Equal(wanted) {
			return nil, fmt.Errorf("%s: array %q has shape %v, not %v", path, w.Name, shape, wanted)
		}
		values[w.Name] = make([]float32, wanted.Size())
		if err := file.Read(w.Name, values[w.Name]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// readRanges returns the bounds of the ranges that have moved by more than averaging would round them.
func readRanges(path string, file *checkpoint.Snapshot, ranges []tflite.Range) (map[int]ir.Clamp, error) {
	moved := map[int]ir.Clamp{}
	if len(ranges) == 0 {
		return moved, nil
	}
	ends := make([]float32, 2*len(ranges))
	if err := file.Read(rangesArray, ends); err != nil {
		return nil, err
	}
	for index, r := range ranges {
		bounds := ir.Clamp{Min: ends[2*index], Max: ends[2*index+1]}
		distance := math.Abs(float64(bounds.Min-r.Bounds.Min)) + math.Abs(float64(bounds.Max-r.Bounds.Max))
		if distance <= averagingError*float64(r.Bounds.Max-r.Bounds.Min) {
			continue
		}
		if r.Fixed || bounds.Min >= bounds.Max {
			return nil, fmt.Errorf("%s: the range of %q cannot be %v to %v", path, r.Name, bounds.Min, bounds.Max)
		}
		moved[index] = bounds
	}
	return moved, nil
}
