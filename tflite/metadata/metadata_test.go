package metadata

import (
	"bytes"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/flat"
)

// bare is a model with no metadata, two inputs and two outputs.
func bare(t testing.TB) []byte {
	var m modeltest.Model
	m.Output(m.Op("RELU", nil, m.Input("image", 1, 4, 4, 3)), m.Op("RELU", nil, m.Input("audio", 1, 16)))
	return m.Bytes(t)
}

func full() Info {
	return Info{
		Inputs: []Input{{Kind: Image, Mean: []float32{1, 2, 3}, Std: []float32{4, 5, 6}, Resize: "letterbox",
			LabelColumn: "sign", Frontend: "arm:step=10"},
			{Kind: Audio, SampleRate: 8000, Channels: 2}},
		Outputs: []Output{{Labels: []string{"\uFEFFa", "", " größe\t", "猫\u2028", "<b>\x00"}},
			{Labels: []string{"x"}, Threshold: 0.25, MultiLabel: true}},
	}
}

func write(t testing.TB, model []byte, info Info) []byte {
	t.Helper()
	out, err := Write(model, info)
	require.NoError(t, err)
	return out
}

func read(t testing.TB, model []byte) Info {
	t.Helper()
	info, err := Read(model)
	require.NoError(t, err)
	return info
}

func opened(t testing.TB, model []byte) *document {
	d, err := open(model)
	require.NoError(t, err)
	return d
}

func packed(t *testing.T, model []byte) map[string]string {
	m, files := opened(t, model).model, map[string]string{}
	names, err := m.Files()
	require.NoError(t, err)
	for _, name := range names {
		data, err := m.File(name)
		require.NoError(t, err)
		files[name] = string(data)
	}
	return files
}

// translated has labels in three locales and a calibration for its first output. The second shares the default labels.
func translated(t testing.TB) []byte {
	d := opened(t, write(t, bare(t), Info{Outputs: []Output{{Labels: []string{"?"}}}}))
	outputs := d.graph().Nodes(graphOutputs)
	add := func(tensor *flat.Node, kind int, name, text string) {
		file := tensor.Append(tensorFiles)
		file.SetText(fileName, name)
		file.SetInt(fileType, kind)
		d.model.SetFile(name, []byte(text))
	}
	add(outputs[0], axisLabels, "de.txt", "Katze\nKran\nKranich")
	add(outputs[0], axisLabels, "short.txt", "chat\n")
	add(outputs[0], scoreCalibration, "calibration.csv", "1,1,0\n")
	add(outputs[1], axisLabels, "labels.txt", "\uFEFFcat\r\ncrane\r\ncrane\r\n\r\n")
	outputs[0].Append(tensorUnits).EnsureMember(unitOptions, calibrationTag)
	outputs[0].Append(tensorUnits).EnsureMember(unitOptions, thresholdingTag)
	return stored(t, d)
}

// stored returns the model with the changes that have been made to its metadata.
func stored(t testing.TB, d *document) []byte {
	out, err := (&writer{document: d, changed: true}).finish()
	require.NoError(t, err)
	return out
}

func TestRoundTrip(t *testing.T) {
	model := bare(t)
	require.Zero(t, read(t, model))
	require.Equal(t, model, write(t, model, Info{Inputs: make([]Input, 2)}))
	out := write(t, model, full())
	require.Equal(t, full(), read(t, out))
	require.Equal(t, out, write(t, out, full()))
	require.Equal(t, out, write(t, out, Info{}))
	require.Equal(t, customVersion, opened(t, out).Root.Text(modelParserVersion))

	empty := Info{make([]Input, 2), make([]Output, 2)}
	out = write(t, out, empty)
	require.Equal(t, empty, read(t, out))
	require.Empty(t, packed(t, out))
}

func TestTableRoundTrip(t *testing.T) {
	model := bare(t)
	for _, table := range []Input{
		{Columns: []string{"größe", "", "a\nb", "\xff"}, Mean: []float32{1}, Std: []float32{2}, ScalesArrays: true},
		{Columns: []string{"y", "x"}, Mean: []float32{1, 2}, Std: []float32{3, 4}},
		{ScalesArrays: true},
	} {
		model = write(t, model, Info{Inputs: []Input{{}, table}})
		require.Equal(t, []Input{{}, table}, read(t, model).Inputs)
	}
}

