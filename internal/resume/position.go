package resume

import (
	"maps"
	"time"

	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/recipe"
)

// recordOf returns the record of a Fit's position.
func recordOf(p recipe.Position) *checkpoint.Fit {
	history := checkpoint.History{Kept: p.Best.Epoch, Before: scoresRecord(p.Before), Saved: scoresRecord(p.Saved)}
	for i, epoch := range p.Epochs {
		history.Epochs = append(history.Epochs, checkpoint.Epoch{
			Number:          i + 1,
			Train:           scoresRecord(epoch.Train),
			Validation:      scoresRecord(epoch.Validation),
			StepNanoseconds: epoch.StepTime.Nanoseconds(),
		})
	}
	return &checkpoint.Fit{
		History:            history,
		Steps:              p.Current.Steps,
		Samples:            p.Current.Samples,
		Loss:               p.Current.Loss,
		ElapsedNanoseconds: p.Current.Elapsed.Nanoseconds(),
		BestScore:          p.Best.Score,
		BestEpochScore:     p.Best.EpochScore,
		Waited:             p.Best.Waited,
		Halvings:           p.Backoff.Halvings,
	}
}

// positionOf returns the position that a Fit's record holds.
func positionOf(r *checkpoint.Fit) recipe.Position {
	p := recipe.Position{
		Current: recipe.Partial{
			Steps: r.Steps, Samples: r.Samples, Loss: r.Loss, Elapsed: time.Duration(r.ElapsedNanoseconds),
		},
		Best:    recipe.Best{Score: r.BestScore, Epoch: r.History.Kept, EpochScore: r.BestEpochScore, Waited: r.Waited},
		Backoff: recipe.Backoff{Halvings: r.Halvings},
		Before:  scoresOf(r.History.Before),
		Saved:   scoresOf(r.History.Saved),
	}
	for _, epoch := range r.History.Epochs {
		p.Epochs = append(p.Epochs, recipe.Epoch{
			Train:      scoresOf(epoch.Train),
			Validation: scoresOf(epoch.Validation),
			StepTime:   time.Duration(epoch.StepNanoseconds),
		})
	}
	return p
}

func scoresRecord(s feed.Scores) checkpoint.Scores {
	accuracy, classifies := s.Metrics[feed.Accuracy]
	others := maps.Clone(s.Metrics)
	delete(others, feed.Accuracy)
	return checkpoint.Scores{
		Samples: s.Samples, Loss: s.Loss, Accuracy: accuracy, Classifies: classifies, Others: others,
	}
}

func scoresOf(r checkpoint.Scores) feed.Scores {
	scores := feed.Scores{Samples: r.Samples, Loss: r.Loss, Metrics: map[string]float64{}}
	maps.Copy(scores.Metrics, r.Others)
	if r.Classifies {
		scores.Metrics[feed.Accuracy] = r.Accuracy
	}
	return scores
}

// bitsFromSplit returns a bit for each sample, which is set if it is held out. It is nil if none is.
func bitsFromSplit(held []int32, trained int) []byte {
	if len(held) == 0 {
		return nil
	}
	bits := make([]byte, (trained+len(held)+7)/8)
	for _, sample := range held {
		bits[sample/8] |= 1 << (sample % 8)
	}
	return bits
}

// splitFromBits parts that many samples into those whose bits are clear or missing, and those whose bits are set.
func splitFromBits(bits []byte, samples int) (trained, held []int32) {
	for sample := range int32(samples) {
		if int(sample/8) < len(bits) && bits[sample/8]>>(sample%8)&1 == 1 {
			held = append(held, sample)
		} else {
			trained = append(trained, sample)
		}
	}
	return trained, held
}
