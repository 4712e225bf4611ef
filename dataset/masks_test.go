package dataset

import (
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	scale "golang.org/x/image/draw"

	"github.com/hone/hone/dataset/internal/imagefile"
)

var maskBounds = image.Rect(0, 0, 40, 20)

// bands returns a PNG of upright bands.
func bands(canvas draw.Image, colours ...color.Color) string {
	return string(encode("png", paint(canvas, func(x, _ int) color.Color {
		return colours[x*len(colours)/canvas.Bounds().Dx()]
	})))
}

func greyBands(levels ...uint8) string {
	var colours []color.Color
	for _, level := range levels {
		colours = append(colours, color.Gray{level})
	}
	return bands(image.NewGray(maskBounds), colours...)
}

// withMasks is a folder of photos a, b and so on, with these masks.
func withMasks(want string, masks ...string) annotatedCase {
	c := annotatedCase{texts: texts{}, want: want}
	for i, mask := range masks {
		stem := string(rune('a' + i))
		c.photos += " images/" + stem + ".jpg"
		c.texts["masks/"+stem+".png"] = mask
	}
	return c
}

func TestKindsOfMask(t *testing.T) {
	var black, red, green color.Color = color.Black, color.RGBA{128, 0, 0, 255}, color.RGBA{0, 128, 0, 255}
	paletted := func(palette color.Palette, used ...color.Color) string {
		return bands(image.NewPaletted(maskBounds, palette), used...)
	}
	pascal := make(color.Palette, 256)
	for i := range pascal {
		pascal[i] = color.RGBA{uint8(i), 1, 1, 255}
	}
	rgb := func(colours ...color.Color) string { return bands(image.NewNRGBA(maskBounds), colours...) }

	disc := paint(image.NewGray(image.Rect(0, 0, 320, 160)), func(x, y int) color.Color {
		if (x-160)*(x-160)+(y-80)*(y-80) < 60*60 {
			return color.White
		}
		return color.Black
	})
	resized := func(width int) string {
		smooth := image.NewGray(image.Rect(0, 0, width, width/2))
		scale.BiLinear.Scale(smooth, smooth.Rect, disc, disc.Bounds(), draw.Src, nil)
		return string(encode("png", smooth))
	}
	var compressed strings.Builder
	require.NoError(t, jpeg.Encode(&compressed, disc, nil))
	onceJPEG, err := jpeg.Decode(strings.NewReader(compressed.String()))
	require.NoError(t, err)

	checkAnnotated(t, map[string]annotatedCase{
		"grey":      withMasks("[2 7 10] a[2 0];b[1];", greyBands(10, 2), greyBands(7)),
		"two":       withMasks("[0 255] a[0 1];", greyBands(0, 255)),
		"ignored":   withMasks("[0 1] a[0 -1];b[1];", greyBands(0, 255), greyBands(1)),
		"16 bits":   withMasks("[1 300] a[1 0];", bands(image.NewGray16(maskBounds), color.Gray16{300}, color.Gray16{1})),
		"palette":   withMasks("[0 15] a[1 -1 0];", paletted(pascal, pascal[15], pascal[255], pascal[0])),
		"colours":   withMasks("[#000000 #008000 #800000] a[2 1];b[0];", rgb(red, green), rgb(black)),
		"grey, RGB": withMasks("[0 255] a[1 0];", rgb(color.White, black)),
		"ink":       withMasks("[0 255] a[1 0];", rgb(black, color.Transparent)),
		"optimized palettes": withMasks("[#000000 #008000 #800000] a[0 2];b[0 1];",
			paletted(color.Palette{black, red}, black, red), paletted(color.Palette{black, green}, black, green)),
		"a palette of greys": withMasks("[0 255] a[1 0];b[0 1];",
			paletted(color.Palette{color.White, black}, color.White, black), greyBands(0, 255)),
		"another size": withMasks("[0 255] a[0 1 0];", string(encode("png", paint(image.NewGray(image.Rect(0, 0, 6, 3)),
			func(x, _ int) color.Color { return color.Gray{uint8(x / 2 % 2 * 255)} })))),
		"another shape": withMasks("its mask masks/a.png: it has 19×13 pixels, and the photo 40×20",
			string(encode("png", filled(black)))),
		"JPEG":        withMasks("its mask masks/b.png: it is a JPEG", greyBands(0, 1), compressed.String()),
		"once a JPEG": withMasks("its mask masks/a.png: it is antialiased or was once", string(encode("png", onceJPEG))),
		"shrunk":      withMasks("antialiased", resized(40)),
		"enlarged":    withMasks("antialiased", resized(640)),
	})
}

