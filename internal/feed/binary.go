package feed

import "github.com/hone/hone/dataset"

// Answer is what a model with one output, which says yes or no, made of a sample.
type Answer struct {
	Sample int32
	Score  float32
	// Positive says that the right answer is yes.
	Positive bool
}

// AnswerBytes is the size of an Answer.
const AnswerBytes = 12

// BinaryMetric is a Metric of such an output that has more to say once it has all the answers.
type BinaryMetric interface {
	Metric
	// Summarize adds to metrics. It may reorder the answers, which come in the order of the samples.
	// recordings is nil unless the samples are windows of sound.
	Summarize(metrics map[string]float64, answers []Answer, recordings dataset.Timed)
}

// The names of what a BinaryMetric adds to [Scores]. Checkpoints hold them.
const (
	// Positives and Negatives count the samples, and Found and FalseAlarms those of each that the model says yes to.
	Positives   = "positives"
	Negatives   = "negatives"
	Found       = "found"
	FalseAlarms = "false alarms"

	// AUC and the suggested threshold, with the counts that it would give, need samples of both kinds.
	AUC                    = "auc"
	Threshold              = "threshold"
	FoundAtThreshold       = "found at threshold"
	FalseAlarmsAtThreshold = "false alarms at threshold"

	// Hours is the length of the long negative recordings, and Wakes how often the model starts to say yes in them.
	Hours            = "hours"
	Wakes            = "wakes"
	WakesAtThreshold = "wakes at threshold"
)

// BinaryMetric returns the metric of a model whose only output says yes or no, or nil.
func (l *Loader) BinaryMetric() BinaryMetric {
	if len(l.Targets) != 1 || l.Targets[0].Size != 1 || l.Variant.OutputShape(0).Size() != 1 {
		return nil
	}
	metric, _ := l.Targets[0].Metric.(BinaryMetric)
	return metric
}

// Recordings returns the data if its samples are windows of sound, or nil.
func (l *Loader) Recordings() dataset.Timed {
	recordings, _ := l.names.(dataset.Timed)
	return recordings
}
