package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/hone/hone/internal/npz"
)

// Kind says what a [Media] holds.
type Kind int

// The kinds of [Media].
const (
	noKind Kind = iota
	Images      // image files
	Audio       // audio, as WAV files
	Raw         // raw values, with no header
)

// Media is a Source that cannot know the shape of its samples until it meets a model. Until then
// its field "x" has an Err. A folder's Len counts its files, and its "y" can be read. Raw files
// have no samples yet.
type Media interface {
	Source
	Kind() Kind

	// Decode returns the samples as a model of the given format takes them. It decodes every image
	// or recording once, and fails on the first that is damaged. The result lives apart from the Media,
	// and must be closed too. Decoded images and audio are [Named] and an [Augmenter], and audio is [Timed].
	// Audio is augmented from its files, which must stay. The result's notes include those of the Media.
	Decode(ctx context.Context, format Format) (Source, error)
}

// Format describes what a model takes, and what decoding may use.
type Format struct {
	// Inputs and Outputs are the model's tensors. Shape is of one sample, with or without a leading
	// 1. Only raw files need Type and Outputs; their fields are x0, x1, … and y0, y1, ….
	Inputs, Outputs []Field

	// A pixel from 0 to 255, or a feature of the Frontend, becomes (x - Mean) / Std. Each has one value, or one for
	// each channel or feature of a frame, or none for 0 and 1.
	Mean, Std []float32

	// Resize is how an image gets the input's size. The default is Stretch.
	Resize Resize
	// AnyResize says that the application may stretch or letterbox, whichever of the two Resize is. Augmentation then
	// does each to half of the annotated images, as it does if Resize is empty.
	AnyResize bool

	// Padding is the grey of a letterbox's bars, and of what augmentation uncovers.
	Padding uint8

	// MaskHeight and MaskWidth give the shape of a field of [Masks]. Zero means the input's.
	MaskHeight, MaskWidth int

	// SampleRate, in Hz, and Channels describe a waveform, which runs from -1 to 1. Zero channels
	// means one.
	SampleRate, Channels int

	// Frontend, if not nil, makes the model's input from the waveform.
	Frontend *Frontend
	// WakeWord names the class that a model with one output listens for, if it is known. With a Frontend, such a
	// recording gives a sample for each time that the word is said.
	WakeWord string

	// MemoryLimit is how many bytes of decoded samples stay in memory; the rest go to a temporary
	// file. Zero means 256 MiB.
	MemoryLimit int64
	// WorkingLimit bounds the bytes of the images that are being decoded at once. Zero means as many as MemoryLimit.
	WorkingLimit int64

	// Threads is how many files are decoded at once. Zero means the cores that the process may use.
	Threads int
}

var errNotDecoded = errors.New("images, audio and raw files have no shape until they are decoded for a model")

func (f Format) memoryLimit() int64 { return max(cmp.Or(f.MemoryLimit, 256<<20), 1) }

func (f Format) threads() int { return max(cmp.Or(f.Threads, runtime.GOMAXPROCS(0)), 1) }

// soleInput returns the field "x" for a model that has one input. files names what is to fill it, for an error.
func (f Format) soleInput(files string) (Field, error) {
	if len(f.Inputs) != 1 {
		return Field{}, fmt.Errorf("%s fill one input, but the model has %d; give it arrays", files, len(f.Inputs))
	}
	shape := f.Inputs[0].Shape
	if _, err := sampleWidth(shape); err != nil {
		return Field{}, err
	}
	return Field{Name: "x", Shape: slices.Clone(shape), Type: "float32", Decoded: true}, nil
}

// sampleWidth returns the number of values in a model's tensor.
func sampleWidth(shape []int) (int, error) {
	width, ok := npz.Count(shape, maxSampleValues)
	if !ok || width == 0 {
		return 0, fmt.Errorf("a tensor of shape %v does not hold from 1 to %d values", shape, maxSampleValues)
	}
	return int(width), nil
}
