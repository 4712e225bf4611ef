package dataset

import (
	"math"
	"slices"
	"strings"

	"github.com/hone/hone/dataset/internal/speech"
	"github.com/hone/hone/dataset/internal/wav"
)

// How far augmentation changes the room and the microphone. Times are in seconds, and levels in decibels.
const (
	maxGain = 10 // either way
	// The tone changes in toneBands broad bands, each by up to maxToneGain either way.
	toneBands, maxToneGain = 2, 10
	// Each kind of mask falls on maskedShare of the samples: a moment of silence, and a notch in the spectrum.
	maskedShare, longestMask, notchGain = 0.9, 0.12, -30
	// reverberantShare of speech is heard in a room. Its reverberation has a level relative to the direct sound.
	reverberantShare            = 0.5
	shortestDecay, longestDecay = 0.1, 0.6
	faintestRoom, loudestRoom   = -12, 6
	// noisyShare of the samples get noise. For paddedShare of those it fills the silence round the recording, and for
	// the others up to longestPad at each end, so that a recording's length says little about its class.
	noisyShare, paddedShare, longestPad = 0.6, 0.25, 0.25
	leastSNR, greatestSNR               = 5, 45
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

func amplitude(decibels float64) float64 { return math.Pow(10, decibels/20) }

// distort adds reverberation to a window, changes its tone and its gain, masks parts of it, and adds noise.
func (s *audioSource) distort(window []float32, w *soundWorkspace) error {
	start, end := speech.Unpadded(window)
	if start == end {
		return nil
	}
	ceiling := max(speech.Peak(window[start:end]), 1)
	upTo := func(seconds float64) int { return int(s.frames(w.between(0, seconds))) }
	if s.extractor != nil && w.chance(reverberantShare) {
		decay := w.between(shortestDecay, longestDecay)
		end = min(end+upTo(decay/2), len(window))
		s.randomRoom(decay, w).Apply(window[start:end], w.source, w.stretched)
	}
	sound := window[start:end]
	s.colourAndMask(sound, w)
	if w.chance(noisyShare) {
		power := speech.Power(sound)
		sound = window
		if !w.chance(paddedShare) {
			before, after := upTo(longestPad), upTo(longestPad)
			sound = window[max(start-before, 0):min(end+after, len(window))]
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

// randomRoom returns a room whose reverberation dies away in decay seconds.
func (s *audioSource) randomRoom(decay float64, w *soundWorkspace) speech.Room {
	const shortestEcho, longestEcho, shortestDiffusion, longestDiffusion = 0.008, 0.045, 0.001, 0.006
	level := amplitude(w.between(faintestRoom, loudestRoom))
	room := speech.Room{Decay: decay * float64(s.sampleRate), Ratio: float32(level * level)}
	for i := range room.Echoes {
		room.Echoes[i] = 1 + int(s.frames(w.between(shortestEcho, longestEcho)))
	}
	for i := range room.Diffusions {
		room.Diffusions[i] = 1 + int(s.frames(w.between(shortestDiffusion, longestDiffusion)))
	}
	return room
}

// colourAndMask changes the tone of some sound, and masks a band of frequencies and a moment.
func (s *audioSource) colourAndMask(sound []float32, w *soundWorkspace) {
	band := func(quality, decibels float64) speech.Band {
		const lowest, highest = 0.01, 0.35 // of the sample rate
		centre := lowest * math.Pow(highest/lowest, w.random.Float64())
		return speech.Band{Centre: centre, Quality: quality, Gain: amplitude(decibels)}
	}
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
