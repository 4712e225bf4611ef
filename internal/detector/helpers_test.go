package detector_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/detector"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
)

func fold(g *ir.Graph) ([][]float32, error) {
	processor, err := cpu.New("")
	if err != nil {
		return nil, err
	}
	return exec.Fold(g, []backend.Backend{processor, builtin.Backend{}})
}

func openWith(t *testing.T, data []byte, options modelfile.Options) (*modelfile.Model, error) {
	t.Helper()
	file, err := modelfile.Parse(data)
	require.NoError(t, err)
	options.Fold, options.Note = fold, t.Logf
	return modelfile.New(file, options)
}

func open(t *testing.T, data []byte) *modelfile.Model {
	t.Helper()
	model, err := openWith(t, data, modelfile.Options{})
	require.NoError(t, err)
	return model
}

func detectorOf(t *testing.T, model *modelfile.Model) *detector.Detector {
	t.Helper()
	d, err := model.Base().Detector()
	require.NoError(t, err)
	return d
}

// saved returns the content of a model's file with its labels.
func saved(t *testing.T, model *modelfile.Model) []byte {
	t.Helper()
	data, err := model.WithMetadata(model.File().Data)
	require.NoError(t, err)
	return data
}

// noise is an input for a model.
func noise(model *modelfile.Model) []float32 {
	random := rand.New(rand.NewPCG(3, 4))
	image := make([]float32, model.Base().InputShape(0).Size())
	for i := range image {
		image[i] = random.Float32()
	}
	return image
}

// result is what a detector makes of an image: its outputs, and every prediction by way of its decoder.
type result struct {
	outputs       [][]float32
	boxes, scores []float32
}

func run(t *testing.T, model *modelfile.Model, image []float32) result {
	t.Helper()
	b := ir.NewBuilder(model.Base().Clone())
	boxes, logits := detectorOf(t, model).Decode(b)
	b.Outputs = append(b.Outputs, boxes, b.Apply(ir.Logistic, logits))
	require.NoError(t, b.Err())
	for i := range b.Operands {
		b.Operands[i].Scope = ir.Shared
	}
	b.Operands[b.Inputs[0]].Data = image
	b.Inputs = nil
	values, err := fold(b.Graph)
	require.NoError(t, err)
	count := len(values) - 2
	return result{values[:count], values[count], values[count+1]}
}

// requireDecoded checks that each detection is one of the decoder's predictions.
func requireDecoded(t *testing.T, d *detector.Detector, r result, found []detector.Detection, tolerance float64) {
	t.Helper()
	require.NotEmpty(t, found)
	for _, f := range found {
		nearest := math.Inf(1)
		for i := range d.Predictions {
			distance := math.Abs(float64(r.scores[i*d.Classes+f.Class] - f.Score))
			for side, x := range f.Box {
				distance = max(distance, math.Abs(float64(r.boxes[4*i+side]-x)))
			}
			nearest = min(nearest, distance)
		}
		require.Less(t, nearest, tolerance, "%+v", f)
	}
}

// requireKept checks that a changed head gives the same boxes, and the same scores for the classes that it has kept.
func requireKept(t *testing.T, before, after result, rows []int) {
	t.Helper()
	require.InDeltaSlice(t, before.boxes, after.boxes, 1e-5)
	predictions := len(before.boxes) / 4
	require.Len(t, after.scores, predictions*len(rows))
	for i, score := range after.scores {
		if row := rows[i%len(rows)]; row >= 0 {
			old := before.scores[i/len(rows)*(len(before.scores)/predictions)+row]
			if math.Abs(float64(old-score)) > 1e-5 {
				t.Fatalf("prediction %d, class %d: the score was %g, and is %g", i/len(rows), row, old, score)
			}
		}
	}
}
