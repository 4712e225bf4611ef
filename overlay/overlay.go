// Package overlay draws labelled boxes and tinted masks on photos. Lines and text grow with the photo.
package overlay

import (
	"image"
	"image/color"
	"image/draw"
	"math"
	"strings"
	"sync"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/gomedium"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"

	"github.com/hone/hone/dataset"
)

// Box is a rectangle with a caption, which may be empty. Its corners are in pixels, from the photo's top left edge.
type Box struct {
	// Class picks the colour.
	Class          int
	Caption        string
	X1, Y1, X2, Y2 float32
}

// firstColours are told apart most easily.
var firstColours = [...]color.RGBA{
	{0, 114, 255, 255}, {255, 128, 0, 255}, {0, 190, 100, 255}, {230, 30, 60, 255}, {160, 70, 230, 255},
	{250, 215, 0, 255}, {0, 205, 225, 255}, {255, 105, 190, 255}, {140, 90, 40, 255}, {160, 225, 50, 255},
}

// Colour returns the opaque colour of a class. That of a negative class is grey.
func Colour(class int) color.RGBA {
	switch {
	case class < 0:
		return color.RGBA{128, 128, 128, 255}
	case class < len(firstColours):
		return firstColours[class]
	}
	// Steps of the golden angle keep the hues of neighbouring classes apart.
	hue := 2 * math.Pi * float64(class) / (math.Phi * math.Phi)
	middle := 105 + 22*float64(class%3)
	channel := func(third float64) uint8 { return uint8(middle + 105*math.Cos(hue+third*2*math.Pi/3)) }
	return color.RGBA{channel(0), channel(1), channel(2), 255}
}

// Boxes draws on a photo. The first box's caption ends up on top, so pass the surest first. Captions may be in Latin,
// Greek or Cyrillic letters.
func Boxes(photo *image.RGBA, boxes []Box) {
	side := max(photo.Rect.Dx(), photo.Rect.Dy())
	thickness := 1 + side/320
	for i := range boxes {
		box := boxes[len(boxes)-1-i]
		outline(photo, box.rectangle(photo.Rect), thickness, Colour(box.Class))
	}
	face := newFace(max(float64(side)/42, 11))
	for i := range boxes {
		box := boxes[len(boxes)-1-i]
		if r := box.rectangle(photo.Rect); !r.Empty() && box.Caption != "" {
			caption(photo, r.Min, box.Caption, face, Colour(box.Class))
		}
	}
}

// rectangle returns the pixels that the box covers within a photo's bounds. It is empty if a corner is NaN.
func (b Box) rectangle(bounds image.Rectangle) image.Rectangle {
	if math.IsNaN(float64(max(b.X1, b.Y1, b.X2, b.Y2))) {
		return image.Rectangle{}
	}
	within := func(position float32, side int) int { return int(min(max(position, 0), float32(side)) + 0.5) }
	width, height := bounds.Dx(), bounds.Dy()
	r := image.Rect(within(b.X1, width), within(b.Y1, height), within(b.X2, width), within(b.Y2, height))
	return r.Add(bounds.Min)
}

func fill(photo *image.RGBA, r image.Rectangle, colour color.RGBA) {
	draw.Draw(photo, r, image.NewUniform(colour), image.Point{}, draw.Src)
}

// outline draws a rectangle's sides, inside it.
func outline(photo *image.RGBA, r image.Rectangle, thickness int, colour color.RGBA) {
	inner := r.Inset(thickness)
	fill(photo, image.Rect(r.Min.X, r.Min.Y, r.Max.X, inner.Min.Y), colour)
	fill(photo, image.Rect(r.Min.X, inner.Max.Y, r.Max.X, r.Max.Y), colour)
	fill(photo, image.Rect(r.Min.X, r.Min.Y, inner.Min.X, r.Max.Y), colour)
	fill(photo, image.Rect(inner.Max.X, r.Min.Y, r.Max.X, r.Max.Y), colour)
}

var typeface = sync.OnceValue(func() *opentype.Font {
	parsed, err := opentype.Parse(gomedium.TTF)
	if err != nil {
		panic(err) // the font is built in
	}
	return parsed
})

func newFace(pixels float64) font.Face {
	face, _ := opentype.NewFace(typeface(), &opentype.FaceOptions{Size: pixels, DPI: 72}) // which never fails
	return face
}

// caption writes one line on a tag above a corner, or as near to that as the photo has room.
func caption(photo *image.RGBA, corner image.Point, text string, face font.Face, colour color.RGBA) {
	const longest = 80
	letters := []rune(strings.Join(strings.Fields(text), " "))
	text = string(letters[:min(len(letters), longest)])
	metrics := face.Metrics()
	margin := metrics.Descent.Ceil()
	size := image.Pt(font.MeasureString(face, text).Ceil()+2*margin, (metrics.Ascent + metrics.Descent).Ceil())
	corner.X = max(min(corner.X, photo.Rect.Max.X-size.X), photo.Rect.Min.X)
	corner.Y = max(corner.Y-size.Y, photo.Rect.Min.Y)
	fill(photo, image.Rectangle{Min: corner, Max: corner.Add(size)}, colour)
	ink := image.White
	if grey, _ := color.GrayModel.Convert(colour).(color.Gray); grey.Y > 130 {
		ink = image.Black
	}
	drawer := font.Drawer{Dst: photo, Src: ink, Face: face, Dot: fixed.P(corner.X+margin, corner.Y)}
	drawer.Dot.Y += metrics.Ascent
	drawer.DrawString(text)
}

// Mask tints a photo with each pixel's class, and outlines the regions. It leaves the background class, and the pixels
// of [dataset.NoClass], as they are. A mask of another size is stretched over the photo.
func Mask(photo *image.RGBA, mask dataset.Mask, background int) {
	width, height := photo.Rect.Dx(), photo.Rect.Dy()
	if min(mask.Width, mask.Height) < 1 || len(mask.Classes)/mask.Width < mask.Height {
		return
	}
	nearest := func(pixel, side, maskSide int) int {
		return int((2*int64(min(max(pixel, 0), side-1)) + 1) * int64(maskSide) / (2 * int64(side)))
	}
	columns := make([]int, width+2) // from one before the first
	for x := range columns {
		columns[x] = nearest(x-1, width, mask.Width)
	}
	row := func(y int) []int16 { return mask.Classes[nearest(y, height, mask.Height)*mask.Width:] }
	tinted, colour := int16(dataset.NoClass), color.RGBA{}
	for y := range height {
		above, here, below := row(y-1), row(y), row(y+1)
		for x := range width {
			left, column, right := columns[x], columns[x+1], columns[x+2]
			class := here[column]
			if class < 0 || int(class) == background {
				continue
			}
			if class != tinted {
				tinted, colour = class, Colour(int(class))
			}
			pixel := photo.Pix[y*photo.Stride+4*x:][:4]
			isInside := here[left] == class && here[right] == class && above[column] == class && below[column] == class
			for c, value := range [...]uint8{colour.R, colour.G, colour.B, colour.A} {
				if isInside {
					value = uint8((int(pixel[c]) + int(value)) / 2)
				}
				pixel[c] = value
			}
		}
	}
}
