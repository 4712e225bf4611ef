package simd

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// These tests compare the assembly with the portable code. Those of the CPU backend compare both with float64 loops.

var (
	nan      = float32(math.NaN())
	infinity = float32(math.Inf(1))
)

// epilogue has a random choice of parts.
func (b *bench) epilogue(dst []float32) Epilogue {
	e := Epilogue{MaskBounds: Range{-1, 1.5}}
	e.Residual = [][]float32{nil, dst, b.floats(len(dst))}[b.random.IntN(3)]
	e.Mask = [][]float32{nil, dst, b.floats(len(dst))}[b.random.IntN(3)]
	e.Clamp = []*Range{nil, {0, infinity}, {-1, 2}}[b.random.IntN(3)]
	return e
}

func (b *bench) index(rows int) Index {
	list := make([]int32, rows)
	for i := 1; i < rows; i++ {
		list[i] = list[i-1] + 1 + b.random.Int32N(2)
	}
	return NewIndex(list)
}

func TestIndirectGEMM(t *testing.T) {
	eachNativeISA(t, func(c *comparer) {
		for columns := 1; columns <= 4*c.isa.lanes; columns++ {
			if c.isa.PanelWidth(columns) != columns {
				continue
			}
			for _, rows := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 19} {
				for _, depthwise := range []bool{false, false, false, true} { // matrix tiles have more paths
					c.compare(1e-5, []any{columns, rows, depthwise}, func(s *ISA, b *bench) {
						s.IndirectGEMM(b.gemm(columns, rows, depthwise), &PrefetchQueue{Urgent: b.floats(900)})
					})
				}
			}
		}
	})
}

// gemm has operands of exactly the extents that it needs.
func (b *bench) gemm(columns, rows int, depthwise bool) *IndirectGEMM {
	p := &IndirectGEMM{
		Depthwise: depthwise, Columns: columns, ARows: b.index(rows), CRows: b.index(rows),
		Repeats: b.random.IntN(2), AStride: b.random.IntN(5), CStride: 2*columns + 1,
		Depth: 1 + b.random.IntN(6), AStep: b.random.IntN(4), BStep: columns + 2,
		NextA: 3, NextB: 5, NextC: columns,
	}
	p.Segments = NewSegments([]Segment{{0, 2}, {7, 0}, {3, 1}}).Prefix(b.random.IntN(4))
	var reach Segment
	if p.Segments.Len() > 0 {
		reach = p.Segments.reach[p.Segments.Len()-1]
	}
	width := 1
	if depthwise {
		width = columns
	}
	p.A = b.floats(p.Repeats*p.NextA + p.ARows.last()*p.AStride + int(reach.A) + (p.Depth-1)*p.AStep + width)
	p.B = b.floats(p.Repeats*p.NextB + (int(reach.B)+p.Depth-1)*p.BStep + columns)
	p.C = b.floats(p.Repeats*p.NextC + p.CRows.last()*p.CStride + columns)
	p.Bias = [][]float32{nil, b.floats(p.Repeats*p.NextC + columns)}[b.random.IntN(2)]
	p.Epilogue = b.epilogue(p.C)
	p.A[0] = []float32{p.A[0], nan}[b.random.IntN(2)] // a clamp must not hide it
	return p
}

func TestDepthwiseBackward(t *testing.T) {
	eachNativeISA(t, func(c *comparer) {
		for columns := 1; columns <= 3*c.isa.lanes; columns++ {
			for shape := range MaxWindow * MaxWindow {
				c.compare(1e-5, []int{columns, shape}, func(s *ISA, b *bench) {
					p := b.depthwiseBackward(1+shape/MaxWindow, 1+shape%MaxWindow, columns)
					s.DepthwiseBackward(p, &PrefetchQueue{Urgent: p.DY})
				})
			}
		}
	})
}

