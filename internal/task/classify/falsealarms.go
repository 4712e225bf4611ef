package classify

import (
	"fmt"
	"math"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
)

// whyBothAreNeeded ends the refusal of data that has only one of a sigmoid's two classes.
func (t *Task) whyBothAreNeeded() string {
	const harm = "so the model would learn to give one answer to everything"
	if t.network.Statistics() == nil {
		return "and the model has no class statistics to stand in for them, " + harm
	}
	return harm + ". Only the default recipe, with its protection, can make up for them from the class statistics"
}

// refuseFalseAlarms returns the error for negative samples alone, with a threshold that would silence them.
func (t *Task) refuseFalseAlarms(control loop.Control, samples feed.Subset) error {
	samples.Loader = samples.Loader.InputsOnly()
	var highest float32
	err := t.network.EachOutput(control, samples, func(_ int, outputs [][]float32) error {
		highest = max(highest, outputs[0][0])
		return nil
	})
	if err != nil {
		return err
	}
	const steps = 1e4 // so that the figure is above the score as it is printed
	threshold := (math.Floor(float64(highest)*steps) + 1) / steps
	cure := fmt.Sprintf(", or have the application use a threshold of %g, which is above all of these", threshold)
	if threshold >= 1 {
		cure = ". No threshold would help, as some of these score as high as any can"
	}
	return fmt.Errorf("the data has no positive samples, %s. Add some%s", t.whyBothAreNeeded(), cure)
}
