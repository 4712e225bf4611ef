package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/internal/machine"
)

func trainCommand(out *output) *cobra.Command {
	var config hone.Config
	var dataPath, valPath, outPath string
	command := &cobra.Command{
		Use:     "train MODEL --data PATH --out TUNED",
		Short:   "Fine-tune a model and save it",
		Example: "  hone train kws.tflite --data train.npz --out kws-tuned.tflite\n  hone train vww.tflite --data train.npz --train last:2 --optimizer adam --lr 1e-3 --out mine.tflite",
		Args:    oneModel,
	}
	flags := command.Flags()
	requiredPath(command, &dataPath, "data", "training data, an .npz `FILE`")
	requiredPath(command, &outPath, "out", "`FILE` to write the tuned model to")
	stepFlags(flags, &config)
	countFlag(flags, &config.Epochs, "epochs", "`N` passes over the data (default 10)")
	pathFlag(flags, &valPath, "val", "validation data, an .npz `FILE`")
	flags.Float64Var(&config.ValidationSplit, "val-split", 0.1, "share of the data held out for validation; with 0, the last weights are saved")
	flags.BoolVar(&config.NoShuffle, "no-shuffle", false, "train on the samples in the order given")
	command.MarkFlagsMutuallyExclusive("val", "val-split")

	command.RunE = work(func(ctx context.Context, args []string) error {
		if err := checkOutput(outPath, dataPath, valPath); err != nil {
			return err
		}
		train := func(validation dataset.Dataset) error {
			progress := newReporter(out)
			config.Validation, config.Progress, config.Note = validation, progress.report, progress.note
			return withData(dataPath, func(data dataset.Dataset) error {
				return withTrainer(args[0], config, func(trainer *hone.Trainer) error {
					return fitAndSave(ctx, progress, trainer, data, outPath)
				})
			})
		}
		if valPath != "" {
			config.ValidationSplit = 0
			return withData(valPath, train)
		}
		config.NoValidation = config.ValidationSplit == 0
		return train(nil)
	})
	return command
}

func withData(path string, use func(dataset.Dataset) error) error {
	data, err := dataset.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(data), data.Close())
}

// checkOutput finds out before the work that its result can be written, and would replace none of the other files.
func checkOutput(path string, others ...string) error {
	for _, other := range others {
		a, errA := os.Stat(path)
		b, errB := os.Stat(other)
		if errA == nil && errB == nil && os.SameFile(a, b) {
			return fmt.Errorf("--out %s would overwrite %s, which this command reads", path, other)
		}
	}
	return atomicfile.Check(path)
}

type doneRecord struct {
	Event       string  `json:"event"`
	Out         string  `json:"out"`
	Epochs      int     `json:"epochs"`
	KeptEpoch   int     `json:"kept_epoch"`
	ValLoss     *number `json:"val_loss,omitempty"`
	ValAccuracy *number `json:"val_accuracy,omitempty"`
	Seconds     float64 `json:"seconds"`
	PeakMiB     float64 `json:"peak_rss_mib"`
}

func fitAndSave(ctx context.Context, progress *reporter, trainer *hone.Trainer, data dataset.Dataset, path string) error {
	start := time.Now()
	history, err := trainer.Fit(ctx, data)
	if progress.clear(); err != nil {
		return err
	}
	if err := trainer.Save(path); err != nil {
		return err
	}
	record := doneRecord{Event: "done", Out: path, Epochs: len(history.Epochs), KeptEpoch: history.Kept, Seconds: time.Since(start).Seconds()}
	record.PeakMiB = mebibytes(machine.PeakMemory())
	text := fmt.Sprintf("saved %s after %.1f s, with the weights of epoch %d", path, record.Seconds, history.Kept)
	if kept := history.Saved; kept.Samples > 0 {
		record.ValLoss, record.ValAccuracy = scores(kept)
		text += ": " + describe("val_", kept)
	}
	progress.result(record, text)
	return nil
}
