package feed

import (
	"cmp"
	"fmt"
	"math/bits"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/frontend"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/tflite/metadata"
)

// This file decides how sound becomes a model's input: as a waveform, or through a front end. That is never guessed,
// as a model that is tuned with the wrong front end scores well, and fails only on the device.

// givenAudio returns the input with the user's front end or sample rate, if there is one.
func (p Preprocessing) givenAudio(v *modelfile.Variant, input metadata.Input) (metadata.Input, error) {
	if p.Frontend == "" && (p.SampleRate == 0 || input.Frontend == "") {
		return p.givenWaveform(v, input)
	}
	spec, err := frontend.Parse(cmp.Or(p.Frontend, input.Frontend))
	if err != nil {
		return input, setting.Invalidf("%w", err)
	}
	if stated := spec.SampleRate(); stated > 0 && p.SampleRate > 0 && stated != p.SampleRate {
		return input, setting.Invalidf("the front end %s takes %d Hz, and %v says %d; the files may have any rate",
			spec, stated, setting.Config("SampleRate"), p.SampleRate)
	}
	if spec.Name == frontend.Waveform {
		p.SampleRate = cmp.Or(p.SampleRate, spec.SampleRate(), input.SampleRate)
		return p.givenWaveform(v, input)
	}
	if input.Kind == metadata.Audio && seemsWaveform(v, input.SampleRate) {
		return input, setting.Invalidf("the model says that it takes a waveform, and not the features of %s", spec)
	}
	if _, err := spec.For(featureInput(v), nil); err != nil {
		return input, setting.Invalidf("%w; %s", err, fittingText(v))
	}
	if spec.Folder != "" { // so that the tuned model finds it from anywhere
		spec.Folder, err = filepath.Abs(spec.Folder)
	}
	input.Kind = metadata.Other
	input.SampleRate, input.Channels = 0, 0
	input.Frontend = spec.String()
	return input, err
}

// givenWaveform returns the input as a waveform, if the user has said that it is one. A sample rate alone says so
// only of an input that seems one.
func (p Preprocessing) givenWaveform(v *modelfile.Variant, input metadata.Input) (metadata.Input, error) {
	named := p.Frontend != ""
	doubtful := !named && input.Kind != metadata.Audio && !seemsWaveform(v, p.SampleRate)
	switch {
	case p.SampleRate == 0 && named:
		return input, setting.Invalidf("the model does not state its sample rate: pass %v",
			setting.Config("SampleRate"))
	case p.SampleRate == 0:
		return input, nil
	case named && !holdsNegatives(v):
		return input, setting.Invalidf("the model's input holds no value below 0, so it takes no waveform; %s",
			fittingText(v))
	case doubtful && p.Revision >= FrontendRevision:
		return input, nil // decoding asks
	}
	input.Kind = metadata.Audio
	input.SampleRate = p.SampleRate
	input.Channels = max(input.Channels, 1)
	input.Frontend = ""
	return input, nil
}

// holdsNegatives reports whether the input's quantization, if any, leaves room below zero.
func holdsNegatives(v *modelfile.Variant) bool {
	port := v.In[0]
	lowest, known := map[string]int{"uint8": 0, "int8": -128}[port.Type]
	return !known || port.Scale == 0 || port.ZeroPoint > lowest
}

// seemsWaveform reports whether an input is one row that is as long as waveforms are. Features make short rows of odd
// lengths, such as 49 frames of 10.
func seemsWaveform(v *modelfile.Variant, sampleRate int) bool {
	const roundFrames = 400 // 25 ms at 16 kHz
	size := v.InputShape(0).Size()
	isRound := size%roundFrames == 0 || bits.OnesCount(uint(size)) == 1
	return slices.Contains(v.InputShape(0), size) && holdsNegatives(v) && (isRound || 2*size >= sampleRate)
}

func featureInput(v *modelfile.Variant) frontend.Input {
	return frontend.Input{Shape: v.InputShape(0), Streaming: v.Stateful}
}

// fittingText lists the front ends that an input's shape allows.
func fittingText(v *modelfile.Variant) string {
	names := frontend.Fitting(featureInput(v))
	if shape := v.InputShape(0); slices.Contains(shape, shape.Size()) && holdsNegatives(v) {
		names = append(names, frontend.Waveform)
	}
	if names == nil {
		return "no front end fits it without settings"
	}
	return "these fit its shape: " + strings.Join(names, ", ")
}

func (p Preprocessing) describeAudio(v *modelfile.Variant, input metadata.Input) (metadata.Input, string, error) {
	from := "from the model's metadata"
	if p.Frontend != "" || p.SampleRate > 0 && input.Frontend == "" {
		from = "as given"
	}
	if input.Frontend != "" {
		return input, fmt.Sprintf("audio: through the front end %s, %s", input.Frontend, from), nil
	}
	if input.SampleRate == 0 {
		return input, "", askForFrontend(v)
	}
	if given := p.scalingSettings(); given != nil && p.Revision != FirstRevision {
		return input, "", setting.Invalidf("%v is not for audio files, whose waveform runs from -1 to 1", given[0])
	}
	return input, fmt.Sprintf("audio: resampled to %d Hz, %s", input.SampleRate, from), nil
}

// askForFrontend is the error for sound that the model does not say how to take.
func askForFrontend(v *modelfile.Variant) error {
	const usualRate = 16000
	if seemsWaveform(v, usualRate) && frontend.Fitting(featureInput(v)) == nil {
		return setting.Errorf("the model does not say that its input %v is a waveform. If it is, pass %v; "+
			"if it takes features, such as MFCCs, pass %v",
			v.InputShape(0), setting.Config("SampleRate"), setting.Config("Frontend"))
	}
	return setting.Errorf("the model does not say how sound becomes its input %v, and a wrong guess would fail only "+
		"on the device. Pass %v with the front end that the device runs; %s",
		v.InputShape(0), setting.Config("Frontend"), fittingText(v))
}

// completeAudio gives a format the model's front end, if it has one, and its wake word.
func (d *Decoder) completeAudio(format *dataset.Format, input metadata.Input) error {
	if input.Frontend == "" {
		return nil
	}
	base := d.Model.Base()
	spec, err := frontend.Parse(input.Frontend)
	if err == nil {
		format.Frontend, err = spec.For(featureInput(base), d.Preprocessing.LoadModel)
	}
	if err != nil {
		return setting.Errorf("the model's metadata: %w; pass %v", err, setting.Config("Frontend"))
	}
	format.SampleRate = spec.SampleRate()
	if !input.ScalesArrays {
		format.Mean, format.Std = nil, nil
	}
	format.WakeWord = d.Preprocessing.Positive
	if labels := d.Model.Labels(base, 0); format.WakeWord == "" && len(labels) == 1 {
		format.WakeWord = labels[0]
	}
	return nil
}

// unaugmented is decoded audio for a run that started before audio was augmented.
type unaugmented struct{ plainAudio }

type plainAudio interface {
	dataset.Source
	dataset.Named
	dataset.Noted
	dataset.Timed
	Fixed() bool
}
