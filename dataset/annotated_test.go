package dataset

import (
	"fmt"
	"image"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// The photos of these tests have 40×20 pixels. Each box is from (4, 2) to (20, 12), unless a test says otherwise.
const yoloBox = " 0.3 0.35 0.4 0.5\n"

var tinyInput = Format{Inputs: inputOf(8, 8, 3)}

func vocOf(width, height int, objects ...string) string {
	text := fmt.Sprintf("<annotation><size><width>%d</width><height>%d</height></size>", width, height)
	for _, object := range objects {
		cells := append(strings.Fields(object), "4", "2", "20", "12")
		text += fmt.Sprintf("<object><name>%s</name><bndbox><xmin>%s</xmin><ymin>%s</ymin><xmax>%s</xmax><ymax>%s</ymax>"+
			"</bndbox></object>", cells[0], cells[1], cells[2], cells[3], cells[4])
	}
	return text + "</annotation>"
}

func voc(objects ...string) string { return vocOf(40, 20, objects...) }

// coco has Roboflow's dummy category, dog as 2 and cat as 10. Each photo is its path, and its boxes' categories.
func coco(photos ...string) string {
	var images, annotations []string
	for id, photo := range photos {
		cells := strings.Fields(photo)
		images = append(images, fmt.Sprintf(`{"id":%d,"file_name":%q,"width":40,"height":20}`, id, cells[0]))
		for _, category := range cells[1:] {
			annotations = append(annotations,
				fmt.Sprintf(`{"image_id":%d,"category_id":%s,"bbox":[4,2,16,10],"segmentation":[]}`, id, category))
		}
	}
	return `{"info":{},"categories":[{"id":0,"name":"pets","supercategory":"none"},` +
		`{"id":10,"name":"cat","supercategory":"pets"},{"id":2,"name":"dog","supercategory":"pets"}],` +
		`"images":[` + strings.Join(images, ",") + `],"annotations":[` + strings.Join(annotations, ",") + `]}`
}

type texts = map[string]string

// annotatedCase is a folder of photos and texts. What is opened is the folder, or a path in it.
type annotatedCase struct {
	photos, open string
	texts        texts
	// want is the classes and then each split's photos, or else a part of the error.
	want, note string
}

func (c annotatedCase) write(t testing.TB) string {
	files := map[string][]byte{}
	for name := range strings.FieldsSeq(c.photos) {
		files[name] = encode("png", image.NewGray(image.Rect(0, 0, 40, 20)))
	}
	for name, text := range c.texts {
		files[name] = []byte(text)
	}
	return filepath.Join(writeFiles(t, files), c.open)
}

// describe decodes each split, and lists its photos' stems with their boxes. It also returns the notes.
func describe(t testing.TB, file string, options ...Option) (text, notes string, err error) {
	media, err := Open(file, options...)
	if err != nil {
		return "", "", err
	}
	defer media.Close()
	for split, part := range []Dataset{media, Part(media, Validation), media.(Partitioned).Part(Test)} {
		if part == nil {
			continue
		}
		source, err := part.(Media).Decode(t.Context(), tinyInput)
		if err != nil {
			return "", "", err
		}
		notes += strings.Join(source.(Noted).Notes(), "\n")
		var y Field
		if hasTargets(source) {
			y = source.Fields()[1]
		}
		if split == 0 {
			text = fmt.Sprint(y.Classes)
		}
		text += " " + strings.Repeat("|", split)
		for sample, name := range names(source) {
			text += strings.TrimSuffix(path.Base(name), path.Ext(name)) + describeSample(t, source, sample) + ";"
		}
		require.NoError(t, source.Close())
	}
	return text, notes, nil
}

func describeSample(t testing.TB, source Source, sample int) (text string) {
	switch source := source.(type) {
	case boxSource:
		for _, box := range source.Boxes(sample) {
			text += " " + source.Fields()[1].Classes[box.Class]
			if corners := fmt.Sprintf("%.4g", []float32{box.X1, box.Y1, box.X2, box.Y2}); corners != "[4 2 20 12]" {
				text += corners
			}
			if box.Crowd {
				text += "+"
			}
		}
		return text
	case *maskSource:
		mask, err := source.Mask(sample)
		require.NoError(t, err)
		return fmt.Sprint(slices.Compact(mask.Classes[:mask.Width]))
	}
	return "?"
}

func checkAnnotated(t *testing.T, cases map[string]annotatedCase, options ...Option) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			got, notes, err := describe(t, c.write(t), options...)
			if !strings.HasPrefix(c.want, "[") {
				require.ErrorContains(t, err, c.want, got)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, got)
			require.Contains(t, notes, c.note)
		})
	}
}

