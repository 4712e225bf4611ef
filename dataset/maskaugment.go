package dataset

import (
	"fmt"
	"math"
)

// The extent of augmentation for photos with masks, each either way. It is wider than for boxes, which cannot turn.
const (
	maxOctaves, maxAspectOctaves = 0.6, 0.2 // of the zoom, and of each side beyond that
	maxMaskPan                   = 0.25     // of each side
	maxTurn                      = 20 * math.Pi / 180
	maxGainOctaves               = 0.5
	maxSaturation                = 0.5
	maxHueTurn                   = 20 * math.Pi / 180
)

// affine maps a position in the result to one in the cached image. Both are in fractions of the sides, from the centre.
type affine [2][3]float32

// randomAffine mirrors if asked, turns, zooms and shifts.
func (s *maskSource) randomAffine(d *draws, mirror bool) affine {
	sin, cos := math.Sincos(float64(maxTurn * d.signed()))
	aspect := float32(s.layout.Width) / float32(s.layout.Height)
	a := affine{{float32(cos), -float32(sin) / aspect}, {float32(sin) * aspect, float32(cos)}}
	zoom := maxOctaves * d.signed()
	for axis := range a {
		scale := exp2(zoom + maxAspectOctaves*d.signed())
		a[axis] = [3]float32{a[axis][0] * scale, a[axis][1] * scale, maxMaskPan * d.signed()}
		if mirror {
			a[axis][0] = -a[axis][0]
		}
	}
	return a
}

func exp2(x float32) float32 { return float32(math.Exp2(float64(x))) }

// line is where the pixels of one row of the result lie in the cached image.
type line struct{ x, y, stepX, stepY float32 }

// row returns the line of a row, in a result of some size.
func (a *affine) row(row, height, width int) line {
	x, y := centreOf(0, width)-0.5, centreOf(row, height)-0.5
	return line{
		x: a[0][0]*x + a[0][1]*y + a[0][2] + 0.5, stepX: a[0][0] / float32(width),
		y: a[1][0]*x + a[1][1]*y + a[1][2] + 0.5, stepY: a[1][0] / float32(width),
	}
}

// at returns fractions from the top left corner. Beyond its edges the image is reflected, so that all pixels of the
// result have a class.
func (l line) at(column int) (x, y float32) {
	return reflected(l.x + l.stepX*float32(column)), reflected(l.y + l.stepY*float32(column))
}

// reflected folds any position into 0 to 1.
func reflected(position float32) float32 {
	if position < 0 {
		position = -position
	}
	for position > 1 {
		position -= 2
		if position < 0 {
			return -position
		}
	}
	return position
}

// tint changes a colour's brightness, saturation and hue. It scales the mean of red, green and blue by gain, and the
// differences from that by a turn about the axis of greys.
type tint struct{ gain, cos, sin float32 }

func randomTint(d *draws) tint {
	gain := exp2(maxGainOctaves * d.signed())
	saturation := gain * (1 + maxSaturation*d.signed())
	sin, cos := math.Sincos(float64(maxHueTurn * d.signed()))
	return tint{gain: gain, cos: saturation * float32(cos), sin: saturation * float32(sin/math.Sqrt(3))}
}

// apply changes a pixel in place. It spares alpha.
func (t tint) apply(pixel []float32) {
	if len(pixel) < 3 {
		pixel[0] *= t.gain
		return
	}
	r, g, b := pixel[0], pixel[1], pixel[2]
	grey := (r + g + b) * (1.0 / 3) * (t.gain - t.cos)
	pixel[0] = grey + t.cos*r + t.sin*(b-g)
	pixel[1] = grey + t.cos*g + t.sin*(r-b)
	pixel[2] = grey + t.cos*b + t.sin*(g-r)
}

// ReadAugmented implements [Augmenter].
func (s *maskSource) ReadAugmented(field, sample int, augmentation Augmentation, dst []float32) error {
	if err := s.check(field, sample, dst); err != nil {
		return err
	}
	d := newDraws(augmentation)
	a := s.randomAffine(&d, augmentation.Mirror && !s.handed)
	if field != 0 {
		return s.readMask(sample, &a, dst)
	}
	w := s.acquireWorkspace()
	defer s.releaseWorkspace(w)
	rendition := antialiased
	if d.uniform() < aliasedShare {
		rendition = aliased
	}
	if _, err := s.cache.ReadAt(w.pixels[:len(dst)], s.offset(rendition, sample)); err != nil {
		return fmt.Errorf("%s: %w", s.Name(sample), err)
	}
	s.resampleAffine(dst, w.pixels, &a, randomTint(&d))
	return nil
}

// resampleAffine fills dst with a cached image's scaled pixels, by bilinear interpolation.
func (s *maskSource) resampleAffine(dst []float32, pixels []byte, a *affine, t tint) {
	height, width, channels := s.layout.Height, s.layout.Width, s.layout.Channels
	var values [4]float32
	pixel := values[:channels]
	for row := range height {
		l := a.row(row, height, width)
		for column := range width {
			x, y := l.at(column)
			left, right, across := neighbours(x, width)
			top, bottom, down := neighbours(y, height)
			upper, lower := pixels[top*width*channels:], pixels[bottom*width*channels:]
			for c := range pixel {
				first, second := left*channels+c, right*channels+c
				above := lerp(float32(upper[first]), float32(upper[second]), across)
				below := lerp(float32(lower[first]), float32(lower[second]), across)
				pixel[c] = lerp(above, below, down)
			}
			t.apply(pixel)
			out := dst[(row*width+column)*s.layout.PixelStep:]
			for c, value := range pixel {
				out[c*s.layout.ChannelStep] = s.scaling[c][min(max(int(value+0.5), 0), 255)]
			}
		}
	}
}

// centreOf returns the position of a pixel as a fraction of its side.
func centreOf(pixel, side int) float32 { return (float32(pixel) + 0.5) / float32(side) }

// neighbours returns the pixels on either side of a position from 0 to 1, and the weight of the second.
func neighbours(position float32, side int) (first, second int, weight float32) {
	shifted := position*float32(side) + 0.5
	next := int(shifted)
	return max(next-1, 0), min(next, side-1), shifted - float32(next)
}

func lerp(from, to, weight float32) float32 { return from + (to-from)*weight }
