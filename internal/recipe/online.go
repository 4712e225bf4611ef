package recipe

import (
	"slices"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir/train"
)

// Online is the state of online training: a batch at a time, at a constant learning rate.
type Online struct {
	recipe  Recipe
	options Options
	network *network.Network

	// variant and losses are what it was last started for. The variant is out of date once the head has changed.
	variant *modelfile.Variant
	losses  []train.Loss
	// running says that no Fit has come since.
	running bool
	backoff Backoff
	// attempts counts the steps, those that failed too.
	attempts int
	// protected is nil unless only the head learns, for the sake of classes that have no samples yet.
	protected *Protected
}

// NewOnline returns the state before any step.
func NewOnline(recipe Recipe, n *network.Network, options Options) *Online {
	return &Online{recipe: recipe, options: options, network: n}
}

// Running reports whether online training has started, and nothing has ended it.
func (o *Online) Running() bool { return o.running && o.network.Model.IsBase(o.variant) }

// Stop ends online training. The next step starts it again.
func (o *Online) Stop() { o.running = false }

// Losses has the loss of each output.
func (o *Online) Losses() []train.Loss { return o.losses }

// Backoff returns how far the learning rate has been lowered.
func (o *Online) Backoff() Backoff { return o.backoff }

// Attempts counts the steps, those that failed too. With the version of the weights, it tells each state apart.
func (o *Online) Attempts() int { return o.attempts }

// Prepare makes ready for a step on a loader's batch. It compiles if need be.
func (o *Online) Prepare(l *feed.Loader) error {
	compiled := o.Running() && o.network.Engine.Trains(l)
	if compiled && o.protected == nil {
		return o.recipe.Refresh(o.network)
	}
	if err := l.ValidateBatch(); err != nil {
		return err
	}
	if !o.Running() {
		o.protected = o.newProtected(l)
	}
	protects, err := o.needsProtection(l)
	if err != nil || protects && compiled {
		return err
	}
	if !protects {
		o.protected = nil
	}
	return o.start(l.First(l.Len()), nil)
}

// Reset ends online training, and takes the network back to its file's weights. It selects what trains in the state
// protected, which may be nil.
func (o *Online) Reset(protected *Protected) error {
	o.Stop()
	o.protected = protected
	if err := o.network.ResetWeights(); err != nil {
		return err
	}
	return o.network.Select(o.selection())
}

func (o *Online) selection() params.Selection {
	if o.protected != nil {
		return o.network.Weights.HeadSelection()
	}
	return o.options.Selection
}

// Resume starts online training as a checkpoint describes it, after [Online.Reset]. The loader has its losses,
// and no samples.
func (o *Online) Resume(l *feed.Loader, backoff Backoff, centres Centres) error {
	if err := o.start(l.First(0), centres); err != nil {
		return err
	}
	o.backoff = backoff
	return nil
}

func (o *Online) start(batch feed.Subset, centres Centres) error {
	n, loader := o.network, batch.Loader
	o.running = false
	if err := n.Select(o.selection()); err != nil {
		return err
	}
	err := o.ensureReplay(loader)
	switch {
	case err != nil:
	case o.protected != nil:
		err = o.startProtected(batch)
	default:
		err = o.recipe.StartOnline(n, batch, centres)
	}
	if err != nil {
		return err
	}
	if o.variant != loader.Variant {
		o.backoff = Backoff{}
	}
	o.variant = loader.Variant
	o.losses = slices.Clone(loader.Losses)
	o.running = true
	return nil
}

// ensureReplay keeps a replay buffer that suits a loader, and otherwise opens one if the recipe needs it.
func (o *Online) ensureReplay(l *feed.Loader) error {
	if replay := o.network.Replay(); replay != nil && replay.Suits(l) {
		return nil
	}
	if size := o.recipe.ReplaySamples(l.Variant); size > 0 {
		return o.network.OpenReplay(l, size)
	}
	return o.network.CloseReplay()
}

// Step trains on a loader's batch, after [Online.Prepare]. It returns the batch's mean loss from before the update.
func (o *Online) Step(l *feed.Loader) (float64, error) {
	n := o.network
	o.attempts++
	if o.protected != nil {
		return o.protectedStep(l)
	}
	batch, factor := o.recipe.OnlineStep(n, l)
	err := n.Engine.Step(l, batch, o.backoff.apply(factor*o.options.LearningRate))
	total, samples := l.BatchLoss()
	loss := total / float64(samples)
	if diverged := o.backoff.absorb(err, o.recipe, 1); diverged != nil {
		n.Note("%s at step %d: the learning rate is halved", diverged.What, diverged.Step)
		return loss, nil //nolint:nilerr // the back-off has dealt with it
	}
	if err != nil {
		return 0, err
	}
	if n.Engine.Steps()%recoverySteps == 0 {
		o.backoff.Halvings = max(o.backoff.Halvings-1, 0)
	}
	if replay := n.Replay(); replay != nil {
		return loss, replay.Offer(l)
	}
	return loss, nil
}
