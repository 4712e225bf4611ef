package simd

// A NarrowWindow takes stretches of up to NarrowPixels under windows NarrowTaps wide, with a stride of up to
// MaxNarrowStride.
const (
	NarrowPixels    = 8
	NarrowTaps      = 3
	MaxNarrowStride = 2
)

// The kernels' keys follow those of wide windows: firstNarrowKey + stride*narrowKeys + pixels.
const (
	firstNarrowKey = (MaxSlidingTaps + 1) * slideKeys
	narrowKeys     = NarrowPixels + 1
)

// FitsNarrowWindow reports whether there are enough channels for [ISA.NarrowWindow].
func (s *ISA) FitsNarrowWindow(columns int) bool { return columns >= s.fitted(s.lanes/2).lanes }

// NarrowWindow is [ISA.SlidingWindow] for the commonest depthwise layers. It takes each stretch through all the
// channels, and has no partial tiles: stretches and vectors overlap instead. So all stretches must have the same Count,
// and at most one position outside the source at each end, and the epilogue may only clamp.
func (s *ISA) NarrowWindow(p *SlidingWindow, queue *PrefetchQueue) {
	onlyClamps := p.Residual == nil && p.Mask == nil
	if !p.narrow || !onlyClamps || !s.FitsNarrowWindow(p.Columns) {
		panic("simd: the window is not narrow")
	}
	if s == &portable {
		p.portable(false)
		return
	}
	if p.Columns < s.lanes {
		s = s.fitted(s.lanes / 2)
	}
	args := p.arguments()
	args.lastVector = 4 * (p.Columns - s.lanes)
	vectors, _ := s.split(p.Columns + s.lanes - 1)
	args.prefetch = queue.take(args.dst, narrowPrefetches*p.rows*vectors, 0)
	s.runSlidingWindow(firstNarrowKey+p.Stride*narrowKeys+int(p.list[0].Count), &args)
}

// narrowPrefetches is how many prefetches a kernel makes at each row of a window.
const narrowPrefetches = 2