func TestPascalVOC(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(voc("café"))
	require.NoError(t, err)
	named := func(file string) string {
		return strings.Replace(voc("cat"), "<size>", "<filename>"+file+"</filename><size>", 1)
	}
	checkAnnotated(t, map[string]annotatedCase{
		"LabelImg": {
			photos: "a.jpg b.JPG c.jpg", texts: texts{"a.xml": voc("dog", "cat"), "b.XML": voc(), "notes.xml": "<notes/>"},
			want: "[cat dog] a dog cat;b;c;", note: `teach the background: "c.jpg"`,
		},
		"Roboflow, with one stem in each split": {
			photos: "train/1.jpg valid/1.jpg test/1.jpg",
			texts:  texts{"train/1.xml": voc("dog"), "valid/1.xml": voc("cat"), "test/1.xml": voc("ant")},
			want:   "[ant cat dog] 1 dog; |1 cat; ||1 ant;",
		},
		"VOCdevkit": {
			photos: "VOC2007/JPEGImages/1.jpg VOC2007/JPEGImages/2.jpg VOC2012/JPEGImages/3.jpg " +
				"VOC2007/SegmentationClass/1.png VOC2007/SegmentationObject/1.png",
			texts: texts{
				"VOC2007/Annotations/1.xml": voc("cat"), "VOC2007/Annotations/2.xml": voc("dog"),
				"VOC2012/Annotations/3.xml": voc("dog"), "VOC2007/ImageSets/Main/val.txt": "2\r\n",
				"VOC2007/ImageSets/Main/train.txt": "1\n", "VOC2012/ImageSets/Main/train.txt": "3\n",
				"VOC2007/ImageSets/Main/trainval.txt": "1\n2\n", "VOC2007/ImageSets/Main/cat_val.txt": "1 1\n2 -1\n",
				"VOC2007/ImageSets/Segmentation/val.txt": "1\n",
			},
			want: "[cat dog] 1 cat;3 dog; |2 dog;",
		},
		"the photos' own folder": {
			photos: "images/a.jpg", texts: texts{"Annotations/a.xml": voc("cat")}, open: "images", want: "[cat] a cat;",
		},
		"folders of any names": {photos: "data/a.jpg", texts: texts{"marked/a.xml": voc("cat")}, want: "[cat] a cat;"},
		"a name only inside":   {photos: "a.jpg", texts: texts{"17.xml": named(`C:\x & y\a.jpg`)}, want: "[cat] a cat;"},
		"a stale name inside": {
			photos: "a.jpg b.jpg", texts: texts{"a.xml": voc("dog"), "b.xml": named("a.jpg")}, want: "[cat dog] a dog;b cat;",
		},
		"encodings": {
			photos: "a.jpg b.jpg c.jpg d.jpg e.jpg",
			texts: texts{
				"a.xml": utf16, "b.xml": `<?xml version="1.0" encoding="ISO-8859-1"?>` + voc("caf\xe9"),
				"c.xml": "\ufeff" + voc("café 4,0 2.0 20 12"), "d.xml": voc("café"),
				"e.xml": strings.Replace(voc("café"), "<object>", "<folder>\xcd\xbc\xc6\xac</folder><object>", 1),
			},
			want: "[café] a café;b café;c café;d café;e café;",
		},
		"an object's parts": {
			photos: "a.jpg", want: "[man] a man;",
			texts: texts{"a.xml": strings.Replace(voc("man"), "</object>",
				"<part><name>hand</name><bndbox><xmin>9</xmin></bndbox></part></object>", 1)},
		},
		"overshoot, swapped corners and no area": {
			photos: "a.jpg", texts: texts{"a.xml": voc("cat -1 0 41 21", "cat 20 12 4 2", "dog 5 5 5 9")},
			want: "[cat dog] a cat[0 0 40 20] cat;", note: `skipped the boxes of no area in "a.jpg"`,
		},
		"sizes that are missing, scaled or swapped": {
			photos: "a.jpg b.jpg c.jpg",
			texts:  texts{"a.xml": vocOf(0, 0, "a"), "b.xml": vocOf(80, 40, "a 8 4 40 24"), "c.xml": vocOf(20, 40, "a 4 2 30 12")},
			want:   "[a] a a;b a;c a[4 2 30 12];", note: `another size: "b.jpg"`,
		},
		"a test split with no annotations": {
			photos: "train/a.jpg test/b.jpg", texts: texts{"train/a.xml": voc("cat")}, want: "[cat] a cat; ||b?;",
		},
		"half done": {
			photos: "a.jpg b.jpg c.jpg background/d.jpg", texts: texts{"a.xml": voc("cat")},
			want: "[cat] a cat;d;", note: `as they are most`,
		},
		"another shape": {photos: "a.jpg", texts: texts{"a.xml": vocOf(40, 40, "cat")}, want: "for a photo of 40×40 pixels"},
		"one file":      {photos: "a.jpg", texts: texts{"a.xml": voc("cat")}, open: "a.xml", want: "pass the folder"},
		"a class in a code page": {
			photos: "a.jpg b.jpg", texts: texts{"a.xml": voc("\xc3\xa8\xb9\xb7"), "b.xml": voc("cat")},
			want: "object 1 is not in UTF-8",
		},
	})
}