func TestFoldersOfMasks(t *testing.T) {
	low, high := greyBands(0, 1), greyBands(2, 255)
	devkit := annotatedCase{
		photos: "JPEGImages/a.jpg JPEGImages/b.jpg JPEGImages/c.jpg SegmentationObject/a.png",
		texts: texts{
			"SegmentationClass/a.png": low, "SegmentationClass/b.png": low, "Annotations/a.xml": voc("cat"),
			"ImageSets/Segmentation/train.txt": "a\n", "ImageSets/Segmentation/val.txt": "b\n", "ImageSets/Main/test.txt": "a\n",
		},
		want: "[0 1] a[0 1]; |b[0 1];",
	}
	checkAnnotated(t, map[string]annotatedCase{"VOCdevkit": devkit}, Prefer(Masks))
	checkAnnotated(t, map[string]annotatedCase{
		"splits share their levels": {
			photos: "train/images/a.jpg test/images/a.jpg", texts: texts{"train/masks/a.png": low, "test/masks/a.png": high},
			want: "[0 1 2] a[0 1]; ||a[2 -1];", note: "level 255 are ignored",
		},
		"splits within": {
			photos: "img_dir/train/a.jpg img_dir/val/a.jpg", texts: texts{"ann_dir/train/a.png": low, "ann_dir/val/a.png": low},
			want: "[0 1] a[0 1]; |a[0 1];",
		},
		"splits beside": {
			photos: "train/a.jpg val/a.jpg", texts: texts{"train_masks/a_mask.gif": low, "valannot/a.png": low},
			want: "[0 1] a[0 1]; |a[0 1];",
		},
		"other stems": {
			photos: "Images/image_1.jpg Images/b.jpg Images/c.jpg", texts: texts{"GT/mask_1.png": low, "GT/b.jpg.PNG": low},
			want: "[0 1] b[0 1];image_1[0 1];", note: `no mask: "Images/c.jpg"`,
		},
		"subfolders": {
			photos: "images/day/1.jpg images/night/1.jpg", texts: texts{"masks/day/1.png": low, "masks/night/1.png": high},
			want: "[0 1 2] 1[0 1];1[2 -1];",
		},
		"Roboflow": {
			photos: "a.jpg", texts: texts{"a_mask.png": low, "_classes.csv": "Pixel Value, Class\r\n0, background\r\n1, cat"},
			want: "[background cat] a[0 1];",
		},
		"CVAT": {
			photos: "JPEGImages/a.jpg", want: "[background cat] a[1 0];",
			texts: texts{
				"SegmentationClass/a.png": bands(image.NewRGBA(maskBounds), color.RGBA{250, 50, 83, 255}, color.Black),
				"labelmap.txt":            "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:250,50,83::\n",
			},
		},
		"no photo": {
			photos: "images/a.jpg", texts: texts{"masks/a.png": low, "masks/b.png": low}, want: "b.png: its photo is missing",
		},
	})
	checkAnnotated(t, map[string]annotatedCase{
		"for predictions": {photos: "images/a.jpg images/b.jpg", texts: texts{"masks/a.png": low}, want: "[] a?;b?;"},
	}, Unsplit())
}

