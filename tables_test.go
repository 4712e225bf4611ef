package hone_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
)

// openFiles writes some files, and opens the one called name, or with "." their folder.
func openFiles(t *testing.T, files map[string]string, name string, options ...dataset.Option) dataset.Source {
	root := t.TempDir()
	for name, text := range files {
		honetest.WriteFile(t, filepath.Join(root, name), []byte(text))
	}
	source := must(dataset.Open(filepath.Join(root, name), options...))(t)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

func openLog(t *testing.T, text string, options ...dataset.Option) dataset.Source {
	return openFiles(t, map[string]string{"log.csv": text}, "log.csv", options...)
}

func TestALogFillsEachLayoutOfInput(t *testing.T) {
	const log = "time,a,b\n0,1,10\n1,2,20\n2,3,30\n3,4,40\n4,5,50\n5,6,60\n6,7,70\n"
	byRow := []float32{0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6}
	config := hone.Config{Mean: []float32{1, 0}, Std: []float32{1, 10}}
	for shape, want := range map[[4]int][]float32{
		{1, 1, 6, 2}:  byRow,
		{1, 6, 2, 1}:  byRow,
		{1, 1, 1, 12}: byRow, // which the time would divide too
		{1, 1, 2, 6}:  {0, 1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 6},
	} {
		trainer := newTrainer(t, identity(t, shape[:]...), config)
		require.Equal(t, want, firstOutputs(t, trainer, openLog(t, log)), shape)
	}
}

func TestAnInputOfAnyLengthTakesRowsAsTheyAre(t *testing.T) {
	m := &modeltest.Model{}
	x := m.Input("x", 1, 8)
	m.Tensors[x].Signature = []int{1, -1}
	m.Output(m.Op("LOGISTIC", nil, x))
	log := openLog(t, strings.Repeat("1,2\n", 8))
	require.Equal(t, 8, must(newTrainer(t, m.Bytes(t), hone.Config{}).Windows(log))(t).Len())
}

func TestColumnsThatDoNotFitAreNamed(t *testing.T) {
	for want, c := range map[string]struct {
		shape []int
		log   string
	}{
		`windows of 5 rows by 2 columns, but the table has 3 for it: 1 ("a"), 2`: {[]int{1, 5, 2}, "a,b,c\n1,2,3"},
		`takes 2 columns, but the table has 3`:                                   {[]int{1, 2}, "1,2,3"},
		`Pick the inputs with dataset.Columns`:                                   {[]int{1, 4}, "1,2\n3,4"},
		`has 3 for it: 1 ("a"), 2 ("b"), 3 ("class")`:                            {[]int{1, 12}, "a,b,class\n1,2,0"},
		`at most 2 rows in a row`:                                                {[]int{1, 5, 2}, "1,2\n3,4"},
	} {
		_, err := newTrainer(t, identity(t, c.shape...), hone.Config{}).Windows(openLog(t, c.log))
		require.ErrorContains(t, err, want)
	}
}

// levels is a classifier of windows of 8 rows by 2 columns, flattened.
func levels(t *testing.T) []byte {
	m := &modeltest.Model{}
	logits := m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, 16),
		m.Constant("head", []int{2, 16}, make([]float32, 32)...), m.Constant("bias", []int{2}, 0, 0))
	m.Output(m.Op("SOFTMAX", modeltest.Options{"beta": 1}, logits))
	return m.Bytes(t)
}

// levelLog has that many rows of "low" and then of "high", whose b is higher. Its gps is missing now and then.
func levelLog(rows int) string {
	var log strings.Builder
	log.WriteString("b,gps,a,state\n")
	for i := range 2 * rows {
		gps, state := []string{"1", ""}[i%2], []string{"low", "high"}[i/rows]
		fmt.Fprintf(&log, "%d,%s,%d,%s\n", 100+i/rows*50+i%7, gps, i, state)
	}
	return log.String()
}

