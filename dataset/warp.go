package dataset

import (
	"image"
	"math"
)

// The extent of augmentation, for photos with boxes.
const (
	maxZoom        = 0.25 // either way
	maxPan         = 0.1  // either way, of each side
	letterboxShare = 0.5  // of the samples, if the application may stretch or letterbox
)

// warp moves an annotated image within the model's input. The image and its boxes both follow from it.
type warp struct {
	across, down warpAxis
	mirror       bool
}

// warpAxis maps positions along one side, as fractions of it, before any mirroring.
type warpAxis struct {
	scale, offset float32
	// The cached image shows the photo from start to end.
	start, end float32
}

func (a warpAxis) apply(position float32) float32  { return position*a.scale + a.offset }
func (a warpAxis) invert(position float32) float32 { return (position - a.offset) / a.scale }

// shown returns where the result shows the photo.
func (a warpAxis) shown() (start, end float32) {
	return max(a.apply(a.start), 0), min(a.apply(a.end), 1)
}

// pixels returns the pixels, of a side that has so many, whose centres show the photo.
func (a warpAxis) pixels(side int) (first, end int) {
	start, stop := a.shown()
	first = int(math.Round(float64(start) * float64(side)))
	return first, max(int(math.Round(float64(stop)*float64(side))), first)
}

// crop returns the positions in the cached image of a side's pixels, from the first that shows the photo.
func (a warpAxis) crop(side int) crop {
	first, _ := a.pixels(side)
	centre := (float32(first) + 0.5) / float32(side)
	return crop{first: a.invert(centre)*float32(side) - 0.5, step: 1 / a.scale, last: side - 1}
}

// unwarped returns the warp that leaves a photo where it is.
func unwarped(p Placement) warp {
	return warp{
		across: warpAxis{scale: 1, start: max(p.Left, 0), end: min(p.Right, 1)},
		down:   warpAxis{scale: 1, start: max(p.Top, 0), end: min(p.Bottom, 1)},
	}
}

// randomWarp letterboxes a sample or not, zooms about its centre, and shifts it.
func (s *imageSource) randomWarp(sample int, d *draws, mirror bool) warp {
	p := s.placements[sample]
	w := unwarped(p)
	w.mirror = mirror
	letterboxed := d.uniform() < letterboxShare
	if s.anyFit {
		// ratio is above 1 for a photo that is to be wider than the input.
		var ratio float32 = 1
		if letterboxed {
			ratio = float32(p.Width) * float32(s.layout.Height) / (float32(p.Height) * float32(s.layout.Width))
		}
		w.across.scale = min(ratio, 1) / (p.Right - p.Left)
		w.down.scale = min(1/ratio, 1) / (p.Bottom - p.Top)
	}
	zoom := 1 + maxZoom*d.signed()
	for _, axis := range [...]*warpAxis{&w.across, &w.down} {
		axis.scale *= zoom
		axis.offset = 0.5 - axis.apply((axis.start+axis.end)/2) + maxPan*d.signed()
	}
	return w
}

// window returns the pixels that show the photo, in a result of some size.
func (w warp) window(height, width int) image.Rectangle {
	left, right := w.across.pixels(width)
	top, bottom := w.down.pixels(height)
	if w.mirror {
		left, right = width-right, width-left
	}
	return image.Rect(left, top, right, bottom)
}

// ReadAugmented implements [Augmenter].
func (s boxSource) ReadAugmented(field, sample int, augmentation Augmentation, dst []float32) error {
	if err := s.check(field, sample, dst); err != nil {
		return err
	}
	d := newDraws(augmentation)
	w := s.randomWarp(sample, &d, augmentation.Mirror)
	if field != 0 {
		s.readBoxes(sample, w, dst)
		return nil
	}
	height, width := s.layout.Height, s.layout.Width
	transform := imageTransform{across: w.across.crop(width), down: w.down.crop(height), mirror: w.mirror}
	if window := w.window(height, width); !window.Empty() {
		transform.window = window
	}
	transform.drawLook(&d)
	return s.readTransformed(sample, transform, dst)
}
