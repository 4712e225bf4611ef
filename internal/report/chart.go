package report

import (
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
	Title  string
	Curves []curve
	X, Y   []tick
	Kept   *tick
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

func charts(epochs []Epoch, kept int) []chart {
	var loss, accuracy [2][]float64
	for _, e := range epochs {
		loss = [2][]float64{append(loss[0], e.Loss), append(loss[1], e.ValidationLoss)}
		accuracy = [2][]float64{append(accuracy[0], 100*e.Accuracy), append(accuracy[1], 100*e.ValidationAccuracy)}
	}
	all := []chart{newChart("Loss", "", loss, kept), newChart("Accuracy", "%", accuracy, kept)}
	return slices.DeleteFunc(all, func(c chart) bool { return len(c.Curves) == 0 })
}

// newChart plots the values on the training and the validation data.
func newChart(title, unit string, series [2][]float64, kept int) chart {
	c, epochs := chart{Title: title}, len(series[0])
	values := slices.DeleteFunc(slices.Concat(series[:]...), unplottable)
	if len(values) == 0 {
		return c
	}
	low, high := slices.Min(values), slices.Max(values)
	if high-low <= 1e-3*math.Abs(high) { // flat, as far as the labels can tell
		low, high = min(low, 0), max(high, 0)
	}
	step := roundStep((high - low) / 5)
	first := math.Floor(low / step)
	steps := max(1, math.Ceil(high/step)-first)
	y := func(value float64) float64 { return plotBottom - (plotBottom-plotTop)*(value/step-first)/steps }
	x := func(epoch int) float64 {
		return plotLeft + (plotRight-plotLeft)*(float64(epoch)-0.5)/float64(epochs)
	}
	for i := 0.0; i <= steps; i++ {
		c.Y = append(c.Y, tick{y((first + i) * step), number((first+i)*step) + unit})
	}
	every := int(roundStep(max(1, float64(epochs)/8)))
	for epoch := every; epoch <= epochs; epoch += every {
		c.X = append(c.X, tick{x(epoch), strconv.Itoa(epoch)})
	}
	if kept >= 1 && kept <= epochs {
		c.Kept = &tick{x(kept), strconv.Itoa(kept)}
	}
	for s, name := range []string{"training", "validation"} {
		var line, dots strings.Builder
		gap := func(i int) bool { return i < 0 || i >= epochs || unplottable(series[s][i]) }
		for i, value := range series[s] {
			if gap(i) {
				continue
			}
			point, move := fmt.Sprintf("%.1f %.1f", x(i+1), y(value)), "L"
			if gap(i - 1) {
				move = "M"
			}
			line.WriteString(move + point)
			if epochs <= maxDots || gap(i-1) && gap(i+1) {
				dots.WriteString("M" + point + "h0")
			}
		}
		if line.Len() > 0 {
			c.Curves = append(c.Curves, curve{name, line.String(), dots.String()})
		}
	}
	return c
}

// unplottable is true of a NaN, and of what no float32 holds.
func unplottable(value float64) bool { return !(math.Abs(value) <= math.MaxFloat32) }

// roundStep returns 1, 2 or 5 times a power of ten: the least that reaches size, or 1 for no size.
func roundStep(size float64) float64 {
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