func TestATunedModelReadsLogsAsItWasTrained(t *testing.T) {
	config := hone.Config{Mean: []float32{0, 125}, Std: []float32{1000, 25}}
	saved, _ := fitAndSave(t, levels(t), config,
		openLog(t, levelLog(160), dataset.Columns("a", "b"), dataset.LabelColumn("4")))
	model := must(hone.OpenBytes(saved))(t)
	trainer := honetest.TrainerOf(t, model, hone.Config{})
	metrics := must(trainer.Evaluate(t.Context(), openLog(t, levelLog(40), model.TableColumns())))(t)
	require.Equal(t, 10, metrics.Samples)
	require.InDelta(t, 1, metrics.Accuracy, 0)

	want := firstOutputs(t, trainer, openLog(t, "a,b\n"+strings.Repeat("1,110\n", 8)))
	for _, log := range []dataset.Source{
		openLog(t, "B,spare,A\n"+strings.Repeat("110,5,1\n", 8)),
		openLog(t, strings.Repeat("1,110\n", 8)),
		openLog(t, "p,q\n"+strings.Repeat("110,1\n", 8), dataset.Columns("q", "p")),
		openLog(t, strings.Repeat("1,110,", 8)),
	} {
		require.Equal(t, want, firstOutputs(t, trainer, log))
	}
}

func TestColumnsByNumberAreSaved(t *testing.T) {
	config := hone.Config{Optimizer: hone.SGD, NoValidation: true}
	log := openLog(t, strings.Repeat("1,2,3\n", 300), dataset.Columns("3", "1"))
	saved, _ := fitAndSave(t, identity(t, 1, 2), config, log)
	trainer := newTrainer(t, saved, hone.Config{})
	require.Equal(t, []float32{6, 4}, firstOutputs(t, trainer, openLog(t, "4,5,6")))
	require.Equal(t, []float32{4, 5}, firstOutputs(t, trainer, openLog(t, "4,5")))
}

func TestALabelColumnByNumberIsSaved(t *testing.T) {
	log := strings.Repeat("1,0,0,0,0\n0,1,0,0,1\n", 10)
	saved, _ := fitAndSave(t, corners(t), hone.Config{}, openLog(t, log, dataset.LabelColumn("-1")))
	model := must(hone.OpenBytes(saved))(t)
	trainer := honetest.TrainerOf(t, model, hone.Config{})
	require.Equal(t, "5 of 5", trainer.Inputs()[0].Preprocessing.LabelColumn)
	metrics := must(trainer.Evaluate(t.Context(), openLog(t, log, model.TableColumns())))(t)
	require.InDelta(t, 1, metrics.Accuracy, 0)

	plain, timed := strings.Repeat("0,1,0,0\n", 10), ""
	for row := range 10 {
		timed += fmt.Sprintf("%d,0,1,0,0\n", row)
	}
	want := firstOutputs(t, trainer, openLog(t, plain))
	for _, unlabelled := range []string{plain, timed} {
		require.Equal(t, want, firstOutputs(t, trainer, openLog(t, unlabelled, model.TableColumns())))
	}
}

// watchedWindows records the samples that are read while it is armed.
type watchedWindows struct {
	dataset.Dataset
	dataset.Grouped
	dataset.Overlapping
	mu    sync.Mutex
	armed bool
	read  []int
}

func (w *watchedWindows) Read(field, sample int, dst []float32) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.armed {
		w.read = append(w.read, sample)
	}
	return w.Dataset.Read(field, sample, dst)
}

