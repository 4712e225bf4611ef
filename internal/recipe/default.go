package recipe

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/optimizer"
)

// Default is the recipe that needs no tuning. It fits the head by a linear probe, then runs Adam with each weight's
// step scaled to its layer.
type Default struct{}

// NewOptimizer returns the optimizer that [Default] must be run with.
func NewOptimizer(isa *simd.ISA, weightDecay float64) optimizer.Optimizer {
	return optimizer.ScaledAdam(isa, optimizer.AdamConstants{Beta1: beta1, Beta2: beta2}, weightDecay)
}

// Plan implements [Recipe].
func (Default) Plan(run *Run) error {
	protects := !run.network.Weights.Imported() // such weights come from a fleet, which has the absent classes' data
	run.planProtection(protects)
	run.planHeadOnly(protects)
	run.planTunedEpochs()
	return run.planClassWeights(true)
}

// Prepare implements [Recipe].
func (Default) Prepare(control loop.Control, run *Run) error {
	n := run.network
	if err := n.Engine.Stop(); err != nil {
		return err
	}
	run.addSyntheticSamples()
	if err := run.cacheFeatures(control); err != nil {
		return err
	}
	if err := n.PrepareTraining(control, run.calibration); err != nil {
		return err
	}
	if err := run.scoreBefore(control); err != nil {
		return err
	}
	run.keepBaseline()
	if err := run.labelSyntheticSamples(control); err != nil {
		return err
	}
	multiplier, err := run.fitHead(control)
	if err != nil {
		return err
	}
	if run.headOnly {
		run.stopRehearsal() // it has served the probe, and no step follows
	}
	stepMultiplier := cmp.Or(multiplier, 1) * run.shallowFactor() * run.tunedRateFactor()
	if err := startScaled(control, n, run.calibration, wholeData, run.centres, stepMultiplier); err != nil {
		return err
	}
	n.CalibrateOn(run.calibration)
	if err := run.augmentUnlessCached(control); err != nil {
		return err
	}
	// The best weights are also those to go back to, so there are some even without validation data.
	if err := run.snapshotBestWeights(); err != nil {
		return err
	}
	if err := run.shortenSteps(control, multiplier != notProbed); err != nil {
		return err
	}
	run.lengthen(multiplier)
	if err := run.startCaches(); err != nil {
		return err
	}
	return run.scoreStart(control, run.validates() && !run.headOnly)
}

// Score implements [Recipe]. For a class it is (1 - p)², where p is the probability given to the right one. That is
// bounded, unlike the loss, so a few mislabelled samples have no great hold on it.
func (Default) Score(run *Run, outcome feed.Outcome) float64 {
	if outcome.Wanted == feed.NoClass {
		return outcome.Loss
	}
	weight := 1.0
	if run.classWeights != nil {
		weight = float64(run.classWeights[outcome.Wanted])
	}
	shortfall := 1 - math.Exp(-outcome.Loss)
	return weight * shortfall * shortfall
}

// Tolerance implements [Recipe]. It is what chance makes of a difference in a classifier's score, or in a
// task's merit. Within it, the later weights are the better choice, as the falling learning rate has settled them
// further.
func (Default) Tolerance(run *Run, validation feed.Scores) float64 {
	if _, hasMerit := validation.Metrics[feed.Merit]; hasMerit {
		return meritNoise * math.Sqrt(float64(run.validation.Count))
	}
	if run.histogram.Empty() {
		return 0
	}
	return scoreNoise * math.Sqrt(float64(run.validation.Count))
}

// Patience implements [Recipe].
func (Default) Patience(run *Run) int {
	if _, tuned := run.tuning(); tuned {
		return 0
	}
	return max(minPatience, run.Epochs()/patienceParts)
}

// MaxHalvings implements [Recipe].
func (Default) MaxHalvings() int { return maxHalvings }

// StartOnline implements [Recipe].
func (Default) StartOnline(n *network.Network, batch feed.Subset, centres Centres) error {
	return startScaled(loop.Control{}, n, batch, dataSoFar, centres, notProbed)
}

// Refresh implements [Recipe]. It measures the step scales again, on the replay buffer, at steps 2, 4, 8 and so on.
func (Default) Refresh(n *network.Network) error {
	step := n.Engine.Training().OptimizerSteps() + 1
	if bits.OnesCount(uint(step)) > 1 || n.Replay().Len() == 0 {
		return nil
	}
	scaling, err := measureLayers(loop.Control{}, n, n.Replay().Samples(), dataSoFar)
	if err != nil {
		return err
	}
	setStepScales(n, scaling, notProbed)
	return nil
}

// OnlineStep implements [Recipe]. It fills the batch up from the replay buffer.
func (Default) OnlineStep(n *network.Network, l *feed.Loader) (exec.Batch, float64) {
	return n.Replay().Fill(l), onlineFactor
}

// ReplaySamples implements [Recipe].
func (Default) ReplaySamples(*modelfile.Variant) int { return replaySamples }

// Usage implements [Recipe].
func (Default) Usage(n *network.Network, v *modelfile.Variant, losses []train.Loss) (engine.Usage, error) {
	scaling := newScaling(v.Graph.Graph, n.Weights.Trainable(v), wholeData)
	scaling.zeroCentres()
	return n.Usage(v, losses, scaling)
}

// RestartsOnWrite implements [Recipe]. The step scales and the centres were measured with the old values.
func (Default) RestartsOnWrite() bool { return true }
