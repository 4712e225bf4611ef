package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
)

// userCase is a row of the shared cases.tsv, in a copy of its folder: a small input as users have it, and a command.
type userCase struct {
	honetest.Shell
	t *testing.T
	// commands has the arguments of each run of hone.
	commands []string
}

// caseChecks asserts the expected result of each case, by its name.
var caseChecks = map[string]func(userCase){
	"bmp-16-bit":               answersAsFor("same.png", 0.005),
	"jpeg-no-end":              answersAsFor("same.png", 0.03), // decoders round and interpolate chroma differently
	"jpeg-no-tables":           answersAsFor("same.png", 0.03),
	"jpeg-progressive-restart": refused("restart markers", "save it as a baseline JPEG"),
	"jpeg-sampling":            refused("chroma subsampling", "save it as a baseline JPEG"),
	"wav-adpcm":                refused("IMA ADPCM", "convert it to PCM"),
	"wav-overstated":           answersAsFor("same.wav", 0),
	"wav-rf64":                 answersAsFor("same.wav", 0),
	"wav-24-in-32": func(c userCase) {
		require.Contains(c.t, c.result(0, "")["labels"], "Dial tone") // it is a steady tone
	},

	"feature-model":        asksForFrontEnd("microwakeword", "wake"),
	"features-as-waveform": asksForFrontEnd("micro_speech", "beep", "hum"),

	"class-suffix":        trains(16, "head: kept", "classes: 0 crate, 1 ball\n"),
	"excel-ansi":          refused("Excel", "save the file as CSV UTF-8"),
	"folds-as-classes":    trains(12, "classes: 490 Hum, 521 beep\n"),
	"json-samples":        trains(18, "classes: 0 idle, 1 run, 2 walk\n"),
	"labels-in-names":     trains(18, "classes: 79 Hiss, 490 Hum, 521 beep\n"),
	"labels-in-table":     trains(12, "classes: 490 Hum, 521 beep\n"),
	"numeric-time-column": trains(40, `"timestamp"`, "classes: 0 blue, 1 green, 2 red\n"),
	"sensor-windows":      trains(20, "classes: 0 lift, 1 shake\n"),
	"serial-timestamps":   refused("serial monitor", "turn the monitor's timestamps off"),
	"splits-as-classes":   trains(12, "classes: 490 Hum, 521 beep\n"),
	"splits-other-names":  trains(12, "classes: 0 ball, 1 crate\n"),
	"table-folder":        trains(54, "classes: 0 lime, 1 plum, 2 tomato\n"),
	"one-bad-file": func(c userCase) {
		c.prints(1, "", "ball/8.jpg", "crate/8.jpg", "crate/9.jpg", "--skip-bad")
		require.InDelta(c.t, 16, c.result(0, "--skip-bad --val-split 0").Number("samples"), 0)
	},

	"c-array": func(c userCase) {
		c.result(0, "")
		require.Contains(c.t, string(c.Read("model.h")), "const unsigned char g_model[] = {\n  0x")
		require.Greater(c.t, c.Records("eval model.h --data readings.csv")[0].Number("accuracy"), 0.9)
	},
	"compiled-model": refused("compiled for the Edge TPU", "train the file from before compiling"),
	"gated-sigmoid": func(c userCase) {
		require.Equal(c.t, []any{"bce"}, c.result(0, "")["losses"])
		require.Greater(c.t, c.result(1, "").Number("accuracy"), 0.9)
	},
	"independent-logits": func(c userCase) {
		c.prints(0, "", "the loss cce", "--task multilabel")
		require.Equal(c.t, []any{"bce"}, c.result(0, "--task multilabel")["losses"])
		for _, sample := range c.Records(c.commands[1]) {
			const frog = 20
			require.Positive(c.t, sample["y0"].([]any)[frog])
		}
	},
	"label-file": func(c userCase) {
		c.prints(0, "--labels-out new.txt", "labels.txt no longer fits")
		require.Equal(c.t, "0 crate\n1 ball\n2 cone\n", string(c.Read("new.txt")))
	},
	"negatives-only": func(c userCase) {
		c.prints(1, "", "no class statistics", "a threshold of 0.9")
		c.Records("train wake.tflite --data check.npz --out tuned.tflite")
		c.Records("train tuned.tflite --data false-alarms.npz --out out.tflite")
		require.Less(c.t, c.Records("eval out.tflite --data false-alarms.npz")[0].Number("false_alarms"), 10.0, "of 20")
		require.Greater(c.t, c.Records("eval out.tflite --data check.npz")[0].Number("recall"), 0.95)
	},
	"regression-overshoot": func(c userCase) {
		result := c.result(0, "")
		require.Less(c.t, result.Number("val_loss"), 0.76, "which Adam reaches at its best rate")
	},
	"range-ignored": func(c userCase) {
		require.Less(c.t, c.result(0, "").Number("before_val_loss"), 20.0)
	},
}

