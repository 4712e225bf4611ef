package simd

// A SlidingWindow takes stretches of up to StretchPixels under windows from MinSlidingTaps to MaxSlidingTaps wide.
const (
	StretchPixels  = 7
	MinSlidingTaps = 4
	MaxSlidingTaps = 7
)

// Stretch is Count neighbouring pixels of a row, whose windows have Rows rows. Along those, tap t of pixel i lies at
// position i*Stride + t, and the positions from First up to End are inside the source. Src is where position
// First lies. Offsets count floats.
type Stretch struct{ Src, Dst, Filter, Rows, First, End, Count int32 }

// Spacing gives the width and the stride of a window, and distances in floats: between pixels, between a window's rows
// in the source, and between its rows and its taps in the filter. The last two may be negative.
type Spacing struct{ Taps, Stride, Pixel, SrcRow, FilterRow, FilterTap int }

// Stretches is a list of stretches that knows how far it reaches.
type Stretches struct {
	list []Stretch
	Spacing
	// src, dst and filter are the last offsets, and rows the sum of all Rows.
	src, dst, filter, rows int
	// narrow says that they suit [ISA.NarrowWindow], and wide that they suit [ISA.SlidingWindow].
	narrow, wide bool
}

// NewStretches keeps list, which must not be empty.
func NewStretches(list []Stretch, spacing Spacing) *Stretches {
	s := &Stretches{list: list, Spacing: spacing}
	s.narrow = s.Taps == NarrowTaps && list[0].Count <= NarrowPixels
	s.wide = s.Stride == 1
	for _, x := range list {
		first, end := int(x.First), int(x.End)
		count, rows := int(x.Count), int(x.Rows)
		nonNegative(int(x.Src|x.Dst) | s.Pixel | s.SrcRow | rows)
		positions := s.Stride*(count-1) + s.Taps
		nonNegative(first | (s.Taps - 1 - first))          // 0 <= first < Taps
		nonNegative((end - 1 - first) | (positions - end)) // first < end <= positions
		nonNegative(count - 1)
		s.narrow = s.narrow && x.Count == list[0].Count && first <= 1 && end >= positions-1
		s.wide = s.wide && count <= StretchPixels
		s.dst = max(s.dst, int(x.Dst)+(count-1)*s.Pixel)
		s.rows += rows
		if rows > 0 {
			down, across := (rows-1)*s.FilterRow, (s.Taps-1)*s.FilterTap
			nonNegative(int(x.Filter) + min(down, 0) + min(across, 0))
			s.filter = max(s.filter, int(x.Filter)+max(down, 0)+max(across, 0))
			s.src = max(s.src, int(x.Src)+(rows-1)*s.SrcRow+(end-1-first)*s.Pixel)
		}
	}
	return s
}

// SlidingWindow is a depthwise correlation with a wide window and a stride of 1, for each of Columns channels. It
// loads a value once for all the taps of a row.
type SlidingWindow struct {
	*Stretches
	Columns                int
	Src, Dst, Filter, Bias []float32
	Epilogue
}

// A sliding-window kernel's key is its taps times slideKeys, plus slidePartial and slideGrad where they apply.
const (
	slidePartial = 1
	slideGrad    = 2
	slideKeys    = 4
)

// slidePrefetches is how many prefetches a kernel makes at each row of a window.
const slidePrefetches = 4

// slidingWindowArgs is a SlidingWindow for assembly, with distances in bytes.
type slidingWindowArgs struct {
	src, dst, filter, bias, residual, mask *float32
	stretches, last                        *Stretch
	pixel, srcRow, filterRow, filterTap    int
	floor, ceiling                         *float32
	maskBounds                             Range
	tail                                   int
	// lastVector is the offset of the vector that ends with the channels, for a narrow window.
	lastVector int
	prefetch   prefetchState
}

// SlidingWindow sets Dst to Bias plus the correlation of Src with Filter, through the epilogue. It prefetches from
// queue, which may be nil.
func (s *ISA) SlidingWindow(p *SlidingWindow, queue *PrefetchQueue) { s.slide(0, p, queue) }

