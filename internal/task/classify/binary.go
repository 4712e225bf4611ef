package classify

import (
	"sort"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
)

const (
	// alarmCost is how much more the rate of false alarms counts than that of misses, for the suggested threshold.
	// A device hears far more of other sounds than of its word.
	alarmCost = 10
	// longRecording, in seconds, is the least that counts towards the false alarms an hour.
	longRecording = 10
)

// Summarize implements [feed.BinaryMetric].
func (a *accuracy) Summarize(metrics map[string]float64, answers []feed.Answer, recordings dataset.Timed) {
	var all tally
	for _, answer := range answers {
		all.add(answer)
	}
	said := saidYes(answers, a.threshold)
	metrics[feed.Positives], metrics[feed.Negatives] = all.positives, all.negatives
	metrics[feed.Found], metrics[feed.FalseAlarms] = said.positives, said.negatives

	suggested := a.threshold
	if all.positives > 0 && all.negatives > 0 {
		sort.Slice(answers, func(a, b int) bool { return answers[a].Score > answers[b].Score })
		metrics[feed.AUC] = areaUnderROC(answers, all)
		suggested = suggestThreshold(answers, all, a.threshold)
		said = saidYes(answers, suggested)
		metrics[feed.Threshold] = float64(suggested)
		metrics[feed.FoundAtThreshold], metrics[feed.FalseAlarmsAtThreshold] = said.positives, said.negatives
	}
	if recordings == nil {
		return
	}
	sort.Slice(answers, func(a, b int) bool { return answers[a].Sample < answers[b].Sample })
	if hours, wakes := countWakes(answers, recordings, a.threshold); hours > 0 {
		metrics[feed.Hours], metrics[feed.Wakes] = hours, wakes
		_, metrics[feed.WakesAtThreshold] = countWakes(answers, recordings, suggested)
	}
}

// tally counts samples by their right answers.
type tally struct{ positives, negatives float64 }

func (t *tally) add(answer feed.Answer) {
	if answer.Positive {
		t.positives++
	} else {
		t.negatives++
	}
}

// cost is what the suggested threshold makes least, if t has the samples above it.
func (t *tally) cost(all tally) float64 {
	return (all.positives-t.positives)/all.positives + alarmCost*t.negatives/all.negatives
}

// saidYes counts the samples that score above a threshold.
func saidYes(answers []feed.Answer, threshold float32) (said tally) {
	for _, answer := range answers {
		if answer.Score > threshold {
			said.add(answer)
		}
	}
	return said
}

// eachCut visits each place in some answers, sorted from the highest score, after which the score falls or they end.
// above counts the answers before next.
func eachCut(sorted []feed.Answer, visit func(next int, above tally)) {
	var above tally
	for i, answer := range sorted {
		above.add(answer)
		if next := i + 1; next == len(sorted) || sorted[next].Score < answer.Score {
			visit(next, above)
		}
	}
}

// areaUnderROC is the chance that a positive outscores a negative, with half of that of a tie.
func areaUnderROC(sorted []feed.Answer, all tally) float64 {
	var pairs float64
	var last tally
	eachCut(sorted, func(_ int, above tally) {
		pairs += (above.negatives - last.negatives) * (above.positives + last.positives) / 2
		last = above
	})
	return pairs / (all.positives * all.negatives)
}

// suggestThreshold returns the threshold of the least cost: the usual one, or else one midway between two scores.
// It leaves out those that find nothing.
func suggestThreshold(sorted []feed.Answer, all tally, usual float32) float32 {
	said := saidYes(sorted, usual)
	best, least := usual, said.cost(all)
	if said.positives == 0 {
		least = 1 + alarmCost
	}
	eachCut(sorted, func(next int, above tally) {
		if cost := above.cost(all); cost < least && above.positives > 0 && next < len(sorted) {
			best, least = (sorted[next-1].Score+sorted[next].Score)/2, cost
		}
	})
	return best
}

// countWakes returns the hours of the long negative recordings, and the runs of windows above a threshold in them.
// Neighbouring windows hear the same sound, so a run is one false alarm. The answers are in the order of the samples.
func countWakes(answers []feed.Answer, recordings dataset.Timed, threshold float32) (hours, wakes float64) {
	group, awake := -1, false
	for _, answer := range answers {
		sample := int(answer.Sample)
		if answer.Positive || recordings.Seconds(sample) < longRecording {
			continue
		}
		if recordings.Group(sample) != group {
			group, awake = recordings.Group(sample), false
			hours += recordings.Seconds(sample) / 3600
		}
		above := answer.Score > threshold
		if above && !awake {
			wakes++
		}
		awake = above
	}
	return hours, wakes
}
