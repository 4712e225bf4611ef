// Package frontend turns sound into the features that keyword and wake-word models take. Each front end follows the
// code that its models were trained with, and that runs on the device: the integer ones to the bit.
package frontend

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The names of the front ends that are more than a row of the table.
const (
	// Waveform is no front end: the model takes the sound itself.
	Waveform = "waveform"
	// OpenWakeWord runs two models, which lie in a folder.
	OpenWakeWord = "openwakeword"
)

// Spec is a front end with its settings.
type Spec struct {
	Name string
	// Folder has the models of OpenWakeWord.
	Folder   string
	settings settings
}

// settings has a value for each setting that a front end has.
type settings map[string]int

// The settings. Times are in milliseconds, and frequencies in hertz.
const (
	rate         = "rate"         // the sample rate
	window       = "window"       // the length of a frame
	step         = "step"         // from one frame to the next
	bands        = "bands"        // of the mel filter bank
	low, high    = "low", "high"  // its edges
	coefficients = "coefficients" // of the cosine transform; with none, the features are the bands' logarithms
	pcan         = "pcan"         // 1 for per-channel amplitude normalization
	length       = "length"       // of the sound that makes one sample of a streaming model
	hop          = "hop"          // from one sample of a long recording to the next; with 0 they do not overlap
)

// bounds has the least and the greatest value of each setting.
var bounds = map[string][2]int{
	rate: {1000, 96_000}, window: {8, 256}, step: {1, 1000}, bands: {1, 256}, low: {0, 48_000}, high: {1, 48_000},
	coefficients: {0, 256}, pcan: {0, 1}, length: {100, 10_000}, hop: {0, 10_000},
}

// kind is a row of the table of front ends.
type kind struct {
	name     string
	defaults settings
	// stages is nil unless the features are computed a frame at a time.
	stages func(settings) stages
	// wakes says that its models fire as a word ends.
	wakes bool
}

var kinds = []kind{
	{name: Waveform, defaults: settings{rate: 0}},
	{name: "mlperf", stages: mlperfStages, defaults: mfccDefaults(30)},
	{name: "arm", stages: armStages, defaults: mfccDefaults(40)},
	{name: "micro_speech", stages: microStages, defaults: microDefaults(20, 1000, 0)},
	{name: "microwakeword", stages: microStages, defaults: microDefaults(10, 2000, wakeHop), wakes: true},
	{name: OpenWakeWord, defaults: settings{hop: wakeHop}, wakes: true},
}

// wakeHop is about the shortest time for which a wake model's score stays high.
const wakeHop = 240

func mfccDefaults(frame int) settings {
	return settings{
		rate: 16000, window: frame, step: 20, bands: 40, low: 20, high: 4000, coefficients: 10, length: 1000, hop: 0,
	}
}

func microDefaults(frameStep, sampleLength, sampleHop int) settings {
	return settings{
		rate: 16000, window: 30, step: frameStep, bands: 40, low: 125, high: 7500, pcan: 1,
		length: sampleLength, hop: sampleHop,
	}
}

// Names lists the front ends as a user writes them.
func Names() (names []string) {
	for _, k := range kinds {
		names = append(names, k.usage())
	}
	return names
}

func (k kind) usage() string {
	if k.name == OpenWakeWord {
		return k.name + ":DIR"
	}
	return k.name
}

func (s Spec) kind() kind {
	if index := slices.IndexFunc(kinds, func(k kind) bool { return k.name == s.Name }); index >= 0 {
		return kinds[index]
	}
	return kind{}
}

// Wakes reports whether the front end's models are for wake words.
func (s Spec) Wakes() bool { return s.kind().wakes }

// Parse reads a name and any settings, as in "arm", "arm:window=30,step=10" or "openwakeword:DIR,hop=80".
func Parse(text string) (Spec, error) {
	name, rest := text, ""
	if end := strings.IndexAny(text, ":,"); end >= 0 {
		name, rest = text[:end], text[end+1:]
	}
	s := Spec{Name: strings.ToLower(name)}
	s.settings = maps.Clone(s.kind().defaults)
	if s.settings == nil {
		return Spec{}, fmt.Errorf("the front end must be one of %s, not %.100q", strings.Join(Names(), ", "), name)
	}
	if s.Name == OpenWakeWord {
		s.Folder, rest = cutFolder(rest)
		if s.Folder == "" {
			return Spec{}, fmt.Errorf("write the front end as %s, where DIR holds %s and %s",
				s.kind().usage(), melFile, embeddingFile)
		}
	}
	for item := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == ',' }) {
		if err := s.set(item); err != nil {
			return Spec{}, err
		}
	}
	if err := s.check(); err != nil {
		return Spec{}, fmt.Errorf("the front end %s: %w", s, err)
	}
	return s, nil
}

// cutFolder parts a folder, whose name may have commas, from the settings after it.
func cutFolder(text string) (folder, rest string) {
	comma := strings.LastIndex(text, ",")
	last := text[comma+1:]
	if comma < 0 || !strings.Contains(last, "=") || strings.ContainsAny(last, `/\`) {
		return text, ""
	}
	folder, rest = cutFolder(text[:comma])
	return folder, rest + "," + last
}

func (s Spec) set(item string) error {
	key, text, _ := strings.Cut(strings.TrimSpace(item), "=")
	if _, has := s.settings[key]; !has {
		return fmt.Errorf("the front end %s has no setting %.100q; it has %s",
			s.Name, key, strings.Join(slices.Sorted(maps.Keys(s.settings)), ", "))
	}
	value, err := strconv.Atoi(text)
	if least, most := bounds[key][0], bounds[key][1]; err != nil || value < least || value > most {
		return fmt.Errorf("the front end's %s must be a whole number from %d to %d, not %.100q", key, least, most, text)
	}
	s.settings[key] = value
	return nil
}

// check refuses settings that contradict each other.
func (s Spec) check() error {
	const leastHop = 10
	switch set := s.settings; {
	case set[hop] > 0 && set[hop] < leastHop:
		return fmt.Errorf("hop must be 0, or at least %d", leastHop)
	case s.kind().stages == nil:
		return nil
	case set[low] >= set[high] || 2*set[high] > set[rate]:
		return fmt.Errorf("its bands from low=%d to high=%d must rise, and end by half of rate=%d",
			set[low], set[high], set[rate])
	case set[coefficients] > set[bands]:
		return errors.New("it cannot have more coefficients than bands")
	}
	return nil
}

// String gives what [Parse] reads, with the settings that differ from the defaults.
func (s Spec) String() string {
	var items []string
	if s.Folder != "" {
		items = append(items, s.Folder)
	}
	for _, key := range slices.Sorted(maps.Keys(s.settings)) {
		if value := s.settings[key]; value != s.kind().defaults[key] {
			items = append(items, fmt.Sprint(key, "=", value))
		}
	}
	if items == nil {
		return s.Name
	}
	return s.Name + ":" + strings.Join(items, ",")
}

// SampleRate is that of the sound which the front end takes, in hertz. It is zero for a waveform that states none.
func (s Spec) SampleRate() int {
	if s.Name == OpenWakeWord {
		return openWakeWordRate
	}
	return s.settings[rate]
}

// samples gives a time among the settings in samples.
func (s settings) samples(key string) int { return s[key] * s[rate] / 1000 }
