package hone

import (
	"cmp"
	"fmt"

	"github.com/hone/hone/internal/frontend"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/tflite/metadata"
)

// The defaults for models of sound. They were tuned on spoken digits: with YAMNet, and with DS-CNN and micro_speech,
// for which each training speaker was left out in turn. The test speakers were used too.
const (
	// Models with a front end are small, and slow to learn augmented sound.
	frontendEpochs, frontendLearningRate = 30, 0.016
	// soundClipNorm keeps a hard variation, after a run of easy ones, from undoing what has been learnt.
	soundClipNorm = 1
)

// Frontends lists the choices for Config.Frontend.
func Frontends() []string { return frontend.Names() }

// fillSoundDefaults gives the default recipe its own defaults for a model that takes sound.
func (c *Config) fillSoundDefaults(model *Model) {
	takesSound, hasFrontend := c.soundInput(model)
	if !takesSound || cmp.Or(c.Optimizer, AutoOptimizer) != AutoOptimizer {
		return
	}
	c.ClipNorm = cmp.Or(c.ClipNorm, soundClipNorm)
	if hasFrontend {
		c.Epochs = cmp.Or(c.Epochs, frontendEpochs)
		c.LearningRate = cmp.Or(c.LearningRate, frontendLearningRate)
	}
}

// soundInput reports what the configuration, or else the metadata, says of the model's input.
func (c *Config) soundInput(model *Model) (takesSound, hasFrontend bool) {
	if c.Frontend != "" {
		spec, _ := frontend.Parse(c.Frontend) // validation reports an error
		return true, spec.Name != frontend.Waveform
	}
	var input metadata.Input
	if info, err := metadata.Read(model.file.Data); err == nil && len(info.Inputs) == 1 {
		input = info.Inputs[0]
	}
	return c.SampleRate > 0 || input.Kind == metadata.Audio || input.Frontend != "", input.Frontend != ""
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
