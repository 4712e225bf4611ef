package overlay

import (
	"image"
	"image/color"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dataset"
)

var black = color.RGBA{A: 255}

func blackPhoto(r image.Rectangle) *image.RGBA {
	photo := image.NewRGBA(r)
	fill(photo, r, black)
	return photo
}

// changed returns the rectangle around the pixels that are not black.
func changed(photo *image.RGBA) (around image.Rectangle) {
	for y := photo.Rect.Min.Y; y < photo.Rect.Max.Y; y++ {
		for x := photo.Rect.Min.X; x < photo.Rect.Max.X; x++ {
			if photo.RGBAAt(x, y) != black {
				around = around.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return around
}

func TestABoxIsAnOutlineFromThePhotosCorner(t *testing.T) {
	photo := blackPhoto(image.Rect(100, 200, 200, 280))
	Boxes(photo, []Box{{Class: 2, X1: 10, Y1: 30, X2: 50, Y2: 60}})
	require.Equal(t, image.Rect(110, 230, 150, 260), changed(photo))
	require.Equal(t, Colour(2), photo.RGBAAt(149, 245))
	require.Equal(t, black, photo.RGBAAt(130, 245))
}

func TestACaptionLiesAboveItsBoxOrWithinThePhoto(t *testing.T) {
	photo := blackPhoto(image.Rect(0, 0, 100, 80))
	Boxes(photo, []Box{{Caption: "Käfer\n0.91", X1: 90, Y1: 30, X2: 100, Y2: 60}})
	around := changed(photo)
	require.Less(t, around.Min.X, 60)
	require.Less(t, around.Min.Y, 20)
	hasInk := false
	for x := range 100 {
		hasInk = hasInk || photo.RGBAAt(x, 24).R > 128
	}
	require.True(t, hasInk)
}

func TestBoxesOffThePhotoDrawNothing(t *testing.T) {
	photo := blackPhoto(image.Rect(0, 0, 40, 40))
	nan, infinity := float32(math.NaN()), float32(math.Inf(1))
	Boxes(photo, []Box{{0, "a", nan, 1, 9, 9}, {-1, "b", 50, 50, infinity, infinity}, {1, "c", -9, -9, -1, -1}})
	require.True(t, changed(photo).Empty())
}

func TestAMaskTintsAllButTheBackground(t *testing.T) {
	photo := blackPhoto(image.Rect(0, 0, 20, 20))
	Mask(photo, dataset.Mask{Width: 2, Height: 2, Classes: []int16{3, 1, dataset.NoClass, 3}}, 3)
	require.Equal(t, image.Rect(10, 0, 20, 10), changed(photo))
	c := Colour(1)
	require.Equal(t, c, photo.RGBAAt(10, 5))
	require.Equal(t, color.RGBA{c.R / 2, c.G / 2, c.B / 2, 255}, photo.RGBAAt(15, 5))
}

func TestEachClassHasItsOwnColour(t *testing.T) {
	var colours []color.RGBA
	for class := range 256 {
		require.False(t, slices.Contains(colours, Colour(class)), class)
		colours = append(colours, Colour(class))
	}
}
