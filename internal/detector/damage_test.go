package detector_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/detector/detectortest"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/modeltest"
)

var mutants = flag.Int("mutants", 60, "the damaged copies of each family to try")

// damage changes one shape, value, connection or output of a model, in its later half.
func damage(m *modeltest.Model, random *rand.Rand) {
	later := func(count int) int { return count/2 + random.IntN(count-count/2) }
	tensor, op := &m.Tensors[later(len(m.Tensors))], &m.Operators[later(len(m.Operators))]
	small := random.IntN(8) - 2
	switch kind := random.IntN(7); {
	case kind == 0 && len(tensor.Shape) > 0:
		tensor.Shape = slices.Clone(tensor.Shape)
		tensor.Shape[random.IntN(len(tensor.Shape))] = small
	case kind == 1:
		tensor.Shape = tensor.Shape[:random.IntN(len(tensor.Shape)+1)]
	case kind == 2 && tensor.Data != nil:
		tensor.Data[random.IntN(len(tensor.Data))] = float32(small)
	case kind == 3:
		op.Inputs[random.IntN(len(op.Inputs))] = later(len(m.Tensors))
	case kind == 4:
		op.Inputs[random.IntN(len(op.Inputs))] = modeltest.Absent
	case kind == 5:
		m.Outputs[random.IntN(len(m.Outputs))] = op.Outputs[0]
	case op.Custom != nil:
		op.Custom[random.IntN(len(op.Custom))] = byte(small)
	default:
		op.Outputs[0] = later(len(m.Tensors))
	}
}

func TestADamagedDetectorIsRefusedOrWorks(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	changed := 0
	for _, family := range detectortest.Families {
		for i := range *mutants {
			cut := []string{"STRIDED_SLICE", "SLICE", "SPLIT_V"}[i%3]
			m := spec{Family: family, Labels: []string{"a", "b"}[i/6%2:], Size: 32, Int8: i%2 == 0, Cut: cut}.Model()
			damage(m, random)
			model, err := openWith(t, m.Bytes(t), modelfile.Options{})
			if err != nil {
				continue
			}
			d, err := model.Base().Detector()
			if err != nil {
				continue
			}
			d.Read(nil, run(t, model, noise(model)).outputs, 0)
			if model.ReplaceHead(model.File(), d.HeadRows([]int{fresh, 0, fresh})) == nil {
				require.Len(t, run(t, model, noise(model)).scores, 3*d.Predictions)
				changed++
			}
		}
	}
	require.Greater(t, changed, *mutants, "much damage is harmless")
}