func TestYOLO(t *testing.T) {
	const roboflow = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\nnames: ['dog', 'cat']\n"
	exported := annotatedCase{
		photos: "train/images/a.jpg valid/images/a.jpg",
		texts:  texts{"data.yaml": roboflow, "train/labels/a.txt": "1" + yoloBox, "valid/labels/a.txt": "0" + yoloBox},
	}
	opened := func(path, want string) annotatedCase {
		exported.open, exported.want = path, want
		return exported
	}
	checkAnnotated(t, map[string]annotatedCase{
		"Roboflow":           opened("", "[dog cat] a cat; |a dog;"),
		"Roboflow's yaml":    opened("data.yaml", "[dog cat] a cat; |a dog;"),
		"one of its splits":  opened("valid", "[dog cat] a dog;"),
		"that split's photo": opened("valid/images", "[dog cat] a dog;"),
		"Ultralytics, moved from another machine": {
			photos: "images/day/a.jpg images/day/b.jpg images/night/c.jpg", open: "pets.yml",
			texts: texts{
				"pets.yml":         "path: /content/pets\ntrain: [images/day]\nval: images\\night\ntest:\nnames:\n  1: no\n  0: 7\n",
				"labels/day/a.txt": "1.0" + yoloBox, "labels/day/b.txt": "", "labels/night/c.txt": "0" + yoloBox,
			},
			want: "[7 no] a no;b; |c 7;",
		},
		"one folder for two splits": {
			photos: "images/a.jpg", texts: texts{"data.yaml": "train: images\nval: images\nnc: 1", "labels/a.txt": "0" + yoloBox},
			want: "[0] a 0;", note: "skipped for validation",
		},
		"CVAT's lists": {
			photos: "images/x/a.jpg images/x/b.jpg", open: "data.yaml",
			texts: texts{
				"data.yaml": "path: .\ntrain: train.txt\nval: v.txt\nnames: [cat]", "train.txt": "data/images/x/a.jpg\r\n",
				"v.txt": "./images/x/b.jpg", "labels/x/a.txt": "0" + yoloBox, "labels/x/b.txt": "0" + yoloBox,
			},
			want: "[cat] a cat; |b cat;",
		},
		"a CVAT project's own words for its splits": {
			photos: "images/Train/a.jpg images/Test/b.jpg", open: "data.yaml",
			texts: texts{
				"data.yaml": "Test: Test.txt\nTrain: Train.txt\nnames: {0: Cat}\npath: .", "Train.txt": "data/images/Train/a.jpg",
				"Test.txt": "data/images/Test/b.jpg", "labels/Train/a.txt": "0" + yoloBox, "labels/Test/b.txt": "0" + yoloBox,
			},
			want: "[Cat] a Cat; ||b Cat;",
		},
		"labels.txt": {photos: "a.jpg", texts: texts{"a.txt": "1" + yoloBox, "labels.txt": "dog\ncat"}, want: "[dog cat] a cat;"},
		"a model's labels.txt beside the data": {
			photos: "train/a.jpg", texts: texts{"train/a.txt": "0" + yoloBox, "labels.txt": "man"}, open: "train", want: "[0] a 0;",
		},
		"Darknet": {
			photos: "obj_train_data/a.jpg obj_valid_data/b.jpg",
			texts: texts{
				"obj.names": "dog\ncat\n", "train.txt": "data/obj_train_data/a.jpg\n",
				"obj_train_data/a.txt": "1" + yoloBox, "obj_valid_data/b.txt": "0" + yoloBox,
			},
			want: "[dog cat] a cat; |b dog;",
		},
		"LabelImg, with a list in each split": {
			photos: "train/a.jpg test/b.jpg",
			texts: texts{
				"train/classes.txt": "dog\ncat", "train/a.txt": "0" + yoloBox, "test/classes.txt": "cat\ndog", "test/b.txt": "0" + yoloBox,
			},
			want: "[cat dog] a dog; ||b cat;",
		},
		"polygons, scores and no names": {
			photos: "a.jpg",
			texts:  texts{"a.txt": "\ufeff2 0.1 0.1 0.5 0.3 0.2 0.6\r\n\r\n0\t0,3 0,35 0,4 0,5 0,9\r\n"},
			want:   "[0 1 2] a 2 0;", note: "called by their numbers",
		},
		"keypoints": {
			photos: "a.jpg", want: "[man] a man;",
			texts: texts{"data.yaml": "kpt_shape: [1, 2]\nnames: [man]", "a.txt": "0 0.3 0.35 0.4 0.5 0.9 0.9"},
		},
		"a photo in the wrong format": {
			photos: "a.jpg b.jpg c.jpg", texts: texts{"a.txt": "0" + yoloBox, "b.txt": "", "c.xml": voc("cat")},
			want: "[0] a 0;b;", note: `not YOLO: "c.jpg"`,
		},
		"pixels": {photos: "images/a.jpg", texts: texts{"labels/a.txt": "0 12 7 16 10"}, want: "line 1: its numbers must be fractions"},
		"a gap in the names": {
			photos: "a.jpg", texts: texts{"a.txt": "0" + yoloBox, "data.yaml": "names: {0: a, 2: b}"}, want: "1 is missing",
		},
		"no folder": {texts: texts{"data.yaml": roboflow}, open: "data.yaml", want: `train is "../train/images", but`},
	})
}

