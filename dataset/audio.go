package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"

	"github.com/hone/hone/dataset/internal/speech"
	"github.com/hone/hone/dataset/internal/wav"
	"github.com/hone/hone/internal/npz"
)

const shortestWaveform = 16 // frames

// audioSource is a folder's recordings, cut into windows of a model's length. Each window is a sample.
type audioSource struct {
	table
	notes
	windowing
	folder *folder
	input  Field
	// wakeClass is the index of the wake word among the folder's classes, or -1.
	wakeClass int
	// backgrounds lists the files that have only noise.
	backgrounds []int

	layout waveform
	// extractor makes the features. It is nil if the model takes the waveform, and mean and std are nil then too.
	extractor Extractor
	mean, std []float32
	// vary is nil, or the front end's own augmentation.
	vary     func(features []float32, random *rand.Rand)
	decoders sync.Pool // of *windowDecoder
	cache    *cache    // float32 [samples, the input's shape]
}

// waveform is the layout of a model's input: channel c of frame i is at index i*frameStep + c*channelStep.
type waveform struct {
	window, channels       int
	frameStep, channelStep int
}

// waveformOf returns the layout of a model's input, and whether it can be a waveform of so many channels. It ignores
// axes of length 1. In a single axis, the channels are interleaved.
func waveformOf(shape []int, channels int) (waveform, bool) {
	axes := slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 1 })
	w := waveform{channels: channels, frameStep: channels, channelStep: 1}
	switch {
	case len(axes) == 1 && axes[0]%channels == 0:
		w.window = axes[0] / channels
	case len(axes) == 2 && axes[1] == channels:
		w.window = axes[0]
	case len(axes) == 2 && axes[0] == channels:
		w = waveform{window: axes[1], channels: channels, frameStep: 1, channelStep: axes[1]}
	}
	return w, w.window >= shortestWaveform
}

// cutAudio finds the windows of the recordings, and returns a source that has no samples yet.
func (f *folder) cutAudio(ctx context.Context, format Format) (*audioSource, error) {
	x, err := format.soleInput(f.contents())
	if err != nil {
		return nil, err
	}
	s := &audioSource{notes: slices.Clone(f.notes), folder: f, input: x}
	s.wakeClass = slices.IndexFunc(f.classes, func(class string) bool {
		return format.WakeWord != "" && strings.EqualFold(norm.NFC.String(class), norm.NFC.String(format.WakeWord))
	})
	s.backgrounds = f.backgroundFiles()
	if err := s.adopt(format); err != nil {
		return nil, err
	}
	s.decoders.New = func() any {
		return &windowDecoder{channel: make([]float32, s.window), sample: make([]float32, s.width())}
	}
	if err := s.measure(ctx, format); err != nil {
		return nil, err
	}
	return s, s.assignSamples(&s.notes)
}

// adopt takes the length and the layout of a window from the model's input, or from its front end.
func (s *audioSource) adopt(format Format) error {
	const maybeFeatures = "it may take features, which need a front end"
	layout, ok := waveformOf(s.input.Shape, max(format.Channels, 1))
	if frontend := format.Frontend; frontend != nil {
		layout, ok = waveformOf([]int{frontend.Window}, 1)
		s.input.Shape = slices.Clone(frontend.Shape)
		s.hop = int64(max(frontend.Hop, 0))
		s.wordAtEnd = frontend.WordAtEnd
		s.vary = frontend.Vary
		if err := s.adoptScaling(format); err != nil {
			return err
		}
	}
	switch {
	case !ok:
		return fmt.Errorf("the model's input %v is not a waveform of %d channels; %s",
			s.input.Shape, layout.channels, maybeFeatures)
	case format.SampleRate == 0:
		return errors.New("the model's sample rate is not known; " + maybeFeatures)
	case format.SampleRate < wav.MinSampleRate || format.SampleRate > wav.MaxSampleRate:
		return fmt.Errorf("the sample rate is %d Hz, not from %d to %d",
			format.SampleRate, wav.MinSampleRate, wav.MaxSampleRate)
	}
	s.layout = layout
	s.sampleRate = format.SampleRate
	s.window = int64(layout.window)
	s.hop = cmp.Or(s.hop, s.window)
	return nil
}

// adoptScaling takes the mean and the std of the features.
func (s *audioSource) adoptScaling(format Format) error {
	width, err := sampleWidth(s.input.Shape)
	if count := len(format.Mean); err == nil && (count != len(format.Std) || width%max(count, 1) != 0) {
		return fmt.Errorf("the mean has %d values and the std %d, which do not suit features of shape %v",
			count, len(format.Std), s.input.Shape)
	}
	s.mean, s.std = format.Mean, format.Std
	return err
}

// width is the number of values in a sample.
func (s *audioSource) width() int {
	width, _ := sampleWidth(s.input.Shape) // adopt has checked it
	return width
}

func (s *audioSource) isWakeWord(file int) bool {
	return s.wakeClass >= 0 && s.folder.files[file].class == s.wakeClass
}

// measure reads each recording's length from its header. A model with a front end takes words, which it finds too.
func (s *audioSource) measure(ctx context.Context, format Format) error {
	s.recordings = make([]recording, len(s.folder.files))
	return s.eachRecording(ctx, format.threads(), func(i int, file *wav.File, d *windowDecoder) error {
		r := &s.recordings[i]
		r.length = file.Frames(s.sampleRate)
		if format.Frontend == nil || !s.needsWords(r.length, s.isWakeWord(i)) {
			return nil
		}
		loud, err := s.loudParts(ctx, file, d)
		s.placeWords(r, loud, s.isWakeWord(i))
		return err
	})
}

