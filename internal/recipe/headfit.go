package recipe

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir/train"
)

// HeadFit gathers samples, and fits some rows of a plain head to them.
type HeadFit struct {
	Head Head
	Loss train.Loss
	// Rows is sorted. New marks, by output, those that have not trained yet; it may be nil.
	Rows []int
	New  []bool
	// Filter and Bias are the head's values. Bias may be nil, and NoBias says that it does not train.
	Filter, Bias []float32
	NoBias       bool
	// Features is empty, with room for [HeadFit.Floats].
	Features []float32

	problem Linear
	// real counts the samples that come before the made-up ones.
	real int
}

// Floats is the room that the features of so many samples take.
func (h *HeadFit) Floats(samples int) int {
	if len(h.Rows) < h.Head.Outputs {
		samples += inventedSamples
	}
	return samples * h.Head.Width
}

// Add takes a sample. Those that are made up come last.
func (h *HeadFit) Add(features, logits, target []float32, weight float32, madeUp bool) {
	p, rest, next := &h.problem, []float64{}, 0
	h.Features, p.Weights = append(h.Features, features...), append(p.Weights, weight)
	for row, logit := range logits {
		if next < len(h.Rows) && h.Rows[next] == row {
			p.Logits, p.Targets, next = append(p.Logits, logit), append(p.Targets, target[row]), next+1
		} else {
			rest = append(rest, float64(logit))
		}
	}
	if len(rest) > 0 && h.Loss == train.CCE {
		p.Rest = append(p.Rest, LogSumExp(rest[0], rest[1:]...))
	}
	if !madeUp {
		h.real++
	}
}

// Solve returns the head's new values, or nil for a regression that its features already serve well: what they lack
// then lies deeper, and a head fitted without them would only be undone.
func (h *HeadFit) Solve(ctx context.Context, set *simd.Set, random *rand.Rand) (filter, bias []float32) {
	p, width := &h.problem, h.Head.Width
	p.Loss, p.Width, p.Outputs, p.NoBias = h.Loss, width, len(h.Rows), h.NoBias
	knows := h.knows()
	if knows && h.Loss != train.CCE && h.Loss != train.BCE {
		return nil, nil
	}
	if len(h.Rows) < h.Head.Outputs {
		h.invent(random)
	}
	filter, bias = slices.Clone(h.Filter), make([]float32, h.Head.Outputs)
	if copy(bias, h.Bias); !knows {
		for i, row := range h.Rows {
			clear(filter[row*width:][:width])
			if !h.NoBias {
				bias[row] = 0
			}
			for at := i; at < len(p.Logits); at += p.Outputs {
				p.Logits[at] = bias[row]
			}
		}
	}
	p.Features = h.Features
	moreFilter, moreBias := p.Solve(ctx, set)
	for i, row := range h.Rows {
		bias[row] += moreBias[i]
		for j, x := range moreFilter[i*width:][:width] {
			filter[row*width+j] += x
		}
	}
	return filter, bias
}

// knows reports whether the rows as they are do at least twice as well as a guess would, and so are worth starting from.
func (h *HeadFit) knows() bool {
	p := &h.problem
	var targets moments
	missed := 0.0
	for sample := range h.real {
		logits, wanted := p.Logits[sample*p.Outputs:][:p.Outputs], p.Targets[sample*p.Outputs:][:p.Outputs]
		targets.add(wanted, nil)
		peak := slices.Max(logits)
		for i, z := range logits {
			switch {
			case h.Loss == train.CCE && z == peak, h.Loss == train.BCE && z > 0:
				z = 1
			case h.Loss == train.CCE, h.Loss == train.BCE:
				z = 0
			}
			missed += float64(z-wanted[i]) * float64(z-wanted[i])
		}
	}
	spread := 0.0
	for i, sum := range targets.sums {
		spread += targets.squares[i] - sum*sum/targets.count
	}
	if h.Loss == train.CCE || h.Loss == train.BCE {
		return missed <= spread // a guess at random misses by twice the spread
	}
	return missed <= spread/2
}

// inventedSamples stand for the classes whose rows stay.
const inventedSamples = 512

// invent adds features that the rows which stay would take for their own, with the head's present answers as targets.
// Each is a real sample's, moved along one such row until that class is about as sure as the model usually is.
func (h *HeadFit) invent(random *rand.Rand) {
	width, outputs := h.Head.Width, h.Head.Outputs
	var others []int
	mean := make([]float32, width)
	for row := range outputs {
		if _, fitted := slices.BinarySearch(h.Rows, row); !fitted {
			others = append(others, row)
		}
		for j, x := range h.Filter[row*width:][:width] {
			mean[j] += x / float32(outputs)
		}
	}
	gathered := len(h.problem.Weights)
	floor := slices.Min(h.Features)
	features, logits, target := make([]float32, width), make([]float32, outputs), make([]float32, outputs)
	for range int(tune("INV", inventedSamples)) {
		base, row := h.Features[random.IntN(gathered)*width:][:width], h.Filter[others[random.IntN(len(others))]*width:][:width]
		other := h.Features[random.IntN(gathered)*width:][:width]
		var size, length float64
		for j, x := range base {
			size, length = size+float64(x*x), length+float64((row[j]-mean[j])*(row[j]-mean[j]))
		}
		reach, share := float32(math.Sqrt(size/max(length, 1e-30))*tune("REACH", 0.5)), float32(tune("SHARE", 0.5))
		order := random.Perm(width)
		for j := range features {
			features[j] = max((1-share)*base[j]+share*other[order[j]]+reach*(row[j]-mean[j]), floor)
		}
		h.answer(features, logits, target)
		h.Add(features, logits, target, float32(tune("IW", 1)), true)
	}
}

// answer fills in the logits for some features, and the probabilities that they give the old classes.
func (h *HeadFit) answer(features, logits, target []float32) {
	total := math.Inf(-1)
	isNew := func(row int) bool { return h.New != nil && h.New[row] }
	for row := range logits {
		if logits[row] = 0; h.Bias != nil {
			logits[row] = h.Bias[row]
		}
		for j, x := range h.Filter[row*len(features):][:len(features)] {
			logits[row] += x * features[j]
		}
		if !isNew(row) {
			total = LogSumExp(total, float64(logits[row]))
		}
	}
	for row, z := range logits {
		if h.Loss == train.BCE {
			total = LogSumExp(0, float64(z))
		}
		if target[row] = float32(math.Exp(float64(z) - total)); isNew(row) {
			target[row] = 0
		}
	}
}

// Scramble makes a sample into one of no class, with the same values or their mirror image: it turns them round by some
// way, which also mixes up channels, and may reverse and invert them.
func Scramble(values []float32, seed uint64) {
	size := len(values)
	cut := size/4 + int(seed>>8%uint64(size/2+1))
	slices.Reverse(values[:cut])
	slices.Reverse(values[cut:])
	if seed&1 == 0 {
		slices.Reverse(values)
	}
	if seed&2 == 0 {
		ends := slices.Min(values) + slices.Max(values)
		for i, x := range values {
			values[i] = ends - x
		}
	}
}