func TestLegendsNameTheLevels(t *testing.T) {
	colours := bands(image.NewRGBA(maskBounds), color.Black, color.RGBA{250, 50, 83, 255}, color.RGBA{224, 224, 192, 255})
	named := func(file, text, mask, want string) annotatedCase {
		c := withMasks(want, mask)
		c.texts[file] = text
		return c
	}
	checkAnnotated(t, map[string]annotatedCase{
		"labelme": named("class_names.txt", "_background_\ndog\ncat", greyBands(0, 2, 255), "[background cat] a[0 1 -1];"),
		"in order": named("classes.txt", "pet\nbackground\nborder", greyBands(1, 2, 3, 255),
			"[pet background border] a[0 1 2 -1];"),
		"black and white":    named("classes.txt", "background\ncrack", greyBands(0, 255), "[background crack] a[0 1];"),
		"255 as a class":     named("classes.txt", "sky\nroad\ncar", greyBands(0, 128, 255), "[sky road car] a[0 1 2];"),
		"another length":     named("classes.txt", "dog\ncat", greyBands(0, 1, 2), "[0 1 2] a[0 1 2];"),
		"a list for colours": named("classes.txt", "a\nb\nc", colours, "[#000000 #e0e0c0 #fa3253] a[0 2 1];"),
		"CVAT's ignored": named("labelmap.txt", "# label:color_rgb\nsky:0,0,0::\ncat, wild:250,50,83::\nignored:224,224,192::",
			colours, "[sky cat, wild] a[0 1 -1];"),
		"Roboflow, by way of Excel": named("_classes.csv", "Pixel Value;Class\r0;\"sky; blue\"\r1.0; cat;\r", greyBands(0, 1),
			"[sky; blue cat] a[0 1];"),
		"CamVid": {
			photos: "default/a.jpg", want: "[sky wild cat] a[0 1 -1];",
			texts: texts{"defaultannot/a.png": colours, "label_colors.txt": "0 0 0 sky\n250 50 83\twild cat\n224 224 192 Void"},
		},
	}, Prefer(Masks))
}

func TestMasksThatAreAskedForAndNotFound(t *testing.T) {
	mask := greyBands(0, 1)
	checkAnnotated(t, map[string]annotatedCase{
		"none": {photos: "a.jpg", want: "the photos have no masks: put"},
		"other names": {
			photos: "images/a.jpg", texts: texts{"masks/task-1.png": mask}, want: `the name of no photo: "masks/task-1.png"`,
		},
		"mostly other names": {
			photos: "images/a.jpg images/b.jpg images/c.jpg images/d.jpg",
			texts:  texts{"masks/a.png": mask, "masks/2.png": mask, "masks/3.png": mask}, want: "3.png: its photo is missing",
		},
		"one for each class": {
			photos: "images/a.jpg", texts: texts{"masks/cat/a.png": mask, "masks/dog/a.png": mask},
			want: "its masks masks/cat/a.png and masks/dog/a.png: keep one",
		},
		"classes": {photos: "cat/1.jpg dog/1.jpg", want: "[cat dog] 1?;1?;"},
	}, Prefer(Masks))
}

func TestAMaskOfTheStoredPhotoIsTurnedWithIt(t *testing.T) {
	photo := withOrientation(encode("jpeg", image.NewGray(maskBounds)), 6)
	root := writeFiles(t, map[string][]byte{"images/a.jpg": photo, "masks/a.png": []byte(greyBands(0, 1))})
	source, err := tryDecode(t, root, Format{Inputs: inputOf(8, 8, 3), MaskHeight: 2, MaskWidth: 4, Resize: Letterbox})
	require.NoError(t, err)
	require.Equal(t, []float32{-1, 0, 0, -1, -1, 1, 1, -1}, readAll(t, source, 1))
}

func FuzzMask(f *testing.F) {
	f.Add(greyBands(0, 1, 255))
	f.Add(bands(image.NewNRGBA(maskBounds), color.White, color.Transparent))
	f.Add(string(encode("gif", image.NewGray(maskBounds))))
	f.Fuzz(func(t *testing.T, mask string) {
		source, err := tryDecode(t, withMasks("", mask).write(t), tinyInput)
		if err != nil {
			return
		}
		for _, class := range readAll(t, source, 1) {
			require.Less(t, int(class), len(source.Fields()[1].Classes))
		}
	})
}

func FuzzLegend(f *testing.F) {
	f.Add("cat:1,1,1::\n0 0 0 sky\n1, dog", "background\ncat", []byte{0, 1, 255})
	f.Fuzz(func(t *testing.T, text, list string, values []byte) {
		l := legend{byValue: parseValueNames(text), byColour: parseColourNames(text)}
		if list != "" {
			l.list = strings.Split(list, "\n")
		}
		var found []foundLevel
		for _, value := range values {
			found = append(found, foundLevel{Level: imagefile.Level{Value: int(value), Colour: color.RGBA{value, 1, 1, 255}}})
		}
		set := newLevelSet(found, l)
		require.NotContains(t, set.names, "")
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(set.names))), len(set.levels), "names are distinct")
	})
}