func TestOverlappingWindowsStayOnOneSide(t *testing.T) {
	const rows, step = 8, 2
	log := openLog(t, levelLog(400), dataset.Columns("a", "b"), dataset.LabelColumn("state"), dataset.WindowStep(step))
	data := &watchedWindows{}
	config := hone.Config{Optimizer: hone.SGD, Epochs: 2, Std: []float32{1000}, Mean: []float32{0}}
	config.Progress = func(p hone.Progress) { // the steps of the second epoch
		data.armed = p.Epoch == 1 && p.Finished != nil || p.Epoch == 2 && p.Step < p.Steps
	}
	trainer := newTrainer(t, levels(t), config)
	windows := must(trainer.Windows(log))(t)
	data.Dataset = windows
	data.Grouped, data.Overlapping = windows.(dataset.Grouped), windows.(dataset.Overlapping)
	history := must(trainer.Fit(t.Context(), data))(t)

	require.InDelta(t, 0.1, float64(len(history.Outcomes))/float64(windows.Len()), 0.05)
	trained := slices.Compact(slices.Sorted(slices.Values(data.read)))
	require.Greater(t, len(trained), windows.Len()*3/4)
	rowNumbers := honetest.Rows(t, windows, "x")
	for _, held := range history.Outcomes {
		for _, sample := range trained {
			apart := rowNumbers[sample][0] - rowNumbers[held.Sample][0]
			require.GreaterOrEqual(t, max(apart, -apart), float32(rows))
		}
	}
}

func TestSplitsTrainValidateAndScore(t *testing.T) {
	files := map[string]string{}
	for split, rows := range map[string]int{"train": 20, "valid": 3, "test": 2} {
		files[split+"/low.csv"] = strings.Repeat("1,0,0,0\n", rows)
		files[split+"/high.csv"] = strings.Repeat("0,1,0,0\n", rows)
	}
	data := openFiles(t, files, ".")
	trainer, history := fit(t, corners(t), hone.Config{}, data)
	require.Equal(t, []string{"high", "low"}, trainer.Outputs()[0].Labels)
	require.Equal(t, []int{40, 6}, []int{history.Epochs[0].Train.Samples, history.Saved.Samples})
	metrics := must(trainer.Evaluate(t.Context(), data))(t)
	require.Equal(t, 4, metrics.Samples)
	require.InDelta(t, 1, metrics.Accuracy, 0)

	_, history = fit(t, corners(t), hone.Config{NoValidation: true}, data)
	require.Zero(t, history.Saved.Samples)
}

func TestATableOfFilesMayHoldFeaturesInstead(t *testing.T) {
	root := honetest.WriteStripeImages(t, t.TempDir(), "a", "b")
	table := "file,p,q,r,s,label,set\n"
	for i, file := range must(filepath.Glob(filepath.Join(root, "*", "*")))(t) {
		split := []string{"train", "val"}[i%2]
		table += fmt.Sprintf("%s,1,0,0,0,%s,%s\n", file, filepath.Base(filepath.Dir(file)), split)
	}
	data := openLog(t, table)
	ofRows, _ := fit(t, corners(t), hone.Config{Epochs: 1}, data)
	require.Equal(t, strings.Count(table, ".png"), must(ofRows.Evaluate(t.Context(), data))(t).Samples)
	trainer, _ := fit(t, stripes().Bytes(t), hone.Config{InputRange: [2]float32{0, 1}, Epochs: 1}, data)
	require.Equal(t, []string{"a", "b"}, trainer.Outputs()[0].Labels)
}

func TestFilesWithSeveralLabels(t *testing.T) {
	root := honetest.WriteStripeImages(t, t.TempDir(), "all")
	table := "filename, a, b\n"
	for i, file := range must(filepath.Glob(filepath.Join(root, "all", "*")))(t) {
		table += filepath.Base(file) + []string{", 1, 0\n", ", 0, 1\n", ", 1, 1\n"}[i%3]
	}
	honetest.WriteFile(t, filepath.Join(root, "all", "_classes.csv"), []byte(table))
	data, config := honetest.OpenData(t, root), hone.Config{InputRange: [2]float32{0, 1}, Epochs: 1}
	require.ErrorContains(t, fitError(t, stripes().Bytes(t), config, data), "several labels")
	trainer, history := fit(t, identity(t, 1, 8, 8, 1), config, data)
	require.Equal(t, []string{"a", "b"}, trainer.Outputs()[0].Labels)
	require.Equal(t, hone.MultiLabel, history.Objectives[0].Task)
}
