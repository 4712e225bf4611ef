package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/internal/machine"
)

// results are the files that a command writes. Any may be empty.
type results struct{ model, weights, report string }

func (r *results) flags(command *cobra.Command) {
	pathFlag(command.Flags(), &r.model, "out", "`FILE` to write the model to: .tflite, .circle, or a folder/ for an nnpackage")
	pathFlag(command.Flags(), &r.weights, "weights-out", "write the weights that train to an .npz `FILE`")
	command.MarkFlagsOneRequired("out", "weights-out")
}

// check finds out before the work that they can be written. Only the model may replace its source, and the weights theirs.
func (r *results) check(trainer *hone.Trainer, source string, j *job, others ...string) error {
	for _, err := range []error{
		checkApart([]string{r.model, r.weights, r.report}, append(j.reads(), others...)...),
		checkApart([]string{r.weights, r.report}, source), checkApart([]string{r.model, r.report}, j.weightsIn),
	} {
		if err != nil {
			return err
		}
	}
	for _, path := range []string{r.weights, r.report} {
		if path != "" {
			if err := atomicfile.Check(path); err != nil {
				return err
			}
		}
	}
	if r.model == "" {
		return nil
	}
	return trainer.CheckSave(r.model, hone.AutoFormat)
}

// save returns the paths written, for a message.
func (r *results) save(trainer *hone.Trainer) (saved string, err error) {
	if saved = r.model; r.weights != "" {
		if err = trainer.ExportWeights(r.weights); saved != "" {
			saved += " and "
		}
		saved += r.weights
	}
	// Last, as the weights cannot be had again once the model has replaced its source.
	if r.model != "" && err == nil {
		err = trainer.Save(r.model)
	}
	return saved, err
}

func trainCommand(out *output) *cobra.Command {
	var j job
	var files results
	var valPath, valTargets string
	command := &cobra.Command{
		Use:   "train MODEL --data PATH --out TUNED",
		Short: "Fine-tune a model and save it",
		Example: `  hone train mobilenet.tflite --data photos/ --out mine.tflite
  hone train kws.tflite --data train.npz --head replace --checkpoint run/ --report run.html --out mine.tflite
  hone train vww.tflite --data train.npz --train last:2 --optimizer adam --lr 1e-3 --out mine.tflite`,
		Args: oneModel,
	}
	flags, config := command.Flags(), &j.config
	j.dataFlags(command, "training data")
	files.flags(command)
	stepFlags(command, config)
	fitFlags(command, config)
	pathFlag(flags, &valPath, "val", "`PATH` of validation data")
	pathFlag(flags, &valTargets, "val-targets", "raw `FILE` of targets for a raw file of validation inputs")
	flags.Float64Var(&config.ValidationSplit, "val-split", 0.1, "`SHARE` of the data held out for validation; with 0, the last weights are saved")
	pathFlag(flags, &files.report, "report", "write curves, the confusion matrix and the worst samples to an HTML `FILE`")
	command.MarkFlagsMutuallyExclusive("val", "val-split")

	command.RunE = work(func(ctx context.Context, args []string) error {
		progress := newReporter(out)
		config.Progress, config.Note = progress.report, progress.note
		check := func(trainer *hone.Trainer) error { return files.check(trainer, args[0], &j, valPath, valTargets) }
		train := func(validation dataset.Dataset) error {
			config.Validation = validation
			tell(validation, progress.note)
			return j.run(ctx, args[0], check, func(trainer *hone.Trainer, data dataset.Dataset) error {
				history, err := fitAndSave(ctx, progress, trainer, data, files)
				if err != nil || files.report == "" {
					return err
				}
				if validation != nil {
					data = validation
				}
				return withDecoded(ctx, trainer, data, func(held dataset.Dataset) error {
					return writeReport(files.report, args[0], j.data, trainer, history, held, progress.notes)
				})
			})
		}
		if valPath != "" {
			config.ValidationSplit = 0
			return j.withData(valPath, valTargets, train)
		}
		if config.NoValidation = config.ValidationSplit == 0; !flags.Changed("val-split") {
			config.ValidationSplit = 0 // which a checkpoint knows as left open
		}
		return train(nil)
	})
	return command
}

type doneRecord struct {
	Event          string   `json:"event"`
	Out            string   `json:"out,omitempty"`
	Samples        int      `json:"samples"`
	Epochs         int      `json:"epochs"`
	KeptEpoch      int      `json:"kept_epoch"`
	BeforeLoss     *number  `json:"before_val_loss,omitempty"`
	BeforeAccuracy *number  `json:"before_val_accuracy,omitempty"`
	ValLoss        *number  `json:"val_loss,omitempty"`
	ValAccuracy    *number  `json:"val_accuracy,omitempty"`
	Improved       *bool    `json:"improved,omitempty"`
	Labels         []string `json:"labels,omitempty"`
	Threshold      float64  `json:"threshold,omitempty"`
	Seconds        float64  `json:"seconds"`
	PeakMiB        float64  `json:"peak_rss_mib"`
}

const noBetter = "The model got no better on the validation data."

func fitAndSave(ctx context.Context, progress *reporter, trainer *hone.Trainer, data dataset.Dataset, files results) (hone.History, error) {
	start := time.Now()
	history, err := trainer.Fit(ctx, data)
	if progress.clear(); err != nil {
		return history, err
	}
	if _, missing := os.Stat(files.weights); history.Unchanged && missing == nil && files.model != "" {
		files.weights = ""
	}
	saved, err := files.save(trainer)
	if err != nil {
		return history, err
	}
	first := trainer.Outputs()[0]
	record := doneRecord{
		Event: "done", Out: files.model, Samples: history.Epochs[0].Train.Samples, Epochs: len(history.Epochs), KeptEpoch: history.Kept,
		Labels: first.Labels, Threshold: first.Threshold, Seconds: time.Since(start).Seconds(), PeakMiB: mebibytes(machine.PeakMemory()),
	}
	text := fmt.Sprintf("saved %s after %.1f s, with the weights of epoch %d", saved, record.Seconds, history.Kept)
	if history.Kept == 0 {
		text = fmt.Sprintf("saved %s after %.1f s, with the weights from before epoch 1, which no epoch beat", saved, record.Seconds)
	}
	if history.Saved.Samples > 0 {
		record.BeforeLoss, record.BeforeAccuracy = scores(history.Before)
		record.ValLoss, record.ValAccuracy = scores(history.Saved)
		text += fmt.Sprintf("\nbefore: %s\nafter:  %s  (%d samples)", describe("val_", history.Before), describe("val_", history.Saved), history.Saved.Samples)
		if record.Improved = new(history.Improved()); !history.Improved() {
			defer progress.note(noBetter)
		}
	}
	progress.result(record, text)
	return history, nil
}