// depthwiseBackward has its taps in a random order, and operands of exactly the extents that it needs.
func (b *bench) depthwiseBackward(height, width, columns int) *DepthwiseBackward {
	w := &Window{Height: height, Width: width, RowStep: 3 * columns, ColumnStep: columns}
	for _, tap := range b.random.Perm(height * width) {
		w.Taps = append(w.Taps, tap*columns)
	}
	pixels := 1 + b.random.IntN(6)
	p := &DepthwiseBackward{Columns: columns, Stride: columns + b.random.IntN(2), Window: w}
	p.DstRows, p.SrcRows = b.index(pixels), b.index(pixels)
	p.DY = b.floats(p.SrcRows.last()*p.Stride + (height-1)*w.RowStep + width*columns)
	p.Filter, p.FilterGrad = b.floats(len(w.Taps)*columns), b.floats(len(w.Taps)*columns)
	p.X = b.floats(p.DstRows.last()*p.Stride + columns)
	p.DX = [][]float32{p.X, b.floats(len(p.X))}[b.random.IntN(2)]
	e := b.epilogue(p.DX)
	p.Residual, p.MaskBounds = e.Residual, e.Clamp
	return p
}

func TestSlidingWindow(t *testing.T) {
	eachNativeISA(t, func(c *comparer) {
		for columns := 1; columns <= 3*c.isa.lanes; columns++ {
			for taps := MinSlidingTaps; taps <= MaxSlidingTaps; taps++ {
				c.compare(1e-5, []int{columns, taps}, func(s *ISA, b *bench) {
					p := &SlidingWindow{Stretches: b.stretches(taps, columns+1), Columns: columns}
					p.Src = b.floats(p.src + columns)
					p.Dst = b.floats(p.dst + columns)
					p.Filter = b.floats(p.filter + columns)
					p.Bias = [][]float32{nil, b.floats(columns)}[b.random.IntN(2)]
					p.Epilogue = b.epilogue(p.Dst)
					kernels := []func(*SlidingWindow, *PrefetchQueue){s.SlidingWindow, s.SlidingWindowGrad}
					kernels[b.random.IntN(2)](p, &PrefetchQueue{Urgent: p.Src})
				})
			}
		}
	})
}

func (b *bench) stretches(taps, pixel int) *Stretches {
	spacing := Spacing{
		Taps: taps, Stride: 1, Pixel: pixel, SrcRow: 3 * pixel, FilterRow: taps * pixel, FilterTap: pixel,
	}
	corner := 0
	if b.random.IntN(2) == 0 { // the filter is read from its end
		spacing.FilterRow, spacing.FilterTap = -spacing.FilterRow, -pixel
		corner = (2*taps - 1) * pixel
	}
	list := make([]Stretch, 4)
	for i := range list {
		count, first := 1+b.random.Int32N(StretchPixels), b.random.Int32N(int32(taps))
		end := first + 1 + b.random.Int32N(count+int32(taps)-1-first)
		list[i] = Stretch{
			Src: int32(i * pixel), Dst: int32(i * StretchPixels * pixel), Filter: int32(corner),
			Rows: b.random.Int32N(3), First: first, End: end, Count: count,
		}
	}
	return NewStretches(list, spacing)
}

func TestNarrowWindow(t *testing.T) {
	eachNativeISA(t, func(c *comparer) {
		for columns := 1; columns <= 3*c.isa.lanes; columns++ {
			if !c.isa.FitsNarrowWindow(columns) {
				continue
			}
			for count := 1; count <= NarrowPixels; count++ {
				for stride := 1; stride <= MaxNarrowStride; stride++ {
					c.compare(1e-5, []int{columns, count, stride}, func(s *ISA, b *bench) {
						p := &SlidingWindow{Stretches: b.narrowStretches(count, stride, columns+1), Columns: columns}
						p.Src = b.floats(p.src + columns)
						p.Dst = b.floats(p.dst + columns)
						p.Filter = b.floats(p.filter + columns)
						p.Bias = [][]float32{nil, b.floats(columns)}[b.random.IntN(2)]
						p.Clamp = b.epilogue(p.Dst).Clamp
						s.NarrowWindow(p, &PrefetchQueue{Urgent: p.Src})
					})
				}
			}
		}
	})
}

