package feed

import "github.com/hone/hone/ir/train"

// Source is a field of the data. One that holds a quantized tensor's stored integers has their scale and zero point.
type Source struct {
	Field            int
	scale, zeroPoint float32
	// recoding, if not nil, comes first.
	recoding *recoding
}

// Raw returns the same field, with its values taken as they are.
func (s Source) Raw() Source { return Source{Field: s.Field} }

// convert turns a sample as the data holds it into the model's values.
func (s Source) convert(values []float32) {
	if s.recoding != nil {
		s.recoding.apply(values)
	}
	s.dequantize(values)
}

// dequantize turns stored integers into real values. It is unrolled, as it sees all that a quantized model is given.
func (s Source) dequantize(values []float32) {
	if s.scale == 0 {
		return
	}
	for ; len(values) >= 4; values = values[4:] {
		values[0] = (values[0] - s.zeroPoint) * s.scale
		values[1] = (values[1] - s.zeroPoint) * s.scale
		values[2] = (values[2] - s.zeroPoint) * s.scale
		values[3] = (values[3] - s.zeroPoint) * s.scale
	}
	for i, x := range values {
		values[i] = (x - s.zeroPoint) * s.scale
	}
}

// Target is where an output's target comes from, and how the two are compared. A task fills it in.
// The zero value leaves the output out of the loss.
type Target struct {
	// Name names the field in messages.
	Name   string
	Source Source
	// Size is the number of values that the loss takes for a sample.
	Size int
	// Task names the task that has taken the output.
	Task string
	Loss train.Loss
	// Encoder is nil if the field holds those values as they are. Metric is nil if the loss is the only score.
	Encoder Encoder
	Metric  Metric
	// NewScorer, if not nil, starts a [Scorer] for each evaluation.
	NewScorer func() Scorer
	// ClassOf, if not nil, gives the one class of a sample from its encoded target. It is below Classes.
	ClassOf func(target []float32) int
	Classes int
	// Augment says that the default recipe augments images for this target.
	Augment bool
	// Tuning is zero unless the default recipe's own constants do not suit the task.
	Tuning Tuning
}

// Tuning is a task's own constants for the default recipe. Each applies only where the user has left that setting open.
// A run that has them takes no trial step, and does not stop early.
type Tuning struct {
	// A run has as many epochs as take Steps, from MinEpochs to MaxEpochs.
	Steps, MinEpochs, MaxEpochs int
	// RateFactor, if not zero, is the factor on the learning rate.
	RateFactor float32
}

// Encoder turns what the data holds for a sample, such as a class index, into what a loss takes, such as a one-hot
// row. Many goroutines use it at once.
type Encoder interface {
	// FieldSize is the number of values that the data holds for a target of that size. It is no more than that.
	FieldSize(targetSize int) int
	// Encode works in place. The target starts with the data's values.
	Encode(target []float32) error
}

// Metric scores an output over many samples, as accuracy does.
type Metric interface {
	// Name is the metric's key in [Scores], such as "accuracy".
	Name() string
	// Add counts one sample, and may be called by many goroutines at once. It returns the sample's true class and
	// the model's, or NoClass twice.
	Add(output, target []float32) (wanted, predicted int)
	// Value is the score of the samples so far.
	Value() float64
	// State returns the counts behind the value, for a checkpoint, and SetState replaces them by as many others.
	// Zeros start afresh.
	State() []int64
	SetState([]int64)
	// Fork returns a metric of the same kind that has counted nothing.
	Fork() Metric
}

// Accuracy is the name of the metric that counts right answers.
const Accuracy = "accuracy"

// Scores is how a model did on some samples.
type Scores struct {
	Samples int
	// Loss is the mean over the samples.
	Loss float64
	// Metrics has the value of each metric by name, as the mean over the outputs that have it.
	Metrics map[string]float64
}

// TakeScores sums up the samples since the last call, given the sum of their losses, and starts the metrics afresh.
func (l *Loader) TakeScores(samples int, totalLoss float64) Scores {
	scores := Scores{Samples: samples, Loss: totalLoss / float64(max(samples, 1)), Metrics: map[string]float64{}}
	outputs := map[string]int{}
	for _, target := range l.Targets {
		if metric := target.Metric; metric != nil {
			scores.Metrics[metric.Name()] += metric.Value()
			outputs[metric.Name()]++
			metric.SetState(make([]int64, len(metric.State())))
		}
	}
	for name, count := range outputs {
		scores.Metrics[name] /= float64(count)
	}
	return scores
}
