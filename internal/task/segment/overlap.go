package segment

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
)

// The names of the figures in [feed.Scores]. Those of a class have its number. Checkpoints hold them.
const (
	meanIoUName   = "miou"
	classesName   = "pixel classes"
	wantedName    = "pixels wanted %d"
	predictedName = "pixels predicted %d"
	bothName      = "pixels found %d"
)

// Counts is the pixels that the masks give a class, those that the model gives it, and those that both do.
type Counts struct{ Wanted, Predicted, Both int64 }

func (c *Counts) add(other Counts) {
	c.Wanted += other.Wanted
	c.Predicted += other.Predicted
	c.Both += other.Both
}

// IoU is the intersection over the union. Like the other fractions it is zero for no pixels.
func (c Counts) IoU() float64 { return fraction(c.Both, c.Wanted+c.Predicted-c.Both) }

// Precision is the fraction of the predicted pixels that are wanted.
func (c Counts) Precision() float64 { return fraction(c.Both, c.Predicted) }

// Recall is the fraction of the wanted pixels that are predicted.
func (c Counts) Recall() float64 { return fraction(c.Both, c.Wanted) }

func fraction(part, whole int64) float64 { return float64(part) / float64(cmp.Or(whole, 1)) }

// overlap is the [feed.Scorer] that counts pixels by class, over all samples together.
type overlap struct {
	classMap modelfile.ClassMap
	mu       sync.Mutex
	classes  []Counts
}

func newOverlap(m modelfile.ClassMap) *overlap {
	return &overlap{classMap: m, classes: make([]Counts, m.Classes())}
}

func (o *overlap) Add(_ int, output, target []float32) {
	counts := make([]Counts, len(o.classes))
	answers := newAnswers(o.classMap, output)
	for pixel, wanted := range target {
		if wanted < 0 {
			continue
		}
		predicted := answers.at(pixel)
		counts[int(wanted)].Wanted++
		counts[predicted].Predicted++
		if predicted == int(wanted) {
			counts[predicted].Both++
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for class, c := range counts {
		o.classes[class].add(c)
	}
}

// Summarize takes the mean over the classes that the masks have. A class that is only predicted lowers the others' IoU.
func (o *overlap) Summarize(metrics map[string]float64) {
	var total, present float64
	for class, c := range o.classes {
		if c == (Counts{}) {
			continue
		}
		metrics[fmt.Sprintf(wantedName, class)] = float64(c.Wanted)
		metrics[fmt.Sprintf(predictedName, class)] = float64(c.Predicted)
		metrics[fmt.Sprintf(bothName, class)] = float64(c.Both)
		if c.Wanted > 0 {
			total += c.IoU()
			present++
		}
	}
	metrics[classesName] = float64(len(o.classes))
	metrics[meanIoUName] = total / max(present, 1)
	metrics[feed.Merit] = metrics[meanIoUName]
}

// Summary returns the mean IoU and each class's counts from an evaluation's figures. classes is nil if it had no masks.
func Summary(metrics map[string]float64) (meanIoU float64, classes []Counts) {
	for class := range int(min(metrics[classesName], maxValue+1)) {
		count := func(name string) int64 { return int64(metrics[fmt.Sprintf(name, class)]) }
		classes = append(classes, Counts{Wanted: count(wantedName), Predicted: count(predictedName), Both: count(bothName)})
	}
	return metrics[meanIoUName], classes
}
