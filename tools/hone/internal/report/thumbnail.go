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
func thumbnail(img image.Image) (string, error) {
	if img == nil || img.Bounds().Empty() {
		return "", nil
	}
	size := img.Bounds().Size()
	if longer := max(size.X, size.Y); longer > thumbnailSize {
		size = size.Mul(thumbnailSize).Div(longer)
		small := image.NewRGBA(image.Rect(0, 0, max(size.X, 1), max(size.Y, 1)))
		draw.BiLinear.Scale(small, small.Rect, img, img.Bounds(), draw.Src, nil)
		img = small
	}
	var file bytes.Buffer
	err := png.Encode(&file, img)
	return dataURL("png", file.Bytes()), err
}

func dataURL(format string, file []byte) string {
	return "data:image/" + format + ";base64," + base64.StdEncoding.EncodeToString(file)
}
