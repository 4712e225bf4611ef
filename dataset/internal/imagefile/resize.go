package imagefile

import (
	"encoding/binary"
	"image"
	"math"
)

// plane is rows of bytes that cover an image.
type plane struct {
	pix              []byte
	stride, channels int
	size, cell       image.Point // the image's size, and how many of its pixels share one of the plane's
}

// unit is the sum of a window's weights. Times 255, it fits 32 bits.
const unit = 1 << 22

// window is the run of pixels, along one axis, that make one new pixel.
type window struct {
	first   int
	weights []uint32
}

// axis says how the pixels along one side of an image become new ones.
type axis struct {
	length int     // in new pixels
	share  float64 // of the side that they cover, about its middle
	// aliased takes only the two nearest pixels, however much the image shrinks, as OpenCV's INTER_LINEAR does.
	aliased bool
}

// Fit is a way to give an image another aspect ratio.
type Fit int

// The ways. Crop and Letterbox keep the image's centre in the middle.
const (
	Stretch Fit = iota
	Crop
	Letterbox
)

// axes returns how an image of the given size goes into width × height pixels. Under Letterbox, one may be shorter.
func (f Fit) axes(size image.Point, width, height int) (across, down axis) {
	across, down = axis{length: width, share: 1}, axis{length: height, share: 1}
	// ratio is below 1, and long is the axis along which the image is too long for the new shape.
	ratio := float64(width) * float64(size.Y) / (float64(height) * float64(size.X))
	long, short := &across, &down
	if ratio > 1 {
		ratio = 1 / ratio
		long, short = short, long
	}
	switch f {
	case Crop:
		long.share = ratio
	case Letterbox:
		short.length = max(int(math.Round(float64(short.length)*ratio)), 1)
	}
	return across, down
}

// windows returns the filter for resizing a side of size pixels, stored as one value a cell. Unless it is aliased,
// it is a triangle that widens as the image shrinks, which is Pillow's BILINEAR.
func windows(size, cell int, a axis) []window {
	from, to := (size+cell-1)/cell, a.length
	side := float64(size) / float64(cell)
	scale := side * a.share / float64(to)
	margin := side * (1 - a.share) / 2
	reach := max(scale, 1/float64(cell))
	if a.aliased {
		reach = 1 / float64(cell)
	}
	if cell > 1 {
		reach = math.Hypot(reach, 1) // with the blur of first interpolating chroma to full size
	}
	all := make([]window, to)
	weights := make([]uint32, 0, to*int(2*reach+2))
	for i := range all {
		centre := margin + (float64(i)+0.5)*scale
		first := max(int(centre-reach+0.5), 0)
		end := min(int(centre+reach+0.5), from)
		height := func(j int) float64 { return max(reach-math.Abs(float64(j)+0.5-centre), 0) }
		var sum float64
		for j := first; j < end; j++ {
			sum += height(j)
		}
		start := len(weights)
		for j := first; j < end; j++ {
			weights = append(weights, uint32(height(j)/sum*unit+0.5))
		}
		all[i] = window{first, weights[start:]}
	}
	return all
}

// resizer gives the rows of a plane at a new size. It goes down first, where eight bytes at a time
// share a weight, and so crosses only the new rows.
type resizer struct {
	plane
	axes         [2]axis // across and down
	across, down []window
	// narrow has the windows across again, if the plane has one channel and they are all short. It is nil otherwise.
	narrow []narrowWindow
	sums   []uint32  // a new row at the old width, times unit. narrowTaps zeros lie beyond its length
	result []float32 // a new row
}

// narrowWindow is a window that zeros have padded to a fixed length, which spares the upkeep of a loop.
type narrowWindow struct {
	first   uint32
	weights [narrowTaps]uint32
}

const narrowTaps = 4

func narrowed(windows []window) []narrowWindow {
	narrow := make([]narrowWindow, len(windows))
	for i, w := range windows {
		if len(w.weights) > narrowTaps {
			return nil
		}
		narrow[i].first = uint32(w.first)
		copy(narrow[i].weights[:], w.weights)
	}
	return narrow
}

func newResizer(p plane, across, down axis) *resizer {
	rowBytes := (p.size.X + p.cell.X - 1) / p.cell.X * p.channels
	r := &resizer{
		plane:  p,
		axes:   [2]axis{across, down},
		across: windows(p.size.X, p.cell.X, across),
		down:   windows(p.size.Y, p.cell.Y, down),
		sums:   make([]uint32, rowBytes, rowBytes+narrowTaps),
		result: make([]float32, across.length*p.channels),
	}
	if p.channels == 1 {
		r.narrow = narrowed(r.across)
	}
	return r
}

// withPixels returns a resizer for another plane of the same shape.
func (r resizer) withPixels(pix []byte) *resizer {
	r.pix = pix
	r.result = make([]float32, len(r.result))
	return &r
}

// row returns a new row, which lasts until the next call.
func (r *resizer) row(y int) []float32 {
	sumRows(r.sums, r.pix[r.down[y].first*r.stride:], r.stride, r.down[y].weights)
	if r.narrow != nil {
		crossNarrow(r.result, r.sums[:cap(r.sums)], r.narrow)
		return r.result
	}
	sums, channels := r.sums, r.channels
	for x, w := range r.across {
		for c := range channels {
			var sum uint64
			at := w.first*channels + c
			for _, weight := range w.weights {
				sum += uint64(sums[at]) * uint64(weight)
				at += channels
			}
			r.result[x*channels+c] = levelOf(sum)
		}
	}
	return r.result
}

// levelOf takes the units of both axes out of a sum.
func levelOf(sum uint64) float32 { return float32(int32(sum/unit)) * (1.0 / unit) }

func crossNarrow(result []float32, sums []uint32, windows []narrowWindow) {
	result = result[:len(windows)]
	for x := range windows {
		w, first := &windows[x].weights, int(windows[x].first)
		s := sums[first : first+narrowTaps : first+narrowTaps]
		near := uint64(s[0])*uint64(w[0]) + uint64(s[1])*uint64(w[1])
		far := uint64(s[2])*uint64(w[2]) + uint64(s[3])*uint64(w[3])
		result[x] = levelOf(near + far)
	}
}

// sumRows fills sums with the weighted sum of the first rows of pix.
func sumRows(sums []uint32, pix []byte, stride int, weights []uint32) {
	const pair = 0xff000000ff // two bytes, each with 32 bits for its sum
	x := 0
	for ; x+8 <= len(sums); x += 8 {
		var a, b, c, d uint64
		at := x
		for _, weight := range weights {
			eight := binary.LittleEndian.Uint64(pix[at : at+8 : at+8])
			w := uint64(weight)
			a += (eight & pair) * w
			b += (eight >> 8 & pair) * w
			c += (eight >> 16 & pair) * w
			d += (eight >> 24 & pair) * w
			at += stride
		}
		out := sums[x : x+8 : x+8]
		out[0], out[4] = uint32(a), uint32(a>>32)
		out[1], out[5] = uint32(b), uint32(b>>32)
		out[2], out[6] = uint32(c), uint32(c>>32)
		out[3], out[7] = uint32(d), uint32(d>>32)
	}
	for ; x < len(sums); x++ {
		sums[x] = 0
		for y, weight := range weights {
			sums[x] += uint32(pix[y*stride+x]) * weight
		}
	}
}
