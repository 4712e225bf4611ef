package hone

import (
	"cmp"
	"math"
	"time"

	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/recipe"
)

// History is what Fit did.
type History struct {
	// Epochs may be fewer than configured: Fit stops early, and a run that is only a linear probe has one.
	Epochs []Epoch
	// Kept is the number of the epoch whose weights the trainer has: the best by validation, or without that the last.
	// It is zero if AutoOptimizer's epochs did not beat what they started from, which is the linear probe's head where
	// there is one.
	Kept int
	// Before scores the model on the validation data before training; a new head then gives each class the same score,
	// and an extended one answers with its old classes only.
	// Saved scores it as Save writes it: with the kept weights, rounded where the file has them quantized.
	Before, Saved Metrics
	// Outcomes has the saved model's result for each validation sample.
	Outcomes []Outcome `json:"-"`
	// Objectives has the task and the loss that were chosen for each output.
	Objectives []Objective `json:"-"`
	// Reverted says that AutoOptimizer's result was worse than the weights which Fit started from, and that the trainer
	// has those again. Kept is then zero.
	Reverted bool `json:"-"`
	// Unchanged says that Fit did nothing, as the model is already the result of the run in Config.Checkpoint.
	Unchanged bool `json:"-"`
	// Absent describes the classes that the model knows, and that the data lacks.
	Absent Absent `json:"-"`
}

// Absent describes the classes of which the training data has no samples, or too few to keep them by.
type Absent struct {
	Classes int
	// Validated says that the validation data has samples of them all, so that its scores speak for them too.
	Validated bool
	// Lost is the accuracy that they have lost, if Estimated. It comes from made-up samples, and is rough.
	Lost      float64
	Estimated bool
}

// Unchecked reports whether there are classes of which validation says nothing.
func (a Absent) Unchecked() bool { return a.Classes > 0 && !a.Validated }

// Improved reports whether the saved model is better on the validation data: its loss is at least 1% lower at no cost
// in accuracy, or its accuracy at least five points higher. For yes or no, positives and negatives count alike.
// It is false while any class is [Absent.Unchecked], as the gain may be at its cost.
func (h History) Improved() bool {
	if h.Absent.Unchecked() {
		return false
	}
	gain := h.Saved.merit() - h.Before.merit()
	lossFell := h.Saved.Loss < h.Before.Loss-0.01*math.Abs(h.Before.Loss)
	return lossFell && gain >= 0 || gain >= 0.05
}

// Objective is what an output trains for. It is zero for one that has no target.
type Objective struct {
	Task Task
	// Loss is "custom" for Config.CustomLoss.
	Loss Loss
}

// Epoch is one pass over the training data.
type Epoch struct {
	// Number counts from 1.
	Number int
	// Train scores each sample before its step's update.
	Train Metrics
	// Validation is taken after the epoch. It has no samples if there is no validation data.
	Validation Metrics
	// StepTime is the mean time of a step, reading the data included.
	StepTime time.Duration
}

// Progress is where Fit stands.
type Progress struct {
	// Epoch and Step count from 1. Step is within the epoch, and Steps is the number of batches in an epoch.
	Epoch, Epochs, Step, Steps int
	// Loss is the mean of the epoch so far.
	Loss float64
	// Finished is set in one more call for each epoch, once it is validated.
	Finished *Epoch
}

// Metrics scores a model on some samples.
type Metrics struct {
	Samples int
	// Loss is the mean over the samples.
	Loss float64
	// Accuracy applies if Classifies. It is the fraction of the rows whose best class is the target's, or under
	// BCE of the labels that fall on the target's side of one half. Several outputs give their mean.
	Accuracy   float64
	Classifies bool
	// Binary is zero unless the model has one output that says yes or no, as a wake word's does. An epoch's training
	// scores lack it.
	Binary BinaryMetrics `json:",omitzero"`
	// Detection is nil unless the task is [ObjectDetection]. An epoch's training scores lack it.
	Detection *DetectionMetrics `json:",omitzero"`
	// Segmentation is nil unless the task is [Segment]. An epoch's training scores lack it.
	Segmentation *SegmentationMetrics `json:",omitzero"`

	// ownMerit is the figure by which a task that has no accuracy compares models.
	ownMerit float64
}

// merit is the accuracy by which two models compare. For yes or no, both kinds of sample count alike.
func (m Metrics) merit() float64 {
	b := m.Binary
	if !b.HasBoth() {
		return cmp.Or(m.ownMerit, m.Accuracy)
	}
	return (b.Recall + 1 - float64(b.FalseAlarms)/float64(b.Negatives)) / 2
}

// BinaryMetrics scores a model that says yes or no.
type BinaryMetrics struct {
	// Positives and Negatives count the samples by their right answers.
	Positives, Negatives int
	// Decisions are those at the usual threshold: a probability of one half.
	Decisions
	// AUC is the area under the ROC curve. Threshold is a suggestion, which makes the rate of misses plus ten times
	// that of false alarms least, and AtThreshold is what it would give. All three need [BinaryMetrics.HasBoth].
	AUC, Threshold float64
	AtThreshold    Decisions
	// NegativeHours is the length of the negative recordings that last at least 10 seconds.
	NegativeHours float64
}