// loudParts reads a whole recording, a window at a time.
func (s *audioSource) loudParts(ctx context.Context, file *wav.File, d *windowDecoder) ([]speech.Span, error) {
	block := min(int64(s.sampleRate/speech.BlocksPerSecond), s.window)
	piece, length := s.window/block*block, file.Frames(s.sampleRate)
	var powers []float32
	for first := int64(0); first < length; first += piece {
		sound := d.channel[:min(piece, length-first)]
		if err := d.resampler.Read(sound, file, wav.Mix, s.sampleRate, first); err != nil {
			return nil, err
		}
		for part := range slices.Chunk(sound, int(block)) {
			powers = append(powers, speech.Power(part))
		}
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
	}
	return speech.Words(powers, block), nil
}

func (f *folder) decodeAudio(ctx context.Context, format Format) (Source, error) {
	s, err := f.cutAudio(ctx, format)
	if err != nil {
		return nil, err
	}
	samples, width := s.sampleCount(), s.width()
	s.cache, err = newCache(samples, float32Size*width, format.memoryLimit())
	if err != nil {
		return nil, err
	}
	s.table = f.labelledTable(samples, s.input, storedColumn(s.cache, npz.Float32, width), s.Group)
	if err := s.fillCache(ctx, format); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// windowDecoder is the memory that decoding one window takes.
type windowDecoder struct {
	resampler wav.Resampler
	channel   []float32 // [window]
	sample    []float32 // in the model's layout
	// augmenter is nil until a sample is augmented.
	augmenter *soundWorkspace
}

// eachRecording opens the files from several goroutines, and lends each a decoder.
func (s *audioSource) eachRecording(
	ctx context.Context, threads int, visit func(index int, file *wav.File, d *windowDecoder) error,
) error {
	return s.folder.eachFile(ctx, threads, func(i int, content *io.SectionReader) error {
		file, err := wav.Open(content)
		if err != nil {
			return err
		}
		d := s.decoders.Get().(*windowDecoder)
		defer s.decoders.Put(d)
		return visit(i, file, d)
	})
}

// fillCache opens any front end, and decodes every window.
func (s *audioSource) fillCache(ctx context.Context, format Format) error {
	if format.Frontend != nil {
		extractor, err := format.Frontend.Open()
		if err != nil {
			return err
		}
		s.extractor = extractor
	}
	return s.eachRecording(ctx, format.threads(), func(i int, file *wav.File, d *windowDecoder) error {
		for sample := s.firstSamples[i]; sample < s.firstSamples[i+1] && ctx.Err() == nil; sample++ {
			if err := s.store(sample, file, d); err != nil {
				return err
			}
		}
		return nil
	})
}

// store decodes one window into the cache.
func (s *audioSource) store(sample int, file *wav.File, d *windowDecoder) error {
	err := s.render(d.sample, file, d.channel, func(channel int) error {
		return s.readSound(d.channel, file, channel, s.start(sample), d)
	})
	if err != nil {
		return err
	}
	if err := s.scale(d.sample); err != nil {
		return err
	}
	raw := npz.Bytes(d.sample)
	_, err = s.cache.WriteAt(raw, int64(sample)*int64(len(raw)))
	return err
}

// readSound fills dst with a channel from frame first on. Outside the recording there is silence.
func (s *audioSource) readSound(dst []float32, file *wav.File, channel int, first int64, d *windowDecoder) error {
	before := min(max(-first, 0), int64(len(dst)))
	clear(dst[:before])
	return d.resampler.Read(dst[before:], file, channel, s.sampleRate, max(first, 0))
}

// render fills dst with a sample, before any scaling. read fills sound with one of the file's channels, or their
// mix: a recording with another number of channels than the model's is mixed down, and fills every channel alike.
func (s *audioSource) render(dst []float32, file *wav.File, sound []float32, read func(channel int) error) error {
	for c := range s.layout.channels {
		source := wav.Mix
		if file.Channels() == s.layout.channels {
			source = c
		}
		if err := read(source); err != nil {
			return err
		}
		if s.extractor != nil {
			return s.extractor.Extract(dst, sound)
		}
		for frame, v := range sound {
			dst[frame*s.layout.frameStep+c*s.layout.channelStep] = v
		}
	}
	return nil
}

// scale applies any mean and std to a sample's features, which must then be finite. It leaves a waveform alone.
func (s *audioSource) scale(features []float32) error {
	if s.extractor == nil {
		return nil
	}
	if count := len(s.mean); count > 0 {
		for i, value := range features {
			features[i] = (value - s.mean[i%count]) / s.std[i%count]
		}
	}
	return checkFinite(features)
}

func (s *audioSource) Name(sample int) string {
	file := s.Group(sample)
	name := s.folder.files[file].name
	if s.firstSamples[file+1]-s.firstSamples[file] == 1 {
		return name
	}
	return fmt.Sprintf("%s at %.2f s", name, s.moment(sample))
}

func (s *audioSource) Close() error {
	if s.extractor == nil {
		return s.cache.Close()
	}
	return errors.Join(s.cache.Close(), s.extractor.Close())
}
