package dataset

import (
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// writeTree writes a good file for each of some names, and the given texts. It returns their folder.
func writeTree(t *testing.T, names string, texts map[string]string) string {
	files := map[string][]byte{}
	for name := range strings.FieldsSeq(names) {
		content := []byte("a,b\n1,2\n")
		if kind, _ := kindOfName(name); kind != tables && extension(name) != ".txt" {
			content = encode("png", filled(color.White))
		}
		files[strings.ReplaceAll(name, "+", " ")] = content
	}
	for name, text := range texts {
		files[name] = []byte(text)
	}
	return writeFiles(t, files)
}

// labelsBySplit lists the samples' labels, with a bar before those for validation, and another before those for test.
func labelsBySplit(t *testing.T, source Source) string {
	var texts []string
	for split := range splitCount {
		var part Dataset = source
		if split != Training {
			part = source.(Partitioned).Part(split)
		}
		var labels []string
		switch {
		case part == nil:
		case !hasTargets(part):
			labels = strings.Fields(strings.Repeat("? ", part.Len()))
		default:
			for _, y := range readAll(t, part, 1) {
				label := fmt.Sprint("#", y)
				if classes := part.Fields()[1].Classes; classes != nil {
					label = classes[int(y)]
				}
				labels = append(labels, label)
			}
		}
		texts = append(texts, strings.Join(labels, " "))
	}
	return strings.TrimRight(strings.Join(texts, "|"), "|")
}

type layoutCase struct {
	files, open string
	texts       map[string]string
	want        string
}

func (c layoutCase) tryOpen(t *testing.T, options ...Option) (Source, error) {
	source, err := Open(filepath.Join(writeTree(t, c.files, c.texts), c.open), options...)
	if err == nil {
		t.Cleanup(func() { require.NoError(t, source.Close()) })
	}
	return source, err
}

func checkLayouts(t *testing.T, cases map[string]layoutCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			source, err := c.tryOpen(t)
			require.NoError(t, err)
			require.Equal(t, c.want, labelsBySplit(t, source))
		})
	}
}

func TestSplitsAndFoldsAreNoClasses(t *testing.T) {
	checkLayouts(t, map[string]layoutCase{
		"three":   {files: "train/a/1.png train/b/1.png valid/b/1.png test/a/1.png", want: "a b|b|a"},
		"capital": {files: "Training+Data/a/1.png TestSet/b/1.png", want: "a||b"},
		"wrapped": {files: "archive/x/train/a/1.png archive/x/val/b/1.png archive/cover.png", want: "a|b"},
		"doubled": {
			files: "seg_train/seg_train/a/1.png seg_test/seg_test/b/1.png seg_pred/seg_pred/1.png",
			want:  "a||b",
		},
		"in images":      {files: "train/images/a/1.png train/images/b/1.png dev/images/b/1.png", want: "a b|b"},
		"within classes": {files: "a/train/1.png a/test/1.png b/train/1.png", want: "a b||a"},
		"only train":     {files: "train/a/1.png train/b/1.png", want: "a b"},
		"no train":       {files: "valid/a/1.png test/b/1.png", want: "a||b"},
		"flat test":      {files: "train/a/1.png train/b/1.png test1/1.png", want: "a b||?"},
		"no labels":      {files: "train/1.png test/1.png", want: "?||?"},
		"folds":          {files: "fold10/b/1.png fold2/a/1.png fold9/a/1.png", want: "a a|b"},
		"doubled, flat":  {files: "train/train/a.1.png train/train/b.1.png test/test/1.png", want: "a b||?"},
		"words":          {files: "go/1.png no/1.png on/1.png test/1.png train/1.png", want: "go no on test train"},
		"vehicles":       {files: "car/1.png train/1.png", want: "car train"},
		"things":         {files: "freight+train/1.png test+tube/1.png", want: "freight train test tube"},
		"tickets":        {files: "invalid/1.png valid/1.png", want: "invalid valid"},
		"vehicle splits": {files: "train/car/1.png train/train/1.png test/car/1.png", want: "car train||car"},
		"among more":     {files: "train/a/1.png test/a/1.png raw/1.png raw/2.png unsorted/1.png", want: "a||a"},
		"listed": {
			files: "go/1.png go/2.png go/3.png no/1.png no/2.png _noise_/1.png",
			texts: map[string]string{
				"validation_list.txt": "up/1.png\r\nno/2.png\r\n", "testing_list.txt": "\ufeffgo/1.png",
			},
			want: "_noise_ go go no|no|go",
		},
		"all listed": {
			files: "images/a/1.png images/a/2.png images/b/1.png images/b/2.png",
			texts: map[string]string{"meta/train.txt": "a/1\nb/1\n", "meta/test.txt": "b/2\n"},
			want:  "a b||b",
		},
		"listed twice": {
			files: "a/1.png b/1.png",
			texts: map[string]string{"train1.txt": "a/1.png", "test1.txt": "b/1.png", "test2.txt": "a/1.png"},
			want:  "a b",
		},
		"tables":       {files: "train/a.csv train/b.csv test/b.csv labels.txt", want: "a b||b"},
		"named tables": {files: "a_train.csv b_train.csv a_test.csv", want: "a b||a"},
		"split tables": {
			texts: map[string]string{"train.csv": "x,label\n1,a\n2,b", "val.csv": "x,label\n1,b"}, want: "a b|b",
		},
	})
}

