package incremental

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/hone/hone/internal/simd"
)

// Head is a linear layer under a softmax. Each class has a row of the filter, and a bias.
type Head struct {
	Filter Matrix
	Bias   []float32
	// Untrained, if not nil, marks the classes that have learned nothing yet. They are never the answer.
	Untrained []bool
}

// row is one class's part of a head.
type row struct {
	weights []float64
	bias    float64
}

func (h Head) classes() int { return len(h.Bias) }

func (h Head) isTrained(class int) bool { return h.Untrained == nil || !h.Untrained[class] }

func (h Head) clone() Head {
	return Head{Filter: h.Filter.clone(), Bias: slices.Clone(h.Bias), Untrained: slices.Clone(h.Untrained)}
}

func (h Head) row(class int) row {
	return row{weights: widen(h.Filter.row(class)), bias: float64(h.Bias[class])}
}

func (h Head) setRow(class int, r row) {
	copy(h.Filter.row(class), narrow(r.weights))
	h.Bias[class] = float32(r.bias)
	if h.Untrained != nil {
		h.Untrained[class] = false
	}
}

// AsSigmoid returns the one row whose sigmoid is the probability of the second of two classes.
func (h Head) AsSigmoid() Head {
	weights := difference(h.row(1).weights, h.row(0).weights)
	return Head{Filter: Matrix{Width: h.Filter.Width, Values: narrow(weights)}, Bias: []float32{h.Bias[1] - h.Bias[0]}}
}

// centreOf returns the mean of some classes' rows, and the mean distance of their weights from that.
func (h Head) centreOf(classes []int) (centre row, radius float64) {
	share := 1 / float64(len(classes))
	centre.weights = make([]float64, h.Filter.Width)
	for _, class := range classes {
		r := h.row(class)
		floats.AddScaled(centre.weights, share, r.weights)
		centre.bias += share * r.bias
	}
	for _, class := range classes {
		radius += share * floats.Distance(h.row(class).weights, centre.weights, 2)
	}
	return centre, radius
}

// eachLogits visits the logits of each row of features. Those of an untrained class are -Inf.
func (h Head) eachLogits(isa *simd.ISA, features Matrix, visit func(sample int, logits []float64)) {
	const atOnce = 64
	logits := make([]float64, h.classes())
	memory := make([]float32, min(atOnce*features.Width, len(features.Values)))
	sample := 0
	for values := range slices.Chunk(features.Values, atOnce*h.Filter.Width) {
		columns := Matrix{Width: features.Width, Values: values}.transposedInto(memory)
		products := h.Filter.times(isa, columns).transposed()
		for i := range products.Rows() {
			for class, product := range products.row(i) {
				logits[class] = math.Inf(-1)
				if h.isTrained(class) {
					logits[class] = float64(product + h.Bias[class])
				}
			}
			visit(sample, logits)
			sample++
		}
	}
}

// recalls returns the fraction of each class's samples that the head gets right. It is zero for a class with none.
func (h Head) recalls(isa *simd.ISA, samples Samples) []float64 {
	lists, recalls := samples.byClass(h.classes()), make([]float64, h.classes())
	h.eachLogits(isa, samples.Features, func(sample int, logits []float64) {
		if class := samples.Classes[sample]; floats.MaxIdx(logits) == class {
			recalls[class] += 1 / float64(len(lists[class]))
		}
	})
	return recalls
}

// silenceUntrained lowers the bias of each class that is still untrained, so that it is not the answer on a device
// either. The trained rows must sum to zeros: their highest logit is then at least their mean bias.
func (h Head) silenceUntrained(meanBias float64) {
	for class, untrained := range h.Untrained {
		if untrained {
			h.Bias[class] = float32(meanBias - 2*meanLead)
		}
	}
}
