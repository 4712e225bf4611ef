package recipe

import (
	"slices"

	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir/train"
)

// headProblem is the problem of fitting some rows of a linear head to samples, with its other rows left as they are.
type headProblem struct {
	head modelfile.Head
	// rows is sorted.
	rows []int
	// filter and bias are the head's values. bias may be nil.
	filter, bias []float32

	// linear has the samples, with only the logits and targets of the rows.
	linear linearProblem
	// realSamples counts those that come before the synthetic ones.
	realSamples int
	// others is reused for one sample's logits of the other rows.
	others []float64
}

// reserve makes room for that many samples, whose features go in the given memory.
func (h *headProblem) reserve(features []float32, samples int) {
	p := &h.linear
	p.features = features[:0]
	p.logits = make([]float32, 0, samples*p.outputs)
	p.targets = make([]float32, 0, samples*p.outputs)
}

// add takes a sample. The synthetic ones come last.
func (h *headProblem) add(features, logits, target []float32, weight float32, synthetic bool) {
	p := &h.linear
	p.features = append(p.features, features...)
	p.sampleWeights = append(p.sampleWeights, weight)
	others := h.others[:0]
	rows := h.rows
	for row, logit := range logits {
		if len(rows) == 0 || rows[0] != row {
			others = append(others, float64(logit))
			continue
		}
		p.logits = append(p.logits, logit)
		p.targets = append(p.targets, target[row])
		rows = rows[1:]
	}
	h.others = others
	if len(others) > 0 && p.loss == train.CCE {
		p.otherLogits = append(p.otherLogits, logSumExp(others[0], others[1:]...))
	}
	if !synthetic {
		h.realSamples++
	}
}

// sample returns the rows' logits and targets for one sample.
func (h *headProblem) sample(i int) (logits, targets []float32) {
	p := &h.linear
	return p.logits[i*p.outputs:][:p.outputs], p.targets[i*p.outputs:][:p.outputs]
}

// solve returns the head's new values, or nil for a regression that its features already serve well: what they lack
// then lies deeper, and a head fitted without them would only be undone.
func (h *headProblem) solve(control loop.Control, isa *simd.ISA) (filter, bias []float32) {
	warmStart := h.beatsGuessing()
	if warmStart && !h.linear.loss.IsCrossEntropy() {
		return nil, nil
	}
	filter = slices.Clone(h.filter)
	bias = make([]float32, h.head.Outputs)
	copy(bias, h.bias)
	if !warmStart {
		h.zeroRows(filter, bias)
	}
	filterChange, biasChange := h.linear.solve(control, isa)
	width := h.head.Width
	for i, row := range h.rows {
		for j, x := range filterChange[i*width:][:width] {
			filter[row*width+j] += x
		}
		bias[row] += biasChange[i]
	}
	return filter, bias
}

// zeroRows clears the rows in the head's values, and gives the samples the logits that follow from that.
func (h *headProblem) zeroRows(filter, bias []float32) {
	p := &h.linear
	for i, row := range h.rows {
		clear(filter[row*p.width:][:p.width])
		if !p.noBias {
			bias[row] = 0
		}
		for at := i; at < len(p.logits); at += p.outputs {
			p.logits[at] = bias[row]
		}
	}
}

// beatsGuessing reports whether the rows as they are do at least twice as well as a guess would, in squared error,
// and so are worth starting from.
func (h *headProblem) beatsGuessing() bool {
	var targets moments
	squaredError := 0.0
	for sample := range h.realSamples {
		logits, wanted := h.sample(sample)
		targets.add(wanted, nil)
		highest := slices.Max(logits)
		for i, logit := range logits {
			miss := float64(h.answer(logit, highest) - wanted[i])
			squaredError += miss * miss
		}
	}
	variation := 0.0
	for i, sum := range targets.sums {
		variation += targets.squares[i] - sum*sum/targets.count
	}
	if h.linear.loss.IsCrossEntropy() {
		return squaredError <= variation // a class drawn at random is off by twice the variation
	}
	return squaredError <= variation/2
}

// answer is what the head says with one of a sample's logits: for a class 1 or 0, and otherwise the number itself.
func (h *headProblem) answer(logit, highest float32) float32 {
	switch loss := h.linear.loss; {
	case loss == train.CCE && logit == highest, loss == train.BCE && logit > 0:
		return 1
	case loss.IsCrossEntropy():
		return 0
	}
	return logit
}

// learningRateMultiplier is a factor on the learning rate for the training that follows the fit. The more samples the
// head gets wrong, the more the layers below have to learn, and the less they have to lose.
func (h *headProblem) learningRateMultiplier() float32 {
	if !h.linear.loss.IsCrossEntropy() {
		return 1
	}
	wrong := 0
	for sample := range h.realSamples {
		logits, wanted := h.sample(sample)
		highest := slices.Max(logits)
		outscored := logits[slices.Index(wanted, slices.Max(wanted))] < highest
		wrongSide := len(logits) == 1 && (highest > 0) != (wanted[0] > 0.5)
		if outscored || wrongSide {
			wrong++
		}
	}
	return min(minMultiplier+multiplierPerError*float32(wrong)/float32(h.realSamples), maxMultiplier)
}
