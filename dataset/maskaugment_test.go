package dataset

import (
	"image"
	"image/color"
	"image/draw"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMasksMoveWithThePhoto(t *testing.T) {
	const height, width = 48, 64
	photo := markedPhoto(200, 90, image.Rect(50, 10, 110, 50))
	for i := range photo.Image.(*image.Gray).Pix {
		photo.Image.(*image.Gray).Pix[i] /= 2 // so that no gain clips it
	}
	for _, resize := range []Resize{Stretch, Letterbox, Crop} {
		for _, shape := range [][]int{{3, height, width}, {height, width, 1}} {
			source := decodePhotos(t, Masks, Format{Inputs: inputOf(shape...), Resize: resize}, photo)
			areas := map[int]bool{}
			for seed := range uint64(40) {
				pixels, mask := readPair(t, source, seed)
				white := slices.Max(pixels)
				area := 0
				for i, class := range mask {
					// The pixel under the centre has at least a quarter of the weight, and shrinking has blurred it.
					if share := pixels[i] / white; class == 1 && share < 0.1 || class != 1 && share > 0.9 {
						t.Fatalf("%s, seed %d: pixel %d is %v, but has the class %v", resize, seed, i, share, class)
					}
					area += int(max(class, 0))
				}
				areas[area] = true
				require.True(t, resize == Letterbox || !slices.Contains(mask, NoClass), "only bars are ignored")
			}
			require.Greater(t, len(areas), 30)
		}
	}
}

func TestClassesNamedForASideAreNotMirrored(t *testing.T) {
	for class, mirrors := range map[string]bool{"lane": true, "Left_lane": false, "cleft": true} {
		media, err := FromPhotos([]Photo{markedPhoto(40, 20, image.Rect(4, 2, 20, 12))}, Masks, []string{"road", class})
		require.NoError(t, err)
		source, err := media.Decode(t.Context(), tinyInput)
		require.NoError(t, err)
		plain, mirrored := make([]float32, 64), make([]float32, 64)
		masks := source.(*maskSource)
		d := newDraws(Augmentation{Mirror: true})
		unmirrored := masks.randomAffine(&d, false)
		require.NoError(t, masks.readMask(0, &unmirrored, plain))
		require.NoError(t, masks.ReadAugmented(1, 0, Augmentation{Mirror: true}, mirrored))
		require.Equal(t, mirrors, !slices.Equal(plain, mirrored), class)
		require.NoError(t, source.Close())
	}
}

func TestATintKeepsColoursApart(t *testing.T) {
	photo := markedPhoto(8, 8, image.Rectangle{})
	yellow := image.NewRGBA(image.Rect(0, 0, 8, 8))
	draw.Draw(yellow, yellow.Rect, image.NewUniform(color.RGBA{120, 120, 60, 255}), image.Point{}, draw.Src)
	photo.Image = yellow
	source := decodePhotos(t, Masks, tinyInput, photo)
	var greys []float32
	for seed := range uint64(200) {
		pixels, _ := readPair(t, source, seed)
		red, green, blue := pixels[0], pixels[1], pixels[2]
		require.Less(t, max(red-green, green-red), min(red, green)-blue, "it is still yellow")
		greys = append(greys, (red+green+blue)/3)
	}
	require.InDeltaSlice(t, []float32{71, 141}, []float32{slices.Min(greys), slices.Max(greys)}, 2)
}
