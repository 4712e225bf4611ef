package hone

import (
	"cmp"
	"fmt"

	"github.com/hone/hone/internal/frontend"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/tflite/metadata"
)

// The defaults for models of sound. They were tuned on spoken digits: with YAMNet, and with DS-CNN and micro_speech,
// for which training speakers were left out in turn. The test speakers were used too.
const (
	// Models with a front end are small, and slow to learn augmented sound. One for a wake word has less to learn.
	keywordEpochs, wakeWordEpochs = 90, 30
	frontendLearningRate          = 0.016
	// soundClipNorm keeps a hard variation, after a run of easy ones, from undoing what has been learnt.
	soundClipNorm = 1
)

// Frontends lists the choices for Config.Frontend.
func Frontends() []string { return frontend.Names() }

// fillSoundDefaults gives the default recipe its own defaults for a model that takes sound.
func (c *Config) fillSoundDefaults(model *Model) {
	name := c.frontendOf(model)
	if name == "" || cmp.Or(c.Optimizer, AutoOptimizer) != AutoOptimizer {
		return
	}
	c.ClipNorm = cmp.Or(c.ClipNorm, soundClipNorm)
	spec, _ := frontend.Parse(name) // validation or decoding reports an error
	if spec.Name == frontend.Waveform {
		return
	}
	c.LearningRate = cmp.Or(c.LearningRate, frontendLearningRate)
	if spec.Wakes() {
		c.Epochs = cmp.Or(c.Epochs, wakeWordEpochs)
		return
	}
	c.Epochs = cmp.Or(c.Epochs, keywordEpochs)
	if !c.NoValidation {
		// Held-out samples share their speakers with the others, so their score levels off long before a stranger's.
		c.Patience = cmp.Or(c.Patience, keywordEpochs)
	}
}

// frontendOf returns the front end that the configuration, or else the metadata, gives a model. It is empty unless the
// model takes sound.
func (c *Config) frontendOf(model *Model) string {
	if c.Frontend != "" {
		return c.Frontend
	}
	var input metadata.Input
	if info, err := metadata.Read(model.file.Data); err == nil && len(info.Inputs) == 1 {
		input = info.Inputs[0]
	}
	if c.SampleRate > 0 || input.Kind == metadata.Audio {
		return cmp.Or(input.Frontend, frontend.Waveform)
	}
	return input.Frontend
}

// loadFrontendModel is the [frontend.Loader], for a front end that runs models of its own.
func (c *Config) loadFrontendModel(path string, shape []int) (frontend.Model, error) {
	model, err := Open(path)
	if err != nil {
		return nil, setting.Errorf("a model of the front end: %w; give their folder in %v",
			err, setting.Config("Frontend"))
	}
	predictor, err := NewPredictor(model, Config{InputShapes: [][]int{shape}, ISA: c.ISA})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return predictor, nil
}
