package rewrite

import "github.com/hone/hone/ir"

// In this file a row lies along the last axis, and stddev(x) is sqrt(mean(d²) + epsilon) for each row, where d is
// x - mean(x) in a layer normalization and x itself in an RMS normalization.

// fuseLayerNorm finds the normalization that ends in op(a, b): d / stddev(x), d * (1 / stddev(x)), or Keras's form.
func (f *fuser) fuseLayerNorm(op ir.Binary, a, b ir.OperandID) ir.OperandID {
	switch op {
	case ir.Div:
		norm, x := f.matchStddev(b)
		if x != ir.None && f.isPerRow(b, x) && f.matchNumerator(norm, a) == x {
			return f.normalize(norm, x)
		}
	case ir.Mul:
		for numerator, factor := range bothOrders(a, b) {
			norm, x := f.matchInverseStddev(factor)
			if x != ir.None && f.matchNumerator(norm, numerator) == x {
				return f.normalize(norm, x)
			}
		}
	case ir.Add:
		for scaled, shift := range bothOrders(a, b) {
			if result := f.fuseKerasLayerNorm(scaled, shift); result != ir.None {
				return result
			}
		}
	}
	return ir.None
}

// normalize emits the fused op, and returns its normalized rows.
func (f *fuser) normalize(op ir.LayerNorm, x ir.OperandID) ir.OperandID {
	return f.ApplyMulti(2, op, x)[0]
}

// fuseKerasLayerNorm finds scaled + shift, where
//
//	scaled = x * factor
//	shift  = beta - mean(x) * factor
//	factor = gamma * (1 / stddev(x))
//
// and gamma and beta are optional.
func (f *fuser) fuseKerasLayerNorm(scaled, shift ir.OperandID) ir.OperandID {
	for x, factor := range f.commuted(ir.Mul, scaled) {
		norm, normalized, gamma := f.matchFactor(factor)
		beta, found := f.matchShift(shift, x, factor)
		if normalized != x || !norm.Centre || !found {
			continue
		}
		y := f.normalize(norm, x)
		if gamma != ir.None {
			y = f.Apply(ir.Mul, y, gamma)
		}
		if beta != ir.None && !f.isScalar(beta, 0) {
			y = f.Apply(ir.Add, y, beta)
		}
		return y
	}
	return ir.None
}

// matchFactor reads factor as gamma * (1 / stddev(x)). gamma is None if it is absent.
func (f *fuser) matchFactor(factor ir.OperandID) (norm ir.LayerNorm, x, gamma ir.OperandID) {
	if norm, x := f.matchInverseStddev(factor); x != ir.None {
		return norm, x, ir.None
	}
	for inverse, gamma := range f.commuted(ir.Mul, factor) {
		if norm, x := f.matchInverseStddev(inverse); x != ir.None {
			return norm, x, gamma
		}
	}
	return ir.LayerNorm{}, ir.None, ir.None
}

// matchShift reads shift as beta - mean(x) * factor. beta is None if it is absent.
func (f *fuser) matchShift(shift, x, factor ir.OperandID) (beta ir.OperandID, found bool) {
	// Without a gamma, converters may work out the shift on a plain list of the rows.
	listed := isReshape(f.producer[shift].Op) && f.isPerRow(shift, x) && f.isPerRow(factor, x)
	if listed {
		shift, factor = f.skipReshapes(shift), f.skipReshapes(factor)
	}
	// isScaledMean reports whether product is sign * mean(x) * factor.
	isScaledMean := func(product ir.OperandID, sign float32) bool {
		for mean, other := range f.commuted(ir.Mul, product) {
			aligned := other == factor && f.isPerRow(mean, x)
			if listed {
				aligned = f.skipReshapes(other) == factor && f.Shape(mean).Equal(f.Shape(other))
			}
			if aligned && f.matchMean(f.matchScaled(mean, sign)) == x {
				return true
			}
		}
		return false
	}
	// suits reports whether beta means the same beside x as it does beside the shift.
	suits := func(beta ir.OperandID) bool { return !listed || len(f.Shape(beta)) <= 1 && f.Shape(beta).Size() == 1 }
	if in := f.inputsOf(ir.Sub, shift); in != nil {
		return in[0], isScaledMean(in[1], 1) && suits(in[0])
	}
	for product, beta := range f.commuted(ir.Add, shift) {
		if isScaledMean(product, -1) {
			return beta, suits(beta)
		}
	}
	return ir.None, isScaledMean(shift, -1)
}

