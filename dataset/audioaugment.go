package dataset

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"

	"github.com/hone/hone/dataset/internal/speech"
	"github.com/hone/hone/dataset/internal/wav"
)

// How far augmentation moves audio. Times are in seconds, or fractions of a window that is shorter than one.
const (
	maxShift = 0.1 // either way
	// earlyShare is how much of that may cut into the start of a recording.
	earlyShare = 0.3
	// Of the keywords that are shorter than their window, roamingShare lie anywhere in it, and centredShare near its
	// middle. The rest stay near its start.
	roamingShare, centredShare = 0.1, 0.4
	maxSpeedUp                 = 0.15 // either way, as a logarithm
	maxTempoUp                 = 0.5  // likewise, for speech: it leaves the pitch alone
)

// soundWorkspace is the memory that augmenting one window takes, beside decoding it.
type soundWorkspace struct {
	pcg    rand.PCG
	random *rand.Rand
	// source has room for a window at the highest speed and tempo, and stretched for that at its new speed.
	source, stretched []float32
	// noises reads the background, which may have another sample rate than the recording.
	noises wav.Resampler
}

// threadBytes bounds the memory of a windowDecoder that augments.
func (s *audioSource) threadBytes() int64 {
	const resamplers = 1 << 20
	return resamplers + float32Size*(int64(s.width())+s.window+2*int64(s.mostFrames()))
}

// piece is the frames by which speech is cut to change its tempo.
func (s *audioSource) piece() int { return s.sampleRate / speech.BlocksPerSecond }

// mostFrames bounds how much of a recording makes one window.
func (s *audioSource) mostFrames() int {
	stretched := speech.RetimeSource(int(s.window), math.Exp(maxTempoUp), s.piece())
	return speech.StretchSource(stretched, math.Exp(maxSpeedUp))
}

func (w *soundWorkspace) between(low, high float64) float64 {
	return low + (high-low)*w.random.Float64()
}

func (w *soundWorkspace) chance(share float64) bool { return w.random.Float64() < share }

// ReadAugmented shifts a window in time, changes its speed and tempo, distorts it, and varies its features. It reads
// the recording again, so that the sound need not be kept beside the features.
func (s *audioSource) ReadAugmented(field, sample int, augmentation Augmentation, dst []float32) error {
	if field != 0 {
		return s.Read(field, sample, dst)
	}
	if err := s.check(field, sample, dst); err != nil {
		return err
	}
	d := s.decoders.Get().(*windowDecoder)
	defer s.decoders.Put(d)
	if d.augmenter == nil {
		frames := s.mostFrames()
		d.augmenter = &soundWorkspace{source: make([]float32, frames), stretched: make([]float32, frames)}
		d.augmenter.random = rand.New(&d.augmenter.pcg)
	}
	err := s.withRecording(s.Group(sample), func(file *wav.File) error {
		return s.render(dst, file, d.channel, func(channel int) error {
			// Each channel gets the same draws. Their order is part of what a seed means.
			d.augmenter.pcg.Seed(augmentation.Seed, augmentation.Seed)
			if err := s.readMoved(sample, file, channel, d); err != nil {
				return err
			}
			return s.distort(d.channel, d.augmenter)
		})
	})
	if err != nil {
		return err
	}
	if s.vary != nil {
		s.vary(dst, d.augmenter.random)
	}
	return s.scale(dst)
}

func (s *audioSource) withRecording(index int, use func(*wav.File) error) error {
	path := filepath.Join(s.folder.root, s.folder.files[index].name)
	err := visitFile(index, path, func(_ int, content *io.SectionReader) error {
		file, err := wav.Open(content)
		if err != nil {
			return err
		}
		return use(file)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// readMoved fills d.channel with a sample's sound, at another time, speed and tempo.
func (s *audioSource) readMoved(sample int, file *wav.File, channel int, d *windowDecoder) error {
	w := d.augmenter
	speed, tempo := math.Exp(w.between(-maxSpeedUp, maxSpeedUp)), 1.0
	stretched := d.channel
	isSpeech := s.extractor != nil
	if isSpeech {
		tempo = math.Exp(w.between(-maxTempoUp, maxTempoUp))
		stretched = w.stretched[:speech.RetimeSource(len(d.channel), tempo, s.piece())]
	}
	start := s.movedStart(sample, speed*tempo, w)
	source := w.source[:speech.StretchSource(len(stretched), speed)]
	if err := s.readSound(source, file, channel, start-speech.Margin, d); err != nil {
		return err
	}
	speech.Stretch(stretched, source, speed)
	if isSpeech {
		speech.Retime(d.channel, stretched, tempo, s.piece(), w.source)
	}
	return nil
}

// movedStart picks the frame of its recording at which a sample starts, if that is played so many times faster.
func (s *audioSource) movedStart(sample int, faster float64, w *soundWorkspace) int64 {
	reach := maxShift * float64(min(int64(s.sampleRate), s.window))
	earliest, latest := -reach, reach
	start, file := float64(s.start(sample)), s.Group(sample)
	heard := faster * float64(s.window)
	slack := heard - float64(s.recordings[file].length)
	word, forWord := s.word(sample)
	switch place := w.random.Float64(); {
	case s.wordAtEnd:
		start -= heard - float64(s.window) // the window's end stays in place
		if forWord && s.wakeClass >= 0 && !s.isWakeWord(file) {
			// On the device another word passes through the whole window, and must not wake the model anywhere.
			length := float64(word.End - word.Start)
			earliest, latest = -length/2, max(heard-length-float64(s.frames(afterWord)), 0)
		}
	case s.extractor != nil && slack > reach && place < roamingShare:
		earliest, latest = -slack, 0
	case s.extractor != nil && slack > reach && place < roamingShare+centredShare:
		start = -slack / 2
	case forWord:
		start -= (heard - float64(s.window)) / 2
	case start == 0:
		// A word that comes late must not be slowed out of the window.
		loud := s.recordings[file].loud
		start = max(min(float64(loud.End)-heard, float64(loud.Start)), 0)
		latest *= earlyShare // a recording may start with its word
	}
	return int64(start + w.between(earliest, latest))
}
