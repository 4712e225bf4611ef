package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/machine"
)

// trainJob is one run of the train command.
type trainJob struct {
	job
	model                         string
	validation, validationTargets string
	files                         outFiles
}

func trainCommand(out *output) *cobra.Command {
	j := &trainJob{}
	command := &cobra.Command{
		Use:   "train MODEL --data PATH --out TUNED",
		Short: "Fine-tune a model and save it",
		Example: `  hone train mobilenet.tflite --data photos/ --out mine.tflite
  hone train kws.tflite --data train.npz --head replace --checkpoint run/ --report run.html --out mine.tflite
  hone train vww.tflite --data train.npz --train last:2 --optimizer adam --lr 1e-3 --out mine.tflite`,
		Args: oneModel,
	}
	flags := command.Flags()
	j.dataFlags(command, "training data")
	j.files.flags(command)
	stepFlags(command, &j.config)
	fitFlags(command, &j.config)
	statisticsFlag(flags, &j.config)
	minScoreFlag(command, &j.config)
	pathFlag(flags, &j.validation, "val", "`PATH` of validation data")
	pathFlag(flags, &j.validationTargets, "val-targets", "raw `FILE` of targets for a raw file of validation inputs")
	split := flags.Float64("val-split", 0.1,
		"`SHARE` of the data held out for validation; with 0, the last weights are saved")
	pathFlag(flags, &j.files.report, "report",
		"write curves, the confusion matrix and the worst samples to an HTML `FILE`")
	command.MarkFlagsMutuallyExclusive("val", "val-split")

	command.RunE = work(func(ctx context.Context, args []string) error {
		j.model = args[0]
		j.progress = newReporter(out)
		j.config.Progress = j.progress.report
		j.config.Note = func(note string) { j.progress.note(noteFlags.Replace(note)) }
		// Without the flag the split stays zero, so that a checkpoint knows it for a defaulted setting.
		if flags.Changed("val-split") {
			j.config.ValidationSplit = *split
			j.config.NoValidation = *split == 0
		}
		if j.validation == "" {
			return j.run(ctx)
		}
		if err := j.openModel(j.model); err != nil {
			return err
		}
		return j.withData(j.validation, j.validationTargets, func(validation dataset.Dataset) error {
			j.config.Validation = validation
			return j.run(ctx)
		})
	})
	return command
}

// run checks that the results can be written before it reads the training data, and then trains.
func (j *trainJob) run(ctx context.Context) error {
	return j.withTrainer(j.model, func(trainer *hone.Trainer) error {
		dataFiles := append(j.dataFiles(), j.validation, j.validationTargets)
		j.files.labels.given = j.labels
		if err := j.files.check(trainer, j.model, j.weightsIn, dataFiles); err != nil {
			return err
		}
		return j.withSamples(ctx, trainer, func(data dataset.Dataset) error { return j.train(ctx, trainer, data) })
	})
}

// train fits and saves the model. It scores any test split, which it decodes first so that a bad file is found in time.
func (j *trainJob) train(ctx context.Context, trainer *hone.Trainer, data dataset.Dataset) error {
	return withDecoded(ctx, trainer, dataset.Part(data, dataset.Test), func(test dataset.Dataset) error {
		return fitAndSave(ctx, j.progress, trainer, data, j.files, func(history hone.History, done *doneRecord) error {
			if test != nil {
				j.scoreTest(ctx, trainer, test, done)
			}
			return j.report(ctx, trainer, history, data)
		})
	})
}

// scoreTest adds the score on a test split to the result. A split that cannot be scored is no reason to lose the model.
func (j *trainJob) scoreTest(ctx context.Context, trainer *hone.Trainer, test dataset.Dataset, done *doneRecord) {
	j.progress.note("scoring the test split")
	metrics, err := trainer.Evaluate(ctx, test)
	if err != nil {
		j.progress.note("the test split cannot be scored: " + withFlags(err))
		return
	}
	done.test = metrics
	done.TestSamples = metrics.Samples
	done.TestMAP50, done.TestMAP = jsonMAP(metrics)
	done.TestMeanIoU = meanIoU(metrics)
	done.TestLoss, done.TestAccuracy = jsonMetrics(metrics)
}

