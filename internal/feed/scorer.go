package feed

// Scorer scores an output over one whole evaluation, as mean average precision does. It may keep something of each
// sample, and gives any number of figures. Steps of training are not scored by it.
type Scorer interface {
	// Add takes one sample, and may be called by many goroutines at once. The slices last for the call.
	Add(sample int, output, target []float32)
	// Summarize adds its figures to those of [Scores], by name. They must be finite, as checkpoints hold them.
	Summarize(metrics map[string]float64)
}

// Merit names the figure from 0 to 1 by which two models compare in the place of accuracy, if a [Scorer] gives one.
// The best epoch is then picked by it too, and not by the loss.
const Merit = "merit"

// StartScorers gives the samples that follow to a new scorer for each target that has one, until
// [Loader.FinishScorers].
func (l *Loader) StartScorers() {
	l.scorers = make([]Scorer, len(l.Targets))
	for output, target := range l.Targets {
		if target.NewScorer != nil {
			l.scorers[output] = target.NewScorer()
		}
	}
}

// FinishScorers adds their figures to metrics, unless that is nil, and lets go of them.
func (l *Loader) FinishScorers(metrics map[string]float64) {
	for _, scorer := range l.scorers {
		if scorer != nil && metrics != nil {
			scorer.Summarize(metrics)
		}
	}
	l.scorers = nil
}
