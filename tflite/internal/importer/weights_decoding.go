package importer

import (
	"slices"

	"github.com/hone/hone/ir"
)

// Many models end by decoding their scores into positions or sizes. The constants that do so are fixed by the model's
// design, although they look like a layer's filter or scale.

// withoutDecoding returns the uses less those of the operators that decode: a sum of probabilities times their bins'
// positions, and a scale or an offset on the result of a final softmax, sigmoid or exponential.
func (im *importer) withoutDecoding(uses []constantUse, sources *constantSources) []constantUse {
	flow := im.analyzeFlow(uses)
	decoded := map[id]bool{} // by the operators' results
	for _, use := range uses {
		roots := sources.roots[use.static]
		weighsBins := flow[use.data].squashed && !use.isBias && use.role != tableRole
		if weighsBins && len(roots) == 1 && holdsPositions(im.valuesAtHand(roots[0]), im.Shape(roots[0])) {
			decoded[use.result] = true
		}
	}
	uses = slices.DeleteFunc(slices.Clone(uses), func(use constantUse) bool { return decoded[use.result] })
	flow = im.analyzeFlow(uses)
	return slices.DeleteFunc(uses, func(use constantUse) bool {
		return use.role.isArithmetic() && flow[use.data].squashed && !flow[use.result].beforeLayer
	})
}

const (
	// From minUnevenBins on, trained values are not in order by chance. Fewer must also be evenly spaced.
	minBins       = 3
	minUnevenBins = 8
	// A grid's coordinates fall back at the end of each row, so only minOrdered of their steps must go one way.
	minOrdered = 0.8
	// spacingError is the fraction by which rounding may change the distance between two positions.
	spacingError = 0.1
)

// holdsPositions reports whether a constant has the positions of bins, or the coordinates of a grid, along its last
// axis or the one before.
func holdsPositions(values []float32, shape ir.Shape) bool {
	if len(values) < minUnevenBins {
		return len(values) >= minBins && isEvenlySpaced(values)
	}
	return isOrdered(values, 1) || isOrdered(values, shape.Last())
}

func isEvenlySpaced(values []float32) bool {
	spacing := values[1] - values[0]
	for i, x := range values[1:] {
		ratio := (x - values[i]) / spacing
		if even := max(ratio-1, 1-ratio) <= spacingError; !even { // as NaN is not
			return false
		}
	}
	return true
}

// isOrdered reports whether values that lie stride apart mostly rise, or mostly fall.
func isOrdered(values []float32, stride int) bool {
	rises, falls := 0, 0
	for i := stride; i < len(values); i++ {
		switch before := values[i-stride]; {
		case values[i] > before:
			rises++
		case values[i] < before:
			falls++
		}
	}
	steps := rises + falls
	return steps >= minUnevenBins-1 && float64(max(rises, falls)) >= minOrdered*float64(steps)
}
