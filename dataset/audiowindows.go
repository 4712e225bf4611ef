package dataset

import (
	"fmt"
	"slices"

	"github.com/hone/hone/dataset/internal/speech"
)

const (
	// What follows a recording's last whole window gets a window too, overlapping that one, if it is
	// at least 1/shortestTail of a hop.
	shortestTail = 4
	// longestTake, in seconds, bounds a recording that may be one word with silence round it.
	longestTake = 10
	// afterWord is the seconds that follow a word at the end of its window, as wake models are trained.
	afterWord = 0.2
)

// recording is what cutting needs to know of a file. Its figures are in frames at the model's sample rate.
type recording struct {
	length int64
	// words, if not nil, has the loud parts that each make one sample. Otherwise windows slide over the recording.
	words []speech.Span
	// loud runs from the first loud part to the last, in a keyword's recording that is taken whole, or is zero.
	loud speech.Span
}

// windowing is how recordings are cut into samples. Its lengths are in frames.
type windowing struct {
	sampleRate  int // in Hz
	window, hop int64
	wordAtEnd   bool

	recordings   []recording
	firstSamples []int // by file, its first sample; then the number of samples
}

func (w *windowing) seconds(frames int64) float64 { return float64(frames) / float64(w.sampleRate) }

func (w *windowing) frames(seconds float64) int64 { return int64(seconds * float64(w.sampleRate)) }

// needsWords reports whether the windows of a recording depend on where its words are, if the model takes words.
// The wake word's recordings may repeat it at any length.
func (w *windowing) needsWords(length int64, isWakeWord bool) bool {
	return isWakeWord || w.seconds(length) <= longestTake
}

// placeWords notes what the windows of a recording need of its loud parts.
func (w *windowing) placeWords(r *recording, loud []speech.Span, isWakeWord bool) {
	if len(loud) == 0 {
		return
	}
	room := w.window
	if w.wordAtEnd {
		room -= w.frames(afterWord)
	}
	tooLong := func(word speech.Span) bool { return word.End-word.Start > room }
	whole := speech.Span{Start: loud[0].Start, End: loud[len(loud)-1].End}
	switch {
	case r.length <= w.window && !w.wordAtEnd:
		r.loud = whole
	case !tooLong(whole):
		r.words = []speech.Span{whole}
	case isWakeWord && !slices.ContainsFunc(loud, tooLong):
		r.words = loud
	}
}

// lead is the silence before a recording over which windows slide. It brings its first words to a window's end.
func (w *windowing) lead(r recording) int64 {
	switch {
	case !w.wordAtEnd:
		return 0
	case r.length <= w.window:
		return w.window - r.length
	}
	return w.window / 2
}

// count returns the number of a recording's samples, and whether some of its end is in none.
func (w *windowing) count(r recording) (windows int64, trimmed bool) {
	if r.words != nil {
		return int64(len(r.words)), false
	}
	beyondFirst := max(w.lead(r)+r.length-w.window, 0)
	windows, tail := 1+beyondFirst/w.hop, beyondFirst%w.hop
	if tail*shortestTail >= w.hop {
		return windows + 1, false
	}
	return windows, tail > 0
}

// assignSamples gives each recording its samples, and notes how many recordings were split or trimmed.
func (w *windowing) assignSamples(n *notes) error {
	var samples, split, trimmed, cropped int64
	w.firstSamples = []int{0}
	for _, r := range w.recordings {
		windows, isTrimmed := w.count(r)
		switch {
		case windows > 1:
			split++
		case r.words != nil && r.length > w.window:
			cropped++
		}
		if isTrimmed {
			trimmed++
		}
		samples += windows
		if samples > maxSamples {
			return fmt.Errorf("the recordings make over the limit of %d samples", maxSamples)
		}
		w.firstSamples = append(w.firstSamples, int(samples))
	}
	files := len(w.recordings)
	if split > 0 {
		n.addf("split %d of the %d recordings into windows of %.3g s, which makes %d samples",
			split, files, w.seconds(w.window), samples)
	}
	if cropped > 0 {
		n.addf("cut %d of the %d recordings down to the %.3g s that hold the word", cropped, files, w.seconds(w.window))
	}
	if trimmed > 0 {
		n.addf("left out less than %.3g s at the end of %d of the %d recordings",
			w.seconds(w.hop)/shortestTail, trimmed, files)
	}
	return nil
}

func (w *windowing) sampleCount() int { return w.firstSamples[len(w.recordings)] }

// Group returns the index of a sample's file.
func (w *windowing) Group(sample int) int {
	next, _ := slices.BinarySearch(w.firstSamples, sample+1)
	return next - 1
}

// Seconds implements [Timed].
func (w *windowing) Seconds(sample int) float64 {
	return w.seconds(w.recordings[w.Group(sample)].length)
}

// word returns the word that a sample was cut for, if there is one.
func (w *windowing) word(sample int) (speech.Span, bool) {
	file := w.Group(sample)
	if words := w.recordings[file].words; words != nil {
		return words[sample-w.firstSamples[file]], true
	}
	return speech.Span{}, false
}

// start returns the frame of its recording at which a sample starts. Before frame 0 there is silence.
func (w *windowing) start(sample int) int64 {
	word, forWord := w.word(sample)
	if forWord && w.wordAtEnd {
		return word.End + w.frames(afterWord) - w.window
	}
	file := w.Group(sample)
	r := w.recordings[file]
	start := int64(sample-w.firstSamples[file])*w.hop - w.lead(r)
	if forWord {
		start = (word.Start + word.End - w.window) / 2
	}
	return max(min(start, r.length-w.window), -w.lead(r))
}

// moment is the time that stands for a sample, in seconds: its start, or its end where the model answers then.
func (w *windowing) moment(sample int) float64 {
	if w.wordAtEnd {
		return w.seconds(w.start(sample) + w.window)
	}
	return w.seconds(w.start(sample))
}
