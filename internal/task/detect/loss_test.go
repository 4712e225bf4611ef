package detect

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

func TestGIoU(t *testing.T) {
	for _, c := range []struct {
		a, b box
		want float32
	}{
		{box{0, 0, 2, 2}, box{0, 0, 2, 2}, 1},
		{box{0, 0, 2, 2}, box{1, 1, 3, 3}, 1.0/7 - 2.0/9},
		{box{0, 0, 1, 1}, box{2, 0, 3, 1}, -1.0 / 3},
		{box{1, 1, 2, 2}, box{0, 0, 4, 4}, 1.0 / 16},
	} {
		got, _ := c.a.giou(c.b)
		require.InDelta(t, c.want, got, 1e-6)
	}
}

func randomBox(random irtest.Random) box {
	low, size := random.Uniform(2, 0, 0.6), random.Uniform(2, 0.1, 0.4)
	return box{low[0], low[1], low[0] + size[0], low[1] + size[1]}
}

func TestTheGradientOfGIoUMatchesDifferences(t *testing.T) {
	const step = 1e-3
	random := irtest.NewRandom(1)
	for range 300 {
		a, b := randomBox(random), randomBox(random)
		_, gradient := a.giou(b)
		for corner := range a {
			axis := corner % 2
			if min(math.Abs(float64(a[corner]-b[axis])), math.Abs(float64(a[corner]-b[axis+2]))) < 2*step {
				continue // it has a kink there
			}
			above, below := a, a
			above[corner] += step
			below[corner] -= step
			high, _ := above.giou(b)
			low, _ := below.giou(b)
			require.InDelta(t, (high-low)/(2*step), gradient[corner], 2e-3, "%v %v, corner %d", a, b, corner)
		}
	}
}

// targetOf returns the target for rows of a class and a box.
func targetOf(t *testing.T, rows ...float32) []float32 {
	target := make([]float32, targetSize)
	copy(target, rows)
	require.NoError(t, encoder{rows: len(rows) / 5, classes: []int{0, 1}}.Encode(target))
	return target
}

// assignmentOf runs the op on two classes, and returns its rows.
func assignmentOf(t *testing.T, op assign, boxes, logits, target []float32) [][]float32 {
	count := len(boxes) / 4
	out := make([]float32, count*assignmentColumns)
	require.NoError(t, op.Bind([]ir.Shape{{count, 4}, {count, 2}})(out, [][]float32{boxes, logits, target}))
	return slices.Collect(slices.Chunk(out, assignmentColumns))
}

func TestAssignmentByMerit(t *testing.T) {
	boxes := []float32{
		0, 0, 0.4, 0.32, // an IoU of 0.8 with the first true box, and of 0.64 with the second
		0, 0, 0.4, 0.24, // 0.6 and 0.48
		0, 0, 0.4, 0.5, // 0.8 and 1
		0.6, 0.6, 1, 1, // none
	}
	logits := []float32{0, 9, float32(-math.Log(7)), 9, 9, 0, 9, 9} // the second has a quarter of the first's score
	rows := assignmentOf(t, assign{}, boxes, logits, targetOf(t, 0, 0, 0, 0.4, 0.4, 1, 0, 0, 0.4, 0.5))
	share := float32(0.5 * math.Pow(0.6/0.8, 6)) // of the second in the first's merit
	for i, want := range [][]float32{
		{0, 0.8, 5 / (1 + share), 0}, {0, 0.8 * share, 5 * share / (1 + share), 0}, {1, 1, 5, 0}, {0, 0, 0, 1},
	} {
		require.InDeltaSlice(t, want, rows[i], 1e-5, "prediction %d", i)
	}
}

func TestATrueBoxTakesItsTenBest(t *testing.T) {
	var boxes []float32
	for i := range 30 {
		boxes = append(boxes, 0, 0, 0.5, 0.1+0.01*float32(i*7%30))
	}
	for i, row := range assignmentOf(t, assign{}, boxes, make([]float32, 60), targetOf(t, 1, 0, 0, 0.5, 0.5)) {
		require.Equal(t, i*7%30 >= 20, row[assignedTarget] > 0, i)
	}
}

func TestACellGoesToTheSmallestBoxThatIsCentredOnIt(t *testing.T) {
	cells := []float32{0, 0, 0.5, 1, 0.5, 0, 1, 1}
	target := targetOf(t, 0, 0, 0, 0.7, 1, 1, 0.1, 0.1, 0.2, 0.2, 0, 0, 0, 0.4, 1)
	rows := assignmentOf(t, assign{true}, cells, make([]float32, 4), target)
	require.Equal(t, [][]float32{{1, 1, 0, 0}, {0, 0, 0, 1}}, rows)
}