func (b *bench) narrowStretches(count, stride, pixel int) *Stretches {
	list := make([]Stretch, 4)
	for i := range list {
		list[i] = Stretch{
			Src: int32(i * pixel), Dst: int32(i * count * pixel), Rows: b.random.Int32N(5), Count: int32(count),
			First: b.random.Int32N(2), End: int32(stride*(count-1)+NarrowTaps) - b.random.Int32N(2),
		}
	}
	return NewStretches(list, Spacing{
		Taps: NarrowTaps, Stride: stride, Pixel: pixel, SrcRow: 5 * pixel, FilterRow: 3 * pixel, FilterTap: pixel,
	})
}

func TestVectorProduct(t *testing.T) {
	eachNativeISA(t, func(c *comparer) {
		for columns := 1; columns <= 9*c.isa.lanes; columns++ {
			c.compare(1e-5, columns, func(s *ISA, b *bench) {
				depth := 1 + b.random.IntN(11)
				p := VectorProduct{X: b.floats(depth), Y: b.floats(columns), Filter: b.floats(depth * columns)}
				p.Bias = [][]float32{nil, b.floats(columns)}[b.random.IntN(2)]
				epilogue := b.epilogue(p.Y)
				p.Residual, p.Clamp = epilogue.Residual, epilogue.Clamp
				for _, call := range s.PrepareVectorProduct(p, c.isa.Panels(columns)) {
					call()
				}
			})
		}
	})
}

func TestGatherRows(t *testing.T) {
	const length = 5
	eachNativeISA(t, func(c *comparer) {
		for columns := 1; columns <= 4*c.isa.lanes; columns++ {
			c.compare(0, columns, func(s *ISA, b *bench) {
				indices := b.floats(1 + b.random.IntN(2*gatherBatch))
				for i := range indices {
					indices[i] = float32(b.random.IntN(length))
				}
				valid := b.random.IntN(2 * len(indices))
				if valid < len(indices) {
					indices[valid] = []float32{-1, 0.5, length, 1 << 32, nan, infinity}[b.random.IntN(6)]
				}
				done := s.GatherRows(b.floats(len(indices)*columns), b.floats(length*columns), columns, indices)
				require.Equal(c.t, min(valid, len(indices)), done)
			})
		}
	})
}

var operandCounts = map[MapOp]int{
	Add: 3, Sub: 3, Mul: 3, Div: 3, Max: 3, Min: 3, Less: 3, Equal: 3, Mask: 3, ActivationMask: 3, Leak: 3, Blend: 3,
	LogisticGrad: 3, TanhGrad: 3, EluGrad: 3, SwishGrad: 3, HardSwishGrad: 3, GeluGrad: 3, GeluTanhGrad: 3,
	MulAdd: 4, SubMul: 4, ExpSub: 3, RouteAdd: 4, Route: 4, SGD: 3, Momentum: 4, Adam: 5, ScaledAdam: 6,
}

func TestMap(t *testing.T) {
	eachNativeISA(t, func(c *comparer) {
		for op := range ScaledAdam + 1 {
			count, splats := max(operandCounts[op], 2), 1
			if op <= Mask {
				splats = min(count, splatKeys)
			}
			for columns := 1; columns <= 4*c.isa.lanes+1; columns++ {
				for splat := range splats {
					c.compare(2e-6, []int{int(op), columns, splat}, func(s *ISA, b *bench) {
						rows, operands := 1+b.random.IntN(2*narrowRows), make([]Operand, count)
						for i := range operands {
							operands[i] = Operand{b.floats((rows-1)*(columns+i) + columns), columns + i, false}
						}
						if splat > 0 {
							operands[splat] = Operand{b.floats(rows), 1, true}
						}
						prepareOperands(op, operands)
						s.Map(op, &Params{-0.5, 0.9, -0.01, 0.1, 0.001, 1e-7}, rows, columns, operands...)
					})
				}
			}
		}
	})
}

