package main

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/hone/hone"
)

type epochRecord struct {
	Event       string   `json:"event"`
	Epoch       int      `json:"epoch"`
	Loss        *number  `json:"loss"`
	Accuracy    *number  `json:"accuracy,omitempty"`
	ValLoss     *number  `json:"val_loss,omitempty"`
	ValAccuracy *number  `json:"val_accuracy,omitempty"`
	ValMAP50    *float64 `json:"val_map50,omitempty"`
	ValMAP      *float64 `json:"val_map,omitempty"`
	ValMeanIoU  *number  `json:"val_miou,omitempty"`
	StepMS      float64  `json:"step_ms"`
}

// reporter shows training as it goes: a bar within each epoch on a terminal, and a line after each anywhere.
type reporter struct {
	*output
	terminal  bool
	barWidth  int       // of the bar that is now on the terminal
	lastShown time.Time // when progress was last printed
	notes     []string  // every note shown, for the report
}

// How often the bar is drawn, and how often a long epoch or reading files gets a line where there is no bar.
const (
	barInterval      = 100 * time.Millisecond
	lineInterval     = 30 * time.Second
	fileLineInterval = 2 * time.Second
)

func newReporter(out *output) *reporter {
	return &reporter{output: out, terminal: term.IsTerminal(int(out.stderr.Fd())), lastShown: time.Now()}
}

func (r *reporter) report(p hone.Progress) {
	since := time.Since(r.lastShown)
	switch {
	case p.Finished != nil:
		r.finishEpoch(p)
	case r.terminal && since >= barInterval:
		r.drawBar(p)
	case since >= lineInterval:
		r.notef("epoch %d/%d  step %d/%d  loss %.5g", p.Epoch, p.Epochs, p.Step, p.Steps, p.Loss)
	default:
		return
	}
	r.lastShown = time.Now()
}

func (r *reporter) drawBar(p hone.Progress) {
	r.overwrite(fmt.Sprintf("epoch %d/%d  %s  loss %.4g", p.Epoch, p.Epochs, bar(p.Step, p.Steps), p.Loss))
}

// bar returns a progress bar. It uses no library, as the usual one links net/http, and with it
// megabytes of resident memory.
func bar(done, total int) string {
	const width = 24
	filled := int(width * int64(done) / int64(total))
	return fmt.Sprintf("[%-*s] %d/%d", width, strings.Repeat("=", filled), done, total)
}

// reportFiles shows how far a folder's files have been read.
func (r *reporter) reportFiles(done, total int) {
	since := time.Since(r.lastShown)
	switch {
	case done == total:
		r.clear()
		return
	case r.terminal && since >= barInterval:
		r.overwrite("reading files  " + bar(done, total))
	case since >= fileLineInterval:
		r.notef("reading files  %d/%d", done, total)
	default:
		return
	}
	r.lastShown = time.Now()
}

// clear takes the bar off the terminal.
func (r *reporter) clear() {
	if r.barWidth > 0 {
		r.overwrite("")
	}
}

func (r *reporter) overwrite(line string) {
	if columns, _, err := term.GetSize(int(r.stderr.Fd())); err == nil && columns > 0 {
		line = line[:min(len(line), columns-1)] // a line that wraps cannot be overwritten
	}
	_, _ = fmt.Fprintf(r.stderr, "%-*s\r", r.barWidth, line) // a bar that cannot be drawn is no reason to stop
	r.barWidth = len(line)
}

func (r *reporter) finishEpoch(p hone.Progress) {
	r.clear()
	epoch := p.Finished
	text := fmt.Sprintf("epoch %d/%d  %s", p.Epoch, p.Epochs, metricsText("", epoch.Train))
	if epoch.Validation.Samples > 0 {
		text += "  " + metricsText("val_", epoch.Validation)
	}
	r.notef("%s  %.3g ms/step", text, milliseconds(epoch.StepTime))
	if r.json {
		record := epochRecord{Event: "epoch", Epoch: epoch.Number, StepMS: milliseconds(epoch.StepTime)}
		record.Loss, record.Accuracy = jsonMetrics(epoch.Train)
		record.ValLoss, record.ValAccuracy = jsonMetrics(epoch.Validation)
		record.ValMAP50, record.ValMAP = jsonMAP(epoch.Validation)
		record.ValMeanIoU = meanIoU(epoch.Validation)
		r.result(record, "")
	}
}

func (r *reporter) note(text string) {
	r.clear()
	r.notes = append(r.notes, text)
	r.output.note(text)
}