func TestCOCO(t *testing.T) {
	own := annotatedCase{
		photos: "train2017/a.jpg val2017/a.jpg val2017/b.jpg",
		texts: texts{
			"annotations/instances_train2017.json": coco("a.jpg 10"), "annotations/instances_val2017.json": coco("a.jpg 2"),
			"annotations/captions_val2017.json": `{"images":[],"annotations":[{"caption":"a dog"}]}`,
		},
		want: "[dog cat] a cat; |a dog;", note: `do not list: "val2017/b.jpg"`,
	}
	oneSplit := own
	oneSplit.open, oneSplit.want, oneSplit.note = "annotations/instances_val2017.json", "[dog cat] a dog;", ""
	checkAnnotated(t, map[string]annotatedCase{
		"COCO's own": own, "one of its files": oneSplit,
		"Roboflow": {
			photos: "train/a.jpg train/b.jpg valid/a.jpg",
			texts:  texts{"train/_annotations.coco.json": coco("a.jpg 10 2", "b.jpg"), "valid/_annotations.coco.json": coco("a.jpg 2")},
			want:   "[dog cat] a cat dog;b; |a dog;",
		},
		"splits by file": {
			photos: "images/a.jpg images/b.jpg",
			texts:  texts{"train.json": coco("a.jpg 10"), "test.json": coco("b.jpg 2"), "all.json": coco("a.jpg 10", "b.jpg 2")},
			want:   "[dog cat] a cat; ||b dog;",
		},
		"Label Studio": {
			photos: "images/a.jpg", texts: texts{"result.json": "\ufeff" + coco(`..\..\upload\1\a.jpg 2`)}, open: "result.json",
			want: "[dog cat] a dog;",
		},
		"a crowd, a polygon, strings and an escaped name": {
			photos: "a.jpg", open: "x.json", want: "[café] a café+ café;", note: `ids "9"`,
			texts: texts{"x.json": `{"annotations":[
				{"image_id":"a","category_id":1,"bbox":["4",2,16,10],"iscrowd":1,"segmentation":{"counts":"0a"}},
				{"image_id":"a","category_id":1.0,"bbox":[],"segmentation":[[4,2,20,5],[9,12]]},
				{"image_id":9,"category_id":1,"bbox":[1,1,1,1]}],
				"images":[{"id":"a","file_name":"a.jpg","width":null}],"categories":[{"id":1,"name":"caf\u00e9"}]}`},
		},
		"no number": {
			photos: "a.jpg", texts: texts{"a.json": strings.Replace(coco("a.jpg 2"), "[4,", "[null,", 1)},
			want: "a corner that is not a finite number",
		},
		"no JSON":   {photos: "a.jpg", texts: texts{"a.json": "// boxes\n" + coco("a.jpg 2")}, want: "a.json: near byte 0"},
		"cut short": {photos: "a.jpg", texts: texts{"a.json": coco("a.jpg 2")[:200]}, want: "a.json: the JSON is cut short"},
		"no photos": {texts: texts{"a.json": coco("a.jpg 2")}, open: "a.json", want: `photos such as "a.jpg", but`},
	})
}