// lossAndGradients runs an objective's loss. The inputs are the boxes, the logits, the target and any teacher's two.
func lossAndGradients(t *testing.T, op objective, inputs [][]float32) (loss float32, boxes, logits []float32) {
	count := len(inputs[0]) / 4
	b := ir.NewBuilder(&ir.Graph{})
	for _, shape := range []ir.Shape{{count, 4}, {count, 2}, op.TargetShape(), {count, 4}, {count, 2}}[:len(inputs)] {
		b.Input("", shape)
	}
	b.Outputs = []ir.OperandID{op.EmitLoss(b, b.Inputs, b.Inputs[2])}
	require.NoError(t, b.Err())
	derivatives, err := train.Derivatives(b.Graph, 2)
	require.NoError(t, err)
	processor, err := cpu.New("")
	require.NoError(t, err)
	eager := exec.NewEager([]backend.Backend{processor, builtin.Backend{}}, 1, nil)
	defer eager.Close()
	function, err := eager.Bind(derivatives)
	require.NoError(t, err)
	results := [][]float32{{0}, make([]float32, 4*count), make([]float32, 2*count)}
	require.NoError(t, function.Call(slices.Concat(inputs, [][]float32{{1}}, results)))
	return results[0][0], results[1], results[2]
}

// TestTheLossIsAsDefined compares it with the dense formula, which takes the assignment as fixed.
func TestTheLossIsAsDefined(t *testing.T) {
	const count = 40
	random := irtest.NewRandom(2)
	var boxes, taught []float32
	for range count {
		own, teachers := randomBox(random), randomBox(random)
		boxes, taught = append(boxes, own[:]...), append(taught, teachers[:]...)
	}
	logits, scores := random.Uniform(2*count, -5, 3), random.Uniform(2*count, 0.02, 1)
	for prediction := range count {
		scores[2*prediction+1] = 0
	}
	target := truths(targetOf(t, 1, 0.1, 0.1, 0.4, 0.4, 1, 0.4, 0.3, 0.7, 0.7))
	for _, op := range []objective{{}, {centres: true}} {
		for _, teacher := range [][][]float32{nil, {taught, scores}} {
			var want float64
			wantBoxes, wantLogits := make([]float32, len(boxes)), make([]float32, len(logits))
			addBox := func(prediction int, wanted box, weight float32) {
				giou, slopes := boxAt(boxes, prediction).giou(wanted)
				want += float64(5 * weight * (1 - giou) / 10)
				for corner, slope := range slopes {
					wantBoxes[4*prediction+corner] -= 5 * weight * slope / 10
				}
			}
			for prediction, row := range assignmentOf(t, assign(op), boxes, logits, target) {
				targets, weights := [2]float32{0, row[assignedTarget]}, [2]float64{1, 1}
				if teacher != nil {
					targets[0] = min(scores[2*prediction], max(row[unannotated], 0.5))
				}
				if op.centres {
					weights[1] += (centreWeight - 1) * float64(targets[1])
				} else {
					addBox(prediction, boxAt(taught, prediction), targets[0])
					addBox(prediction, target.box(int(row[assignedTruth])), row[assignedWeight])
				}
				for class, weight := range weights {
					p, y := sigmoid(logits[2*prediction+class]), float64(targets[class])
					want -= weight * (y*math.Log(p) + (1-y)*math.Log(1-p)) / 10
					wantLogits[2*prediction+class] = float32(weight * (p - y) / 10)
				}
			}
			loss, gotBoxes, gotLogits := lossAndGradients(t, op, append([][]float32{boxes, logits, target}, teacher...))
			require.InEpsilon(t, want, loss, 1e-5)
			require.InDeltaSlice(t, wantBoxes, gotBoxes, 1e-5)
			require.InDeltaSlice(t, wantLogits, gotLogits, 1e-5)
		}
	}
}

func TestTargets(t *testing.T) {
	e := encoder{rows: 3, classes: []int{4, -1}, names: []string{"cat", "ant"}}
	encode := func(rows ...float32) (truths, error) {
		target := slices.Repeat([]float32{9}, targetSize)
		copy(target, rows)
		return target, e.Encode(target)
	}
	target, err := encode(-1, 0, 0, 0, 0, 0, 0.5, 0.5, 0.5, 0.7, 0, 0.1, 0.2, 0.3, 0.4)
	require.NoError(t, err)
	require.Equal(t, 1, target.count(), "a spare row and a box of no area are left out")
	require.Equal(t, truths{4, 0.1, 0.2, 0.3, 0.4}, target[:5])

	for message, row := range map[string][]float32{
		`the class "ant", which the model lacks`: {1, 0, 0, 1, 1},
		"2 is not a class index":                 {2, 0, 0, 1, 1},
		"0.5 is not a class index":               {0.5, 0, 0, 1, 1},
		"[10 10 40 40] is not x1, y1, x2, y2":    {0, 10, 10, 40, 40},
		"[0.5 0.5 0.2 0.2] is not":               {0, 0.5, 0.5, 0.2, 0.2},
	} {
		_, err := encode(row...)
		require.ErrorContains(t, err, message)
	}
}
