package hone

import (
	"fmt"

	"github.com/hone/hone/internal/frontend"
	"github.com/hone/hone/internal/setting"
)

// Frontends lists the choices for Config.Frontend.
func Frontends() []string { return frontend.Names() }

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
