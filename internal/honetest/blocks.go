package honetest

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/hone/hone/dataset"
)

// The size of the photos of [Blocks].
const (
	BlocksWidth  = 120
	BlocksHeight = 90
)

// Blocks returns a grey photo with a rectangle in each half, which the seed places. The colours are "red", "green",
// "blue" or "yellow", and take turns. A box's class indexes them.
func Blocks(seed int, colours ...string) dataset.Photo {
	paints := map[string]color.RGBA{
		"red": {220, 40, 40, 255}, "green": {40, 220, 40, 255}, "blue": {40, 40, 220, 255}, "yellow": {220, 220, 40, 255},
	}
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	canvas := image.NewRGBA(image.Rect(0, 0, BlocksWidth, BlocksHeight))
	draw.Draw(canvas, canvas.Rect, image.NewUniform(color.Gray{Y: 100}), image.Point{}, draw.Src)
	photo := dataset.Photo{Name: fmt.Sprintf("%02d.png", seed), Image: canvas}
	for half := range 2 {
		size := image.Pt(24+random.IntN(12), 24+random.IntN(12))
		corner := image.Pt(half*BlocksWidth/2+4+random.IntN(18), 4+random.IntN(48))
		block, class := image.Rectangle{Max: size}.Add(corner), (seed+half)%len(colours)
		draw.Draw(canvas, block, image.NewUniform(paints[colours[class]]), image.Point{}, draw.Src)
		photo.Boxes = append(photo.Boxes, dataset.Box{
			Class: class, X1: float32(block.Min.X), Y1: float32(block.Min.Y), X2: float32(block.Max.X), Y2: float32(block.Max.Y),
		})
	}
	return photo
}

// WriteBlocks writes the first of the [Blocks] to a folder, each with a Pascal VOC file. It returns the folder.
func WriteBlocks(t testing.TB, folder string, count int, colours ...string) string {
	for seed := range count {
		photo := Blocks(seed, colours...)
		WritePNG(t, filepath.Join(folder, photo.Name), photo.Image)
		text := fmt.Appendf(nil, "<annotation><filename>%s</filename>", photo.Name)
		for _, b := range photo.Boxes {
			text = fmt.Appendf(text, "<object><name>%s</name><bndbox><xmin>%v</xmin><ymin>%v</ymin><xmax>%v</xmax>"+
				"<ymax>%v</ymax></bndbox></object>", colours[b.Class], b.X1, b.Y1, b.X2, b.Y2)
		}
		WriteFile(t, filepath.Join(folder, fmt.Sprintf("%02d.xml", seed)), append(text, "</annotation>"...))
	}
	return folder
}