func TestLabelsFromNames(t *testing.T) {
	checkLayouts(t, map[string]layoutCase{
		"OpenMV":         {files: "a.class/1.png b.class/1.png labels.txt", want: "a b"},
		"before a dot":   {files: "cat.0.png cat.1.png dog.x7.wav.ingestion-1.png", want: "cat cat dog"},
		"in a folder":    {files: "data/cat.0.png data/dog.0.png", want: "cat dog"},
		"one class":      {files: "cat/IMG.1.png cat/IMG.2.png", want: "cat cat"},
		"dated":          {files: "cat/At+2024-01-01+10.15.png cat/At+2024-01-02+10.15.png", want: "cat cat"},
		"decimals":       {files: "v0.25.csv v0.5.csv v1.csv off.csv", want: "off v0.25 v0.5 v1"},
		"saints":         {files: "St.+Louis.csv St.+Paul.csv", want: "St. Louis St. Paul"},
		"numbered takes": {files: "fan1.01.csv fan1.02.csv fan2.01.csv", want: "fan1 fan1 fan2"},
		"serials":        {files: "IMG_1.edit.png IMG_2.edit.png", want: "? ?"},
		"Roboflow's":     {files: "a_jpg.rf.0f.png b_jpg.rf.1f.png", want: "? ?"},
		"takes":          {files: "run+(2).csv walk1.csv walk_02.csv plot.png", want: "run walk walk"},
		"speeds":         {files: "off.csv speed1.csv speed2.csv", want: "off speed1 speed2"},
		"one take":       {files: "run_3.csv walk_2024-01-05_10-15.csv", want: "run walk"},
		"numbered":       {files: "sign_1.csv sign_2.csv", want: "sign_1 sign_2"},
		"subjects":       {files: "user1/sit.csv user1/walk.csv user2/sit.csv", want: "sit walk sit"},
		"who it is":      {files: "user1/rec1.csv user1/rec2.csv user2/rec1.csv", want: "user1 user1 user2"},
		"people": {
			texts: map[string]string{"ann.csv": "x,Activity\n1,run\n2,sit", "bob.csv": "x,Activity\n1,sit"},
			want:  "run sit sit",
		},
		"of frames": {
			texts: map[string]string{"a.csv": "image,r,g\n1.jpg,1,2\n2.jpg,1,2", "b.csv": "image,r,g\n3.jpg,1,2"},
			want:  "a a b",
		},
		"text logs": {files: "a/1.txt b/1.txt README.txt", want: "a b"},
	})
}

