package hone_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/honetest"
)

// cornersBeside opens [corners] from a folder that also has a labels.txt.
func cornersBeside(t *testing.T, list string) *hone.Model {
	dir := t.TempDir()
	honetest.WriteFile(t, filepath.Join(dir, "model.tflite"), corners(t))
	honetest.WriteFile(t, filepath.Join(dir, "labels.txt"), []byte(list))
	return must(hone.Open(filepath.Join(dir, "model.tflite")))(t)
}

func TestAListBesideTheModelKeepsItsOrder(t *testing.T) {
	const list = "0 rock\n1 paper\n2 cut\n"
	for _, c := range []struct {
		list, data, want, note string
		config                 hone.Config
	}{
		{list: list, data: "rock paper cut", want: "rock paper cut", note: "head: kept"},
		{list: list, data: "Cut Rock", want: "rock paper cut", note: "labels.txt, beside the model"},
		{list: list, data: "rock paper air", want: "rock paper cut air", note: "head: extended"},
		{list: list, data: "rock paper cut", want: "rock paper cut", config: hone.Config{Head: hone.ReplaceHead}},
		{list: "rock\npaper\n", data: "air paper rock", want: "rock paper air", note: "head: replaced"},
		{list: list, data: "dog cat", want: "cat dog"},
		{list: list, data: "rock cut", want: "cut rock", config: hone.Config{Classes: []string{"cut", "rock"}}},
		{list: list, data: "rock cut", want: "cut a rock", config: hone.Config{Labels: []string{"cut", "a", "rock"}}},
		{list: "caf\xe9\n", data: "dog cat", want: "cat dog", note: "the list beside the model is not used"},
	} {
		var notes strings.Builder
		c.config.Note = func(note string) { notes.WriteString(note) }
		trainer := honetest.TrainerOf(t, cornersBeside(t, c.list), c.config)
		require.NoError(t, trainer.AdaptHead(openTable(t, cornerRows(strings.Fields(c.data)...))))
		assert.Equal(t, strings.Fields(c.want), trainer.Outputs()[0].Labels, c)
		assert.Contains(t, notes.String(), c.note)
	}
}

func TestAListBesideTheModelServesToEvaluate(t *testing.T) {
	trainer := honetest.TrainerOf(t, cornersBeside(t, "rock\npaper\ncut\n"), hone.Config{})
	metrics := must(trainer.Evaluate(t.Context(), openTable(t, cornerRows("rock", "paper", "cut"))))(t)
	require.InDelta(t, 1, metrics.Accuracy, 0)
	require.Equal(t, corners(t), must(trainer.Bytes())(t))
}

func TestAResumedRunKeepsTheListThatItStartedWith(t *testing.T) {
	data := openTable(t, cornerRows("rock", "paper", "cut"))
	for name, model := range map[string]*hone.Model{
		"none": must(hone.OpenBytes(corners(t)))(t), "another": cornersBeside(t, "paper\nrock\ncut\n"),
	} {
		want := tryFit(t, model, hone.Config{Epochs: 3}, data)
		config := hone.Config{Epochs: 3, Checkpoint: t.TempDir()}
		require.Error(t, tryFitUntil(t, model, config, data, 2).err)
		got := tryFit(t, cornersBeside(t, "rock\npaper\ncut\n"), config, data)
		require.NoError(t, got.err, name)
		require.Equal(t, want.saved, got.saved, name)
	}
}

func TestCArraysAreSavedAndOpened(t *testing.T) {
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	text := func(name string) string { return string(must(os.ReadFile(path(name)))(t)) }
	open := func(name string) *hone.Trainer {
		return honetest.TrainerOf(t, must(hone.Open(path(name)))(t), hone.Config{})
	}
	require.NoError(t, honetest.NewTrainer(t, corners(t), hone.Config{}).Save(path("model.h")))
	require.Contains(t, text("model.h"), "const unsigned char g_model[] = {\n  0x")
	require.Equal(t, corners(t), must(open("model.h").Bytes())(t))

	// A project's own names last, in the file that is replaced and in a new one of the source's kind.
	honetest.WriteFile(t, path("model.h"), []byte(strings.ReplaceAll(text("model.h"), "g_model", "kGestures")))
	honetest.WriteFile(t, path("app.cpp"), []byte(strings.ReplaceAll(text("model.h"), "kGestures", "kApp")))
	trainer := open("model.h")
	require.NoError(t, trainer.AdaptHead(openTable(t, cornerRows("cat", "dog"))))
	for name, want := range map[string]string{"new.h": "kGestures[]", "app.cpp": "kApp[]", "new.cc": "g_new[]"} {
		require.NoError(t, trainer.Save(path(name)))
		require.Contains(t, text(name), want)
		require.Equal(t, must(trainer.Bytes())(t), must(open(name).Bytes())(t))
	}

	honetest.WriteFile(t, path("two.h"), []byte(text("model.h")+text("app.cpp")))
	require.ErrorContains(t, trainer.CheckSave(path("two.h"), hone.AutoFormat), "more than one model")
	honetest.WriteFile(t, path("declares.h"), []byte("extern const unsigned char g_model[];"))
	require.ErrorContains(t, trainer.Save(path("declares.h")), "would erase")
	honetest.WriteFile(t, path("empty.h"), []byte("// The model goes here.\n"))
	require.NoError(t, trainer.Save(path("empty.h")))
	require.NoError(t, trainer.SaveAs(path("binary.h"), hone.TFLite))
	require.Equal(t, text("binary.h"), string(must(open("binary.h").Bytes())(t)))
}

func TestAWreckedModelDoesNotReplaceItsCArray(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.h")
	source := must(newTrainer(t, goodStripes(t, stripes()), hone.Config{NoStatistics: true}).Bytes())(t)
	require.NoError(t, honetest.NewTrainer(t, source, hone.Config{}).Save(path))
	config := hone.Config{Optimizer: hone.Adam, LearningRate: 30, Epochs: 1, NoValidation: true}
	wrecked, _ := fit(t, source, config, stripeData(t, 30))
	require.ErrorIs(t, wrecked.Save(path), hone.ErrWorse)
}
