package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
)

func predictCommand(out *output) *cobra.Command {
	var config hone.Config
	var dataPath, outPath string
	command := &cobra.Command{
		Use:     "predict MODEL --data PATH [--out Y.npz]",
		Short:   "Print or save a model's outputs for some data",
		Example: "  hone predict kws-tuned.tflite --data test.npz --out scores.npz",
		Args:    oneModel,
		RunE: work(func(ctx context.Context, args []string) error {
			return withData(dataPath, func(data dataset.Dataset) error {
				return withTrainer(args[0], config, func(trainer *hone.Trainer) error {
					tensors, err := trainer.OutputsFor(data)
					if err != nil {
						return err
					}
					if outPath == "" {
						return printPredictions(ctx, out, trainer, data, tensors)
					}
					if err := checkOutput(outPath, args[0], dataPath); err != nil {
						return err
					}
					return savePredictions(ctx, out, trainer, data, tensors, outPath)
				})
			})
		}),
	}
	requiredPath(command, &dataPath, "data", "inputs, an .npz or .npy `FILE`")
	pathFlag(command.Flags(), &outPath, "out", "`FILE` to write the arrays y0, y1, ... to, as .npz")
	runFlags(command.Flags(), &config)
	return command
}

func outputName(index int) string { return fmt.Sprint("y", index) }

// printPredictions gives a line to each sample: a classifier's best class and its score, or else all values.
func printPredictions(ctx context.Context, out *output, trainer *hone.Trainer, data dataset.Dataset, tensors []hone.Tensor) error {
	buffered := bufio.NewWriter(out.stdout)
	lines := &output{stdout: buffered, json: out.json}
	err := trainer.PredictEach(ctx, data, func(sample int, outputs [][]float32) error {
		record, cells := map[string]any{"sample": sample}, []string{fmt.Sprint(sample, ":")}
		for i, values := range outputs {
			switch score := slices.Max(values); {
			case out.json:
				record[outputName(i)] = values
			case tensors[i].Classes == len(values):
				cells = append(cells, fmt.Sprintf("class %d (%.4f)", slices.Index(values, score), score))
			default:
				cells = append(cells, fmt.Sprintf("%.6g", values))
			}
		}
		lines.result(record, strings.Join(cells, " "))
		return lines.err
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}

func savePredictions(ctx context.Context, out *output, trainer *hone.Trainer, data dataset.Dataset, tensors []hone.Tensor, path string) error {
	var fields []dataset.Field
	for i, tensor := range tensors {
		if len(tensor.Shape) > 0 && tensor.Shape[0] == 1 {
			tensor.Shape = tensor.Shape[1:] // the samples take its place
		}
		fields = append(fields, dataset.Field{Name: outputName(i), Shape: tensor.Shape})
	}
	file, err := atomicfile.Create(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	writer, err := dataset.NewWriter(file, data.Len(), fields...)
	if err != nil {
		return err
	}
	err = trainer.PredictEach(ctx, data, func(_ int, outputs [][]float32) (err error) {
		for i, values := range outputs {
			err = errors.Join(err, writer.Write(i, values))
		}
		return err
	})
	if closeErr := writer.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = file.Commit()
	}
	if err == nil {
		out.result(map[string]any{"samples": data.Len(), "out": path}, fmt.Sprintf("saved the outputs of %d samples to %s", data.Len(), path))
	}
	return err
}
