package engine

import (
	"errors"
	"fmt"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/params"
)

// DivergedError says that a loss or a gradient was not finite, although the data was. No weight has taken it in.
type DivergedError struct {
	// What names the tensor, and Step counts from 1.
	What string
	Step int
}

func (e *DivergedError) Error() string {
	return fmt.Sprintf("%s at step %d: lower the learning rate, or check the range of the data", e.What, e.Step)
}

// Step updates the weights once. batch is the loader's own, or starts with its samples. The loader then has their
// outcomes. Step allocates nothing unless it fails.
func (e *Engine) Step(l *feed.Loader, batch exec.Batch, learningRate float64) error {
	t := e.training
	program, err := e.TrainingProgram()
	if err != nil {
		return err
	}
	loss, err := program.Run(batch, exec.Gradients)
	if err != nil {
		return err
	}
	if !params.Finite(loss) {
		return diverged(l, fmt.Sprint(l.LossName(), " is ", loss), e.steps+1)
	}
	if err := e.ReleaseInference(); err != nil { // it is about to be out of date
		return err
	}
	factor := e.ReductionFactor(batch.Len())
	if t.clip != nil {
		if err := t.program.executor.ScanGradients(t.clip); err != nil {
			return err
		}
		factor = t.clip.Factor(factor)
	}
	e.steps++
	t.optimizerSteps++
	t.optimizer.Begin(t.optimizerSteps, learningRate, factor)
	e.weights.Updated()
	err = t.program.executor.Update(t.optimizer)
	if gradient, ok := errors.AsType[*exec.GradientError](err); ok {
		return diverged(l, gradient.Error(), e.steps)
	}
	return err
}

// diverged returns the error for a value that is not finite. It blames the loader's batch if it can.
func diverged(l *feed.Loader, what string, step int) error {
	if err := l.ValidateBatch(); err != nil {
		return err
	}
	return &DivergedError{What: what, Step: step}
}
