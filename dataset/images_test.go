package dataset

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/image/bmp"
	scale "golang.org/x/image/draw"

	"github.com/hone/hone/dataset/internal/imagefile"
)

func encode(format string, img image.Image) []byte {
	var out bytes.Buffer
	switch format {
	case "png":
		_ = png.Encode(&out, img)
	case "jpeg":
		_ = jpeg.Encode(&out, img, &jpeg.Options{Quality: 100})
	case "bmp":
		_ = bmp.Encode(&out, img)
	case "gif":
		_ = gif.Encode(&out, img, nil)
	}
	return out.Bytes()
}

func paint(canvas draw.Image, colour func(x, y int) color.Color) image.Image {
	for y := range canvas.Bounds().Dy() {
		for x := range canvas.Bounds().Dx() {
			canvas.Set(x, y, colour(x, y))
		}
	}
	return canvas
}

func filledOn(canvas draw.Image, c color.Color) image.Image {
	return paint(canvas, func(int, int) color.Color { return c })
}

var small = image.Rect(0, 0, 19, 13)

func filled(c color.Color) image.Image { return filledOn(image.NewNRGBA(small), c) }

// slopes has red rising to the right, green rising downwards, and constant blue.
func slopes(side int) image.Image {
	return paint(image.NewRGBA(image.Rect(0, 0, side, side)), func(x, y int) color.Color {
		return color.RGBA{byte(32 + 192*x/side), byte(32 + 192*y/side), 128, 255}
	})
}

type plainImage struct {
	content []byte
	want    [3]float32
}

// plainImages returns files of one colour each.
func plainImages(t testing.TB) map[string]plainImage {
	orange := color.NRGBA{200, 100, 20, 255}
	asOrange := [3]float32{200, 100, 20}
	translucent := color.NRGBA{200, 100, 20, 51}
	overWhite := [3]float32{244, 224, 208}
	saved := func(name string) []byte { // by Pillow, as Go cannot write these
		content, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		return content
	}
	return map[string]plainImage{
		"JPEG":             {encode("jpeg", filled(orange)), asOrange},
		"grey JPEG":        {encode("jpeg", filledOn(image.NewGray(small), color.Gray{77})), [3]float32{77, 77, 77}},
		"CMYK JPEG":        {saved("cmyk.jpg"), asOrange},
		"progressive JPEG": {saved("progressive.jpg"), asOrange},
		"PNG":              {encode("png", filled(orange)), asOrange},
		"alpha PNG":        {encode("png", filled(translucent)), overWhite},
		"16-bit PNG":       {encode("png", filledOn(image.NewNRGBA64(small), translucent)), overWhite},
		"palette PNG":      {encode("png", image.NewPaletted(small, color.Palette{translucent})), overWhite},
		"BMP":              {encode("bmp", filled(orange)), asOrange},
		"GIF":              {encode("gif", image.NewPaletted(small, color.Palette{orange})), asOrange},
		"lossy WebP":       {saved("lossy.webp"), asOrange},
		"alpha WebP":       {saved("alpha.webp"), overWhite},
		"lossless WebP":    {saved("lossless.webp"), overWhite},
	}
}

func TestKindsOfImage(t *testing.T) {
	for name, c := range plainImages(t) {
		got := readAll(t, decodeFile(t, c.content, Format{Inputs: inputOf(5, 30, 3)}), 0)
		assert.InDeltaSlice(t, slices.Repeat(c.want[:], 150), got, 2, name)
	}
}