func prepareOperands(op MapOp, operands []Operand) {
	if op == RouteAdd || op == Route {
		copy(operands[3].Data[:len(operands[3].Data)/2], operands[2].Data)
	}
	if op == Equal || op == Mask {
		operands[1].Data[0], operands[2].Data[0] = 0, 0
	}
	if op >= Adam {
		for i, x := range operands[4].Data {
			operands[4].Data[i] = x * x
		}
	}
}

// TestFunctions checks relative error over the whole range, and the special values.
func TestFunctions(t *testing.T) {
	inputs := []float32{
		0, 1, -1, nan, infinity, -infinity, 87, -86, 100, -100, 1e30, -1e30, 0.5, 1.5, 2.5, -2.5, 8388607.5, 8388609,
	}
	for x := float32(1e-12); x < 80; x *= 1.01 {
		inputs = append(inputs, x, -x)
	}
	for _, isa := range Available() {
		for _, op := range []MapOp{Exp, Log, Logistic, Tanh, Softplus, Abs, Sqrt, Round, Floor, Atan} {
			results := make([]float32, len(inputs))
			isa.Map(op, nil, 1, len(inputs), Operand{Data: results}, Operand{Data: inputs})
			for i, x := range inputs {
				want := float64(float32(functions[op](float64(x))))
				require.True(t, near(want, float64(results[i]), 1e-6*math.Abs(want)+1e-37),
					"%s, op %d of %v: %v, not %v", isa.name, op, x, results[i], want)
			}
		}
	}
}

// These cross zero, or cancel near it, so their error is absolute.
func TestSmoothFunctions(t *testing.T) {
	var inputs []float32
	for x := float32(1e-3); x < 1e4; x *= 1.003 {
		inputs = append(inputs, x, -x)
	}
	for _, isa := range Available() {
		for _, op := range []MapOp{Sin, Cos, Elu, Swish, HardSwish, Gelu, GeluTanh} {
			results := make([]float32, len(inputs))
			isa.Map(op, nil, 1, len(inputs), Operand{Data: results}, Operand{Data: inputs})
			for i, x := range inputs {
				want := functions[op](float64(x))
				require.InDelta(t, want, results[i], 1e-6*max(math.Abs(want), 1), "%s, op %d of %v", isa.name, op, x)
			}
		}
	}
}

func TestReluKeepsNaN(t *testing.T) {
	for _, isa := range Available() {
		values := Operand{Data: []float32{nan, -1}}
		isa.Map(Clamp, &Params{0, 6}, 1, 2, values, values)
		require.True(t, math.IsNaN(float64(values.Data[0])), isa.name)
		require.Zero(t, values.Data[1], isa.name)
	}
}

func TestAdamMakesNoDenormals(t *testing.T) {
	for _, isa := range Available() {
		weight, gradient := Operand{Data: []float32{1}}, Operand{Data: []float32{1e-25}}
		first, second := []float32{1e-3}, []float32{1e-29}
		for range 5000 {
			isa.Map(Adam, &Params{0.5, 1, -1e-3, 0.1, 0.001, 1e-7}, 1, 1,
				weight, gradient, gradient, Operand{Data: first}, Operand{Data: second})
		}
		require.Zero(t, first[0], isa.name)
		require.GreaterOrEqual(t, second[0], float32(tinyMoment), isa.name)
	}
}

func TestOptimizersTakeAnUnsoundGradientForZero(t *testing.T) {
	const length = 53
	for _, isa := range Available() {
		for op := SGD; op <= ScaledAdam; op++ {
			for at := range length {
				step := func(gradient float32) (kept []Operand, sound bool) {
					operands := make([]Operand, operandCounts[op])
					for i := range operands {
						operands[i].Data = slices.Repeat([]float32{1}, length)
					}
					operands[1+at%2].Data[at] = gradient
					sound = isa.Map(op, &Params{1, 0.9, -0.1, 0.1, 0.01, 1e-7}, 1, length, operands...)
					return slices.Delete(operands, 1, 3), sound
				}
				want, sound := step(-1)
				require.True(t, sound)
				got, sound := step([]float32{nan, infinity, -2e18}[at%3])
				require.False(t, sound, "%s, op %d at %d", isa.name, op, at)
				require.Equal(t, want, got)
			}
		}
	}
}

