// Package feed binds data to a model's tensors, and loads it a batch at a time. It knows no task: what a target
// means, and how an output is scored, comes in a [Target].
package feed

import (
	"fmt"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir/train"
)

// Reader is the part of a data set that a loader needs.
type Reader interface {
	Read(field, sample int, dst []float32) error
}

// Loader is a data loader: it reads the inputs and targets of one variant of a model. With the samples of a batch
// selected, it is an exec.Batch.
type Loader struct {
	Variant *modelfile.Variant
	// Targets has an entry for each output, and Losses their losses. Both are nil if only outputs are wanted.
	Targets []Target
	Losses  []train.Loss
	// Sampling is what training adds to the samples.
	Sampling Sampling
	// Outputs, if not nil, takes each output's values for the batch, one sample after another.
	Outputs [][]float32

	data   Reader
	inputs []Source
	// names says where a sample came from. It may be nil.
	names     dataset.Named
	batchSize int
	// keyed says that the samples never change, so that their numbers can be the keys of a cache.
	keyed bool

	// The batch is the samples in order, or if that is nil the count from first on.
	order        []int32
	first, count int
	outcomes     []Outcome
	// scorers is nil outside an evaluation, in which it has an entry for each output.
	scorers []Scorer
}

// Outcome is what a model made of one sample.
type Outcome struct {
	Sample int
	Loss   float64
	// Wanted and Predicted are NoClass unless the model has one output, whose metric gives them.
	Wanted, Predicted int
}

// NoClass stands where there is no class.
const NoClass = -1

// Fork returns a loader of the same data, with a batch and metrics of its own, and with no Sampling.
func (l *Loader) Fork() *Loader {
	fork := l.InputsOnly()
	fork.Sampling = Sampling{}
	fork.keyed = l.keyed
	fork.Losses = l.Losses
	fork.Targets = slices.Clone(l.Targets)
	for i, target := range l.Targets {
		if target.Metric != nil {
			fork.Targets[i].Metric = target.Metric.Fork()
		}
	}
	return fork
}

// InputsOnly returns a loader of the same inputs, with a batch of its own and no targets.
func (l *Loader) InputsOnly() *Loader {
	return &Loader{
		Variant: l.Variant, Sampling: l.Sampling,
		data: l.data, inputs: l.inputs, names: l.names, batchSize: l.batchSize,
	}
}

// BatchSize is the most samples in a batch of a [Subset].
func (l *Loader) BatchSize() int { return l.batchSize }

// InputSource returns where an input comes from.
func (l *Loader) InputSource(input int) Source { return l.inputs[input] }

// KeepOutputs makes room in Outputs for that many samples.
func (l *Loader) KeepOutputs(samples int) {
	l.Outputs = make([][]float32, len(l.Variant.Outputs))
	for i := range l.Outputs {
		l.Outputs[i] = make([]float32, samples*l.Variant.OutputShape(i).Size())
	}
}

// LossName names the loss by the outputs that have one, for a message.
func (l *Loader) LossName() string {
	var names []string
	for i, loss := range l.Losses {
		if loss != "" {
			names = append(names, l.Variant.Out[i].Name)
		}
	}
	if len(names) == 1 {
		return fmt.Sprintf("the loss of output %q", names[0])
	}
	return fmt.Sprintf("the loss of outputs %q", names)
}

// selectBatch selects count samples from first on: of an order, or of the data's own if that is nil.
func (l *Loader) selectBatch(order []int32, first, count int) {
	l.order = nil
	if order != nil {
		l.order = order[first:]
	}
	l.first = first
	l.count = count
	l.outcomes = slices.Grow(l.outcomes[:0], count)[:count]
}

// Sample returns the number in the data of the batch's i-th sample.
func (l *Loader) Sample(i int) int {
	if l.order != nil {
		return int(l.order[i])
	}
	return l.first + i
}

// Outcomes has what the last run with a loss made of the batch's samples.
func (l *Loader) Outcomes() []Outcome { return l.outcomes }

// BatchLoss returns the sum of the losses of the batch's real samples in the last run, and their number.
func (l *Loader) BatchLoss() (total float64, samples int) {
	for _, outcome := range l.outcomes {
		if !l.Sampling.IsSynthetic(outcome.Sample) {
			total += outcome.Loss
			samples++
		}
	}
	return total, samples
}

// Len implements exec.Batch.
func (l *Loader) Len() int { return l.count }

// Key implements exec.Batch.
func (l *Loader) Key(i int) int {
	if !l.keyed {
		return -1
	}
	return l.Sample(i)
}

// Input implements exec.Batch.
func (l *Loader) Input(i, input int, dst []float32) error {
	return l.read(l.inputs[input], l.Sample(i), dst)
}

// Target implements exec.Batch.
func (l *Loader) Target(i, output int, dst []float32) error {
	return l.ReadTarget(l.Sample(i), output, dst)
}

// ReadTarget fills dst with a sample's target for an output, as its loss takes it.
func (l *Loader) ReadTarget(sample, output int, dst []float32) error {
	if l.Sampling.IsSynthetic(sample) {
		copy(dst, l.Sampling.Synthetic.SoftLabel(sample))
		return nil
	}
	target := &l.Targets[output]
	if target.Encoder == nil {
		return l.read(target.Source, sample, dst)
	}
	if err := l.read(target.Source, sample, dst[:target.Encoder.FieldSize(len(dst))]); err != nil {
		return err
	}
	if err := target.Encoder.Encode(dst); err != nil {
		return fmt.Errorf("%s: %w", Place(l.names, target.Name, sample), err)
	}
	return nil
}

// read is the one way by which a field's values reach the model, so that a transform sees inputs and targets alike.
func (l *Loader) read(source Source, sample int, dst []float32) error {
	from := l.data
	switch {
	case l.Sampling.IsSynthetic(sample):
		from = l.Sampling.Synthetic
	case l.Sampling.Transform != nil:
		from = l.Sampling.Transform
	}
	if err := from.Read(source.Field, sample, dst); err != nil {
		return err
	}
	source.convert(dst)
	return nil
}

// Output implements exec.Batch.
func (l *Loader) Output(i, output int, values, target []float32) error {
	if l.Outputs != nil {
		copy(l.Outputs[output][i*len(values):], values)
	}
	if target == nil || l.Sampling.IsSynthetic(l.Sample(i)) {
		return nil
	}
	if l.scorers != nil && l.scorers[output] != nil {
		l.scorers[output].Add(l.Sample(i), values, target)
	}
	if l.Targets[output].Metric == nil {
		return nil
	}
	wanted, predicted := l.Targets[output].Metric.Add(values, target)
	if len(l.Targets) == 1 {
		l.outcomes[i].Wanted, l.outcomes[i].Predicted = wanted, predicted
	}
	return nil
}

// Weight implements exec.WeightedBatch.
func (l *Loader) Weight(i int) float32 { return l.Sampling.WeightOf(l.Sample(i)) }

// RecordLoss implements exec.WeightedBatch.
func (l *Loader) RecordLoss(i int, loss float32) {
	l.outcomes[i] = Outcome{Sample: l.Sample(i), Loss: float64(loss), Wanted: NoClass, Predicted: NoClass}
}

// Place says where a sample of a field came from, for an error. names may be nil.
func Place(names dataset.Named, field string, sample int) string {
	if names != nil {
		return names.Name(sample)
	}
	return fmt.Sprintf("%s, sample %d", field, sample)
}
