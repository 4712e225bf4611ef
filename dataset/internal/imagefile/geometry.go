package imagefile

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"io"
	"math"
)

// FromImage returns a File of pixels that are decoded already, and upright.
func FromImage(pixels image.Image) (*File, error) {
	bounds := pixels.Bounds()
	decode := func(*io.SectionReader) (image.Image, error) {
		copied := image.NewRGBA(image.Rectangle{Max: bounds.Size()})
		draw.Draw(copied, copied.Rect, pixels, bounds.Min, draw.Src)
		return copied, nil
	}
	f := &File{
		format: format{name: "given", decode: decode},
		header: image.Config{ColorModel: color.RGBAModel, Width: bounds.Dx(), Height: bounds.Dy()},
	}
	return f, f.checkSize()
}

// Stored returns the image's size as the file holds it.
func (f *File) Stored() image.Point { return image.Pt(f.header.Width, f.header.Height) }

// Upright returns the image's size as a viewer shows it.
func (f *File) Upright() image.Point { return f.orientation().turnSize(f.Stored()) }

func (o orientation) turnSize(size image.Point) image.Point {
	if o.transpose {
		return image.Pt(size.Y, size.X)
	}
	return size
}

// Turn returns the function that takes a position in the stored image to the upright one, in fractions of the sides.
func (f *File) Turn() func(x, y float64) (float64, float64) {
	o := f.orientation()
	return func(x, y float64) (float64, float64) {
		if o.mirrorX {
			x = 1 - x
		}
		if o.mirrorY {
			y = 1 - y
		}
		if o.transpose {
			return y, x
		}
		return x, y
	}
}

// Edges returns where Decode puts the image's left, top, right and bottom, as fractions of the result's sides.
func (f *File) Edges(size Size) [4]float32 {
	o := f.orientation()
	sides := o.turnSize(image.Pt(size.Width, size.Height))
	across, down := size.Fit.axes(f.Stored(), sides.X, sides.Y)
	if o.transpose {
		across, down = down, across
	}
	left, right := across.edges(size.Width)
	top, bottom := down.edges(size.Height)
	return [4]float32{left, top, right, bottom}
}

// edges returns where the image starts and ends, as fractions of a side of the result.
func (a axis) edges(side int) (start, end float32) {
	cut := (1/a.share - 1) / 2
	first := (side - a.length) / 2
	return float32(float64(first)/float64(side) - cut), float32(float64(first+a.length)/float64(side) + cut)
}

// Image decodes the image, upright and with its longer side as given. What is transparent is white.
func (f *File) Image(side int) (*image.RGBA, error) {
	upright := f.Upright()
	scale := float64(side) / float64(max(upright.X, upright.Y))
	scaled := func(length int) float64 { return max(math.Round(scale*float64(length)), 1) }
	if side < 1 || scaled(upright.X)*scaled(upright.Y) > maxPixels {
		return nil, fmt.Errorf("it cannot be resized to a side of %d pixels", side)
	}
	upright = image.Pt(int(scaled(upright.X)), int(scaled(upright.Y)))
	photo := image.NewRGBA(image.Rectangle{Max: upright})
	size := Size{Height: upright.Y, Width: upright.X, Channels: 3}
	if err := f.Decode(photo.Pix[:size.Bytes()], size); err != nil {
		return nil, err
	}
	// Going backwards, no pixel is written over before it has moved.
	for i := upright.X*upright.Y - 1; i >= 0; i-- {
		rgb := [3]byte(photo.Pix[3*i:])
		*(*[4]byte)(photo.Pix[4*i:]) = [4]byte{rgb[0], rgb[1], rgb[2], 255}
	}
	return photo, nil
}
