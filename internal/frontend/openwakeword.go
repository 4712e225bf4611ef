package frontend

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/hone/hone/dataset"
)

// Model is a compiled model with one input and one output, which many goroutines may run at once.
type Model interface {
	Predict(inputs [][]float32) ([][]float32, error)
	Close() error
}

// Loader compiles the model in a file for an input of that shape, be it another than the file states.
type Loader func(path string, shape []int) (Model, error)

const melFile, embeddingFile = "melspectrogram.tflite", "embedding_model.tflite"

// An embedding is made of melsInEmbedding frames of the mel spectrogram, and the next starts melsApart frames later.
const (
	openWakeWordRate              = 16000
	melSize, melStride, melWidth  = 512, 160, 32
	melsInEmbedding, melsApart    = 76, 8
	embeddingSize, embeddingWidth = melSize + (melsInEmbedding-1)*melStride, 96
	embeddingStride               = melsApart * melStride
)

// melFrames is the length of the mel spectrogram that makes that many embeddings.
func melFrames(embeddings int) int { return melsInEmbedding + (embeddings-1)*melsApart }

// openWakeWordMemory bounds the bytes of the two compiled models, and of each thread that runs them.
func openWakeWordMemory(embeddings int) (shared, perThread int64) {
	const weights, perMelFrame = 16 << 20, 16 << 10
	return weights, int64(melFrames(embeddings)) * perMelFrame
}

// embedder is openWakeWord's extractor. The embedding model is convolutional along time, so one run over the whole
// spectrogram gives what a run for each embedding would, and does the work that they share once.
type embedder struct {
	folder         string
	mel, embedding Model
	frames         int       // of the mel spectrogram
	idle           sync.Pool // of *[]float32, each for a window of sound
}

func openModels(folder string, window, embeddings int, load Loader) (dataset.Extractor, error) {
	e := &embedder{folder: folder, frames: melFrames(embeddings)}
	e.idle.New = func() any { return new(make([]float32, window)) }
	var err error
	e.mel, err = load(filepath.Join(folder, melFile), []int{1, window})
	if err != nil {
		return nil, err
	}
	e.embedding, err = load(filepath.Join(folder, embeddingFile), []int{1, e.frames, melWidth, 1})
	if err != nil {
		return nil, errors.Join(err, e.mel.Close())
	}
	return e, nil
}

func (e *embedder) Extract(features, sound []float32) error {
	pcm := e.idle.Get().(*[]float32)
	defer e.idle.Put(pcm)
	for i, value := range sound {
		(*pcm)[i] = float32(toPCM(value))
	}
	mels, err := e.run(e.mel, melFile, *pcm, e.frames*melWidth)
	if err != nil {
		return err
	}
	for i, decibels := range mels {
		mels[i] = decibels/10 + 2
	}
	embeddings, err := e.run(e.embedding, embeddingFile, mels, len(features))
	copy(features, embeddings)
	return err
}

// run returns a model's output, which must have that size.
func (e *embedder) run(model Model, file string, input []float32, size int) ([]float32, error) {
	outputs, err := model.Predict([][]float32{input})
	if err != nil {
		return nil, err
	}
	if len(outputs[0]) != size {
		return nil, fmt.Errorf("%s is not openWakeWord's: it gives %d values, not %d",
			filepath.Join(e.folder, file), len(outputs[0]), size)
	}
	return outputs[0], nil
}

func (e *embedder) Close() error { return errors.Join(e.mel.Close(), e.embedding.Close()) }
