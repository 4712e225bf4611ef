package tests

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tensor"
)

// This file has the figures of docs/classes.md.

var draws = flag.Int("draws", 1, "draws of the samples for each choice of a new class")

var flowerNames = []string{"daisy", "dandelion", "roses", "sunflowers", "tulips"}

// drawn returns up to count of some things, at random.
func drawn[T any](things []T, count, draw int) []T {
	things = slices.Clone(things)
	rand.New(rand.NewPCG(uint64(draw), 0)).Shuffle(len(things), func(i, j int) {
		things[i], things[j] = things[j], things[i]
	})
	return things[:min(count, len(things))]
}

// somePhotos returns a folder with own photos of one flower, and others of each other.
func somePhotos(t *testing.T, flower, own, others, draw int) dataset.Dataset {
	root := t.TempDir()
	for class, name := range flowerNames {
		count := others
		if class == flower {
			count = own
		}
		photos := must(filepath.Glob(filepath.Join(modeltest.Shared(t, "data", "flowers", "train", name), "*")))(t)
		for _, photo := range drawn(photos, count, draw) {
			honetest.WriteFile(t, filepath.Join(root, name, filepath.Base(photo)), must(os.ReadFile(photo))(t))
		}
	}
	return honetest.OpenData(t, root)
}

// examples are samples as a model takes them.
type examples struct {
	shape  []int
	inputs [][]float32
	labels []int
}

func examplesOf(t *testing.T, trainer *hone.Trainer, path string) examples {
	e := examples{shape: trainer.Inputs()[0].Shape[1:]}
	e.inputs, e.labels = inMemory(t, trainer, realData(t, path))
	return e
}

// where returns those whose labels, or else whose numbers, pass a test.
func (e examples) where(keep func(sample, label int) bool) examples {
	kept := examples{shape: e.shape}
	for sample, label := range e.labels {
		if keep(sample, label) {
			kept.inputs = append(kept.inputs, e.inputs[sample])
			kept.labels = append(kept.labels, label)
		}
	}
	return kept
}

func (e examples) of(class int) examples {
	return e.where(func(_, label int) bool { return label == class })
}

func (e examples) without(class int) examples {
	return e.where(func(_, label int) bool { return label != class })
}

func (e examples) data(t *testing.T) dataset.Dataset {
	return labelled(t, rowsOf("x", e.inputs, e.shape...), e.labels)
}

// accuracy matches the model's classes to the examples' by names, or by number if those are nil.
func (e examples) accuracy(t *testing.T, trainer *hone.Trainer, names []string) float64 {
	predicted := predictedClasses(t, trainer, e.inputs)
	if names != nil {
		for i, class := range predicted {
			predicted[i] = slices.Index(names, trainer.Outputs()[0].Labels[class])
		}
	}
	return honetest.Agreement(predicted, e.labels)
}

// taught fits a model's file to data, and returns the saved file and a trainer of that.
func taught(t *testing.T, file []byte, config hone.Config, data dataset.Dataset) ([]byte, *hone.Trainer, hone.History) {
	trainer := honetest.NewTrainer(t, file, config)
	history := must(trainer.Fit(t.Context(), data))(t)
	saved := must(trainer.Bytes())(t)
	require.NoError(t, trainer.Close())
	return saved, honetest.NewTrainer(t, saved, hone.Config{}), history
}

func realFile(t *testing.T, name string) []byte {
	if testing.Short() {
		t.Skip("trains a real model")
	}
	return must(os.ReadFile(honetest.RealModel(t, name)))(t)
}

// tally gathers figures by name.
type tally map[string][]float64

func (figures tally) add(name string, value float64) { figures[name] = append(figures[name], value) }

func (figures tally) mean(t *testing.T, name string) float64 {
	t.Logf("%s: %.3f, of %.2f", name, mean(figures[name]), figures[name])
	return mean(figures[name])
}

