package imagefile

import (
	"image"
	"image/draw"
	"slices"
)

// orientation says how stored pixels become upright: the mirrors come first.
type orientation struct{ mirrorX, mirrorY, transpose bool }

var upright orientation

// orientations is indexed by the value of the EXIF tag.
var orientations = [...]orientation{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {transpose: true},
	6: {mirrorY: true, transpose: true},
	7: {mirrorX: true, mirrorY: true, transpose: true},
	8: {mirrorX: true, transpose: true},
}

// render resizes the planes of src as they are stored, so that colours are converted and the image
// oriented only at the final size. limitedRange says that YCbCr has video's range, as in WebP, not JPEG's.
// If dst has room for two images, the second is resized without antialiasing.
func render(dst []byte, size Size, src image.Image, canvas image.Rectangle, o orientation, limitedRange bool) {
	width, height := size.Width, size.Height
	stepX, stepY := size.Channels, size.Channels*size.Width // in dst, for a step in src
	if o.transpose {
		width, height = height, width
		stepX, stepY = stepY, stepX
	}
	across, down := size.Fit.axes(canvas.Size(), width, height)
	origin := (width-across.length)/2*stepX + (height-down.length)/2*stepY
	if o.mirrorX {
		origin += (across.length - 1) * stepX
		stepX = -stepX
	}
	if o.mirrorY {
		origin += (down.length - 1) * stepY
		stepY = -stepY
	}

	if size.Fit == Letterbox {
		for i := range dst {
			dst[i] = size.Padding
		}
	}
	src = withPlanes(src, canvas)
	for pixels := range slices.Chunk(dst, size.Bytes()) {
		rowAt := colourRows(src, across, down, limitedRange)
		for y := range down.length {
			storeRow(pixels, origin+y*stepY, stepX, size.Channels, rowAt(y))
		}
		across.aliased, down.aliased = true, true
	}
}

// withPlanes returns the image as one of the types that [colourRows] reads.
func withPlanes(src image.Image, canvas image.Rectangle) image.Image {
	switch src.(type) {
	case *image.YCbCr, *image.NYCbCrA, *image.Gray, *image.RGBA:
		return src
	}
	converted := image.NewRGBA(canvas) // a GIF's first frame may cover only part of it
	draw.Draw(converted, canvas, src, image.Point{}, draw.Src)
	return converted
}

// storeRow writes premultiplied colours as grey, RGB or RGBA, step bytes apart from at on.
func storeRow(pixels []byte, at, step, channels int, row []float32) {
	for ; len(row) >= 4; row = row[4:] {
		r, g, b, alpha := row[0], row[1], row[2], row[3]
		white := 255 - alpha // the background that shows through
		switch channels {
		case 1:
			pixels[at] = toByte(0.299*r + 0.587*g + 0.114*b + white)
		case 3:
			pixel := pixels[at : at+3 : at+3]
			pixel[0], pixel[1], pixel[2] = toByte(r+white), toByte(g+white), toByte(b+white)
		default:
			scale := 255 / max(alpha, 0.5)
			*(*[4]byte)(pixels[at:]) = [4]byte{toByte(r * scale), toByte(g * scale), toByte(b * scale), toByte(alpha)}
		}
		at += step
	}
}

func toByte(value float32) byte { return byte(min(max(int32(value+0.5), 0), 255)) }

// rowFunc gives a row of an image as premultiplied RGBA, which lasts until the next call.
type rowFunc func(y int) []float32

// colourRows returns the rows of src at a new size.
func colourRows(src image.Image, across, down axis, limitedRange bool) rowFunc {
	whole := func(pix []byte, stride, channels int) *resizer {
		return newResizer(plane{pix, stride, channels, src.Bounds().Size(), image.Pt(1, 1)}, across, down)
	}
	switch src := src.(type) {
	case *image.YCbCr:
		return yCbCrRows(src, whole(src.Y, src.YStride, 1), nil, limitedRange)
	case *image.NYCbCrA:
		return yCbCrRows(&src.YCbCr, whole(src.Y, src.YStride, 1), whole(src.A, src.AStride, 1), limitedRange)
	case *image.Gray:
		grey := whole(src.Pix, src.Stride, 1)
		row := make([]float32, 4*across.length)
		return func(y int) []float32 {
			for x, v := range grey.row(y) {
				*(*[4]float32)(row[4*x:]) = [4]float32{v, v, v, 255}
			}
			return row
		}
	}
	colour := src.(*image.RGBA)
	return whole(colour.Pix, colour.Stride, 4).row
}

// chromaCells is how many pixels share one Cb and Cr.
var chromaCells = map[image.YCbCrSubsampleRatio]image.Point{
	image.YCbCrSubsampleRatio444: {1, 1}, image.YCbCrSubsampleRatio440: {1, 2},
	image.YCbCrSubsampleRatio422: {2, 1}, image.YCbCrSubsampleRatio420: {2, 2},
	image.YCbCrSubsampleRatio411: {4, 1}, image.YCbCrSubsampleRatio410: {4, 2},
}

// yCbCrRows returns the rows of a YCbCr image at the size of its resized luma. alpha may be nil.
func yCbCrRows(src *image.YCbCr, luma, alpha *resizer, limitedRange bool) rowFunc {
	chroma := plane{src.Cb, src.CStride, 1, src.Rect.Size(), chromaCells[src.SubsampleRatio]}
	blue := newResizer(chroma, luma.axes[0], luma.axes[1])
	red := blue.withPixels(src.Cr)
	var black, lumaGain, chromaGain float32 = 0, 1, 1
	if limitedRange {
		black = 16
		lumaGain = 255.0 / 219
		chromaGain = 255.0 / 224
	}
	row := make([]float32, 4*len(luma.across))
	return func(y int) []float32 {
		blues, reds := blue.row(y), red.row(y)
		for x, v := range luma.row(y) {
			v := (v - black) * lumaGain
			cb := (blues[x] - 128) * chromaGain
			cr := (reds[x] - 128) * chromaGain
			*(*[4]float32)(row[4*x:]) = [4]float32{v + 1.402*cr, v - 0.344136*cb - 0.714136*cr, v + 1.772*cb, 255}
		}
		if alpha != nil {
			for x, a := range alpha.row(y) {
				for c := range 4 {
					row[4*x+c] *= a / 255
				}
			}
		}
		return row
	}
}