func TestBoxesThatAreAskedForAndNotFound(t *testing.T) {
	checkAnnotated(t, map[string]annotatedCase{
		"CVAT's own format": {
			photos: "images/a.jpg", texts: texts{"annotations.xml": "<annotations/>", "README.txt": "a"},
			want: `in another format, or have the name of no photo: "annotations.xml"`,
		},
		"other names": {photos: "images/a.jpg", texts: texts{"labels/1f-a.txt": "0" + yoloBox}, want: `"labels/1f-a.txt"`},
		"no photos":   {texts: texts{"labels/a.txt": "0" + yoloBox, "classes.txt": "cat"}, want: "the folder holds no photos"},
	}, Prefer(Boxes))
}

func TestAnnotationsPastTheLimitsAreRefused(t *testing.T) {
	with := func(want string, files texts) annotatedCase {
		return annotatedCase{photos: "a.jpg", texts: files, want: want}
	}
	checkAnnotated(t, map[string]annotatedCase{
		"boxes":   with("line 4097: it has over the limit of 4096 boxes", texts{"a.txt": strings.Repeat("0"+yoloBox, 5000)}),
		"classes": with("the class 99999999 is over the limit of 10000", texts{"a.txt": "99999999" + yoloBox}),
		"bytes":   with("over the limit of 16 MiB", texts{"a.xml": voc("cat") + strings.Repeat(" ", 16<<20)}),
		"keys": with("over the limit of 11000 keys",
			texts{"a.txt": "0" + yoloBox, "data.yaml": "names:\n" + strings.Repeat("  0: a\n", 12000)}),
	}, Prefer(Boxes))
}

func TestAllBadAnnotationsAreNamedOrSkipped(t *testing.T) {
	const photos = "train/good.jpg train/out.jpg test/odd.jpg test/fine.jpg"
	for format, c := range map[string]struct {
		texts texts
		want  []string
	}{
		"VOC": {texts{
			"train/good.xml": voc("cat"), "train/out.xml": voc("cat 4 2 50 12"), "train/lost.xml": voc("cat"),
			"test/odd.xml": voc("cat")[:70], "test/fine.xml": voc("cat"),
		}, []string{"lost.xml: its photo is missing", "test/odd.xml: XML syntax error"}},
		"YOLO": {texts{
			"train/good.txt": "0" + yoloBox, "train/out.txt": "0 0.9 0.5 0.5 0.5", "train/lost.txt": "0" + yoloBox,
			"test/odd.txt": "\n1" + yoloBox, "test/fine.txt": "0" + yoloBox, "classes.txt": "cat",
		}, []string{"lost.txt: its photo is missing", "test/odd.txt: line 2: the class 1 is unknown"}},
		"COCO": {texts{
			"train/a.json": strings.Replace(coco("out.jpg 10", "good.jpg 10", "lost.jpg", "gone.jpg"), "16,10", "46,10", 1),
			"test/a.json":  coco("odd.jpg 5", "fine.jpg 10"),
		}, []string{`it lists "lost.jpg", but there is no such file`, "gone.jpg", "the category 5 is unknown"}},
	} {
		t.Run(format, func(t *testing.T) {
			root := annotatedCase{photos: photos, texts: c.texts}.write(t)
			_, _, refusal := describe(t, root)
			got, notes, err := describe(t, root, SkipBad())
			require.NoError(t, err)
			require.Contains(t, got, "cat] good cat; ||fine cat;")
			for _, want := range append(c.want, "out.jpg: train/", "lies outside the photo") {
				require.ErrorContains(t, refusal, want)
				require.Contains(t, notes, want)
			}
			got, _, err = describe(t, root, Unsplit())
			require.NoError(t, err)
			require.Equal(t, "[] fine?;odd?;good?;out?;", got)
		})
	}
}