func TestLabelsFromManifests(t *testing.T) {
	const export = `{"files": [{"path": "%s1.png", "category": "training", "label": {"type": "label", "label": "a"}},
		{"path": "%s2.png", "category": "testing", "label": {"type": "label", "label": "b"}},
		{"path": "%[1]s3.png", "category": "training", "label": {"type": "unlabeled"}}]}`
	table := func(files, name, text, open, want string) layoutCase {
		return layoutCase{files: files, texts: map[string]string{name: text}, open: open, want: want}
	}
	const urban = "slice_file_name,fold,classID,class\n1.png,1,0,a\n2.png,2,1,b\n"
	const folds = "audio/fold1/1.png audio/fold2/2.png"
	checkLayouts(t, map[string]layoutCase{
		"export":         table("1.png 2.png 3.png", "info.labels", fmt.Sprintf(export, "", ""), "", "a||b"),
		"export above":   table("x/1.png x/3.png", "info.labels", fmt.Sprintf(export, "x/", "y/"), "x", "a"),
		"table, by root": table(folds, "metadata/all.csv", urban, "", "a|b"),
		"table itself":   table(folds, "metadata/all.csv", urban, "metadata/all.csv", "a|b"),
		"table beside":   table(folds, "metadata/all.csv", urban, "audio", "a|b"),
		"no header":      table("x/1.png x/2.png", "list.txt", "x/2.png b\nx/1.png a\n", "list.txt", "b a"),
		"Windows": table("x/1.png y/1.png", "l.csv",
			"\ufeffMy list\r\nKlasse;Datei\r\nb;C:\\set\\y\\1.png\r\na;x\\1.png\r\n", "l.csv", "b a"),
		"no extensions": table("train/k1.png train/k2.png", "labels.csv", "id,breed\nk1,a\nk2,b", "labels.csv", "a b"),
		"class indices": table("1.png 2.png", "l.csv", "file,label\n1.png,7\n2.png,0", "", "#7 #0"),
		"quantities":    table("1.png 2.png", "l.csv", "file;age\n1.png;2,5\n2.png;30", "l.csv", "#2.5 #30"),
		"split column":  table("1.png 2.png", "l.csv", "file,label,set\n1.png,a,val\n2.png,b,train", "l.csv", "b|a"),
		"float folds": table("1.png 2.png", "l.csv", "file,label,fold\n1.png,a,2.0\n2.png,b,1.0\nSum,,3",
			"l.csv", "b|a"),
		"same names": table("a/1.png b/1.png", "l.csv", "file,label\n1.png,b\n2.png,\n1.png,a", "", "a b"),
		"parts": table("p1/1.png p1/2.png p2/3.png", "l.csv", "file,label\n1.png,a\n2.png,b\n3.png,a", "",
			"a b a"),
		"stale table": table("a/1.png a/2.png b/3.png", "l.csv", "file,label\n1.png,a\n2.png,b\n3.png,a", "",
			"a a b"),
		"predictions": table("a/1.png a/2.png a/3.png b/4.png b/5.png", "l.csv",
			"file,label\n1.png,0\n2.png,1\n3.png,0\n4.png,1\n5.png,1", "", "a a a b b"),
		"rare label": table("p1/1.png p1/2.png p1/3.png p2/4.png p2/5.png", "l.csv",
			"file,label\n1.png,a\n2.png,b\n3.png,a\n4.png,a\n5.png,a", "", "a b a a a"),
		"credits": table("a/1.png a/2.png b/3.png", "l.csv", "file,author\n1.png,ann\n2.png,bob\n3.png,ann", "",
			"a a b"),
		"of logs": table("r1.csv r2.csv", "index.csv", "file,label\nr1.csv,b\nr2.csv,a", "", "b a"),
		"Roboflow": {
			files: "train/1.png train/2.png train/3.png valid/1.png README.roboflow.txt",
			texts: map[string]string{
				"train/_classes.csv": "filename, a, b c, Unlabeled\n1.png, 0, 1, 0\n2.png, 1, 1, 0\n3.png, 0, 0, 1\n",
				"valid/_classes.csv": "filename, a, b c\n1.png, 1, 0\n",
			},
			want: "b c a;b c|a",
		},
		"competition": {
			files: "train/1.png train/2.png test/1.png",
			texts: map[string]string{
				"train.csv":             "image,label\n1.png,a\n2.png,b",
				"test.csv":              "id,image\n7,1.png",
				"sample_submission.csv": "image,label\n1.png,a",
			},
			want: "a b||?",
		},
	})
}

func TestManifestsThatAreRefused(t *testing.T) {
	for want, text := range map[string]string{
		`such as "7.png", but there is no such file`:        "file,label\n7.png,a\n8.png,b",
		`it may be "a/1.png" or "b/1.png"`:                  "file,label\n1.png,x",
		`name one of "file, p, q" with dataset.LabelColumn`: "file,p,q\na/1.png,x,y",
		`it has the label "x" already`:                      "file,label\na/1.png,x\nb/1.png,x\na/1.png,y",
		`line 2: "wei\xdf" is not in UTF-8`:                 "file,label\na/1.png,wei\xdf",
	} {
		c := layoutCase{files: "a/1.png b/1.png", texts: map[string]string{"l.csv": text}, open: "l.csv"}
		_, err := c.tryOpen(t)
		require.ErrorContains(t, err, want)
	}
}

