package recipe

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Scramble makes a sample of some shape into one of no class. Half of the pictures are warped. All else is turned round by
// some way, which also mixes up channels, and may be reversed and inverted; whole numbers stay whole and in their range.
func Scramble(values []float32, shape []int, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	if p, ok := PictureOf(shape); ok && min(p.Height, p.Width) >= leastWarped && random.IntN(2) == 0 {
		p.warp(values, random)
		return
	}
	cut := len(values)/4 + random.IntN(len(values)/2+1)
	slices.Reverse(values[:cut])
	slices.Reverse(values[cut:])
	if random.IntN(2) == 0 {
		slices.Reverse(values)
	}
	if ends := slices.Min(values) + slices.Max(values); random.IntN(2) == 0 {
		for i, x := range values {
			values[i] = ends - x
		}
	}
}

// leastWarped is the side below which an axis is more likely a list of features.
const leastWarped = 16

// Picture is the layout of a sample that has rows, columns and up to four channels.
type Picture struct {
	Height, Width, Channels int
	// PixelStep and ChannelStep say how far apart those lie.
	PixelStep, ChannelStep int
}

// PictureOf looks past axes of length 1.
func PictureOf(shape []int) (Picture, bool) {
	const mostChannels = 4
	switch axes := slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 1 }); {
	case len(axes) == 2:
		return Picture{axes[0], axes[1], 1, 1, 0}, true
	case len(axes) == 3 && axes[2] <= mostChannels:
		return Picture{axes[0], axes[1], axes[2], axes[2], 1}, true
	case len(axes) == 3 && axes[0] <= mostChannels:
		return Picture{axes[1], axes[2], axes[0], 1, axes[1] * axes[2]}, true
	}
	return Picture{}, false
}

// warp shears and zooms a picture, changes its colours and contrast, and may cut it out on a plain ground.
func (p Picture) warp(values []float32, random *rand.Rand) {
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	source, low, high := slices.Clone(values), float64(slices.Min(values)), float64(slices.Max(values))
	var affine [2][3]float64
	for axis := range affine {
		affine[axis] = [3]float64{between(-1.3, 1.3), between(-1.3, 1.3), between(0, 1)}
	}
	channels, grey := make([]int, p.Channels), random.IntN(2) == 0
	for c := range channels {
		if channels[c] = random.IntN(p.Channels); grey {
			channels[c] = channels[0]
		}
	}
	gain := between(0.1, 1)
	offset := (1 - gain) * between(low, high)
	if random.IntN(3) == 0 {
		gain, offset = -gain, offset+gain*(low+high)
	}
	cutOut, ground := random.IntN(5) < 3, random.IntN(2)*random.IntN(p.Height*p.Width)
	down, across, round := between(0.15, 0.5), between(0.15, 0.5), random.IntN(2) == 0
	for pixel := range p.Height * p.Width {
		u, v := float64(pixel/p.Width)/float64(p.Height-1)-0.5, float64(pixel%p.Width)/float64(p.Width-1)-0.5
		along := func(axis, side int) int {
			return min(max(int((affine[axis][0]*u+affine[axis][1]*v+affine[axis][2])*float64(side)), 0), side-1)
		}
		from := along(0, p.Height)*p.Width + along(1, p.Width)
		u, v = math.Abs(u)/down, math.Abs(v)/across
		for c, channel := range channels {
			x := float32(gain*float64(source[from*p.PixelStep+channel*p.ChannelStep]) + offset)
			if cutOut && (max(u, v) > 1 || round && u*u+v*v > 1) {
				x = source[ground*p.PixelStep+c*p.ChannelStep]
			}
			values[pixel*p.PixelStep+c*p.ChannelStep] = x
		}
	}
}