func TestReductionsAndTranspose(t *testing.T) {
	eachNativeISA(t, func(c *comparer) {
		lanes := c.isa.lanes
		for columns := 1; columns <= 8*lanes+1; columns++ {
			for _, rows := range []int{1, 3, lanes, 2*lanes + 3} {
				c.compare(2e-5, []int{rows, columns}, func(s *ISA, b *bench) {
					src := Matrix{b.floats((rows-1)*(columns+1) + columns), columns + 1}
					s.ColumnSum(b.floats(columns), src, rows, false)
					s.ColumnSum(b.floats(columns), src, rows, true)
					s.ColumnDot(b.floats(columns), src, Matrix{b.floats(rows * columns), columns}, rows)
					s.RowSum(b.floats(rows), src, columns)
					s.RowDot(b.floats(rows), src, Matrix{b.floats(rows * columns), columns}, columns)
					s.Transpose(Matrix{b.floats((columns-1)*(rows+2) + rows), rows + 2}, src, rows, columns)
					for i := range src.Data {
						src.Data[i] -= 3 // a zero from an unused lane would win
					}
					s.RowMax(b.floats(rows), src, columns)
				})
			}
		}
	})
}

func TestWinograd(t *testing.T) {
	eachNativeISA(t, func(c *comparer) {
		for length := 1; length <= 2*c.isa.lanes+1; length++ {
			lines := func(b *bench, in, out, planes, rows int) *Lines {
				l := &Lines{Planes: planes, Rows: rows, Length: length, SrcRow: length + 1, DstRow: length + 2}
				l.SrcPlane, l.DstPlane = rows*l.SrcRow+3, rows*l.DstRow
				l.DstLine = planes*rows*l.DstRow + 1
				for i := range in {
					l.Src[i] = b.floats((planes-1)*l.SrcPlane + (rows-1)*l.SrcRow + length)
				}
				l.Dst = b.floats((out-1)*l.DstLine + (planes-1)*l.DstPlane + (rows-1)*l.DstRow + length)
				return l
			}
			for kind := range FilterGrad5 + 1 {
				in, out := kind.Sizes()
				c.compare(1e-5, []int{int(kind), length}, func(s *ISA, b *bench) {
					s.Transform(kind, lines(b, in, out, 2, 3))
				})
			}
			for i := range 24 {
				kind := []Transform{Output3, Output5}[i%2]
				in, out := kind.Sizes()
				count := 1 + i/2%out
				c.compare(1e-5, []int{int(kind), count, length}, func(s *ISA, b *bench) {
					l := lines(b, in, count, 1, 1)
					s.TransformAndStore(kind, l, count, new(b.epilogue(l.Dst)))
				})
			}
		}
	})
}

func TestShortSlicesPanic(t *testing.T) {
	for _, isa := range Available() {
		short, enough := make([]float32, 7), make([]float32, 64)
		for i := range 3 {
			operands := [3][]float32{enough, enough, enough}
			operands[i] = [3][]float32{short[:1], short, short}[i]
			p := IndirectGEMM{
				Columns: 4, A: operands[0], B: operands[1], C: operands[2],
				ARows: Sequence(2), CRows: Sequence(2), AStride: 2, CStride: 4,
				Segments: NewSegments([]Segment{{}}), Depth: 2, AStep: 1, BStep: 4,
			}
			require.Panics(t, func() { isa.IndirectGEMM(&p, nil) }, isa.name)
		}
		dst, src := Operand{Data: enough, Stride: 4}, Operand{Data: short, Stride: 4}
		require.Panics(t, func() { isa.Map(Copy, nil, 2, 4, dst, src) }, isa.name)
		require.Panics(t, func() { isa.RowSum(enough[:2], Matrix{short, 4}, 4) }, isa.name)
	}
}

func TestSelect(t *testing.T) {
	fastest, err := Select("")
	require.NoError(t, err)
	require.Contains(t, Available()[0].Schedules(), fastest)
	_, err = Select("sse")
	require.ErrorContains(t, err, "portable")
}
