package hone

import (
	"fmt"

	"github.com/hone/hone/internal/frontend"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/tflite/metadata"
)

// frontendEpochs is the default for a model with a front end. Such models are small, and slow to learn augmented sound.
const frontendEpochs = 30

// Frontends lists the choices for Config.Frontend.
func Frontends() []string { return frontend.Names() }

// hasFrontend reports whether the model is to take features of sound, by the configuration or else by its metadata.
func (c *Config) hasFrontend(model *Model) bool {
	if c.Frontend != "" {
		spec, err := frontend.Parse(c.Frontend)
		return err == nil && spec.Name != frontend.Waveform
	}
	info, _ := metadata.Read(model.file.Data) // opening the model tells the user of an error
	return len(info.Inputs) == 1 && info.Inputs[0].Frontend != ""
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
