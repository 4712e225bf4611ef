package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
)

func exportCommand(out *output) *cobra.Command {
	j := job{config: hone.Config{Note: out.note}}
	var files results
	command := &cobra.Command{
		Use:   "export MODEL --out FILE",
		Short: "Write a model or its weights without training: convert it, or put a file of weights into it",
		Example: `  hone export kws.tflite --out kws.circle
  hone export kws.tflite --classes words.txt --weights-out start.npz
  hone export kws.tflite --classes words.txt --weights-in last.npz --out tuned.tflite`,
		Args: oneModel,
		RunE: work(func(_ context.Context, args []string) error {
			if head := j.config.Head; j.classes == "" && (head == hone.ReplaceHead || head == hone.ExtendHead) {
				return fmt.Errorf("%w: with no data, --head %s needs --classes", hone.ErrConfig, head)
			}
			return j.withTrainer(args[0], func(trainer *hone.Trainer) error {
				err := files.check(trainer, args[0], &j)
				if err == nil && j.weightsIn != "" {
					err = trainer.ImportWeights(j.weightsIn)
				}
				if err != nil {
					return err
				}
				saved, err := files.save(trainer)
				if err == nil {
					out.result(map[string]string{"out": files.model, "weights_out": files.weights}, "saved "+saved)
				}
				return err
			})
		}),
	}
	files.flags(command)
	j.classFlags(command)
	mediaFlags(command.Flags(), &j.config)
	runFlags(command.Flags(), &j.config)
	selectionFlags(command.Flags(), &j.config)
	return command
}
