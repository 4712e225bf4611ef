package main

import (
	"bufio"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
)

// predictJob is one run of the predict command.
type predictJob struct {
	job
	model string
	// out and annotate are the paths of those flags.
	out, annotate string
}

func predictCommand(out *output) *cobra.Command {
	j := &predictJob{job: job{config: hone.Config{Note: out.note}}}
	command := &cobra.Command{
		Use:   "predict MODEL --data PATH [--out Y.npz | --out DIR]",
		Short: "Print or save a model's outputs for some data",
		Example: `  hone predict mine.tflite --data photo.jpg
  hone predict kws-tuned.tflite --data test.npz --out scores.npz
  hone predict cells.tflite --data slides/ --min-score 0.5 --out drawn/
  hone predict pets.tflite --data photos/ --out masks/ --annotate drawn/`,
		Args: oneModel,
		RunE: work(func(ctx context.Context, args []string) error {
			j.model = args[0]
			return j.withTrainer(j.model, func(trainer *hone.Trainer) error { return j.run(ctx, out, trainer) })
		}),
	}
	j.dataFlags(command, "inputs")
	pathFlag(command.Flags(), &j.out, "out",
		"`PATH` of an .npz file for the arrays y0, y1, ..., or of a folder for a detector's photos or a segmenter's masks")
	pathFlag(command.Flags(), &j.annotate, "annotate", "`DIR` to write the photos to, with the model's answers drawn in")
	runFlags(command.Flags(), &j.config)
	trainableFlags(command.Flags(), &j.config)
	minScoreFlag(command, &j.config)
	j.refuseTrainingFlags(command)
	flagsNeed(command, []string{"positive"}, "weights-in", "classes")
	return command
}

// run gives the answers of the model, in the form that suits its task and the flags.
func (j *predictJob) run(ctx context.Context, out *output, trainer *hone.Trainer) error {
	savesArrays := strings.EqualFold(filepath.Ext(j.out), ".npz")
	j.findsObjects = detects(trainer) && !savesArrays
	answer := j.segment
	switch {
	case j.findsObjects:
		answer = j.detect
	case trainer.MaskClasses() == nil || savesArrays:
		if err := j.checkArrays(); err != nil {
			return err
		}
		answer = func(ctx context.Context, out *output, trainer *hone.Trainer, data dataset.Dataset) error {
			return predict(ctx, out, trainer, data, j.out)
		}
	}
	return j.withSamples(ctx, trainer, func(data dataset.Dataset) error { return answer(ctx, out, trainer, data) })
}

// checkArrays finds out, before the work, whether the flags suit a model whose outputs are given as they are.
func (j *predictJob) checkArrays() error {
	if j.annotate != "" {
		return fmt.Errorf("%w: --annotate is for detectors and segmenters, with no --out Y.npz. "+
			"If the model is a segmenter, pass --task segment", hone.ErrConfig)
	}
	if j.out == "" {
		return nil
	}
	if err := checkNoOverwrite([]string{j.out}, append(j.dataFiles(), j.model, j.weightsIn)...); err != nil {
		return err
	}
	return atomicfile.Check(j.out)
}

// predict saves the model's outputs for some data to path, or prints them if path is empty.
func predict(ctx context.Context, out *output, trainer *hone.Trainer, data dataset.Dataset, path string) error {
	outputs, err := trainer.OutputsFor(data)
	if err != nil {
		return err
	}
	p := prediction{trainer: trainer, data: data, outputs: outputs}
	if path == "" {
		return p.print(ctx, out)
	}
	if err := p.save(ctx, path); err != nil {
		return err
	}
	record := map[string]any{"samples": data.Len(), "out": path}
	out.result(record, fmt.Sprintf("saved the outputs of %d samples to %s", data.Len(), path))
	return nil
}

// prediction is a pass of a model over some data.
type prediction struct {
	trainer *hone.Trainer
	data    dataset.Dataset
	outputs []hone.Tensor
}

// detectsAnomalies reports whether an output has a threshold on its reconstruction error.
func (p prediction) detectsAnomalies() bool {
	return slices.ContainsFunc(p.outputs, func(t hone.Tensor) bool { return t.Threshold > 0 })
}