// report writes the report, if one was asked for.
func (j *trainJob) report(
	ctx context.Context, trainer *hone.Trainer, history hone.History, data dataset.Dataset,
) error {
	if j.files.report == "" {
		return nil
	}
	if validation := trainer.ValidationFor(data); validation != nil {
		data = validation
	}
	data, err := trainer.Windows(data)
	if err != nil {
		return err
	}
	return withDecoded(ctx, trainer, data, func(data dataset.Dataset) error {
		return j.writeReport(ctx, trainer, history, data)
	})
}

// noteFlags puts flags in the place of the settings that the library's notes suggest.
var noteFlags = strings.NewReplacer(
	`Config.Task = "multilabel"`, "--task multilabel",
	`Config.Head = "replace"`, "--head replace",
	`Config.Detection.MaxDetections = `, "--max-detections ",
	`Config.Head = "keep"`, "--head keep",
	`Config.Protect = "off"`, "--no-protect",
	"Config.Validation or Config.ValidationSplit", "--val or --val-split",
)

// doneRecord is the result of a training run.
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

	// Unchecked says that no validation or test data has scored the result.
	Unchecked bool `json:"unchecked,omitempty"`
	// AbsentClasses counts those that the data lacks, and AbsentLoss estimates the accuracy that they have lost.
	AbsentClasses int     `json:"absent_classes,omitempty"`
	AbsentLoss    *number `json:"absent_loss_estimate,omitempty"`

	// ValBinary judges a model with one sigmoid on the validation data.
	ValBinary *binaryRecord `json:"val_binary,omitempty"`

	// These are a detector's mean average precision.
	BeforeMAP50 *float64 `json:"before_val_map50,omitempty"`
	BeforeMAP   *float64 `json:"before_val_map,omitempty"`
	ValMAP50    *float64 `json:"val_map50,omitempty"`
	ValMAP      *float64 `json:"val_map,omitempty"`
	TestMAP50   *float64 `json:"test_map50,omitempty"`
	TestMAP     *float64 `json:"test_map,omitempty"`

	// These are a segmenter's mean IoU.
	BeforeMeanIoU *number `json:"before_val_miou,omitempty"`
	ValMeanIoU    *number `json:"val_miou,omitempty"`
	TestMeanIoU   *number `json:"test_miou,omitempty"`

	// These score the data's test split, if it has one.
	TestSamples  int     `json:"test_samples,omitempty"`
	TestLoss     *number `json:"test_loss,omitempty"`
	TestAccuracy *number `json:"test_accuracy,omitempty"`
	test         hone.Metrics

	// Tasks and Losses have an entry for each output, which is empty if that had no target.
	Tasks       []hone.Task          `json:"tasks"`
	Losses      []hone.Loss          `json:"losses"`
	Requantized []quantizationRecord `json:"requantized_outputs,omitempty"`
}

// quantizationRecord is an output whose stored integers stand for other values than in the source.
type quantizationRecord struct {
	Name      string  `json:"name"`
	Scale     float32 `json:"scale"`
	ZeroPoint int     `json:"zero_point"`
}