func TestAFifthFlowerJoinsFour(t *testing.T) {
	source := realFile(t, "mbv2_035_96_embedder")
	rows := []struct {
		own, others int
		old, added  float64
	}{{80, 0, 0.78, 0.78}, {80, 5, 0.78, 0.78}, {5, 0, 0.80, 0.45}}
	figures := tally{}
	for flower := range flowerNames {
		four, tuned, _ := taught(t, source, hone.Config{InputRange: [2]float32{0, 1}}, somePhotos(t, flower, 0, 80, 0))
		test := examplesOf(t, tuned, "flowers/test")
		before := test.without(flower).accuracy(t, tuned, flowerNames)
		figures.add("before", before)
		for i, row := range rows {
			for draw := range *draws {
				data := somePhotos(t, flower, row.own, row.others, draw)
				_, five, history := taught(t, four, hone.Config{Seed: uint64(draw)}, data)
				after := test.without(flower).accuracy(t, five, flowerNames)
				figures.add(fmt.Sprint(i, " old"), after)
				figures.add(fmt.Sprint(i, " new"), test.of(flower).accuracy(t, five, flowerNames))
				figures.add("lost", before-after)
				figures.add("estimate", history.Absent.Lost)
				require.False(t, history.Improved())
				require.NoError(t, five.Close())
			}
		}
	}
	figures.mean(t, "before")
	for i, row := range rows {
		assert.GreaterOrEqual(t, figures.mean(t, fmt.Sprint(i, " old")), row.old)
		assert.GreaterOrEqual(t, figures.mean(t, fmt.Sprint(i, " new")), row.added)
	}
	assert.InDelta(t, figures.mean(t, "lost"), figures.mean(t, "estimate"), 0.04)
}

func TestFiveClassesInTurnComeNearJointTraining(t *testing.T) {
	for model, folder := range map[string]string{"resnet8_cifar_f32": "fashion", "kws_dscnn_dr": "spoken_digits"} {
		t.Run(folder, func(t *testing.T) {
			source := realFile(t, model)
			figures := tally{}
			for draw := range *draws {
				config := hone.Config{Head: hone.ReplaceHead, Seed: uint64(draw)}
				reader := honetest.NewTrainer(t, source, config)
				train, test := examplesOf(t, reader, folder+"/train.npz"), examplesOf(t, reader, folder+"/test.npz")
				// The first five numbers go to other classes in each draw.
				numbers := drawn([]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, 10, draw)
				for _, labels := range [][]int{train.labels, test.labels} {
					for i, label := range labels {
						labels[i] = numbers[label]
					}
				}
				_, joint, _ := taught(t, source, config, train.data(t))
				figures.add("joint", test.accuracy(t, joint, nil))

				firstFive := train.where(func(_, label int) bool { return label < 5 })
				file, inTurn, _ := taught(t, source, config, firstFive.data(t))
				_, joint, _ = taught(t, file, hone.Config{Head: hone.ExtendHead, Train: "head"}, train.data(t))
				figures.add("joint head", test.accuracy(t, joint, nil))
				for class := 5; class < 10; class++ {
					file, inTurn, _ = taught(t, file, hone.Config{}, train.of(class).data(t))
				}
				figures.add("in turn", test.accuracy(t, inTurn, nil))
			}
			assert.Greater(t, figures.mean(t, "in turn"), figures.mean(t, "joint head")-0.04)
			assert.Greater(t, figures.mean(t, "in turn"), figures.mean(t, "joint")-0.1)
		})
	}
}

func TestFivePhotosTeachAShippedModel(t *testing.T) {
	source := realFile(t, "mbv2_224_int8")
	shipped := honetest.NewTrainer(t, source, hone.Config{})
	flowers := examplesOf(t, shipped, "flowers/test")
	decoded := must(shipped.Decode(t.Context(), realData(t, "pet_masks/test/images").(dataset.Media)))(t)
	pets := honetest.Rows(t, decoded, "x")
	require.NoError(t, decoded.Close())
	petClasses := predictedClasses(t, shipped, pets)
	figures := tally{}
	for flower := range flowerNames {
		for draw := range *draws {
			config := hone.Config{Head: hone.ExtendHead, Seed: uint64(draw)}
			_, tuned, history := taught(t, source, config, somePhotos(t, flower, 5, 0, draw))
			figures.add("recall", flowers.of(flower).accuracy(t, tuned, flowerNames))
			figures.add("agreement", honetest.Agreement(predictedClasses(t, tuned, pets), petClasses))
			figures.add("estimate", history.Absent.Lost)
			require.NoError(t, tuned.Close())
		}
	}
	figures.mean(t, "estimate")
	assert.GreaterOrEqual(t, figures.mean(t, "recall"), 0.60)
	assert.GreaterOrEqual(t, figures.mean(t, "agreement"), 0.95)
}

// wakeRate is the fraction of some inputs for which a model says yes.
func wakeRate(t *testing.T, trainer *hone.Trainer, inputs [][]float32) float64 {
	scores := must(trainer.Predict([][]float32{slices.Concat(inputs...)}))(t)[0]
	wakes := slices.DeleteFunc(scores, func(score float32) bool { return score <= 0.5 })
	return float64(len(wakes)) / float64(len(inputs))
}

