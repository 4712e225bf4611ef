package tests

import (
	"archive/zip"
	"encoding/csv"
	"io/fs"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
)

// dataMaker returns the part of a task's data that is called "train" or "test".
type dataMaker func(t *testing.T, part string) dataset.Dataset

// sharedData opens a part in a folder of the shared data, where its name has that ending.
func sharedData(folder, ending string) dataMaker {
	return func(t *testing.T, part string) dataset.Dataset { return realData(t, folder+"/"+part+ending) }
}

// rowsOf returns an array with a row for each sample, which has the given shape, or else is flat.
func rowsOf(name string, rows [][]float32, shape ...int) dataset.Array {
	if shape == nil {
		shape = []int{len(rows[0])}
	}
	return dataset.Array{Name: name, Shape: slices.Insert(shape, 0, len(rows)), Floats: slices.Concat(rows...)}
}

func labelled(t *testing.T, x dataset.Array, labels []int) dataset.Dataset {
	return must(dataset.FromArrays(x, dataset.Array{Name: "y", Shape: []int{len(labels)}, Ints: labels}))(t)
}

func sharedTable(t *testing.T, path string) [][]string {
	file := must(os.Open(modeltest.Shared(t, "data", path)))(t)
	defer func() { require.NoError(t, file.Close()) }()
	return must(csv.NewReader(file).ReadAll())(t)
}

// greyClothes is the middle 28x28 pixels of Fashion-MNIST's 32x32x3, from 0 to 1.
func greyClothes(t *testing.T, part string) dataset.Dataset {
	data := sharedData("fashion", ".npz")(t, part)
	var images [][]float32
	for _, pixels := range honetest.Rows(t, data, "x") {
		grey := make([]float32, 28*28)
		for i := range grey {
			grey[i] = pixels[3*(32*(i/28+2)+i%28+2)] / 255
		}
		images = append(images, grey)
	}
	return labelled(t, rowsOf("x", images, 28, 28, 1), honetest.Labels(t, data))
}

// flatDigits is the features of the spoken digits, in one row a sample.
func flatDigits(t *testing.T, part string) dataset.Dataset {
	data := sharedData("spoken_digits", ".npz")(t, part)
	return labelled(t, rowsOf("x", honetest.Rows(t, data, "x")), honetest.Labels(t, data))
}

// hands returns the x and y of 21 landmarks, and the sign. Neighbouring rows are frames of one video, so the parts take
// turns in blocks. Training gets a few rows of each of its blocks.
func hands(t *testing.T, part string) (landmarks [][]float32, signs []int) {
	const block, trainEvery = 100, 8
	for i, cells := range sharedTable(t, "hand_keypoints/keypoint.csv") {
		trains := i/block%2 == 0
		if trains != (part == "train") || trains && i%trainEvery != 0 {
			continue
		}
		var row []float32
		for _, cell := range cells[1:] {
			row = append(row, float32(must(strconv.ParseFloat(cell, 32))(t)))
		}
		landmarks = append(landmarks, row)
		signs = append(signs, must(strconv.Atoi(cells[0]))(t))
	}
	return landmarks, signs
}

// turnedHands is what a camera sees that is mounted on its side.
func turnedHands(t *testing.T, part string) dataset.Dataset {
	landmarks, signs := hands(t, part)
	for _, row := range landmarks {
		for point := range slices.Chunk(row, 2) {
			point[0], point[1] = point[1], -point[0]
		}
	}
	return labelled(t, rowsOf("x", landmarks), signs)
}

// hiddenFingertips asks for the heights of three fingertips, which are blank in the input.
func hiddenFingertips(t *testing.T, part string) dataset.Dataset {
	landmarks, _ := hands(t, part)
	heights := make([][]float32, len(landmarks))
	for i, row := range landmarks {
		for _, tip := range []int{8, 12, 16} {
			heights[i] = append(heights[i], row[2*tip+1])
			clear(row[2*tip:][:2])
		}
	}
	return must(dataset.FromArrays(rowsOf("x", landmarks), rowsOf("y", heights)))(t)
}

const sentimentModel = "text_sentiment_f32_meta"

// tokenizer returns a function that gives a text's token ids, as the sentiment model takes them.
func tokenizer(t *testing.T) func(text string) []float32 {
	const length, start, unknown = 256, 1, 2
	archive := must(zip.OpenReader(honetest.RealModel(t, sentimentModel)))(t)
	defer func() { require.NoError(t, archive.Close()) }()
	ids := map[string]int{}
	for id, line := range strings.Split(string(must(fs.ReadFile(archive, "vocab.txt"))(t)), "\n") {
		word, _, _ := strings.Cut(line, " ")
		ids[word] = id
	}
	words := regexp.MustCompile(`[\w']+`)
	return func(text string) []float32 {
		tokens := make([]float32, length)
		tokens[0] = start
		for i, word := range words.FindAllString(strings.ToLower(text), length-1) {
			tokens[i+1] = float32(max(ids[word], unknown))
		}
		return tokens
	}
}

// bankQuestions is the first ten intents of Banking77, with at most 40 questions of each.
func bankQuestions(t *testing.T, part string) dataset.Dataset {
	const intents, perIntent = 10, 40
	tokenize := tokenizer(t)
	var questions [][]float32
	var labels []int
	var names []string
	counts := map[string]int{}
	for _, cells := range sharedTable(t, "banking/"+part+".csv")[1:] {
		text, intent := cells[0], cells[1]
		if counts[intent] == 0 {
			names = append(names, intent)
		}
		counts[intent]++
		if len(names) <= intents && counts[intent] <= perIntent {
			questions = append(questions, tokenize(text))
			labels = append(labels, len(names)-1)
		}
	}
	return labelled(t, rowsOf("x", questions), labels)
}

// carsOrFood is 60 reviews to train on and 400 to test, in which one word in four gives the topic away.
func carsOrFood(t *testing.T, part string) dataset.Dataset {
	topics := [][]string{
		strings.Fields("car road drive engine train street truck ride speed wheel bus driver"),
		strings.Fields("food dinner eat kitchen cook table meal drink wine cake meat coffee"),
	}
	others := strings.Fields(
		"the a it was very good bad great terrible and of we they had some this really not nice poor")
	count := map[string]int{"train": 60, "test": 400}[part]
	random := rand.New(rand.NewPCG(uint64(len(part)), 7))
	tokenize := tokenizer(t)
	var reviews [][]float32
	var labels []int
	for i := range count {
		words := make([]string, 8+random.IntN(8))
		for j := range words {
			choices := others
			if random.IntN(4) == 0 {
				choices = topics[i%2]
			}
			words[j] = choices[random.IntN(len(choices))]
		}
		reviews = append(reviews, tokenize(strings.Join(words, " ")))
		labels = append(labels, i%2)
	}
	return labelled(t, rowsOf("x", reviews), labels)
}