func TestLocalesFollowTheLabels(t *testing.T) {
	model := translated(t)
	old := []string{"cat", "crane", "crane"}
	require.Equal(t, []Output{{Labels: old, Calibrated: true}, {Labels: old}}, read(t, model).Outputs)
	shared := packed(t, model)["labels.txt"]

	out := write(t, model, Info{Outputs: []Output{{Labels: []string{"dog", "cat", "crane"}, Calibrated: true}}})
	require.Equal(t, map[string]string{"labels.txt": shared, "labels_2.txt": "dog\ncat\ncrane\n",
		"de.txt": "dog\nKatze\nKranich\n"}, packed(t, out))
	require.Equal(t, []Output{{Labels: []string{"dog", "cat", "crane"}}, {Labels: old}}, read(t, out).Outputs)

	out = write(t, model, Info{Outputs: []Output{{Labels: []string{"rose"}}}})
	require.Equal(t, map[string]string{"labels.txt": shared, "labels_2.txt": "rose\n"}, packed(t, out))

	out = write(t, model, Info{Outputs: []Output{{Labels: old}}})
	want := packed(t, model)
	delete(want, "calibration.csv")
	require.Equal(t, want, packed(t, out))
	require.False(t, read(t, out).Outputs[0].Calibrated)
	require.Empty(t, opened(t, out).graph().Node(graphOutputs).Nodes(tensorUnits), "the score threshold goes too")
}

func TestBadInfoIsRefused(t *testing.T) {
	for want, info := range map[string]Info{
		`output 0: the label "a\nb" has a line break`: {Outputs: []Output{{Labels: []string{"a\nb"}}}},
		"last label is empty":                         {Outputs: []Output{{Labels: []string{"a", ""}}}},
		"threshold is NaN":                            {Outputs: []Output{{Threshold: float32(math.NaN())}}},
		"3 inputs":                                    {Inputs: make([]Input, 3)},
		"std [0]":                                     {Inputs: []Input{{Mean: []float32{0}, Std: []float32{0}}}},
		"sample rate of 0":                            {Inputs: []Input{{Kind: Audio}}},
		`resize is "squash"`:                          {Inputs: []Input{{Resize: "squash"}}},
		"only audio":                                  {Inputs: []Input{{SampleRate: 8000}}},
	} {
		_, err := Write(bare(t), info)
		require.ErrorContains(t, err, want)
	}
}

func TestBadMetadata(t *testing.T) {
	changed := func(change func(m *edit.Model)) (Info, error) {
		m := opened(t, write(t, bare(t), full())).model
		change(m)
		out, err := m.Bytes()
		require.NoError(t, err)
		return Read(out)
	}
	_, err := changed(func(m *edit.Model) { m.SetMetadata(entryName, m.Metadata(entryName)[:40]) })
	require.ErrorContains(t, err, "metadata: the file is damaged")
	_, err = changed(func(m *edit.Model) { m.SetFile("labels.txt", bytes.Repeat([]byte("a\n"), 4<<20)) })
	require.ErrorContains(t, err, "past the limit")
	info, err := changed(func(m *edit.Model) { m.RemoveFile("labels.txt") })
	require.NoError(t, err)
	require.Empty(t, info.Outputs[0].Labels)
}

func realModel(t *testing.T, name string) []byte {
	data, err := os.ReadFile(modeltest.Shared(t, "models", name+".tflite"))
	require.NoError(t, err)
	return data
}

func TestRealModels(t *testing.T) {
	image := Input{Kind: Image, Mean: []float32{127.5}, Std: []float32{127.5}}
	for name, want := range map[string]struct {
		input  Input
		labels int
	}{
		"deeplabv3_f32_meta":      {image, 21},
		"mbv2_035_96_embedder":    {image, 0},
		"ssd_mbv1_uint8_meta":     {image, 0},
		"text_sentiment_f32_meta": {Input{}, 2},
		"yamnet_meta":             {Input{Kind: Audio, SampleRate: 16000, Channels: 1}, 521},
	} {
		t.Run(name, func(t *testing.T) {
			model := realModel(t, name)
			require.NoError(t, opened(t, model).Root.CheckKnown())
			info := read(t, model)
			require.Equal(t, []Input{want.input}, info.Inputs)
			require.Len(t, info.Outputs[0].Labels, want.labels)
			require.True(t, bytes.Equal(model, write(t, model, info)))
			info.Outputs[0].Labels = append(info.Outputs[0].Labels, "new")
			require.Equal(t, info, read(t, write(t, model, info)))
		})
	}
}

func FuzzMetadata(f *testing.F) {
	model := translated(f)
	f.Add(opened(f, model).model.Metadata(entryName))
	f.Add(opened(f, write(f, model, full())).model.Metadata(entryName))
	f.Fuzz(func(t *testing.T, data []byte) {
		m := opened(t, model).model
		m.SetMetadata(entryName, data)
		model, err := m.Bytes()
		require.NoError(t, err)
		if info, err := Read(model); err == nil {
			require.Equal(t, model, write(t, model, info))
			if out, err := Write(model, full()); err == nil && opened(t, model).Root.CheckKnown() == nil {
				require.Equal(t, full(), read(t, out))
			}
		}
	})
}
