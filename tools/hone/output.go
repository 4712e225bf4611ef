package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/hone/hone"
)

// output sends results to standard output, as text or JSON Lines, and all else to standard error.
type output struct {
	stdout io.Writer
	stderr *os.File
	json   bool
	// err is the first failure to write a result.
	err error
}

// result prints record under --json, and else the text.
func (o *output) result(record any, text string) {
	var err error
	if o.json {
		err = json.NewEncoder(o.stdout).Encode(record)
	} else {
		_, err = fmt.Fprintln(o.stdout, printable(text))
	}
	if o.err == nil {
		o.err = err
	}
}

func (o *output) note(text string) { o.notef("%s", text) }

func (o *output) notef(format string, args ...any) {
	_, _ = fmt.Fprintln(o.stderr, printable(fmt.Sprintf(format, args...))) // there is nowhere left to report it
}

// printable keeps the names in a user's files from acting on the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// table aligns rows whose cells are separated by tabs.
func table(rows []string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(w, strings.Join(rows, "\n")) // a Builder cannot fail
	_ = w.Flush()
	return text.String()
}

// number is a float that JSON can carry: null if it is not finite.
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(n)) || math.IsInf(float64(n), 0) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n))
}

// jsonMetrics returns a loss and an accuracy for a record. Each is nil if it was not measured.
func jsonMetrics(m hone.Metrics) (loss, accuracy *number) {
	if m.Samples > 0 {
		loss = new(number(m.Loss))
	}
	if m.Classifies {
		accuracy = new(number(m.Accuracy))
	}
	return loss, accuracy
}

// metricsText formats a loss and any accuracy, recall and false alarms, with a prefix to their names.
func metricsText(prefix string, m hone.Metrics) string {
	text := fmt.Sprintf("%sloss %.5g", prefix, m.Loss)
	if m.Classifies {
		text += fmt.Sprintf("  %saccuracy %.4f", prefix, m.Accuracy)
	}
	text += mapText(prefix, m.Detection)
	if m.Segmentation != nil {
		text += fmt.Sprintf("  %smiou %.4f", prefix, m.Segmentation.MeanIoU)
	}
	return text + decisionsText(prefix, m.Binary, m.Binary.Decisions)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func mebibytes(bytes int64) float64 { return math.Round(float64(bytes)/(1<<20)*10) / 10 }
