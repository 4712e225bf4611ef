package feed

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hone/hone/tflite"
)

// Named is a batch by the names of a model's tensors. An output has Targets, or Classes, or neither.
type Named struct {
	Inputs  map[string][]float32
	Targets map[string][]float32
	Classes map[string][]int
}

// Arrange puts a named batch in the order of the base variant's inputs and outputs, and checks its lengths.
func (b *Binder) Arrange(batch Named) (inputs, targets [][]float32, err error) {
	v := b.Model.Base()
	inputs, err = arrange(batch.Inputs, v.In, "input")
	if err != nil {
		return nil, nil, err
	}
	samples, err := countSamples(v, inputs)
	if err != nil {
		return nil, nil, err
	}
	targets, err = arrange(batch.Targets, v.Out, "output")
	if err != nil {
		return nil, nil, err
	}
	classes, err := arrange(batch.Classes, v.Out, "output")
	if err != nil {
		return nil, nil, err
	}
	for output, port := range v.Out {
		shape := b.TargetShape(v, output)
		values, numbers := len(targets[output]), len(classes[output])
		pixels, isMap := v.ClassMap(output)
		areMasks := isMap && numbers == samples*pixels.Pixels()
		switch {
		case values > 0 && numbers > 0:
			return nil, nil, fmt.Errorf("output %q has both targets and classes", port.Name)
		case values > 0 && values != samples*shape.Size():
			return nil, nil, notTargetsError(port.Name, shape, values, samples)
		case numbers > 0 && !areMasks && numbers*v.Classes(output) != samples*shape.Size():
			return nil, nil, fmt.Errorf("output %q has shape %v, so %d numbers are not the classes of %d samples",
				port.Name, shape, numbers, samples)
		}
		for _, class := range classes[output] {
			targets[output] = append(targets[output], float32(class))
		}
	}
	return inputs, targets, nil
}

// arrange returns a slice for each port, which is nil for one that is not named. A port's name in its signature
// serves too.
func arrange[T any](named map[string][]T, ports []tflite.Port, kind string) ([][]T, error) {
	arranged := make([][]T, len(ports))
	for _, name := range slices.Sorted(maps.Keys(named)) {
		index := slices.IndexFunc(ports, func(p tflite.Port) bool {
			return p.Name == name || name != "" && p.Alias == name
		})
		switch {
		case index < 0:
			return nil, fmt.Errorf("the model has no %s %q", kind, name)
		case arranged[index] != nil:
			return nil, fmt.Errorf("%s %q is given under both of its names", kind, name)
		case len(named[name]) > 0:
			arranged[index] = named[name]
		}
	}
	return arranged, nil
}
