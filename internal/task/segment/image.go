package segment

import (
	"image"
	"image/color"
	"slices"

	"github.com/hone/hone/dataset"
)

// paletteColour is the colour that Pascal VOC's palette has at an index. The index's bits are dealt out to red, green
// and blue in turn, from their highest bits down.
func paletteColour(index int) color.RGBA {
	var channels [3]uint8
	for bit := 0; bit < 24; bit++ {
		channels[bit%3] |= uint8(index>>bit&1) << (7 - bit/3)
	}
	return color.RGBA{R: channels[0], G: channels[1], B: channels[2], A: 255}
}

// Image returns a mask in the classes' levels: as grey levels, as indices into a palette, or as colours. A pixel with no
// class gets the level 255 if that means "ignore", and otherwise the first class's.
func Image(classes []Class, mask dataset.Mask) image.Image {
	blank := classes[0].Level
	usesIgnoreLevel := slices.ContainsFunc(classes, func(c Class) bool { return c.Level.Value == ignoreLevel })
	if blank.Value >= 0 && !usesIgnoreLevel {
		blank = greyLevel(ignoreLevel)
	}
	// That is the level of class c at c+1.
	levels := []dataset.Level{blank}
	areGrey, areBytes, areNumbers := true, true, true
	for _, c := range classes {
		levels = append(levels, c.Level)
		areNumbers = areNumbers && c.Level.Value >= 0
		areBytes = areBytes && c.Level.Value <= 255
		areGrey = areGrey && c.Level == greyLevel(c.Level.Value)
	}
	bounds := image.Rect(0, 0, mask.Width, mask.Height)
	switch {
	case !areNumbers:
		colours := image.NewRGBA(bounds)
		for i, class := range mask.Classes {
			colours.SetRGBA(i%mask.Width, i/mask.Width, levels[class+1].Colour)
		}
		return colours
	case !areBytes:
		wide := image.NewGray16(bounds)
		for i, class := range mask.Classes {
			wide.SetGray16(i%mask.Width, i/mask.Width, color.Gray16{Y: uint16(levels[class+1].Value)})
		}
		return wide
	}
	grey := image.NewGray(bounds)
	for i, class := range mask.Classes {
		grey.Pix[i] = uint8(levels[class+1].Value)
	}
	if areGrey {
		return grey
	}
	return &image.Paletted{Pix: grey.Pix, Stride: grey.Stride, Rect: bounds, Palette: paletteOf(levels)}
}

// paletteOf returns a full palette, with the levels' colours at their indices.
func paletteOf(levels []dataset.Level) color.Palette {
	palette := make(color.Palette, 256)
	for index := range palette {
		palette[index] = paletteColour(index)
	}
	for _, l := range levels {
		palette[l.Value] = l.Colour
	}
	return palette
}