// SlidingWindowGrad adds to Filter the gradient that the correlation gives it, where Dst holds the gradient of the
// result. It prefetches from queue, which may be nil.
func (s *ISA) SlidingWindowGrad(p *SlidingWindow, queue *PrefetchQueue) { s.slide(slideGrad, p, queue) }

func (s *ISA) slide(key int, p *SlidingWindow, queue *PrefetchQueue) {
	if !p.wide {
		panic("simd: the stretches do not suit a wide window")
	}
	if s == &portable {
		p.portable(key == slideGrad)
		return
	}
	s = s.fitted(p.Columns)
	args := p.arguments()
	// Each call takes one vector of channels.
	for left := p.Columns; ; {
		args.tail = min(left, s.lanes)
		if left < s.lanes {
			key += slidePartial
		}
		args.prefetch = queue.take(args.dst, slidePrefetches*p.rows, 0)
		s.runSlidingWindow(p.Taps*slideKeys+key, &args)
		left -= s.lanes
		if left <= 0 {
			return
		}
		args.src = advance(args.src, s.lanes)
		args.dst = advance(args.dst, s.lanes)
		args.filter = advance(args.filter, s.lanes)
		args.bias = advance(args.bias, s.lanes)
		args.residual = advance(args.residual, s.lanes)
		args.mask = advance(args.mask, s.lanes)
	}
}

// arguments checks p's extents against its slices, and returns the arguments that all kernels have.
func (p *SlidingWindow) arguments() slidingWindowArgs {
	extent := p.dst + p.Columns
	floor, ceiling := p.Clamp.ends()
	return slidingWindowArgs{
		src: first(p.Src, p.src+p.Columns), dst: first(p.Dst, extent),
		filter: first(p.Filter, p.filter+p.Columns), bias: optional(p.Bias, p.Columns),
		residual: optional(p.Residual, extent), mask: optional(p.Mask, extent),
		stretches: &p.list[0], last: &p.list[len(p.list)-1],
		pixel: 4 * p.Pixel, srcRow: 4 * p.SrcRow, filterRow: 4 * p.FilterRow, filterTap: 4 * p.FilterTap,
		floor: floor, ceiling: ceiling, maskBounds: p.MaskBounds,
	}
}

func (p *SlidingWindow) portable(grad bool) {
	var buffer [widestPanel]float32
	for start := 0; start < p.Columns; start += len(buffer) {
		sums := buffer[:min(len(buffer), p.Columns-start)]
		for _, x := range p.list {
			for i := range int(x.Count) {
				at := int(x.Dst) + i*p.Pixel + start
				clear(sums)
				if p.Bias != nil {
					copy(sums, p.Bias[start:])
				}
				p.eachTap(x, i, func(src, filter int) {
					values, weights := p.Src[src+start:], p.Filter[filter+start:]
					if grad {
						addProducts(weights[:len(sums)], values, p.Dst[at:])
					} else {
						addProducts(sums, values, weights)
					}
				})
				if grad {
					continue
				}
				for c := range sums {
					p.Dst[at+c] = p.apply(sums[c], at+c)
				}
			}
		}
	}
}

// eachTap visits the taps of a stretch's i-th pixel that are inside the source.
func (s *Stretches) eachTap(x Stretch, i int, visit func(src, filter int)) {
	i *= s.Stride
	for row := range int(x.Rows) {
		for position := max(i, int(x.First)); position < min(i+s.Taps, int(x.End)); position++ {
			src := int(x.Src) + row*s.SrcRow + (position-int(x.First))*s.Pixel
			visit(src, int(x.Filter)+row*s.FilterRow+(position-i)*s.FilterTap)
		}
	}
}

func addProducts(sums, a, b []float32) {
	a, b = a[:len(sums)], b[:len(sums)]
	for i := range sums {
		sums[i] += a[i] * b[i]
	}
}
