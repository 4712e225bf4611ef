package frontend

import (
	"fmt"
	"slices"
	"sync"

	"github.com/hone/hone/dataset"
)

// Input is the input of a model that is to take features.
type Input struct {
	Shape []int
	// Streaming says that the model keeps state between calls, so that a sample is a sequence of inputs.
	Streaming bool
}

// axes returns the input's shape without the axes of length 1.
func (in Input) axes() []int {
	return slices.DeleteFunc(slices.Clone(in.Shape), func(size int) bool { return size == 1 })
}

// frames returns how many frames of that width the input holds, one after another, or zero if it has another shape.
func (in Input) frames(width int) int {
	switch axes := in.axes(); {
	case len(axes) == 1 && axes[0]%width == 0:
		return axes[0] / width
	case len(axes) == 2 && axes[1] == width:
		return axes[0]
	}
	return 0
}

// maxSeconds bounds the sound that makes one sample.
const maxSeconds = 60

// width is the number of features in a frame.
func (s Spec) width() int {
	switch {
	case s.Name == OpenWakeWord:
		return embeddingWidth
	case s.settings[coefficients] > 0:
		return s.settings[coefficients]
	}
	return s.settings[bands]
}

// framing returns the samples of sound in a frame, and from one frame to the next.
func (s Spec) framing() (size, stride int) {
	if s.Name == OpenWakeWord {
		return embeddingSize, embeddingStride
	}
	return s.settings.samples(window), s.settings.samples(step)
}

// For returns the front end as it feeds an input, which decides how many frames make a sample. The spec must not be
// a Waveform. load opens the models that it runs, if any.
func (s Spec) For(in Input, load Loader) (*dataset.Frontend, error) {
	frames := in.frames(s.width())
	if frames == 0 {
		return nil, fmt.Errorf("the front end %s makes frames of %d values, which do not fit the model's input %v",
			s, s.width(), in.Shape)
	}
	size, stride := s.framing()
	f := &dataset.Frontend{Shape: in.Shape, Hop: s.settings[hop] * s.SampleRate() / 1000, WordAtEnd: s.Wakes()}
	// A recurrent layer has state too, but its model takes a whole sample in one call.
	if calls := ((s.settings.samples(length)-size)/stride + 1) / frames; in.Streaming && calls > 1 {
		f.Shape = slices.Concat([]int{calls}, in.Shape)
		f.WordAtEnd = true
		frames *= calls
	}
	if frames > maxSeconds*s.SampleRate()/stride {
		return nil, fmt.Errorf("the front end %s would need over %d s of sound to fill the model's input %v",
			s, maxSeconds, in.Shape)
	}
	f.Window = size + (frames-1)*stride
	if s.Name == OpenWakeWord {
		f.Memory, f.MemoryPerThread = openWakeWordMemory(frames)
		f.Open = func() (dataset.Extractor, error) { return openModels(s.Folder, f.Window, frames, load) }
		return f, nil
	}
	if m, ok := s.kind().stages(s.settings).(*mfcc); ok && m.cosines != nil {
		f.Vary = m.vary
	}
	f.Window = roundUpToClip(f.Window, stride, s.SampleRate())
	f.Open = func() (dataset.Extractor, error) { return newFramer(s), nil }
	return f, nil
}

// roundUpToClip returns the clip that has as many frames as a window: a whole number of tenths of a second, if that is
// less than a stride longer. So 49 frames of 30 ms, 20 ms apart, stand for a second, though they span only 0.99 s.
func roundUpToClip(window, stride, sampleRate int) int {
	tenth := sampleRate / 10
	if clip := (window + tenth - 1) / tenth * tenth; clip-window < stride {
		return clip
	}
	return window
}

// Fitting lists the front ends whose features, with the default settings, have an input's shape.
func Fitting(in Input) (names []string) {
	// A longer row is more likely a waveform whose length happens to divide.
	const mostFramesInARow = 150
	for _, k := range kinds {
		if k.name == Waveform {
			continue
		}
		frames := in.frames(Spec{Name: k.name, settings: k.defaults}.width())
		if frames > 0 && (frames <= mostFramesInARow || len(in.axes()) > 1) {
			names = append(names, k.usage())
		}
	}
	return names
}

// stages makes the features of a clip's frames, in order. One goroutine at a time may use it.
type stages interface {
	// start comes before a clip's first frame.
	start(clip []float32)
	frame(features, sound []float32)
}

// framer is the extractor that cuts sound into frames, and takes each through some stages.
type framer struct {
	size, stride, width int
	idle                sync.Pool // of stages
}

func newFramer(s Spec) *framer {
	f := &framer{width: s.width()}
	f.size, f.stride = s.framing()
	f.idle.New = func() any { return s.kind().stages(s.settings) }
	return f
}

func (f *framer) Extract(features, sound []float32) error {
	stages := f.idle.Get().(stages)
	defer f.idle.Put(stages)
	stages.start(sound)
	for i := range len(features) / f.width {
		stages.frame(features[i*f.width:][:f.width], sound[i*f.stride:][:f.size])
	}
	return nil
}

func (*framer) Close() error { return nil }
