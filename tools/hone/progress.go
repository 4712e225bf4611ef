package main

import (
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/hone/hone"
)

type epochRecord struct {
	Event       string  `json:"event"`
	Epoch       int     `json:"epoch"`
	Loss        *number `json:"loss"`
	Accuracy    *number `json:"accuracy,omitempty"`
	ValLoss     *number `json:"val_loss,omitempty"`
	ValAccuracy *number `json:"val_accuracy,omitempty"`
	StepMS      float64 `json:"step_ms"`
}

// reporter shows training as it goes: a bar within each epoch on a terminal, and a line after each anywhere.
type reporter struct {
	*output
	terminal bool
	bar      *progressbar.ProgressBar
	shown    time.Time
}

// How often the bar is drawn, and how often a long epoch gets a line where there is no bar.
const (
	barInterval  = 100 * time.Millisecond
	lineInterval = 30 * time.Second
)

func newReporter(out *output) *reporter {
	return &reporter{output: out, terminal: term.IsTerminal(int(out.stderr.Fd())), shown: time.Now()}
}

func (r *reporter) report(p hone.Progress) {
	switch since := time.Since(r.shown); {
	case p.Finished != nil:
		r.finish(p)
	case r.terminal && since >= barInterval:
		r.draw(p)
	case since >= lineInterval:
		r.notef("epoch %d/%d  step %d/%d  loss %.5g", p.Epoch, p.Epochs, p.Step, p.Steps, p.Loss)
	default:
		return
	}
	r.shown = time.Now()
}

func (r *reporter) draw(p hone.Progress) {
	if r.bar == nil {
		r.bar = progressbar.NewOptions(p.Steps, progressbar.OptionSetWriter(r.stderr), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(24), progressbar.OptionClearOnFinish())
	}
	r.bar.Describe(fmt.Sprintf("epoch %d/%d  loss %.4f", p.Epoch, p.Epochs, p.Loss))
	_ = r.bar.Set(p.Step) // a bar that cannot be drawn is no reason to stop
}

// clear takes the bar off the terminal.
func (r *reporter) clear() {
	if r.bar != nil {
		_ = r.bar.Finish()
		r.bar = nil
	}
}

func (r *reporter) finish(p hone.Progress) {
	r.clear()
	epoch := p.Finished
	text := fmt.Sprintf("epoch %d/%d  %s", p.Epoch, p.Epochs, describe("", epoch.Train))
	if epoch.Validation.Samples > 0 {
		text += "  " + describe("val_", epoch.Validation)
	}
	r.notef("%s  %.3g ms/step", text, milliseconds(epoch.StepTime))
	if r.json {
		record := epochRecord{Event: "epoch", Epoch: epoch.Number, StepMS: milliseconds(epoch.StepTime)}
		record.Loss, record.Accuracy = scores(epoch.Train)
		record.ValLoss, record.ValAccuracy = scores(epoch.Validation)
		r.result(record, "")
	}
}
