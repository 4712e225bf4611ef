package recipe

import (
	"math"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
)

// While the replay buffer lacks classes that the model knows, online training takes no gradient steps. It teaches the
// head the buffer's samples as a lesson, as a Fit on them would.

// Protected is the state of such training.
type Protected struct {
	// Earlier has the stored statistics of the samples from before those in the replay buffer. It is nil if there are
	// none, and new classes are imprinted.
	Earlier []byte
	// Untrained, if not nil, marks the classes that had learned nothing when it started.
	Untrained []bool
}

// Protected returns nil unless online training is protecting classes.
func (o *Online) Protected() *Protected { return o.protected }

// newProtected returns the state in which to start on a loader's samples, or nil if no class can be protected. A model
// with neither statistics nor new classes is more likely being taught all anew.
func (o *Online) newProtected(l *feed.Loader) *Protected {
	n, selection := o.network, o.options.Selection
	_, isDefault := o.recipe.(Default)
	wanted := isDefault && o.options.Protect.or(!n.Weights.Imported()) && selection.HasHead()
	if _, solvable := solvableHead(l); !wanted || !solvable || l.Targets[0].ClassOf == nil {
		return nil
	}
	p := &Protected{Earlier: n.StoredStatistics(), Untrained: n.UntrainedClasses()}
	if p.Earlier == nil && p.Untrained == nil {
		return nil
	}
	return p
}

// histogramOf returns the classes of some samples, which are like a loader's.
func histogramOf(samples feed.Subset, like *feed.Loader) (task.Histogram, error) {
	target := like.Targets[0]
	h := task.Histogram{Counts: make([]int, target.Classes)}
	values := make([]float32, target.Size)
	for i := range samples.Count {
		if err := samples.Loader.ReadTarget(int(samples.Sample(i)), 0, values); err != nil {
			return h, err
		}
		class := target.ClassOf(values)
		h.Classes = append(h.Classes, int32(class))
		h.Counts[class]++
	}
	return h, nil
}

// needsProtection reports whether any class is scarce among the replay buffer's samples and a loader's.
func (o *Online) needsProtection(l *feed.Loader) (bool, error) {
	n := o.network
	if _, solvable := solvableHead(l); o.protected == nil || !solvable || l.Targets[0].ClassOf == nil {
		return false, nil
	}
	if weightsWereSet := o.protected.Earlier != nil && n.StoredStatistics() == nil; weightsWereSet {
		return false, nil
	}
	seen, err := histogramOf(l.First(l.Len()), l)
	if err != nil {
		return false, err
	}
	if replay := n.Replay(); replay != nil && replay.Suits(l) {
		held, err := histogramOf(replay.Samples(), l)
		if err != nil {
			return false, err
		}
		for class, count := range held.Counts {
			seen.Counts[class] += count
		}
	}
	earlier, err := n.DecodeStatistics(o.protected.Earlier)
	if err != nil {
		return false, err
	}
	// A new class whose samples have left the buffer for the statistics needs protection like any other.
	for class, wasUntrained := range o.protected.Untrained {
		seen.Untrained = append(seen.Untrained, wasUntrained && (earlier == nil || earlier.Count(class) == 0))
	}
	return scarceClasses(seen, earlier, l.Variant.IsOneSigmoid(0)) != nil, nil
}

// startProtected compiles a program that only scores the batches.
func (o *Online) startProtected(batch feed.Subset) error {
	o.network.Quant.SetWidenOnly(true)
	if o.attempts == 0 {
		o.network.Note("protecting the classes that have no samples yet: only the head learns until they do. "+
			"If they are not needed, %v learns more", setting.Config("Protect", string(Off)))
	}
	return ensureTraining(loop.Control{}, o.network, batch)
}

// protectedStep is [Online.Step] while classes are protected.
func (o *Online) protectedStep(l *feed.Loader) (float64, error) {
	n, replay := o.network, o.network.Replay()
	if err := l.ValidateBatch(); err != nil {
		return 0, err
	}
	program, err := n.Engine.TrainingProgram()
	if err != nil {
		return 0, err
	}
	loss, err := program.Run(l, exec.MeanLoss)
	if err != nil {
		return 0, err
	}
	before, err := histogramOf(replay.Samples(), l)
	if err != nil {
		return 0, err
	}
	// The statistics take over the samples of a full buffer, so that none is lost.
	if isFull := replay.Room() < l.Len() && replay.Len() > 0; isFull && o.protected.Earlier != nil {
		if err := o.teach(l, before); err != nil {
			return 0, err
		}
		o.protected.Earlier = n.StoredStatistics()
		replay.Clear()
		clear(before.Counts)
	}
	if err := replay.Offer(l); err != nil {
		return 0, err
	}
	n.Engine.CountStep()
	after, err := histogramOf(replay.Samples(), l)
	if err != nil || !hasGrown(before.Counts, after.Counts) {
		return loss, err
	}
	return loss, o.teach(l, after)
}

// hasGrown reports whether any count has passed a power of lessonGrowth. So each sample goes through the backbone only
// a few times, and the head lags by few of any class.
func hasGrown(before, after []int) bool {
	power := func(count int) float64 { return math.Floor(math.Log(float64(count)) / math.Log(lessonGrowth)) }
	for class, count := range after {
		if power(count) > power(before[class]) {
			return true
		}
	}
	return false
}

// teach gives the head the samples of the replay buffer, which have those classes.
func (o *Online) teach(like *feed.Loader, held task.Histogram) error {
	n, samples := o.network, o.network.Replay().Samples().Fork()
	head, _ := solvableHead(like)
	l := &lesson{
		network: n, head: head, samples: samples, untrained: o.protected.Untrained,
		classOf: func(sample int32) int { return int(held.Classes[sample]) },
	}
	earlier, err := n.DecodeStatistics(o.protected.Earlier)
	if err != nil {
		return err
	}
	if earlier != nil {
		l.untrained = n.UntrainedClasses()
		return l.solve(loop.Control{}, earlier)
	}
	made := newRehearsal(n.Replay(), like.Variant.InputShape, samples, samples.Count, maxSynthetic/2, o.options.Seed)
	samples.Loader.Sampling.Synthetic = made
	_, err = l.imprint(loop.Control{}, samples.Loader.Listed(made.numbers))
	return err
}
