package integer

import "github.com/hone/hone/ir"

// axis is one spatial axis of a layer: a window of taps slides over in pixels, and gives out pixels.
type axis struct {
	ir.AxisWindow
	taps, in, out int
}

// flatAxis is an axis of that many pixels with no window.
func flatAxis(pixels int) axis {
	return axis{AxisWindow: ir.AxisWindow{Stride: 1, Dilation: 1}, taps: 1, in: pixels, out: pixels}
}

// reach is the number of pixels, padding included, that the windows of that many neighbouring outputs cover.
func (a *axis) reach(outputs int) int { return (outputs-1)*a.Stride + (a.taps-1)*a.Dilation + 1 }

// window divides the pixels under some outputs, from first on, into the padding before the input, the input's own
// pixels, and the padding after it.
func (a *axis) window(first, outputs int) pixelRange {
	start, length := first*a.Stride-a.Before, a.reach(outputs)
	before := min(max(-start, 0), length)
	from := min(max(start, 0), a.in)
	inside := min(length-before, a.in-from)
	return pixelRange{before: before, from: from, inside: inside, after: length - before - inside}
}

// pixelRange is padding, then the pixels of an input from one on, and padding again. All but from are counts.
type pixelRange struct{ before, from, inside, after int }

// geometry describes a layer as a window that slides over images.
type geometry struct {
	// images is the number in one sample.
	images       int
	down, across axis
	// in and out count channels.
	in, out int
	// columns is the pixels under a whole row of outputs.
	columns pixelRange
}

// flatGeometry is that of a layer with no window, over images that are a column of pixels.
func flatGeometry(images, pixels, in, out int) geometry {
	return geometry{
		images: images, down: flatAxis(pixels), across: flatAxis(1), in: in, out: out, columns: pixelRange{inside: 1},
	}
}

// newGeometry describes a window of height by width taps between two NHWC shapes.
func newGeometry(window ir.Window, height, width int, x, y ir.Shape) geometry {
	newAxis := func(index, taps int) axis {
		a := axis{AxisWindow: window[index], taps: taps, in: x[1+index], out: y[1+index]}
		if a.out == 1 {
			a.Stride = 1 // it is never taken, and could be large enough to overflow an offset
		}
		if taps == 1 {
			a.Dilation = 1
		}
		return a
	}
	g := geometry{images: x[0], down: newAxis(0, height), across: newAxis(1, width), in: x[3], out: y[3]}
	g.columns = g.across.window(0, g.across.out)
	return g
}

func (g *geometry) taps() int { return g.down.taps * g.across.taps }

// isPointwise reports whether each output pixel reads just the input pixel in its own place.
func (g *geometry) isPointwise() bool {
	isFlat := func(a axis) bool { return a.taps == 1 && a.Stride == 1 && a.Before == 0 && a.in == a.out }
	return isFlat(g.down) && isFlat(g.across)
}

// maxStagedValues bounds the padded input under the least band. Layers beyond it are left to another backend.
const maxStagedValues = 1 << 22

// fitsScratch reports whether the input under the least band, in that many channels, is within the bound. Where a row
// is one pixel, a band has a whole tile of them.
func (g *geometry) fitsScratch(channels int) bool {
	const tallestTile = 8
	rows := 1
	if g.across.out == 1 {
		rows = min(g.down.out, tallestTile)
	}
	return float64(g.down.reach(rows))*float64(g.across.reach(g.across.out))*float64(channels) <= maxStagedValues
}

// band is some consecutive output rows of one image of a micro-batch.
type band struct{ image, first, rows int }

// nextBand returns the band that starts at a row, counted through all images of that height, and ends by another.
// It has at most limit rows, and leaves no stub to the last band of its image.
func nextBand(row, end, height, limit int) band {
	b := band{first: row}
	if row >= height { // dividing takes as long as a tiny layer's loop
		b = band{image: row / height, first: row % height}
	}
	b.rows = min(end-row, height-b.first)
	switch {
	case b.rows >= 2*limit:
		b.rows = limit
	case b.rows > limit:
		b.rows = (b.rows + 1) / 2
	}
	return b
}
