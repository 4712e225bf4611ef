package main

import (
	"bufio"
	"cmp"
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
	j := job{config: hone.Config{Note: out.note}}
	var outPath string
	command := &cobra.Command{
		Use:     "predict MODEL --data PATH [--out Y.npz]",
		Short:   "Print or save a model's outputs for some data",
		Example: "  hone predict mine.tflite --data photo.jpg\n  hone predict kws-tuned.tflite --data test.npz --out scores.npz",
		Args:    oneModel,
		RunE: work(func(ctx context.Context, args []string) error {
			if outPath != "" {
				if err := cmp.Or(checkApart([]string{outPath}, append(j.reads(), args[0], j.weightsIn)...), atomicfile.Check(outPath)); err != nil {
					return err
				}
			}
			return j.run(ctx, args[0], nil, func(trainer *hone.Trainer, data dataset.Dataset) (err error) {
				p := prediction{trainer: trainer, data: data}
				if p.tensors, err = trainer.OutputsFor(data); err != nil {
					return err
				}
				if outPath == "" {
					return p.print(ctx, out)
				}
				return p.save(ctx, out, outPath)
			})
		}),
	}
	j.dataFlags(command, "inputs")
	pathFlag(command.Flags(), &outPath, "out", "`FILE` to write the arrays y0, y1, ... to, as .npz")
	runFlags(command.Flags(), &j.config)
	selectionFlags(command.Flags(), &j.config)
	return command
}

type prediction struct {
	trainer *hone.Trainer
	data    dataset.Dataset
	tensors []hone.Tensor
}

// detects reports whether the model judges anomalies.
func (p prediction) detects() bool {
	return slices.ContainsFunc(p.tensors, func(t hone.Tensor) bool { return t.Threshold > 0 })
}

func (p prediction) each(ctx context.Context, visit func(int, [][]float32, hone.Verdict) error) error {
	if p.detects() {
		return p.trainer.Detect(ctx, p.data, visit)
	}
	return p.trainer.PredictEach(ctx, p.data, func(sample int, outputs [][]float32) error { return visit(sample, outputs, hone.Verdict{}) })
}

func outputName(index int) string { return fmt.Sprint("y", index) }

func sampleName(data dataset.Dataset, sample int) string {
	if named, ok := data.(dataset.Named); ok {
		return named.Name(sample)
	}
	return fmt.Sprint(sample)
}

func className(labels []string, class int) string {
	if labels == nil {
		return fmt.Sprint("class ", class)
	}
	return labels[class]
}

// print gives a line to each sample: an autoencoder's verdict, a classifier's best class and its score, or else all values.
func (p prediction) print(ctx context.Context, out *output) error {
	buffered := bufio.NewWriter(out.stdout)
	lines := &output{stdout: buffered, json: out.json}
	_, named := p.data.(dataset.Named)
	err := p.each(ctx, func(sample int, outputs [][]float32, verdict hone.Verdict) error {
		name := sampleName(p.data, sample)
		record, cells := map[string]any{"sample": sample}, []string{name + ":"}
		if named {
			record["name"] = name
		}
		for i, values := range outputs {
			record[outputName(i)] = values
			switch tensor, score := p.tensors[i], slices.Max(values); {
			case tensor.Threshold > 0:
				record["error"], record["anomalous"] = number(verdict.Error), verdict.Anomalous
				cells = append(cells, fmt.Sprintf("%s (error %.5g)", map[bool]string{true: "anomalous", false: "normal"}[verdict.Anomalous], verdict.Error))
			case tensor.Classes == len(values) || len(tensor.Labels) == len(values):
				class := max(slices.Index(values, score), 0)
				label := className(tensor.Labels, class)
				if len(values) == 1 && score <= 0.5 {
					label = "not " + label
				}
				if cells = append(cells, fmt.Sprintf("%s (%.4f)", label, score)); i == 0 && tensor.Labels != nil {
					record["label"] = label
				}
			case !out.json:
				cells = append(cells, fmt.Sprintf("%.6g", values))
			}
		}
		lines.result(record, strings.ReplaceAll(strings.Join(cells, " "), "\n", " "))
		return lines.err
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}

func (p prediction) fields() (fields []dataset.Field) {
	for i, tensor := range p.tensors {
		if len(tensor.Shape) > 0 && tensor.Shape[0] == 1 {
			tensor.Shape = tensor.Shape[1:] // the samples take its place
		}
		fields = append(fields, dataset.Field{Name: outputName(i), Shape: tensor.Shape})
	}
	if p.detects() {
		fields = append(fields, dataset.Field{Name: "error"}, dataset.Field{Name: "anomalous"})
	}
	return fields
}

func (p prediction) save(ctx context.Context, out *output, path string) error {
	file, err := atomicfile.Create(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	writer, err := dataset.NewWriter(file, p.data.Len(), p.fields()...)
	if err != nil {
		return err
	}
	err = p.each(ctx, func(_ int, outputs [][]float32, verdict hone.Verdict) (err error) {
		if p.detects() {
			outputs = append(slices.Clip(outputs), []float32{float32(verdict.Error)}, []float32{map[bool]float32{true: 1}[verdict.Anomalous]})
		}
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
		out.result(map[string]any{"samples": p.data.Len(), "out": path}, fmt.Sprintf("saved the outputs of %d samples to %s", p.data.Len(), path))
	}
	return err
}
