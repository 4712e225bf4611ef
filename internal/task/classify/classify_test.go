package classify

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/tflite"
)

func TestTheHeadThatSuitsNamedClasses(t *testing.T) {
	const fresh = tflite.NewClass
	pets := task.ClassSet{Count: 2, Labels: []string{"Tabby cat", "dog"}}
	for _, c := range []struct {
		names []string
		want  task.HeadPlan
	}{
		{[]string{"dog", "tabby_cat"}, task.HeadPlan{Choice: task.Keep, Labels: pets.Labels}},
		{[]string{"ant", "dog"}, task.HeadPlan{
			Choice: task.Extend, Rows: []int{0, 1, fresh}, Labels: []string{"Tabby cat", "dog", "ant"},
		}},
		{[]string{"ant", "bee", "dog"}, task.HeadPlan{
			Choice: task.Replace, Rows: []int{fresh, fresh, fresh}, Labels: []string{"ant", "bee", "dog"},
		}},
	} {
		plan, err := pets.PlanForNames(task.Auto, c.names)
		require.NoError(t, err)
		require.Equal(t, c.want, plan)
	}
	_, err := pets.PlanForNames(task.Keep, []string{"ant"})
	require.ErrorContains(t, err, `class "ant"`)
}

func TestAStrayClassIndexCallsForNoNewHead(t *testing.T) {
	head := task.ClassSet{Count: 2}
	for want, counts := range map[task.HeadChoice][]int{task.Keep: {5, 5, 1}, task.Replace: {5, 5, 2}} {
		plan, err := planForNumbers(head, task.Auto, counts)
		require.NoError(t, err)
		require.Equal(t, want, plan.Choice)
	}
}

func TestClassIndicesBecomeOneHotInPlace(t *testing.T) {
	encoder := oneHot{classes: 3, numbering: classNumbering{count: 2, classes: []int{2, 0}}}
	target := []float32{0, 1, 9, 9, 9, 9}
	require.Equal(t, 2, encoder.FieldSize(len(target)))
	require.NoError(t, encoder.Encode(target))
	require.Equal(t, []float32{0, 0, 1, 1, 0, 0}, target)
	for _, bad := range []float32{-1, 0.5, 2} {
		require.ErrorContains(t, encoder.Encode([]float32{bad, 0, 0}), "is not a class index")
	}
}

func TestAccuracy(t *testing.T) {
	rows := &accuracy{classes: 2}
	wanted, predicted := rows.Add([]float32{3, 1}, []float32{0, 1})
	require.Equal(t, []int{1, 0}, []int{wanted, predicted})
	wanted, _ = rows.Add([]float32{3, 1, 0, 2, 0, 2}, []float32{1, 0, 0, 1, 0, 1})
	require.Equal(t, feed.NoClass, wanted, "three rows have no one class")
	require.InDelta(t, 0.75, rows.Value(), 0)

	logits := newLabelAccuracy(false)
	logits.Add([]float32{0.2, -0.2}, []float32{1, 1})
	require.Equal(t, []int64{1, 2}, logits.State())
}