// The wake word is a digit, which is tuned against four others. The five that are left give the false alarms.
func TestFalseAlarmsAloneQuietAWakeWord(t *testing.T) {
	source := withOneSigmoid(t, realFile(t, "kws_dscnn_dr"))
	reader := honetest.NewTrainer(t, source, hone.Config{})
	train, test := examplesOf(t, reader, "spoken_digits/train.npz"), examplesOf(t, reader, "spoken_digits/test.npz")
	figures := tally{}
	for word := range min(5**draws, 10) {
		isUnheard := func(_, label int) bool { return (label+10-word)%10 >= 5 }
		isHeard := func(sample, label int) bool { return !isUnheard(sample, label) }
		record := func(when string, trainer *hone.Trainer) {
			figures.add("recall "+when, wakeRate(t, trainer, test.of(word).inputs))
			figures.add("alarms "+when, wakeRate(t, trainer, test.where(isUnheard).inputs))
			figures.add("old alarms "+when, wakeRate(t, trainer, test.without(word).where(isHeard).inputs))
		}
		heard := train.where(isHeard)
		for i, label := range heard.labels {
			heard.labels[i] = 0
			if label == word {
				heard.labels[i] = 1
			}
		}
		file, tuned, _ := taught(t, source, hone.Config{}, heard.data(t))
		record("before", tuned)

		alarms := train.where(func(sample, label int) bool {
			return isUnheard(sample, label) && wakeRate(t, tuned, train.inputs[sample:sample+1]) > 0
		})
		alarms.inputs = drawn(alarms.inputs, 10, word)
		alarms.labels = make([]int, len(alarms.inputs))
		_, tuned, history := taught(t, file, hone.Config{}, alarms.data(t))
		figures.add("estimate", history.Absent.Lost)
		record("after", tuned)
	}
	recall := figures.mean(t, "recall after")
	assert.GreaterOrEqual(t, recall, 0.85)
	assert.InDelta(t, figures.mean(t, "recall before")-recall, figures.mean(t, "estimate"), 0.05)
	assert.Less(t, figures.mean(t, "alarms after"), figures.mean(t, "alarms before")/2)
	assert.Less(t, figures.mean(t, "old alarms after"), figures.mean(t, "old alarms before")+0.005)
}

// withOneSigmoid gives a classifier one new output, on the features of its head.
func withOneSigmoid(t *testing.T, file []byte) []byte {
	c := must(tensor.NewContext(tensor.Options{}))(t)
	defer c.Close()
	head := func(c *tensor.Context, features *tensor.Tensor) *tensor.Tensor {
		filter := c.Parameter("wake", c.Zeros(tensor.Float32, 1, features.Dim(-1)))
		bias := c.Parameter("wake bias", c.Zeros(tensor.Float32, 1))
		return c.Sigmoid(c.Linear(features, filter, bias))
	}
	model := must(must(hone.OpenBytes(file))(t).WithHead(c, "", head))(t)
	return must(honetest.TrainerOf(t, model, hone.Config{}).Bytes())(t)
}

func TestMoreOfSomeClassesLeavesAShippedModelsOther(t *testing.T) {
	source := realFile(t, "hand_keypoint_mlp")
	all := examples{shape: []int{42}}
	all.inputs, all.labels = hands(t, "test")
	shipped := all.of(2).accuracy(t, honetest.NewTrainer(t, source, hone.Config{}), nil)
	for strays := range 2 {
		stray := slices.Index(all.labels, 2)
		data := all.where(func(sample, label int) bool { return label != 2 || strays == 1 && sample == stray })
		_, tuned, history := taught(t, source, hone.Config{}, data.data(t))
		require.InDelta(t, shipped, all.of(2).accuracy(t, tuned, nil), 0.05)
		require.False(t, history.Improved())
	}
}

// Such a scaling is built into the saved model, which gains constants after its weights are written.
func TestStatisticsSurviveAScalingByChannel(t *testing.T) {
	config := hone.Config{Train: "head", Mean: []float32{10, 0, 20}, Std: []float32{250, 255, 240}}
	four, _, _ := taught(t, realFile(t, "mbv2_035_96_embedder"), config, somePhotos(t, 0, 0, 10, 0))
	_, five, _ := taught(t, four, hone.Config{}, somePhotos(t, 0, 10, 0, 0))
	require.ElementsMatch(t, flowerNames, five.Outputs()[0].Labels)
}
