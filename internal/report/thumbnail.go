package report

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"

	"golang.org/x/image/draw"
)

// thumbnailSize bounds a thumbnail's sides, in pixels.
const thumbnailSize = 128

// thumbnail returns an image as a data URL, which is empty for one with no pixels.
func thumbnail(picture image.Image) (string, error) {
	if picture == nil || picture.Bounds().Empty() {
		return "", nil
	}
	size := picture.Bounds().Size()
	if longer := max(size.X, size.Y); longer > thumbnailSize {
		size = size.Mul(thumbnailSize).Div(longer)
		small := image.NewRGBA(image.Rect(0, 0, max(size.X, 1), max(size.Y, 1)))
		draw.BiLinear.Scale(small, small.Rect, picture, picture.Bounds(), draw.Src, nil)
		picture = small
	}
	var file bytes.Buffer
	err := png.Encode(&file, picture)
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(file.Bytes()), err
}
