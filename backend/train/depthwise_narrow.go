package train

import "github.com/hone/hone/internal/simd"

// fitsNarrowWindow reports whether a layer is depthwise, with a window that simd.NarrowWindow takes.
func (g geometry) fitsNarrowWindow(isa *simd.ISA) bool {
	a := g.across
	stepFits := a.Stride == 1 || a.Stride <= simd.MaxNarrowStride && a.Dilation == 1
	// Only a window's outer taps may fall in the padding.
	paddingFits := a.input(0, 1) >= 0 && a.input(a.out-1, 1) < a.in
	windowFits := a.taps == simd.NarrowTaps && a.out >= a.Dilation
	return g.depthwise && windowFits && stepFits && paddingFits && isa.FitsNarrowWindow(g.out)
}

// narrowStretches cuts a row into stretches of count output pixels, a dilation apart, and returns the first of each.
func (a axis) narrowStretches() (starts []int, count int) {
	// A dilated window is a dense one on each phase of the row. The last stretch of a phase moves back to end with it.
	shortest, longest := a.out/a.Dilation, ceilDiv(a.out, a.Dilation)
	count = min(ceilDiv(longest, ceilDiv(longest, simd.NarrowPixels)), shortest)
	for phase := range a.Dilation {
		pixels := ceilDiv(a.out-phase, a.Dilation)
		for start := 0; start < pixels; start += count {
			starts = append(starts, phase+min(start, pixels-count)*a.Dilation)
		}
	}
	return starts, count
}

// narrowBands cuts the output rows of each band of a narrow-window layer into stretches.
func (g geometry) narrowBands(blocks blocking) []*simd.Stretches {
	a, down := g.across, g.down
	spacing := simd.Spacing{
		Taps: a.taps, Stride: a.Stride, Pixel: a.Dilation * g.out, FilterTap: g.out, FilterRow: a.taps * g.out,
	}
	if down.Dilation < down.in { // or else no window has a second row
		spacing.SrcRow = down.Dilation * a.in * g.out
	}
	starts, count := a.narrowStretches()
	positions := a.Stride*(count-1) + a.taps
	bands := make([]*simd.Stretches, blocks.bands)
	for band := range bands {
		var list []simd.Stretch
		from, to := blocks.rows(down.out, band)
		for row := from; row < to; row++ {
			top, bottom := down.Taps(row, down.taps, down.in)
			for _, start := range starts {
				stretch := simd.Stretch{Count: int32(count), End: int32(positions)}
				stretch.Dst = int32((row*a.out + start) * g.out)
				if a.input(start, 0) < 0 {
					stretch.First = 1
				}
				if a.input(start, positions-1) >= a.in {
					stretch.End--
				}
				if top < bottom {
					stretch.Src = int32((down.input(row, top)*a.in + a.input(start, int(stretch.First))) * g.out)
					stretch.Filter = int32(top * spacing.FilterRow)
					stretch.Rows = int32(bottom - top)
				}
				list = append(list, stretch)
			}
		}
		bands[band] = simd.NewStretches(list, spacing)
	}
	return bands
}