func TestLayoutsAndScaling(t *testing.T) {
	content := encode("png", filled(color.NRGBA{200, 100, 20, 255}))
	planes := func(values ...float32) (all []float32) {
		for _, v := range values {
			all = append(all, slices.Repeat([]float32{v}, 30)...)
		}
		return all
	}
	for _, c := range []struct {
		Format
		want []float32
	}{
		{
			Format{Inputs: inputOf(1, 5, 6, 3), Mean: []float32{100}, Std: []float32{20}},
			slices.Repeat([]float32{5, 0, -4}, 30),
		},
		{Format{Inputs: inputOf(5, 6, 3), Std: []float32{1, 2, 4}}, slices.Repeat([]float32{200, 50, 5}, 30)},
		{Format{Inputs: inputOf(1, 3, 5, 6), Mean: []float32{0, 1, 2}}, planes(200, 99, 18)},
		{Format{Inputs: inputOf(4, 5, 6)}, planes(200, 100, 20, 255)},
		{Format{Inputs: inputOf(1, 5, 6, 1)}, planes(121)},
	} {
		source := decodeFile(t, content, c.Format)
		x := Field{Name: "x", Shape: c.Inputs[0].Shape, Type: "float32", Decoded: true}
		require.Equal(t, []Field{x}, source.Fields())
		require.Equal(t, c.want, readAll(t, source, 0))
	}

	root := writeFiles(t, map[string][]byte{"a.png": content})
	for want, format := range map[string]Format{
		"[1 784] is not an image":    {Inputs: inputOf(1, 784)},
		"[1 128 3] is not an image":  {Inputs: inputOf(1, 128, 3)},
		"[8 8 2] is not an image":    {Inputs: inputOf(8, 8, 2)},
		"[2 8 8] is not an image":    {Inputs: inputOf(2, 8, 8)},
		"[3 4 8] is not an image":    {Inputs: inputOf(3, 4, 8)},
		"the model has 2":            {Inputs: make([]Field, 2)},
		"one for each of 1 channels": {Inputs: inputOf(8, 8), Mean: []float32{1, 2, 3}},
		"do not give finite values":  {Inputs: inputOf(8, 8), Std: []float32{0}},
	} {
		_, err := tryDecode(t, root, format)
		assert.ErrorContains(t, err, want)
	}
}

func TestResizingMatchesATriangleFilter(t *testing.T) {
	noise := paint(image.NewRGBA(image.Rect(0, 0, 83, 61)), func(x, y int) color.Color {
		return color.RGBA{byte(x * x * y), byte(x % 2 * 255), byte(y * 37), 255}
	})
	for _, size := range []image.Point{{83, 61}, {7, 5}, {40, 90}, {200, 17}} {
		want := image.NewRGBA(image.Rectangle{Max: size})
		scale.BiLinear.Scale(want, want.Rect, noise, noise.Bounds(), draw.Src, nil)
		got := readAll(t, decodeFile(t, encode("png", noise), Format{Inputs: inputOf(size.Y, size.X, 4)}), 0)
		for i, v := range got {
			require.InDelta(t, want.Pix[i], v, 1, "%v at %d", size, i)
		}
	}
}

func withOrientation(jpeg []byte, orientation byte) []byte {
	exif := "Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" +
		string(orientation) + "\x00\x00\x00\x00\x00\x00"
	return slices.Concat(jpeg[:2], []byte{0xff, 0xe1, 0, byte(len(exif) + 2)}, []byte(exif), jpeg[2:])
}

func TestOrientation(t *testing.T) {
	// The stored corners are a b above c d. These are the ones shown at the top left and top right.
	for orientation, want := range []string{"ab", "ab", "ba", "dc", "cd", "ac", "ca", "db", "bd", "ab"} {
		content := withOrientation(encode("jpeg", slopes(32)), byte(orientation))
		got := readAll(t, decodeFile(t, content, Format{Inputs: inputOf(6, 9, 3)}), 0)
		corner := func(pixel []float32) byte { return 'a' + byte(pixel[0]/128) + 2*byte(pixel[1]/128) }
		assert.Equal(t, want, string([]byte{corner(got), corner(got[8*3:])}), "orientation %d", orientation)
	}
}