// HasBoth reports whether there were positive and negative samples.
func (b BinaryMetrics) HasBoth() bool { return b.Positives > 0 && b.Negatives > 0 }

// Decisions scores a model that says yes to the samples above a threshold. A fraction of no samples is zero.
type Decisions struct {
	// Precision is the fraction of those samples that are positive, and Recall that of the positives among them.
	Precision, Recall float64
	// FalseAlarms counts the negatives among them.
	FalseAlarms int
	// FalseAlarmsPerHour is over the NegativeHours. Neighbouring windows of a recording make one false alarm.
	FalseAlarmsPerHour float64
}

// Outcome is what a model made of one sample.
type Outcome struct {
	// Sample is its number in its data set.
	Sample int
	Loss   float64
	// Wanted and Predicted are NoClass unless the model gives one class for a sample. A single sigmoid gives 0 or 1.
	Wanted, Predicted int
}

// NoClass stands in an [Outcome] where there is no class.
const NoClass = feed.NoClass

// Usage is how training will use memory.
type Usage struct {
	// Peak is the predicted peak resident memory in bytes, caches aside. Limit is zero if there is none.
	Peak, Limit int64
	Strategy
}

// Strategy is the compiler's choices that trade time against memory. They change results only by rounding.
type Strategy struct {
	// MicroBatch is the most samples that go through the model together, and Arenas the number of micro-batches under
	// way at once. Shards is the number of parts of a batch that sum their gradients apart.
	MicroBatch, Arenas, Shards int
	// Lean says that only low-memory algorithms are used.
	Lean bool
	// Segments is about the number of gradient-checkpoint segments, which are computed twice to save memory, or zero.
	Segments int
}

func usageOf(u engine.Usage) Usage {
	s := u.Strategy
	return Usage{Peak: u.Peak, Limit: u.Limit, Strategy: Strategy{
		MicroBatch: s.MicroBatch, Arenas: s.Arenas, Shards: s.Shards, Lean: s.LowMemory, Segments: s.CheckpointSegments,
	}}
}

func historyOf(p recipe.Position, result recipe.Result, unchanged bool, model *modelfile.Model) History {
	h := History{Kept: p.Best.Epoch, Unchanged: unchanged}
	h.Before, h.Saved = metricsOf(p.Before, model), metricsOf(p.Saved, model)
	h.Reverted = result.Reverted
	h.Absent = Absent{Classes: result.Absence.Classes, Validated: result.Absence.Validated}
	if lost := result.Absence.Lost; lost != nil {
		h.Absent.Lost = *lost
		h.Absent.Estimated = true
	}
	h.Objectives = objectivesOf(result.Targets)
	for i := range p.Epochs {
		h.Epochs = append(h.Epochs, epochOf(p, i+1, model))
	}
	for _, outcome := range result.Outcomes {
		h.Outcomes = append(h.Outcomes, Outcome(outcome))
	}
	return h
}

func objectivesOf(targets []feed.Target) (objectives []Objective) {
	for _, target := range targets {
		objectives = append(objectives, Objective{Task: Task(target.Task), Loss: Loss(target.Loss)})
	}
	return objectives
}

func epochOf(p recipe.Position, number int, model *modelfile.Model) Epoch {
	e := p.Epochs[number-1]
	return Epoch{
		Number: number, Train: metricsOf(e.Train, model), Validation: metricsOf(e.Validation, model), StepTime: e.StepTime,
	}
}

func metricsOf(s feed.Scores, model *modelfile.Model) Metrics {
	accuracy, classifies := s.Metrics[feed.Accuracy]
	return Metrics{
		Samples: s.Samples, Loss: s.Loss, Accuracy: accuracy, Classifies: classifies, Binary: binaryOf(s),
		Detection:    detectionOf(s, model),
		Segmentation: segmentationOf(s),
		ownMerit:     s.Metrics[feed.Merit],
	}
}

func binaryOf(s feed.Scores) BinaryMetrics {
	m := s.Metrics
	ratio := func(part, whole float64) float64 { return part / cmp.Or(whole, 1) }
	decisions := func(found, falseAlarms, wakes float64) Decisions {
		return Decisions{
			Precision: ratio(found, found+falseAlarms), Recall: ratio(found, m[feed.Positives]),
			FalseAlarms: int(falseAlarms), FalseAlarmsPerHour: ratio(wakes, m[feed.Hours]),
		}
	}
	return BinaryMetrics{
		Positives: int(m[feed.Positives]), Negatives: int(m[feed.Negatives]),
		Decisions: decisions(m[feed.Found], m[feed.FalseAlarms], m[feed.Wakes]),
		AUC:       m[feed.AUC], Threshold: m[feed.Threshold], NegativeHours: m[feed.Hours],
		AtThreshold: decisions(m[feed.FoundAtThreshold], m[feed.FalseAlarmsAtThreshold], m[feed.WakesAtThreshold]),
	}
}