// fitAndSave trains, saves the weights and the model, and prints the result. All else that can fail comes before the
// saving, beforeSaving too unless it is nil, as the model may replace its source.
func fitAndSave(
	ctx context.Context, progress *reporter, trainer *hone.Trainer, data dataset.Dataset, files outFiles,
	beforeSaving func(hone.History, *doneRecord) error,
) error {
	start := time.Now()
	history, err := trainer.Fit(ctx, data)
	progress.clear()
	if err != nil {
		return err
	}
	record, err := newDoneRecord(trainer, history, files.model)
	if err != nil {
		return err
	}
	if record.Improved != nil && !*record.Improved && !history.Absent.Unchecked() {
		progress.note("The model got no better on the validation data.")
	}
	if err := files.checkModel(trainer); err != nil {
		return err
	}
	if beforeSaving != nil {
		if err := beforeSaving(history, &record); err != nil {
			return err
		}
	}
	if err := cmp.Or(context.Cause(ctx), progress.err); err != nil {
		return err
	}
	if history.Unchanged && files.model != "" && exists(files.weights) {
		files.weights = "" // a finished run is run again, and has exported its weights already
	}
	if err := files.save(trainer); err != nil {
		return err
	}
	record.Seconds = time.Since(start).Seconds()
	record.Unchecked = isUnchecked(history, record.test)
	record.PeakMiB = mebibytes(machine.PeakMemory())
	progress.result(record, doneText(history, record.test, files.saved(), record.Seconds))
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func newDoneRecord(trainer *hone.Trainer, history hone.History, out string) (doneRecord, error) {
	firstOutput := trainer.Outputs()[0]
	record := doneRecord{
		Event:     "done",
		Out:       out,
		Samples:   history.Epochs[0].Train.Samples,
		Epochs:    len(history.Epochs),
		KeptEpoch: history.Kept,
		Labels:    firstOutput.Labels,
		Threshold: firstOutput.Threshold,
	}
	if history.Saved.Samples > 0 {
		record.BeforeLoss, record.BeforeAccuracy = jsonMetrics(history.Before)
		record.ValLoss, record.ValAccuracy = jsonMetrics(history.Saved)
		record.ValBinary = newBinaryRecord(history.Saved.Binary)
		record.BeforeMAP50, record.BeforeMAP = jsonMAP(history.Before)
		record.ValMAP50, record.ValMAP = jsonMAP(history.Saved)
		record.BeforeMeanIoU, record.ValMeanIoU = meanIoU(history.Before), meanIoU(history.Saved)
		record.Improved = new(history.Improved())
	}
	record.AbsentClasses = history.Absent.Classes
	if history.Absent.Estimated {
		record.AbsentLoss = new(number(history.Absent.Lost))
	}
	for _, objective := range history.Objectives {
		record.Tasks = append(record.Tasks, objective.Task)
		record.Losses = append(record.Losses, objective.Loss)
		if objective.Task == hone.ObjectDetection {
			record.Labels = trainer.ObjectClasses()
		}
	}
	source := trainer.Outputs()
	saved, err := trainer.SavedOutputs()
	for i, output := range saved {
		if output.Scale != source[i].Scale || output.ZeroPoint != source[i].ZeroPoint {
			changed := quantizationRecord{Name: output.Name, Scale: output.Scale, ZeroPoint: output.ZeroPoint}
			record.Requantized = append(record.Requantized, changed)
		}
	}
	return record, err
}

func isUnchecked(history hone.History, test hone.Metrics) bool {
	return history.Saved.Samples == 0 && test.Samples == 0
}

func doneText(history hone.History, test hone.Metrics, saved string, seconds float64) string {
	weights := fmt.Sprint("of epoch ", history.Kept)
	switch {
	case history.Reverted:
		weights = "that it had before"
	case history.Kept == 0:
		weights = "from before epoch 1, which no epoch beat"
	}
	text := fmt.Sprintf("saved %s after %.1f s, with the weights %s", saved, seconds, weights)
	if history.Saved.Samples > 0 {
		text += fmt.Sprintf("\nbefore: %s\nafter:  %s  (%d samples)",
			metricsText("val_", history.Before), metricsText("val_", history.Saved), history.Saved.Samples)
		text += binaryText(history.Saved.Binary) + detectionText(history.Saved.Detection)
	}
	if test.Samples > 0 {
		text += fmt.Sprintf("\ntest:   %s  (%d samples)", metricsText("test_", test), test.Samples)
		text += binaryText(test.Binary) + detectionText(test.Detection)
	}
	if isUnchecked(history, test) {
		text += "\nThe result is unchecked, as no samples were held out. Test it on other data with hone eval."
	}
	if history.Absent.Unchecked() {
		text += "\n" + absentText(history.Absent)
	}
	return text
}

// absentText says what is known of the classes that no score speaks for.
func absentText(absent hone.Absent) string {
	text := fmt.Sprintf("No score covers the classes that the data lacks (%d). ", absent.Classes)
	if !absent.Estimated {
		return text + "They may have lost much: check with hone eval, on samples of them."
	}
	return text + fmt.Sprintf("By a rough estimate, they lost %.2f of accuracy.", absent.Lost)
}
