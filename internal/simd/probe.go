package simd

import (
	"math"
	"slices"
	"time"
)

// probe is a typical call of one kernel, on operands that fit the first-level cache.
type probe struct {
	kernel  string
	mulAdds int
	run     func(s *ISA)
}

// probes returns one for each of the kernels that take most of a step, with about their shares of a MobileNet's work.
func (s *ISA) probes() []probe {
	columns := s.PanelWidth(12 * s.lanes)
	return []probe{matrixProbe(columns), depthwiseProbe(2 * s.lanes), depthwiseBackwardProbe(2 * s.lanes)}
}

// tenths returns ordinary operands: their products round, as real ones do, and are no denormals.
func tenths(count int) []float32 { return slices.Repeat([]float32{0.1}, count) }

func matrixProbe(columns int) probe {
	const rows, depth = 24, 64
	const repeats = 4
	p := &IndirectGEMM{
		A: tenths(rows * depth), B: tenths(depth * columns), C: tenths(rows * columns), Columns: columns,
		ARows: Sequence(rows), CRows: Sequence(rows), AStride: depth, CStride: columns,
		Segments: NewSegments([]Segment{{}}), Depth: depth, AStep: 1, BStep: columns, Repeats: repeats - 1,
	}
	return probe{"matrix product", repeats * rows * depth * columns, func(s *ISA) { s.IndirectGEMM(p, nil) }}
}

// The depthwise probes take probePixels along one row of an image, under a square window.
const (
	probePixels = 4 * NarrowPixels
	probeWidth  = probePixels + NarrowTaps - 1
	probeTaps   = NarrowTaps * NarrowTaps
)

func depthwiseProbe(channels int) probe {
	const positions = NarrowPixels + NarrowTaps - 1
	var list []Stretch
	for pixel := 0; pixel < probePixels; pixel += NarrowPixels {
		at := int32(pixel * channels)
		list = append(list, Stretch{Src: at, Dst: at, Rows: NarrowTaps, End: positions, Count: NarrowPixels})
	}
	spacing := Spacing{
		Taps: NarrowTaps, Stride: 1, Pixel: channels,
		SrcRow: probeWidth * channels, FilterRow: NarrowTaps * channels, FilterTap: channels,
	}
	p := &SlidingWindow{
		Stretches: NewStretches(list, spacing), Columns: channels,
		Src: tenths(NarrowTaps * spacing.SrcRow), Dst: tenths(probePixels * channels), Filter: tenths(probeTaps * channels),
	}
	return probe{"depthwise 3x3", probePixels * probeTaps * channels, func(s *ISA) { s.NarrowWindow(p, nil) }}
}

func depthwiseBackwardProbe(channels int) probe {
	window := &Window{Height: NarrowTaps, Width: NarrowTaps, RowStep: probeWidth * channels, ColumnStep: channels}
	for tap := range probeTaps {
		window.Taps = append(window.Taps, tap*channels)
	}
	p := &DepthwiseBackward{
		Columns: channels, Stride: channels, Window: window,
		DstRows: Sequence(probePixels), SrcRows: Sequence(probePixels),
		X: tenths(probePixels * channels), DX: tenths(probePixels * channels), DY: tenths(NarrowTaps * window.RowStep),
		Filter: tenths(probeTaps * channels), FilterGrad: tenths(probeTaps * channels),
	}
	mulAdds := 2 * probePixels * probeTaps * channels
	return probe{"depthwise 3x3, backward", mulAdds, func(s *ISA) { s.DepthwiseBackward(p, nil) }}
}

// peakSums is how many independent multiply-adds the peak kernel makes in an iteration, as in tools/kernelgen.
const peakSums = 14

// Rate is the speed of a kernel on one core, with its operands in the first-level cache.
type Rate struct {
	Kernel string
	GFLOPS float64
}

// Rates times the kernels that take most of a step, each for about that long.
func (s *ISA) Rates(each time.Duration) (rates []Rate) {
	for _, p := range s.probes() {
		rates = append(rates, Rate{p.kernel, p.gflops(s, each)})
	}
	return rates
}

// PeakGFLOPS times vector multiply-adds that need no memory. It is zero for the portable kernels.
func (s *ISA) PeakGFLOPS(duration time.Duration) float64 {
	if s == &portable {
		return 0
	}
	const iterations = 4096
	p := probe{mulAdds: iterations * peakSums * s.lanes}
	p.run = func(s *ISA) { s.runGEMM(peakForm*formKeys, &gemmArgs{depth: iterations}) }
	return p.gflops(s, duration)
}

// gflops returns the rate of the fastest burst of calls, as other work can only slow one down.
func (p probe) gflops(s *ISA, duration time.Duration) float64 {
	const calls = 16
	shortest := time.Duration(math.MaxInt64)
	for spent := time.Duration(0); spent < duration; {
		start := time.Now()
		for range calls {
			p.run(s)
		}
		elapsed := max(time.Since(start), 1)
		shortest = min(shortest, elapsed)
		spent += elapsed
	}
	return 2 * calls * float64(p.mulAdds) / float64(shortest.Nanoseconds())
}
