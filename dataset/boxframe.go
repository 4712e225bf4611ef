package dataset

import (
	"fmt"
	"image"
	"slices"

	"golang.org/x/text/unicode/norm"

	"github.com/hone/hone/dataset/internal/boxfile"
	"github.com/hone/hone/dataset/internal/imagefile"
)

// A box may overshoot its photo by the larger of these, as rounding and a slipped mouse leave it. It is then clipped.
const (
	overshootPixels = 2
	overshootShare  = 0.01
)

// frame is what a photo's boxes were drawn on.
type frame struct {
	width, height float64 // in the boxes' units
	// pixels is the photo's size before turn, and upright its size after.
	pixels, upright image.Point
	// turn is nil unless the boxes were drawn on the photo as it is stored, and EXIF turns that.
	turn     func(x, y float64) (float64, float64)
	isScaled bool
}

// frameOf returns the frame that holds a photo's boxes. Tools of today show a photo upright, and older ones and scripts
// take it as it is stored. Only a stated size tells which, and only for a quarter turn. Some state the stored size
// although they show the photo upright, so the boxes must fit too.
func frameOf(marked boxfile.Photo, photo *imagefile.File) (frame, error) {
	stored, upright := photo.Stored(), photo.Upright()
	own := frame{width: float64(upright.X), height: float64(upright.Y), pixels: upright, upright: upright}
	stated := own
	stated.width, stated.height = marked.Width, marked.Height
	isSwapped := marked.Width == own.height && marked.Height == own.width
	var frames []frame
	switch {
	case marked.Relative:
		own.width, own.height = 1, 1
		frames = []frame{own}
	case !(marked.Width >= 1 && marked.Height >= 1):
		frames = []frame{own}
	case sameShape(marked.Width, marked.Height, upright):
		stated.isScaled = stated.width != own.width || stated.height != own.height
		frames = []frame{stated, own}
	case sameShape(marked.Width, marked.Height, stored):
		stated.isScaled = !isSwapped
		stated.pixels, stated.turn = stored, photo.Turn()
		frames = []frame{stated, own}
	case len(marked.Objects) == 0, isSwapped && stated.outside(marked.Objects) != nil: // a script mixed up the sides
		frames = []frame{own}
	default:
		return frame{}, fmt.Errorf("its boxes are for a photo of %v×%v pixels, and this one has %d×%d",
			marked.Width, marked.Height, upright.X, upright.Y)
	}
	if i := slices.IndexFunc(frames, func(f frame) bool { return f.outside(marked.Objects) == nil }); i >= 0 {
		return frames[i], nil
	}
	f, o := frames[0], frames[0].outside(marked.Objects)
	return frame{}, fmt.Errorf("the box of %.60q from (%.6g, %.6g) to (%.6g, %.6g) lies outside the photo, which ends "+
		"at (%v, %v)", o.Class, o.X1, o.Y1, o.X2, o.Y2, f.width, f.height)
}

// outside returns the first object that overshoots the frame by too much, or nil.
func (f frame) outside(objects []boxfile.Object) *boxfile.Object {
	across := f.width * max(overshootShare, overshootPixels/float64(f.pixels.X))
	down := f.height * max(overshootShare, overshootPixels/float64(f.pixels.Y))
	for i, o := range objects {
		if o.X1 < -across || o.Y1 < -down || o.X2 > f.width+across || o.Y2 > f.height+down {
			return &objects[i]
		}
	}
	return nil
}

// boxes returns the objects in the upright photo's pixels, clipped to it. It leaves out those with no area.
func (f frame) boxes(objects []boxfile.Object, classOf map[string]int) []Box {
	boxes := make([]Box, 0, len(objects))
	for _, o := range objects {
		x1, y1 := f.toUpright(o.X1, o.Y1)
		x2, y2 := f.toUpright(o.X2, o.Y2)
		if x1 != x2 && y1 != y2 {
			class := classOf[norm.NFC.String(o.Class)]
			boxes = append(boxes, Box{class, min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2), o.Crowd})
		}
	}
	return boxes
}

func (f frame) toUpright(x, y float64) (float32, float32) {
	x, y = min(max(x/f.width, 0), 1), min(max(y/f.height, 0), 1)
	if f.turn != nil {
		x, y = f.turn(x, y)
	}
	return float32(x * float64(f.upright.X)), float32(y * float64(f.upright.Y))
}