// matchInverseStddev returns x and its normalization, where id is 1 / stddev(x).
func (f *fuser) matchInverseStddev(id ir.OperandID) (ir.LayerNorm, ir.OperandID) {
	division := f.inputsOf(ir.Div, f.skipReshapes(id))
	if division == nil || !f.isScalar(division[0], 1) {
		return ir.LayerNorm{}, ir.None
	}
	norm, x := f.matchStddev(division[1])
	if x == ir.None || !f.isPerRow(id, x) {
		return ir.LayerNorm{}, ir.None
	}
	return norm, x
}

// matchStddev returns x and its normalization, where id is stddev(x).
func (f *fuser) matchStddev(id ir.OperandID) (ir.LayerNorm, ir.OperandID) {
	root := f.inputsOf(ir.Sqrt, f.skipReshapes(id))
	if root == nil {
		return ir.LayerNorm{}, ir.None
	}
	for variance, term := range f.commuted(ir.Add, f.skipReshapes(root[0])) {
		epsilon, _ := f.scalarValue(term) // 0 unless it is a fixed scalar
		product := f.inputsOf(ir.Mul, f.matchMean(variance))
		isMeanSquare := product != nil && product[0] == product[1]
		if epsilon > 0 && isMeanSquare {
			if x := f.matchCentred(product[0]); x != ir.None {
				return ir.LayerNorm{Epsilon: epsilon, Centre: true}, x
			}
			return ir.LayerNorm{Epsilon: epsilon}, product[0]
		}
	}
	return ir.LayerNorm{}, ir.None
}

// matchNumerator returns x, where id is what norm divides by stddev(x).
func (f *fuser) matchNumerator(norm ir.LayerNorm, id ir.OperandID) ir.OperandID {
	if norm.Centre {
		return f.matchCentred(id)
	}
	return id
}

// matchCentred returns x, where id is x - mean(x).
func (f *fuser) matchCentred(id ir.OperandID) ir.OperandID {
	in := f.inputsOf(ir.Sub, id)
	if in != nil && f.isPerRow(in[1], in[0]) && f.matchMean(in[1]) == in[0] {
		return in[0]
	}
	return ir.None
}

// matchMean returns x, where id is mean(x) as [ir.Reduce] expands it: each row's sum, times 1 / the row's length.
func (f *fuser) matchMean(id ir.OperandID) ir.OperandID {
	for sums, factor := range f.commuted(ir.Mul, f.skipReshapes(id)) {
		node := f.producer[f.skipReshapes(sums)]
		sum, ok := node.Op.(ir.Sum)
		if !ok {
			continue
		}
		shape := f.Shape(node.In[0])
		sumsRows := sum.To == len(shape) && shape[sum.From:].Size() == shape.Last()
		if sumsRows && f.isScalar(factor, float32(f.Shape(sums).Size())/float32(shape.Size())) {
			return node.In[0]
		}
	}
	return ir.None
}

// matchScaled returns x, where id is x * factor.
func (f *fuser) matchScaled(id ir.OperandID, factor float32) ir.OperandID {
	if factor == 1 {
		return id
	}
	for x, other := range f.commuted(ir.Mul, f.skipReshapes(id)) {
		if f.isScalar(other, factor) {
			return x
		}
	}
	return ir.None
}

// isScalar reports whether an operand is a constant that never trains, and holds just that value.
func (f *fuser) isScalar(id ir.OperandID, want float32) bool {
	value, ok := f.scalarValue(id)
	return ok && value == want
}

// isPerRow reports whether id broadcasts one element to each of x's rows.
func (f *fuser) isPerRow(id, x ir.OperandID) bool {
	shape := f.Shape(x)
	return len(shape) > 0 && f.Shape(id).WithRank(len(shape)).Equal(shape.With(len(shape)-1, 1))
}
