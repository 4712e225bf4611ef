package dataset

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hone/hone/dataset/internal/speech"
	"github.com/hone/hone/dataset/internal/wav"
)

// The extent of augmentation for audio. Times are in seconds, or fractions of a window that is shorter than one, and
// levels in decibels.
const (
	maxShift = 0.1 // either way
	// earlyShare is how much of that may cut into the start of a recording.
	earlyShare = 0.3
	// Of the keywords that are shorter than their window, roamingShare lie anywhere in it, and centredShare near its
	// middle. The rest stay near its start.
	roamingShare, centredShare = 0.1, 0.4
	maxSpeedUp                 = 0.15 // either way, as a logarithm
	maxTempoUp                 = 0.3  // likewise, for speech: it leaves the pitch alone
	maxGain                    = 10   // either way
	// The tone changes in toneBands broad bands, each by up to maxToneGain either way.
	toneBands, maxToneGain = 2, 10
	// Each kind of mask falls on maskedShare of the samples: a moment of silence, and a notch in the spectrum.
	maskedShare, longestMask, notchGain = 0.9, 0.12, -30
	// noisyShare of the samples get noise, and for paddedShare of those it fills the silence round the recording too.
	noisyShare, paddedShare = 0.5, 0.5
	leastSNR, greatestSNR   = 5, 45
)

// backgroundNames are those of the classes that hold only noise, in lower case and without separators.
var backgroundNames = []string{"background", "backgroundnoise", "noise", "ambient", "ambientnoise", "silence"}

// backgroundFiles lists the recordings of such classes.
func (f *folder) backgroundFiles() (files []int) {
	isBackground := make([]bool, len(f.classes))
	for class, name := range f.classes {
		words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("_- ", r) })
		isBackground[class] = slices.Contains(backgroundNames, strings.Join(words, ""))
	}
	for i, file := range f.files {
		if len(f.classes) > 0 && isBackground[file.class] {
			files = append(files, i)
		}
	}
	return files
}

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

func amplitude(decibels float64) float64 { return math.Pow(10, decibels/20) }

// ReadAugmented shifts a window in time, changes its speed, tempo, tone and gain, masks a moment and a band of
// frequencies, and adds noise. It reads the recording again, so that the sound need not be kept beside the features.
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
	return s.withRecording(s.Group(sample), func(file *wav.File) error {
		return s.render(dst, file, d.channel, func(channel int) error {
			// Each channel gets the same draws. Their order is part of what a seed means.
			d.augmenter.pcg.Seed(augmentation.Seed, augmentation.Seed)
			if err := s.readMoved(sample, file, channel, d); err != nil {
				return err
			}
			return s.distort(d.channel, d.augmenter)
		})
	})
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
		latest *= earlyShare // a recording may start with its word
	}
	return int64(start + w.between(earliest, latest))
}

// distort changes the tone and the gain of some sound, masks parts of it, and adds noise.
func (s *audioSource) distort(window []float32, w *soundWorkspace) error {
	sound := speech.Trim(window)
	if len(sound) == 0 {
		return nil
	}
	band := func(quality, decibels float64) speech.Band {
		const lowest, highest = 0.01, 0.35 // of the sample rate
		centre := lowest * math.Pow(highest/lowest, w.random.Float64())
		return speech.Band{Centre: centre, Quality: quality, Gain: amplitude(decibels)}
	}
	ceiling := max(speech.Peak(sound), 1)
	for range toneBands {
		band(0.7, w.between(-maxToneGain, maxToneGain)).Apply(sound)
	}
	if w.chance(maskedShare) {
		band(6, notchGain).Apply(sound)
	}
	if w.chance(maskedShare) {
		frames := int(w.between(0, longestMask) * float64(min(s.sampleRate, len(sound))))
		clear(sound[w.random.IntN(len(sound)-frames):][:frames])
	}
	if w.chance(noisyShare) {
		power := speech.Power(sound)
		if w.chance(paddedShare) {
			sound = window
		}
		noise := w.source[:len(sound)]
		if err := s.readNoise(noise, w); err != nil {
			return err
		}
		level := amplitude(-w.between(leastSNR, greatestSNR))
		speech.AddNoise(sound, noise, power*float32(level*level))
	}
	// The gain stops short of clipping.
	gain := min(float32(amplitude(w.between(-maxGain, maxGain))), ceiling/speech.Peak(sound))
	for i := range sound {
		sound[i] *= gain
	}
	return nil
}

// readNoise fills dst with a part of one of the data's own backgrounds, which repeats if it is short. Without any, it
// makes noise up.
func (s *audioSource) readNoise(dst []float32, w *soundWorkspace) error {
	if s.backgrounds == nil {
		speech.FillNoise(dst, float32(w.between(0, 0.98)), &w.pcg)
		return nil
	}
	index := s.backgrounds[w.random.IntN(len(s.backgrounds))]
	length := s.recordings[index].length
	read := int(min(length, int64(len(dst))))
	first := w.random.Int64N(length - int64(read) + 1)
	return s.withRecording(index, func(file *wav.File) error {
		err := w.noises.Read(dst[:read], file, wav.Mix, s.sampleRate, first)
		for filled := read; filled < len(dst); {
			filled += copy(dst[filled:], dst[:read])
		}
		return err
	})
}
