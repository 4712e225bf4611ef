package simd

// VectorProduct is a dense layer on one row: Y = X times Filter, plus Bias and Residual, and then clamped. The last
// three may be nil, and Residual may be Y. Filter has the [ISA.Panels] of Y's columns one after another, each with
// a row for each element of X.
//
// An [IndirectGEMM] of one row has too few sums to keep the processor busy. This one splits each into several.
type VectorProduct struct {
	X, Y, Filter, Bias, Residual []float32
	Clamp                        *Range
}

// PrepareVectorProduct returns the calls that compute the given panels, which must be consecutive.
func (s *ISA) PrepareVectorProduct(p VectorProduct, panels []Panel) (calls []Call) {
	for len(panels) > 0 {
		count := 1
		for count < len(panels) && panels[count].Width == panels[0].Width {
			count++
		}
		calls = append(calls, s.preparePanels(p.from(panels[0].Start), panels[0].Width, count))
		panels = panels[count:]
	}
	return calls
}

// from returns the product of the columns from a panel's start on.
func (p VectorProduct) from(column int) VectorProduct {
	p.Y, p.Filter = p.Y[column:], p.Filter[column*len(p.X):]
	if p.Bias != nil {
		p.Bias = p.Bias[column:]
	}
	if p.Residual != nil {
		p.Residual = p.Residual[column:]
	}
	return p
}

// preparePanels prepares the first count panels, which have the same width.
func (s *ISA) preparePanels(p VectorProduct, width, count int) Call {
	if s == &portable {
		gemm := IndirectGEMM{
			Columns: width, A: p.X, B: p.Filter, C: p.Y, Bias: p.Bias, ARows: Sequence(1), CRows: Sequence(1),
			Segments: NewSegments([]Segment{{}}), Depth: len(p.X), AStep: 1, BStep: width,
			Epilogue: Epilogue{Residual: p.Residual, Clamp: p.Clamp},
			Repeats:  count - 1, NextB: width * len(p.X), NextC: width,
		}
		return func() { s.IndirectGEMM(&gemm, nil) }
	}
	columns := count * width
	args := &gemmArgs{
		a: &p.X[0], c: first(p.Y, columns), b: first(p.Filter, columns*len(p.X)),
		bias: optional(p.Bias, columns), residual: optional(p.Residual, columns),
		depth: len(p.X), panels: count, bStep: 4 * width,
	}
	args.floor, args.ceiling = p.Clamp.ends()
	s = s.fitted(width)
	vectors, tail := s.tileWidth(width)
	args.tail = tail
	return func() { s.runGEMM(vectorForm*formKeys+vectors*widthKeys, args) }
}
