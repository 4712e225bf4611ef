package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The edges of a chart's plot, within the SVG's 400 by 240.
const plotLeft, plotRight, plotTop, plotBottom = 56, 384, 22, 200

// Curves longer than this have no dots.
const maxDots = 40

type chart struct {
	Title     string
	Curves    []curve
	X, Y      []tick
	BestEpoch *tick
}

type curve struct {
	Name string
	// Line and Dots are SVG paths. A value that is not finite leaves a gap.
	Line, Dots string
}

type tick struct {
	At    float64
	Label string
}

// charts plots the loss and the accuracy by epoch. It leaves out a chart that has no values.
func charts(r Report) []chart {
	var loss, validationLoss, accuracy, validationAccuracy []float64
	for _, e := range r.Epochs {
		loss = append(loss, e.Loss)
		validationLoss = append(validationLoss, e.ValidationLoss)
		accuracy = append(accuracy, 100*e.Accuracy)
		validationAccuracy = append(validationAccuracy, 100*e.ValidationAccuracy)
	}
	all := []chart{
		newChart("Loss", "", loss, validationLoss, r.BestEpoch),
		newChart(cmp.Or(r.AccuracyName, "Accuracy"), "%", accuracy, validationAccuracy, r.BestEpoch),
	}
	return slices.DeleteFunc(all, func(c chart) bool { return len(c.Curves) == 0 })
}

// newChart plots a metric on the training and the validation data, each with one value an epoch.
func newChart(title, unit string, training, validation []float64, bestEpoch int) chart {
	c := chart{Title: title}
	values := slices.DeleteFunc(slices.Concat(training, validation), unplottable)
	if len(values) == 0 {
		return c
	}
	a := newAxes(len(training), slices.Min(values), slices.Max(values))
	for i := 0.0; i <= a.intervals; i++ {
		value := (a.firstTick + i) * a.spacing
		c.Y = append(c.Y, tick{a.y(value), number(value) + unit})
	}
	every := int(roundSpacing(max(1, float64(a.epochs)/8)))
	for epoch := every; epoch <= a.epochs; epoch += every {
		c.X = append(c.X, tick{a.x(epoch), strconv.Itoa(epoch)})
	}
	if bestEpoch >= 1 && bestEpoch <= a.epochs {
		c.BestEpoch = &tick{a.x(bestEpoch), strconv.Itoa(bestEpoch)}
	}
	curves := []curve{a.plot("training", training), a.plot("validation", validation)}
	c.Curves = slices.DeleteFunc(curves, func(k curve) bool { return k.Line == "" })
	return c
}

// axes maps epochs and values to the SVG's coordinates. The vertical axis runs from firstTick*spacing to
// (firstTick+intervals)*spacing.
type axes struct {
	epochs                        int
	spacing, firstTick, intervals float64
}

func newAxes(epochs int, low, high float64) axes {
	if high-low <= 1e-3*math.Abs(high) { // flat, as far as the labels can tell
		low, high = min(low, 0), max(high, 0)
	}
	spacing := roundSpacing((high - low) / 5)
	firstTick := math.Floor(low / spacing)
	intervals := max(1, math.Ceil(high/spacing)-firstTick)
	return axes{epochs: epochs, spacing: spacing, firstTick: firstTick, intervals: intervals}
}

func (a axes) x(epoch int) float64 {
	return plotLeft + (plotRight-plotLeft)*(float64(epoch)-0.5)/float64(a.epochs)
}

func (a axes) y(value float64) float64 {
	return plotBottom - (plotBottom-plotTop)*(value/a.spacing-a.firstTick)/a.intervals
}

// plot draws one value an epoch. A value between two gaps always gets a dot, as no line shows it.
func (a axes) plot(name string, values []float64) curve {
	gap := func(i int) bool { return i < 0 || i >= len(values) || unplottable(values[i]) }
	var line, dots strings.Builder
	for i, value := range values {
		if gap(i) {
			continue
		}
		point := fmt.Sprintf("%.1f %.1f", a.x(i+1), a.y(value))
		if gap(i - 1) {
			line.WriteString("M" + point)
		} else {
			line.WriteString("L" + point)
		}
		isolated := gap(i-1) && gap(i+1)
		if a.epochs <= maxDots || isolated {
			dots.WriteString("M" + point + "h0")
		}
	}
	return curve{Name: name, Line: line.String(), Dots: dots.String()}
}

// unplottable is true of a NaN, and of what no float32 holds.
func unplottable(value float64) bool { return !(math.Abs(value) <= math.MaxFloat32) }

// roundSpacing returns 1, 2 or 5 times a power of ten: the least that reaches size, or 1 for no size.
func roundSpacing(size float64) float64 {
	if size < math.SmallestNonzeroFloat32 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(size)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= size {
			return factor * power
		}
	}
	return 10 * power
}