func TestBoxesFollowEXIF(t *testing.T) {
	// The photo is stored as 40×20, and is white from (4, 2) to (20, 12).
	stored := encode("jpeg", markedPhoto(40, 20, image.Rect(4, 2, 20, 12)).Image)
	for orientation := byte(1); orientation <= 8; orientation++ {
		photo := string(withOrientation(stored, orientation))
		source, err := tryDecode(t, writeFile(t, "a.jpg", []byte(photo)), tinyInput)
		require.NoError(t, err)
		upright, err := source.(Placed).Photo(0)
		require.NoError(t, err)
		var reds []float32
		for pixel := range slices.Chunk(upright.Pix, 4) {
			reds = append(reds, float32(pixel[0]))
		}
		size, white := upright.Rect.Max, around(reds, upright.Rect.Dx(), func(v float32) bool { return v > 128 })
		object := fmt.Sprint("a ", white.Min.X, white.Min.Y, white.Max.X, white.Max.Y)
		files := []string{vocOf(size.X, size.Y, object)}
		if size.X == 20 {
			files = append(files, voc("a"))
		}
		if white.Max.Y > 22 { // a tool has stated the stored size, but shown the photo upright
			files = append(files, voc(object))
		}
		for _, file := range files {
			source, err := tryDecode(t, annotatedCase{texts: texts{"a.jpg": photo, "a.xml": file}}.write(t), tinyInput)
			require.NoError(t, err)
			box := source.(Boxed).Boxes(0)[0]
			require.InDeltaSlice(t, []int{white.Min.X, white.Min.Y, white.Max.X, white.Max.Y},
				[]float32{box.X1, box.Y1, box.X2, box.Y2}, 1e-4, "%d %s", orientation, file)
		}
	}
}

func TestClassesAreNotMistakenForAnnotations(t *testing.T) {
	both := annotatedCase{
		photos: "cat/1.jpg dog/1.jpg", texts: texts{"cat/1.xml": voc("head"), "dog/1.xml": voc("head")},
		want: "[cat dog] 1?;1?;",
	}
	checkAnnotated(t, map[string]annotatedCase{
		"class folders with boxes": both,
		"one class to add":         {photos: "cat/1.jpg", texts: texts{"cat/1.xml": voc("head")}, want: "[cat] 1?;"},
		"classes of masks":         {photos: "mask/1.jpg no_mask/1.jpg", want: "[mask no_mask] 1?;1?;"},
		"a class of masks":         {photos: "mask/1.jpg normal/1.jpg", want: "[mask normal] 1?;1?;"},
		"classes of photos":        {photos: "labels/1.jpg photos/2.jpg", want: "[labels photos] 1?;2?;"},
		"captions":                 {photos: "a.jpg", texts: texts{"a.txt": "a cat"}, want: "[] a?;"},
		"sidecars":                 {photos: "a.jpg", texts: texts{"a.xml": "<meta/>", "a.json": `{"info":1}`}, want: "[] a?;"},
		"names":                    {photos: "cat.1.jpg dog.1.jpg", texts: texts{"cat.1.xml": voc("head")}, want: "[cat dog] cat.1?;dog.1?;"},
	})
	both.want = "[head] 1 head;1 head;"
	checkAnnotated(t, map[string]annotatedCase{"preferred": both}, Prefer(Boxes))
}

func FuzzAnnotations(f *testing.F) {
	names := []string{"a.xml", "a.txt", "a.json", "data.yaml"}
	f.Add(uint8(0), voc("cat", "dog 0 0 41 20"))
	f.Add(uint8(1), "1"+yoloBox+"0 0.1 0.1 0.5 0.3 0.2 0.6")
	f.Add(uint8(2), coco("a.jpg 2 10"))
	f.Add(uint8(3), "train: .\nval: [v.txt]\nnames: {0: a, 1: b}")
	f.Fuzz(func(t *testing.T, kind uint8, text string) {
		c := annotatedCase{photos: "a.jpg", texts: texts{}}
		if kind%4 == 3 {
			if strings.ContainsAny(text, `/\`) || strings.Contains(text, "..") {
				t.Skip("the paths would leave the test's folder")
			}
			c.texts["a.txt"] = "1" + yoloBox
		}
		c.texts[names[kind%4]] = text
		source, err := tryDecode(t, c.write(t), tinyInput, Prefer(Boxes))
		if err != nil || !hasTargets(source) {
			return
		}
		for row := range slices.Chunk(readAll(t, source, 1), BoxValues) {
			require.Less(t, int(row[0]), len(source.Fields()[1].Classes))
			require.True(t, 0 <= row[1] && row[1] <= row[3] && row[3] <= 1 && 0 <= row[2] && row[2] <= row[4] && row[4] <= 1)
		}
	})
}
