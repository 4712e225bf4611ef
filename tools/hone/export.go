package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
)

func exportCommand(out *output) *cobra.Command {
	j := job{config: hone.Config{Note: out.note}}
	var files outFiles
	command := &cobra.Command{
		Use:   "export MODEL --out FILE",
		Short: "Write a model or its weights without training: convert it, or give it weights or metadata",
		Example: `  hone export kws.tflite --out kws.circle
  hone export kws.tflite --out model.h --labels-out labels.txt
  hone export mobilenet.tflite --input-range -1:1 --labels names.txt --out described.tflite
  hone export kws.tflite --classes words.txt --weights-out start.npz
  hone export kws.tflite --classes words.txt --weights-in last.npz --out tuned.tflite`,
		Args: oneModel,
		RunE: work(func(_ context.Context, args []string) error {
			if j.changesHead() && j.classes == "" {
				return fmt.Errorf("%w: with no data, --head %s needs --classes", hone.ErrConfig, j.config.Head)
			}
			files.labels.given = j.labels
			return j.withTrainer(args[0], func(trainer *hone.Trainer) error {
				if err := files.check(trainer, args[0], j.weightsIn, j.dataFiles()); err != nil {
					return err
				}
				if j.weightsIn != "" {
					if err := trainer.ImportWeights(j.weightsIn); err != nil {
						return err
					}
				}
				if err := files.save(trainer); err != nil {
					return err
				}
				record := map[string]string{"out": files.model, "weights_out": files.weights}
				if files.labels.out != "" {
					record["labels_out"] = files.labels.out
				}
				out.result(record, "saved "+files.saved())
				return nil
			})
		}),
	}
	files.flags(command)
	j.classFlags(command)
	preprocessingFlags(command, &j.config)
	statisticsFlag(command.Flags(), &j.config)
	runFlags(command.Flags(), &j.config)
	trainableFlags(command.Flags(), &j.config)
	flagsNeed(command, []string{"train", "output", "input-shape", "signature"}, "weights-in", "weights-out")
	flagsNeed(command, []string{"seed"}, "weights-in", "weights-out", "classes")
	flagsNeed(command, []string{"positive"}, "classes", "weights-in", "weights-out")
	flagsNeed(command, []string{"batch-size"}, "weights-in")
	return command
}
