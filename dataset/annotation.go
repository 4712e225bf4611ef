package dataset

import (
	"fmt"
	"image"
	"image/color"
)

// Annotation says what a field of targets marks in an image. The zero value is for any other field.
type Annotation int

// The annotations. Both lie in the frame of the model's input, so they are moved by a letterbox and by augmentation.
const (
	// Boxes has the shape [boxes, BoxValues]. A row is a class index, and x1, y1, x2, y2 as fractions of the input's
	// width and height. The rows that an image does not need come last, and have the class [NoClass].
	Boxes Annotation = iota + 1
	// Masks has the shape [height, width], and covers the whole input. A pixel is a class index, or [NoClass].
	Masks
)

// String returns the annotation's name, for a message.
func (a Annotation) String() string {
	switch a {
	case Boxes:
		return "boxes"
	case Masks:
		return "masks"
	}
	return "no annotations"
}

const (
	// BoxValues is the length of a row of [Boxes].
	BoxValues = 5
	// NoClass is the class of a spare row of [Boxes], and of a mask's pixel that counts in no loss and no score.
	NoClass = -1
	// DetectorPadding is the [Format.Padding] that detectors are trained with.
	DetectorPadding = 114
)

// Box is an object in an upright photo. Its corners are in pixels, from the photo's top left edge.
type Box struct {
	Class          int
	X1, Y1, X2, Y2 float32
	// Crowd marks a region of many objects, as COCO's iscrowd does. It is left out of the field of [Boxes].
	Crowd bool
}

// Mask has a class index, or [NoClass], for each pixel of an upright photo, row after row.
type Mask struct {
	Width, Height int
	Classes       []int16
}

// Level is what stands for a class in the files of masks.
type Level struct {
	// Value is a grey level, or an index into a palette. It is -1 in a colour mask.
	Value  int
	Colour color.RGBA
}

// String returns the level's value, as in "2", or else its colour, as in "#ff8000".
func (l Level) String() string {
	if l.Value >= 0 {
		return fmt.Sprint(l.Value)
	}
	return fmt.Sprintf("#%02x%02x%02x", l.Colour.R, l.Colour.G, l.Colour.B)
}

// Placement says where a photo lies in a model's input.
type Placement struct {
	// Width and Height are the upright photo's, in pixels.
	Width, Height int
	// The photo's edges are fractions of the input's sides. A crop has some outside 0 to 1, and a letterbox inside.
	Left, Top, Right, Bottom float32
}

// ToInput turns a position in the photo's pixels into fractions of the input's sides.
func (p Placement) ToInput(x, y float32) (float32, float32) {
	return p.Left + x/float32(p.Width)*(p.Right-p.Left), p.Top + y/float32(p.Height)*(p.Bottom-p.Top)
}

// ToPhoto is the inverse of ToInput. A position in a letterbox's bars gives one outside the photo.
func (p Placement) ToPhoto(x, y float32) (float32, float32) {
	return (x - p.Left) / (p.Right - p.Left) * float32(p.Width), (y - p.Top) / (p.Bottom - p.Top) * float32(p.Height)
}

// Placed is a Dataset that has resized photos for a model. All decoded images are.
type Placed interface {
	// Placement is that of Read and ReadAliased, and not of ReadAugmented.
	Placement(sample int) Placement
	// Photo decodes the upright photo at its own size, into a new image.
	Photo(sample int) (*image.RGBA, error)
	// Thumbnail is Photo at the size whose longer side is given, which for a large photo takes far less memory.
	Thumbnail(sample, side int) (*image.RGBA, error)
}

// Boxed is a Dataset of [Boxes] that also has them as they were annotated.
type Boxed interface {
	// Boxes includes crowds, and what a crop leaves out. The caller must not change the result.
	Boxes(sample int) []Box
}

// Masked is a Dataset of [Masks] that also has them as they were annotated.
type Masked interface {
	// Mask decodes a sample's mask, at its photo's size.
	Mask(sample int) (Mask, error)
}