func TestCasesThatUsersBring(t *testing.T) {
	table := string(must(os.ReadFile(modeltest.Shared(t, "cases", "cases.tsv")))(t))
	commands := map[string]string{}
	for row := range strings.Lines(table) {
		cells := strings.Split(row, "\t")
		commands[cells[0]] = cells[1]
	}
	for name, check := range caseChecks {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, commands, name)
			check(newUserCase(t, name, commands[name]))
		})
	}
}

// newUserCase copies a case's folder, and into it the shared models that its command line names.
func newUserCase(t *testing.T, name, line string) userCase {
	const models = "../../models/"
	c := userCase{Shell: newShell(t), t: t}
	require.NoError(t, os.CopyFS(c.Dir, os.DirFS(modeltest.Shared(t, "cases", name))))
	for word := range strings.FieldsSeq(line) {
		if model, shared := strings.CutPrefix(word, models); shared {
			c.Write(filepath.Join("models", model), must(os.ReadFile(modeltest.Shared(t, "models", model)))(t))
		}
	}
	for command := range strings.SplitSeq(strings.ReplaceAll(line, models, "models/"), " && ") {
		c.commands = append(c.commands, strings.TrimPrefix(command, "hone "))
	}
	return c
}

// result runs one of the commands with more flags, and returns its last record.
func (c userCase) result(command int, flags string) honetest.Record {
	records := c.Records(c.commands[command] + " " + flags)
	return records[len(records)-1]
}

// prints runs the first command with more flags. It must exit with the status, and print each of the texts.
func (c userCase) prints(status int, flags string, texts ...string) (printed string) {
	stdout, stderr := c.Run(status, c.commands[0]+" "+flags)
	for _, text := range texts {
		require.Contains(c.t, stderr+stdout, text)
	}
	return stderr + stdout
}

func refused(texts ...string) func(userCase) {
	return func(c userCase) { c.prints(1, "", texts...) }
}

// trains checks that the command prints the texts, and how many samples it trains on beside those held out.
func trains(samples int, texts ...string) func(userCase) {
	return func(c userCase) {
		printed := c.prints(0, "--json", texts...)
		require.Regexp(c.t, fmt.Sprintf(`"event":"done".*"samples":%d,`, samples), printed)
	}
}

// asksForFrontEnd checks that the command stops and lists a front end, with which it then learns the labels.
func asksForFrontEnd(name string, labels ...any) func(userCase) {
	return func(c userCase) {
		c.prints(1, "", "--frontend", name)
		require.Equal(c.t, labels, c.result(0, "--epochs 1 --frontend "+name)["labels"])
	}
}

// answersAsFor checks that the scores are those for a plain file with the same content.
func answersAsFor(plain string, tolerance float64) func(userCase) {
	return func(c userCase) {
		want, got := c.result(0, "--data "+plain), c.result(0, "")
		require.Equal(c.t, want["label"], got["label"])
		require.InDeltaSlice(c.t, want["y0"], got["y0"], tolerance)
	}
}
