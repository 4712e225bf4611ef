package feed

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/frontend"
	"github.com/hone/hone/internal/imagelayout"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/metadata"
)

// Preprocessing is what the user says of how data becomes the model's input. It overrides the metadata.
type Preprocessing struct {
	// InputRange is what the pixels 0 and 255 become. Or else a value becomes (value - Mean) / Std.
	InputRange [2]float32
	Mean, Std  []float32
	Resize     dataset.Resize
	SampleRate int
	// Frontend is what [frontend.Parse] reads, and LoadModel opens the models that it runs.
	Frontend  string
	LoadModel frontend.Loader
	// Positive is the class that a single sigmoid stands for.
	Positive string
	// Revision is that of the rules to follow. A run keeps the one that it started with.
	Revision Revision
}

// Revision numbers the rules by which data becomes a model's input. Checkpoints hold it.
type Revision int

// The revisions.
const (
	// FirstRevision scales only image files, and those for a uint8 input as for any other. It takes a table's
	// columns in the file's order.
	FirstRevision Revision = iota + 1
	// ArraysRevision scales arrays too, and takes columns by name.
	ArraysRevision
	// FrontendRevision augments audio, and does not take a sample rate alone to mean a waveform.
	FrontendRevision

	CurrentRevision = FrontendRevision
)

// mediaKind is what is particular to one kind of file that is decoded.
type mediaKind struct {
	// describe completes the description of the model's input, and says where that came from. It may be nil.
	describe func(Preprocessing, *modelfile.Variant, metadata.Input) (metadata.Input, string, error)
	// complete adds what else decoding needs to a format. It may be nil.
	complete func(*Decoder, *dataset.Format, metadata.Input) error
	// bytesPerValue is what a decoded value takes in memory.
	bytesPerValue int64
}

var mediaKinds = map[dataset.Kind]mediaKind{
	dataset.Images: {describe: Preprocessing.describeImages, bytesPerValue: 2}, // with and without antialiasing
	dataset.Audio:  {describe: Preprocessing.describeAudio, complete: (*Decoder).completeAudio, bytesPerValue: 4},
	dataset.Raw:    {},
}

// Adopt puts what the user has given into the model's metadata, and refuses what cannot apply to the model.
func (p Preprocessing) Adopt(model *modelfile.Model) error {
	base, given := model.Base(), p.Given()
	switch {
	case given == nil, len(base.In) != 1 && p.Revision == FirstRevision:
		return nil
	case len(base.In) != 1:
		return setting.Invalidf("%v is for a model with one input, and this one has %d", given[0], len(base.In))
	}
	input, scaled := p.givenScaling(model.Preprocessing(0))
	input, err := p.givenAudio(base, input)
	if err != nil {
		return err
	}
	takesImages := !takesAudio(input) && isImage(base.InputShape(0)) && !p.scalesColumns(base.InputShape(0))
	if p.Resize != "" && !takesImages {
		return setting.Invalidf("%v is for images, and input %q is not one", setting.Config("Resize"), base.In[0].Name)
	}
	input.Resize = cmp.Or(string(p.Resize), input.Resize)
	switch {
	case scaled && takesImages:
		input.Kind = metadata.Image
	case scaled:
		input.ScalesArrays = p.Revision != FirstRevision
	}
	if takesImages && p.InputRange != (pixelRange{}) {
		if _, _, err := p.pixelScaling(base.In[0].TensorInfo, input); err != nil {
			return err
		}
	}
	model.SetPreprocessing(0, input)
	return nil
}

// Given lists the settings that the user has given.
func (p Preprocessing) Given() []setting.Setting {
	given := p.scalingSettings()
	if p.Resize != "" {
		given = append(given, setting.Config("Resize"))
	}
	if p.SampleRate > 0 {
		given = append(given, setting.Config("SampleRate"))
	}
	if p.Frontend != "" {
		given = append(given, setting.Config("Frontend"))
	}
	return given
}

func takesAudio(input metadata.Input) bool {
	return input.Kind == metadata.Audio || input.Frontend != ""
}

// scalingSettings has the setting by which the user has given a scaling, if they have.
func (p Preprocessing) scalingSettings() []setting.Setting {
	switch {
	case p.InputRange != pixelRange{}:
		return []setting.Setting{setting.Config("InputRange")}
	case len(p.Mean) > 0:
		return []setting.Setting{setting.Config("Mean")}
	}
	return nil
}

// isImage reports whether an input is shaped like an image. One with a very short side, such as [128, 3], is a series.
func isImage(shape ir.Shape) bool {
	layout, ok := imagelayout.Of(shape)
	return ok && (layout.PixelStep > 1 || min(layout.Height, layout.Width) > imagelayout.MaxChannels)
}

// scalesColumns reports whether the user's scaling is by column, for an input that would pass for a grey image.
func (p Preprocessing) scalesColumns(shape ir.Shape) bool {
	layout, _ := imagelayout.Of(shape)
	return layout.Channels == 1 && max(len(p.Mean), len(p.Std)) == layout.Width
}

// givenScaling returns the input with the user's scaling, if there is one.
func (p Preprocessing) givenScaling(input metadata.Input) (metadata.Input, bool) {
	switch {
	case p.InputRange != pixelRange{}:
		return withRange(input, p.InputRange), true
	case len(p.Mean) > 0:
		count := max(len(p.Mean), len(p.Std)) // the metadata has as many of each
		mean, std := slices.Repeat(p.Mean, count/len(p.Mean)), slices.Repeat(p.Std, count/len(p.Std))
		return input.WithScaling(mean, std), true
	}
	return input, false
}

// withRange returns an input whose pixels 0 and 255 become the two ends.
func withRange(input metadata.Input, ends pixelRange) metadata.Input {
	std := 255 / (ends[1] - ends[0])
	input.Mean, input.Std = []float32{0 - ends[0]*std}, []float32{std}
	return input
}

// ErrNoPixelScaling is wrapped by the error for images whose scaling nothing states.
var ErrNoPixelScaling = errors.New("the model does not say how its pixels are scaled")

func (p Preprocessing) describeImages(v *modelfile.Variant, input metadata.Input) (metadata.Input, string, error) {
	switch {
	case p.SampleRate > 0:
		return input, "", setting.Invalidf("%v is for audio, and the data is images", setting.Config("SampleRate"))
	case takesAudio(input):
		return input, "", errors.New("the data is images, but the model takes audio")
	}
	input, note, err := p.pixelScaling(v.In[0].TensorInfo, input)
	if err == nil && note == "" {
		err = setting.Errorf("%w: pass %v with what 0 and 255 become (most models take 0:1, -1:1 or 0:255), "+
			"or %v and %v", ErrNoPixelScaling,
			setting.Config("InputRange"), setting.Config("Mean"), setting.Config("Std"))
	}
	if input.Resize != "" {
		note += "; resized by " + input.Resize
	}
	return input, note, err
}