func TestARecordingsSensorsAreNoClasses(t *testing.T) {
	for _, files := range []string{"Accelerometer.csv Gyroscope.csv", "a/Gravity.csv a/Gyroscope.csv b/Gravity.csv"} {
		_, err := layoutCase{files: files}.tryOpen(t)
		require.ErrorContains(t, err, "tables of different sensors")
	}
	checkLayouts(t, map[string]layoutCase{"one": {
		files: "a/Gravity.csv b/Gravity.csv", texts: map[string]string{"a/Metadata.csv": "device\nphone"}, want: "a b",
	}})
}

func TestAFolderOpensAsOlderRunsReadIt(t *testing.T) {
	source, err := layoutCase{files: "a.class/train/1.png a.class/test/1.png b.class/train/1.png"}.tryOpen(t)
	require.NoError(t, err)
	require.Equal(t, "a b||a", labelsBySplit(t, source))
	require.Equal(t, "a.class a.class b.class", labelsBySplit(t, source.(*fileSet).ByTopFolders().(Source)))
}

func TestALongListIsReadWhole(t *testing.T) {
	list := "file,label\n"
	for i := range 2100 {
		list += fmt.Sprintf("%d/../1.png,a\n", i)
	}
	list += "2.png,b\n"
	checkLayouts(t, map[string]layoutCase{
		"list": {files: "1.png 2.png", texts: map[string]string{"l.csv": list}, open: "l.csv", want: "a b"},
	})
}

func TestUnsplitDataHasEveryFile(t *testing.T) {
	source, err := layoutCase{files: "train/a/1.png train/b/1.png test/1.png"}.tryOpen(t, Unsplit())
	require.NoError(t, err)
	require.Equal(t, []string{"test/1.png", "train/a/1.png", "train/b/1.png"}, names(source))
	require.Equal(t, "? ? ?", labelsBySplit(t, source))
}

func TestAListWithNoLabelsServesForPredictions(t *testing.T) {
	c := layoutCase{files: "1.png 2.png", texts: map[string]string{"l.csv": "id,image\n7,2.png"}, open: "l.csv"}
	source, err := c.tryOpen(t, Unsplit())
	require.NoError(t, err)
	require.Equal(t, []string{"2.png"}, names(source))
}

func TestAllBadFilesAreNamedOrSkipped(t *testing.T) {
	good := encode("png", filled(color.White))
	root := writeTree(t, "train/a/1.png train/b/1.png test/a/1.png", map[string]string{
		"train/a/0.png": "", "train/a/2.heic": "", "train/b/2.png": string(good[:len(good)-20]), "test/a/2.png": "<p>",
	})
	require.NoError(t, os.Symlink("gone", filepath.Join(root, "train/b/3.png")))
	bad := []string{"train/a/0.png", "train/a/2.heic", "train/b/2.png", "train/b/3.png"}
	format := Format{Inputs: inputOf(6, 6)}

	_, err := tryDecode(t, root, format)
	require.ErrorContains(t, err, "5 files cannot be read")
	for _, name := range append(bad, "test/a/2.png") {
		require.ErrorContains(t, err, name)
	}

	var last [2]int
	progress := Progress(func(done, total int) { last = [2]int{done, total} })
	decoded, err := tryDecode(t, root, format, SkipBad(), progress)
	require.NoError(t, err)
	require.Equal(t, [2]int{2, 2}, last)
	require.Equal(t, "a b||a a", labelsBySplit(t, decoded))
	for _, name := range bad {
		requireNote(t, decoded, name)
	}
}

func TestAllBadLogsAreNamedOrSkipped(t *testing.T) {
	c := layoutCase{files: "a/1.csv", texts: map[string]string{
		"a/2.csv": "a,b\n1,2\n3,x", "a/3.csv": "", "b/1.csv": "B,A\n4,3", "b/2.csv": "a,c\n1,2", "b/3.cbor": "",
	}}
	_, err := c.tryOpen(t)
	for _, want := range []string{"4 files", `2.csv: line 3, column 2 ("b")`, `lacks the columns "b"`, "CBOR"} {
		require.ErrorContains(t, err, want)
	}
	source, err := c.tryOpen(t, SkipBad())
	require.NoError(t, err)
	require.Equal(t, []float32{1, 2, 3, 4}, readAll(t, source, 0))
	require.Equal(t, []string{"a/1.csv line 2", "b/1.csv line 2"}, names(source))
}