func TestImagesBeyondTheMemoryLimit(t *testing.T) {
	files := map[string][]byte{}
	for i := range 9 {
		files[fmt.Sprint(i, ".png")] = encode("png", slopes(10+i))
	}
	root := writeFiles(t, files)
	whole, err := tryDecode(t, root, Format{Inputs: inputOf(7, 7, 3)})
	require.NoError(t, err)
	require.Nil(t, whole.(*imageSource).cache.inFile)
	for _, limit := range []int64{1, 500} {
		source, err := tryDecode(t, root, Format{Inputs: inputOf(7, 7, 3), MemoryLimit: limit, Threads: 3})
		require.NoError(t, err)
		require.LessOrEqual(t, int64(len(source.(*imageSource).cache.memory)), limit)
		require.Equal(t, readAll(t, whole, 0), readAll(t, source, 0))
		requireNote(t, source, "one at a time: 9")

		dst := make([]float32, 7*7*3)
		require.Zero(t, testing.AllocsPerRun(100, func() { _ = source.Read(0, 3, dst) }))
		require.NoError(t, source.Close())
		require.ErrorIs(t, source.Read(0, 0, dst), os.ErrClosed)
	}
}

func TestAugmentation(t *testing.T) {
	const side = 48
	content := encode("png", slopes(side))
	last := decodeFile(t, content, Format{Inputs: inputOf(side, side, 3)}).(Augmenter)
	first := decodeFile(t, content, Format{Inputs: inputOf(3, side, side)}).(Augmenter)
	pixels := make([]float32, 3*side*side)
	planes := make([]float32, 3*side*side)
	flips := 0
	narrowest := math.Inf(1)
	for seed := range uint64(200) {
		require.NoError(t, last.ReadAugmented(0, 0, Augmentation{seed, seed%2 == 1}, pixels))
		require.NoError(t, first.ReadAugmented(0, 0, Augmentation{seed, seed%2 == 1}, planes))
		for i, v := range pixels {
			if v != planes[i%3*side*side+i/3] {
				require.Fail(t, "the layouts differ", "seed %d, value %d", seed, i)
			}
		}
		across, down := float64(pixels[3*side-3]-pixels[0]), float64(pixels[len(pixels)-2]-pixels[1])
		if across < 0 {
			flips++
		}
		narrowest = min(narrowest, down)
		const span = 188 // of a slope
		for _, got := range []float64{math.Abs(across), down} {
			require.True(t, got > span*smallestCrop*(1-maxContrast)-2 && got < span*(1+maxContrast)+2, got)
		}
		require.InDelta(t, (pixels[0]+pixels[3*side-3])/2, pixels[3*side/2], 5) // still a straight slope
		require.InDelta(t, 128, pixels[2], maxBrightness+1)
	}
	require.InDelta(t, 100, flips, 25)
	require.Less(t, narrowest, 140.0)
	readMirrored := func() { _ = last.ReadAugmented(0, 0, Augmentation{Mirror: true}, pixels) }
	require.Zero(t, testing.AllocsPerRun(100, readMirrored))
	require.ErrorContains(t, last.ReadAugmented(0, 1, Augmentation{}, pixels), "no sample 1")
}

func TestAugmentationShrinksWithAndWithoutAntialiasing(t *testing.T) {
	// Shrunk to a third, only the white columns are sampled without antialiasing.
	columns := paint(image.NewGray(image.Rect(0, 0, 24, 24)), func(x, _ int) color.Color {
		return color.Gray{Y: []uint8{0, 255, 0}[x%3]}
	})
	source := decodeFile(t, encode("png", columns), Format{Inputs: inputOf(8, 8)})
	const middle, jitter = 36, 127.5*maxContrast + maxBrightness + 1
	require.InDelta(t, 85, readAll(t, source, 0)[middle], 1)
	pixels := make([]float32, 64)
	white := 0
	for seed := range uint64(200) {
		require.NoError(t, source.(Augmenter).ReadAugmented(0, 0, Augmentation{Seed: 2 * seed}, pixels))
		if pixels[middle] > 255-jitter {
			white++
		} else {
			require.InDelta(t, 85, pixels[middle], jitter)
		}
	}
	require.InDelta(t, 100, white, 25)
}

