package dataset

import (
	"fmt"
	"image"
	"image/color"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// markedPhoto is black, with one white rectangle that is a box of class 1, and class 1 in the mask.
func markedPhoto(width, height int, r image.Rectangle) Photo {
	mask := Mask{Width: width, Height: height, Classes: make([]int16, width*height)}
	img := paint(image.NewGray(image.Rect(0, 0, width, height)), func(x, y int) color.Color {
		if !image.Pt(x, y).In(r) {
			return color.Black
		}
		mask.Classes[y*width+x] = 1
		return color.White
	})
	box := Box{Class: 1, X1: float32(r.Min.X), Y1: float32(r.Min.Y), X2: float32(r.Max.X), Y2: float32(r.Max.Y)}
	return Photo{Image: img, Boxes: []Box{box}, Mask: mask}
}

func decodePhotos(t testing.TB, annotation Annotation, format Format, photos ...Photo) Source {
	media, err := FromPhotos(photos, annotation, []string{"a", "b"})
	require.NoError(t, err)
	source, err := media.Decode(t.Context(), format)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

// readPair returns both fields of the first sample. Seed 0 stands for no augmentation.
func readPair(t *testing.T, source Source, seed uint64) (x, y []float32) {
	x, y = sampleBuffer(source.Fields()[0]), sampleBuffer(source.Fields()[1])
	for field, dst := range [][]float32{x, y} {
		err := source.Read(field, 0, dst)
		if seed > 0 {
			err = source.(Augmenter).ReadAugmented(field, 0, Augmentation{Seed: seed, Mirror: seed%2 == 1}, dst)
		}
		require.NoError(t, err)
	}
	return x, y
}

// around returns the rectangle around the pixels of a plane that meet a condition.
func around(plane []float32, width int, meets func(float32) bool) (r image.Rectangle) {
	for i, value := range plane {
		if meets(value) {
			r = r.Union(image.Rect(i%width, i/width, i%width+1, i/width+1))
		}
	}
	return r
}

func TestBoxesMoveWithThePhoto(t *testing.T) {
	const height, width = 48, 64
	for _, format := range []Format{{}, {Resize: Letterbox}, {Resize: Letterbox, AnyResize: true}, {Resize: Crop}} {
		for _, photo := range []Photo{
			markedPhoto(200, 90, image.Rect(50, 10, 110, 50)), markedPhoto(90, 120, image.Rect(0, 40, 40, 80)),
		} {
			t.Run(fmt.Sprint(format.Resize, format.AnyResize, photo.Image.Bounds().Max), func(t *testing.T) {
				format.Inputs, format.Padding = inputOf(3, height, width), DetectorPadding
				boxes := decodePhotos(t, Boxes, format, photo)
				for seed := range uint64(60) {
					pixels, box := readPair(t, boxes, seed)
					green := pixels[height*width : 2*height*width]
					white := around(green, width, func(v float32) bool { return v > 140 })
					if box[0] == NoClass {
						require.Less(t, white.Dx(), width/6, seed)
						continue
					}
					corners := []float32{box[1] * width, box[2] * height, box[3] * width, box[4] * height}
					require.InDeltaSlice(t, []int{white.Min.X, white.Min.Y, white.Max.X, white.Max.Y}, corners, 1, seed)
				}
			})
		}
	}
}

func TestHalfAreLetterboxedUnlessTheResizeIsStated(t *testing.T) {
	photo := markedPhoto(200, 100, image.Rect(80, 30, 120, 70))
	for _, c := range []struct {
		format Format
		share  float64
	}{
		{Format{}, 0.5}, {Format{Resize: Letterbox, AnyResize: true}, 0.5},
		{Format{Resize: Stretch}, 0}, {Format{Resize: Letterbox}, 1},
	} {
		c.format.Inputs = inputOf(16, 16, 3)
		source := decodePhotos(t, Boxes, c.format, photo)
		var square float64
		var widths []float32
		for seed := range uint64(400) {
			_, box := readPair(t, source, 2*seed+1)
			widths = append(widths, box[3]-box[1])
			if box[4]-box[2] < 1.01*(box[3]-box[1]) {
				square++
			}
		}
		require.InDelta(t, c.share, square/400, 0.08)
		require.InDeltaSlice(t, []float32{0.2 * 0.75, 0.2 * 1.25}, []float32{slices.Min(widths), slices.Max(widths)}, 0.002)
	}
}

func TestCrowdsAndBoxesMostlyOutOfViewAreLeftOut(t *testing.T) {
	photo := markedPhoto(200, 100, image.Rectangle{})
	photo.Boxes = []Box{{0, 0, 0, 60, 50, false}, {0, 60, 0, 90, 50, true}, {1, 10, 0, 70, 50, false}}
	source := decodePhotos(t, Boxes, Format{Inputs: inputOf(16, 16, 3), Resize: Crop}, photo)
	require.InDeltaSlice(t, []float32{1, 0, 0, 0.2, 0.5, -1, 0, 0, 0, 0, -1, 0, 0, 0, 0}, readAll(t, source, 1), 1e-6)
	require.Equal(t, photo.Boxes, source.(Boxed).Boxes(0))
}

func TestPlacementAndThePhotoAsItWas(t *testing.T) {
	photo := markedPhoto(40, 20, image.Rect(4, 2, 10, 8))
	for resize, want := range map[Resize]Placement{
		Stretch: {40, 20, 0, 0, 1, 1}, Letterbox: {40, 20, 0, 0.25, 1, 0.75}, Crop: {40, 20, -0.5, 0, 1.5, 1},
	} {
		source := decodePhotos(t, Masks, Format{Inputs: inputOf(8, 8, 3), Resize: resize, MaskHeight: 4, MaskWidth: 2}, photo)
		require.Equal(t, []int{4, 2}, source.Fields()[1].Shape)
		require.Equal(t, want, source.(Placed).Placement(0))
		x, y := want.ToPhoto(want.ToInput(30, 5))
		require.Equal(t, []float32{30, 5}, []float32{x, y})
		whole, err := source.(Placed).Photo(0)
		require.NoError(t, err)
		require.Equal(t, paint(image.NewRGBA(whole.Rect), photo.Image.At), whole)
		thumbnail, err := source.(Placed).Thumbnail(0, 10)
		require.NoError(t, err)
		require.Equal(t, image.Rect(0, 0, 10, 5), thumbnail.Rect)
		mask, err := source.(Masked).Mask(0)
		require.NoError(t, err)
		require.Equal(t, photo.Mask, mask)
	}
}

func TestPhotosThatAreRefused(t *testing.T) {
	good := markedPhoto(40, 20, image.Rect(4, 2, 10, 8))
	for want, c := range map[string]struct {
		annotation Annotation
		photo      Photo
	}{
		"photo 0: it has no image":  {0, Photo{}},
		"a box has the class 2":     {Boxes, Photo{Image: good.Image, Boxes: []Box{{Class: 2}}}},
		"lies outside the photo":    {Boxes, Photo{Image: good.Image, Boxes: []Box{{X2: 50, Y2: 5}}}},
		"0×0 pixels has 0 values":   {Masks, Photo{Image: good.Image}},
		"its mask has the class -2": {Masks, Photo{Image: good.Image, Mask: Mask{1, 1, []int16{-2}}}},
	} {
		_, err := FromPhotos([]Photo{c.photo}, c.annotation, []string{"a", "b"})
		require.ErrorContains(t, err, want)
	}
}

func TestAnnotatedReadsAllocateNothingEvenFromAFile(t *testing.T) {
	photo := markedPhoto(40, 20, image.Rect(4, 2, 10, 8))
	for _, annotation := range []Annotation{Boxes, Masks} {
		inMemory := decodePhotos(t, annotation, Format{Inputs: inputOf(16, 16, 3)}, photo)
		inFile := decodePhotos(t, annotation, Format{Inputs: inputOf(16, 16, 3), MemoryLimit: 1}, photo)
		for field, f := range inFile.Fields() {
			require.Equal(t, readAll(t, inMemory, field), readAll(t, inFile, field))
			dst := sampleBuffer(f)
			require.Zero(t, testing.AllocsPerRun(20, func() {
				_ = inFile.(Augmenter).ReadAugmented(field, 0, Augmentation{Seed: 3}, dst)
			}))
		}
	}
}

func BenchmarkAnnotated(b *testing.B) {
	for _, annotation := range []Annotation{Boxes, Masks} {
		photo := markedPhoto(640, 480, image.Rect(40, 20, 100, 80))
		source := decodePhotos(b, annotation, Format{Inputs: inputOf(224, 224, 3)}, photo)
		x, y := sampleBuffer(source.Fields()[0]), sampleBuffer(source.Fields()[1])
		b.Run(annotation.String(), func(b *testing.B) {
			for seed := uint64(0); b.Loop(); seed++ {
				_ = source.(Augmenter).ReadAugmented(0, 0, Augmentation{Seed: seed}, x)
				_ = source.(Augmenter).ReadAugmented(1, 0, Augmentation{Seed: seed}, y)
			}
		})
	}
}
