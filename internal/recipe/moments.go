// Package recipe holds the parts of the default way to train: fitting a head to fixed features, scaling each
// weight's steps to its layer, low-rank adapters, and the validation split.
package recipe

import "math"

// moments sums values and their squares, by channel.
type moments struct {
	sums, squares []float64
	count         float64
}

// add takes one value of each channel, or the means of several with those of their squares.
func (m *moments) add(values, squares []float32) {
	if m.sums == nil {
		m.sums, m.squares = make([]float64, len(values)), make([]float64, len(values))
	}
	m.count++
	for i, x := range values {
		if m.sums[i] += float64(x); squares == nil {
			m.squares[i] += float64(x) * float64(x)
		} else {
			m.squares[i] += float64(squares[i])
		}
	}
}

// deviationFloor is the least share of all channels' root mean square that one's deviation counts as.
const deviationFloor = 0.1

// describe returns each channel's mean and its deviation from that. Unless centred, the means count as zero.
func (m *moments) describe(centred bool) (mean, deviation []float64) {
	mean, deviation = make([]float64, len(m.sums)), make([]float64, len(m.sums))
	spread, size := 0.0, 0.0
	for i := range mean {
		if centred {
			mean[i] = m.sums[i] / m.count
		}
		deviation[i] = max(m.squares[i]/m.count-mean[i]*mean[i], 0)
		spread, size = spread+deviation[i], size+m.squares[i]/m.count
	}
	// Samples that are all alike have no spread to go by.
	if spread < 1e-6*size {
		spread = size
	}
	floor := deviationFloor * math.Sqrt(spread/float64(len(mean)))
	if !(floor > 1e-20) {
		floor = deviationFloor
	}
	for i := range deviation {
		deviation[i] = max(math.Sqrt(deviation[i]), floor)
	}
	return mean, deviation
}
