package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

type evalRecord struct {
	// Event tells the demo's two evaluations apart.
	Event    string  `json:"event,omitempty"`
	Samples  int     `json:"samples"`
	Loss     *number `json:"loss"`
	Accuracy *number `json:"accuracy,omitempty"`
	*binaryRecord
	*detectionRecord
	*segmentationRecord
}

func evalCommand(out *output) *cobra.Command {
	j := job{config: hone.Config{Note: out.note}}
	command := &cobra.Command{
		Use:     "eval MODEL --data PATH",
		Short:   "Print a model's loss and accuracy on some data",
		Example: "  hone eval kws-tuned.tflite --data test.npz",
		Args:    oneModel,
		RunE: work(func(ctx context.Context, args []string) error {
			return j.withTrainer(args[0], func(trainer *hone.Trainer) error {
				return j.withSamples(ctx, trainer, func(data dataset.Dataset) error {
					return evaluate(ctx, out, trainer, data, "")
				})
			})
		}),
	}
	j.dataFlags(command, "data with targets")
	runFlags(command.Flags(), &j.config)
	trainableFlags(command.Flags(), &j.config)
	lossFlag(command, &j.config)
	minScoreFlag(command, &j.config)
	j.refuseTrainingFlags(command)
	return command
}

// evaluate prints the loss and accuracy on some data, headed by the event if there is one.
func evaluate(ctx context.Context, out *output, trainer *hone.Trainer, data dataset.Dataset, event string) error {
	metrics, err := trainer.Evaluate(ctx, data)
	if err != nil {
		return err
	}
	record := evalRecord{Event: event, Samples: metrics.Samples, binaryRecord: newBinaryRecord(metrics.Binary)}
	record.Loss, record.Accuracy = jsonMetrics(metrics)
	text := fmt.Sprintf("%d samples  %s", metrics.Samples, metricsText("", metrics)) + binaryText(metrics.Binary)
	record.detectionRecord = newDetectionRecord(metrics.Detection)
	text += detectionText(metrics.Detection)
	record.segmentationRecord = newSegmentationRecord(metrics.Segmentation, trainer.MaskClasses())
	text += segmentationText(metrics.Segmentation, trainer.MaskClasses())
	if event != "" {
		text = event + ": " + text
	}
	out.result(record, text)
	return nil
}
