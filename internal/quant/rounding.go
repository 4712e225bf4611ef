package quant

import (
	"slices"

	"github.com/hone/hone/tflite/tuning"
)

// roundFilter returns a filter's trained values on their grid, rounded so that the layer keeps what it has learnt.
//
// It feeds each weight's error forward to the rest of its row, as far as the layer's inputs let those make up for it.
// inputs may be nil. It also has the largest of the updates that are under half a step take a whole one, so that they
// stand for share times all of those.
func roundFilter(grid *tuning.Grid, start, trained []float32, inputs *inputSketch, share float32) []float32 {
	// Until a weight is rounded, its place has its update in steps, or zero if the nearest value would keep that.
	values := make([]float32, len(trained))
	for i := range values {
		if steps := (trained[i] - start[i]) / grid.Step(i); max(steps, -steps) < 0.5 {
			values[i] = steps
		}
	}
	boost := boostFor(values, share)
	var behind float32 // how far the rounded weights so far fall short of their share, along the updates
	round := func(i int, offset float32) {
		update, step := values[i], grid.Step(i)
		behind += share * update * update
		if behind > 0 {
			offset += min(max(boost*update, -0.5), 0.5) * step
		}
		values[i] = grid.Round(i, offset)
		if update != 0 {
			behind -= update * (values[i] - start[i]) / step
		}
	}
	if inputs == nil {
		for i := range values {
			round(i, 0)
		}
		return values
	}

	gains := inputs.feedbackGains()
	missing := make([]float32, inputs.size) // what the row's errors so far take from its response to each input
	for row := range inputs.rows {
		clear(missing)
		for column, gain := range gains {
			i := row*inputs.rowStride + column*inputs.columnStride
			round(i, dot(gain, missing))
			addScaled(missing, trained[i]-values[i], inputs.column(column))
		}
	}
	return values
}

// boostFor returns the multiple of itself to add to each update, in steps, so that the whole steps which some then take
// go share times as far along the updates as those do.
func boostFor(updates []float32, share float32) float32 {
	const halvings = 16
	wanted := share * dot(updates, updates)
	if wanted == 0 {
		return 0
	}
	low, high := float32(0), max(slices.Max(updates), -slices.Min(updates)) // around the least update that takes a step
	for range halvings {
		middle := (low + high) / 2
		var taken float32
		for _, x := range updates {
			if size := max(x, -x); size >= middle {
				taken += size
			}
		}
		if taken > wanted {
			low = middle
		} else {
			high = middle
		}
	}
	return 0.5/high - 1
}

// dot keeps four sums, as one would have each addition wait for the last.
func dot(a, b []float32) float32 {
	var s0, s1, s2, s3 float32
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0 += a[0] * b[0]
		s1 += a[1] * b[1]
		s2 += a[2] * b[2]
		s3 += a[3] * b[3]
	}
	for i, x := range a {
		s0 += x * b[i]
	}
	return s0 + s1 + s2 + s3
}

func addScaled(dst []float32, factor float32, src []float32) {
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] += factor * x
	}
}
