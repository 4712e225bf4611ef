package recipe

import (
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/quant"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir/train"
)

// Plain is the recipe of a named optimizer. It adds nothing that the user has not asked for, keeps the epoch with the
// lowest validation loss, and stops at a value that is not finite.
type Plain struct{}

// SparesSamples implements [Recipe].
func (Plain) SparesSamples(task.Histogram) bool { return true }

// Plan implements [Recipe].
func (Plain) Plan(run *Run) error {
	run.planProtection(false)
	return run.planClassWeights(false)
}

// Prepare implements [Recipe]. A program that trains already is kept, and with it the optimizer's moments.
func (Plain) Prepare(control loop.Control, run *Run) error {
	n := run.network
	var err error
	switch {
	case run.protects:
		err = n.PrepareTraining(control, run.calibration)
	case !run.train.Loader.Variant.Quantized: // the one program can then score the model too
		err = ensureTraining(control, n, run.calibration)
	}
	if err != nil {
		return err
	}
	if err := run.scoreBefore(control); err != nil {
		return err
	}
	run.noteProtection()
	run.addSyntheticSamples()
	if err := run.labelSyntheticSamples(control); err != nil {
		return err
	}
	if err := ensureTraining(control, n, run.calibration); err != nil {
		return err
	}
	n.CalibrateOn(run.calibration)
	if run.options.Augment == On {
		if err := run.augment(); err != nil {
			return err
		}
	}
	if run.validates() {
		if err := run.snapshotBestWeights(); err != nil {
			return err
		}
	}
	if err := run.startCaches(); err != nil {
		return err
	}
	return run.scoreStart(control, false)
}

// ensureTraining compiles a program that trains on samples like the given ones, unless there is one.
func ensureTraining(control loop.Control, n *network.Network, samples feed.Subset) error {
	if n.Engine.Trains(samples.Loader) {
		return nil
	}
	if err := n.PrepareTraining(control, samples); err != nil {
		return err
	}
	return n.StartTraining(samples, nil)
}

// Score implements [Recipe].
func (Plain) Score(_ *Run, outcome feed.Outcome) float64 { return outcome.Loss }

// Tolerance implements [Recipe].
func (Plain) Tolerance(*Run, feed.Scores) float64 { return 0 }

// Patience implements [Recipe].
func (Plain) Patience(*Run) int { return 0 }

// MaxHalvings implements [Recipe].
func (Plain) MaxHalvings() int { return 0 }

// StartOnline implements [Recipe].
func (Plain) StartOnline(n *network.Network, batch feed.Subset, _ Centres) error {
	return ensureTraining(loop.Control{}, n, batch)
}

// Refresh implements [Recipe].
func (Plain) Refresh(*network.Network) error { return nil }

// OnlineStep implements [Recipe].
func (Plain) OnlineStep(_ *network.Network, l *feed.Loader) (exec.Batch, float64) { return l, 1 }

// ReplaySamples implements [Recipe]. They are kept only to calibrate a quantized model on.
func (Plain) ReplaySamples(v *modelfile.Variant) int {
	if quant.NeedsSamples(v) {
		return quant.CalibrationSamples
	}
	return 0
}

// Usage implements [Recipe].
func (Plain) Usage(n *network.Network, v *modelfile.Variant, losses []train.Loss) (engine.Usage, error) {
	return n.Usage(v, losses, nil)
}

// RestartsOnWrite implements [Recipe].
func (Plain) RestartsOnWrite() bool { return false }