func TestWaysToResize(t *testing.T) {
	// The image is three squares in a row, of which the middle one is the brightest.
	levels := []uint8{50, 200, 100}
	wide := encode("jpeg", paint(image.NewRGBA(image.Rect(0, 0, 96, 32)), func(x, _ int) color.Color {
		return color.Gray{Y: levels[x/32]}
	}))
	const side = 9
	// Each has the centres of the nine thirds of the result.
	for resize, want := range map[Resize][]float32{
		"":        {50, 200, 100, 50, 200, 100, 50, 200, 100},
		Crop:      {200, 200, 200, 200, 200, 200, 200, 200, 200},
		Letterbox: {0, 0, 0, 50, 200, 100, 0, 0, 0},
	} {
		format := Format{Inputs: inputOf(side, side), Resize: resize}
		source := decodeFile(t, wide, format)
		upright := readAll(t, source, 0)
		turned := readAll(t, decodeFile(t, withOrientation(wide, 8), format), 0) // anticlockwise
		unfiltered := make([]float32, side*side)
		require.NoError(t, source.(Aliaser).ReadAliased(0, 0, unfiltered))
		for i, level := range want {
			row, column := i/3*3+1, i%3*3+1
			require.InDelta(t, level, upright[row*side+column], 2, resize)
			require.InDelta(t, level, unfiltered[row*side+column], 2, resize)
			require.InDelta(t, level, turned[(side-1-column)*side+row], 2, resize)
		}
	}
	_, err := tryDecode(t, writeFile(t, "a.jpg", wide), Format{Inputs: inputOf(side, side), Resize: "squash"})
	require.ErrorContains(t, err, `not "squash"`)
}

func TestEndlessScansAreRefused(t *testing.T) {
	const frame = "\xff\xd8\xff\xc2\x00\x0b\x08\x20\x00\x20\x00\x01\x01\x11\x00"
	const scan = "\xff\xda\x00\x08\x01\x01\x00\x01\x3f\x00"
	open := func(scans int) error {
		content := frame + strings.Repeat(scan, scans)
		_, err := imagefile.Open(io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
		return err
	}
	require.NoError(t, open(128))
	require.ErrorContains(t, open(129), "129 scans, over the limit of 128")
}

func FuzzImage(f *testing.F) {
	for _, c := range plainImages(f) {
		f.Add(c.content, byte(8), byte(30))
	}
	f.Add(withOrientation(encode("jpeg", slopes(9)), 6), byte(1), byte(2))
	f.Fuzz(func(_ *testing.T, content []byte, height, width byte) {
		file, err := imagefile.Open(io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
		if err == nil && file.Memory() < 8<<20 {
			channels := []int{1, 3, 4}[width%3]
			size := imagefile.Size{Height: 1 + int(height%40), Width: 1 + int(width%40), Channels: channels}
			_ = file.Decode(make([]byte, size.Bytes()), size)
		}
	})
}

func BenchmarkImages(b *testing.B) {
	for _, shape := range [][]int{{96, 96, 3}, {3, 96, 96}, {96, 96}} {
		source := decodeFile(b, encode("png", slopes(96)), Format{Inputs: inputOf(shape...)})
		dst := sampleBuffer(source.Fields()[0])
		b.Run(fmt.Sprint("plain", shape), func(b *testing.B) {
			for b.Loop() {
				_ = source.Read(0, 0, dst)
			}
		})
		b.Run(fmt.Sprint("augmented", shape), func(b *testing.B) {
			for seed := uint64(0); b.Loop(); seed++ {
				_ = source.(Augmenter).ReadAugmented(0, 0, Augmentation{seed, seed%2 == 1}, dst)
			}
		})
	}
}
