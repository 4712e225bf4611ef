// Package recipe decides how a network trains. A [Run] is the state of one Fit, and an [Online] that of training a
// batch at a time. Both leave each decision to a [Recipe]: [Default], which needs no tuning by the user, or [Plain],
// which applies a named optimizer by the book.
package recipe

import (
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/optimizer"
)

// Recipe is the decisions of a way to train.
type Recipe interface {
	// SparesSamples reports whether data of these classes can do without some samples, for a validation split that the
	// user has not asked for.
	SparesSamples(classes task.Histogram) bool
	// Plan decides what a run that has its data will do: its class weights, whether it protects absent classes, and
	// whether the linear probe is all its training. It changes no weight.
	Plan(run *Run) error
	// Prepare does all that comes before the first epoch, and leaves a program that trains. A run that goes on from
	// a checkpoint does it again, so all must follow from the data and the settings, or be in the checkpoint.
	Prepare(control loop.Control, run *Run) error
	// Score is a validation sample's term in the sum by which the best weights are picked. Lower is better.
	Score(run *Run, outcome feed.Outcome) float64
	// Tolerance is the margin within which later weights count as no worse than the best so far.
	Tolerance(run *Run, validation feed.Scores) float64
	// Patience is the default number of epochs without a better score that end a run, or zero for no limit.
	Patience(run *Run) int
	// MaxHalvings bounds how often the learning rate is halved to get over values that are not finite.
	MaxHalvings() int

	// StartOnline makes sure of a program that trains on batches like the given one. centres is nil, or has those of
	// the checkpoint that training goes on from.
	StartOnline(n *network.Network, batch feed.Subset, centres Centres) error
	// Refresh brings the optimizer up to date before each step of online training but the first.
	Refresh(n *network.Network) error
	// OnlineStep returns the batch to train on for a loader's samples, and the factor on the learning rate.
	OnlineStep(n *network.Network, l *feed.Loader) (exec.Batch, float64)
	// ReplaySamples is the size of the replay buffer that a variant needs, or zero.
	ReplaySamples(v *modelfile.Variant) int

	// Usage predicts what training a variant will take.
	Usage(n *network.Network, v *modelfile.Variant, losses []train.Loss) (engine.Usage, error)
	// RestartsOnWrite reports whether the optimizer must start afresh when the user sets a weight.
	RestartsOnWrite() bool
}

// Centres has, by a bias's name, the mean input at which it trains.
type Centres map[string][]float32

// Switch turns a part of a recipe on or off. Its zero value leaves that to the recipe.
type Switch string

// The positions of a switch.
const (
	On  Switch = "on"
	Off Switch = "off"
)

func (s Switch) or(byDefault bool) bool { return s == On || s == "" && byDefault }

// Options is the user's settings, with their defaults filled in.
type Options struct {
	Seed         uint64
	Epochs       int
	LearningRate float64
	Schedule     optimizer.Schedule
	// Patience, if positive, overrides the recipe's.
	Patience  int
	Selection params.Selection

	Augment, Balance, Protect Switch
	// ClassWeights, if not nil, takes the place of Balance.
	ClassWeights []float64
	// ValidationSplit is the fraction of the samples to hold out.
	ValidationSplit float64
	NoShuffle       bool
	// Open marks the settings that the user has left to their defaults, which the recipe may adapt to the data.
	Open struct{ Epochs, LearningRate, ValidationSplit bool }
}