// each visits the samples in order. The verdict is zero unless the model detects anomalies.
func (p prediction) each(ctx context.Context, visit func(int, [][]float32, hone.Verdict) error) error {
	if p.detectsAnomalies() {
		return p.trainer.Detect(ctx, p.data, visit)
	}
	return p.trainer.PredictEach(ctx, p.data, func(sample int, outputs [][]float32) error {
		return visit(sample, outputs, hone.Verdict{})
	})
}

func outputName(index int) string { return fmt.Sprint("y", index) }

func sampleName(data dataset.Dataset, sample int) string {
	if named, ok := data.(dataset.Named); ok {
		return named.Name(sample)
	}
	return fmt.Sprint(sample)
}

// print writes a line for each sample.
func (p prediction) print(ctx context.Context, out *output) error {
	buffered := bufio.NewWriter(out.stdout)
	lines := &output{stdout: buffered, json: out.json}
	err := p.each(ctx, func(sample int, outputs [][]float32, verdict hone.Verdict) error {
		if out.json {
			lines.result(p.record(sample, outputs, verdict), "")
		} else {
			lines.result(nil, p.text(sample, outputs, verdict))
		}
		return lines.err
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// record describes a sample in JSON: all values of its outputs, and any verdict or label.
func (p prediction) record(sample int, outputs [][]float32, verdict hone.Verdict) map[string]any {
	record := map[string]any{"sample": sample}
	if named, ok := p.data.(dataset.Named); ok {
		record["name"] = named.Name(sample)
	}
	for i, values := range outputs {
		record[outputName(i)] = values
		tensor := p.outputs[i]
		switch {
		case tensor.Threshold > 0:
			record["error"] = number(verdict.Error)
			record["anomalous"] = verdict.Anomalous
		case i == 0 && tensor.Labels != nil && scoresClasses(tensor, values):
			record["label"], _ = topClass(tensor, values)
			if tensor.MultiLabel {
				record["labels"] = labelsThatApply(tensor, values)
			}
		}
	}
	return record
}

// text describes a sample on one line: an autoencoder's verdict, a classifier's classes, or else all values.
func (p prediction) text(sample int, outputs [][]float32, verdict hone.Verdict) string {
	cells := []string{sampleName(p.data, sample) + ":"}
	for i, values := range outputs {
		tensor := p.outputs[i]
		switch {
		case tensor.Threshold > 0 && verdict.Anomalous:
			cells = append(cells, fmt.Sprintf("anomalous (error %.5g)", verdict.Error))
		case tensor.Threshold > 0:
			cells = append(cells, fmt.Sprintf("normal (error %.5g)", verdict.Error))
		case scoresClasses(tensor, values):
			cells = append(cells, classesText(tensor, values))
		default:
			cells = append(cells, fmt.Sprintf("%.6g", values))
		}
	}
	return strings.ReplaceAll(strings.Join(cells, " "), "\n", " ")
}

// fields describes the arrays that save writes.
func (p prediction) fields() (fields []dataset.Field) {
	for i, tensor := range p.outputs {
		shape := tensor.Shape
		if len(shape) > 0 && shape[0] == 1 {
			shape = shape[1:] // the samples take the batch axis's place
		}
		fields = append(fields, dataset.Field{Name: outputName(i), Shape: shape})
	}
	if p.detectsAnomalies() {
		fields = append(fields, dataset.Field{Name: "error"}, dataset.Field{Name: "anomalous"})
	}
	return fields
}

// save writes the outputs of all samples to an .npz file.
func (p prediction) save(ctx context.Context, path string) error {
	file, err := atomicfile.Create(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	writer, err := dataset.NewWriter(file, p.data.Len(), p.fields()...)
	if err != nil {
		return err
	}
	err = p.each(ctx, func(_ int, outputs [][]float32, verdict hone.Verdict) error {
		if p.detectsAnomalies() {
			outputs = appendVerdict(outputs, verdict)
		}
		for i, values := range outputs {
			if err := writer.Write(i, values); err != nil {
				return err
			}
		}
		return nil
	})
	closeErr := writer.Close()
	if err != nil {
		return err // and not closeErr, which would only add that samples are missing
	}
	if closeErr != nil {
		return closeErr
	}
	return file.Commit()
}

// appendVerdict returns a sample's outputs followed by its values of the arrays "error" and "anomalous".
func appendVerdict(outputs [][]float32, verdict hone.Verdict) [][]float32 {
	anomalous := float32(0)
	if verdict.Anomalous {
		anomalous = 1
	}
	return append(slices.Clip(outputs), []float32{float32(verdict.Error)}, []float32{anomalous})
}
