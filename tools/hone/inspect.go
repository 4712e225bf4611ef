package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

type tensorRecord struct {
	Name      string  `json:"name"`
	Type      string  `json:"type"`
	Shape     []int   `json:"shape"`
	Trains    *bool   `json:"trains,omitempty"`
	Scale     float32 `json:"scale,omitempty"`
	ZeroPoint int     `json:"zero_point,omitempty"`
}

type inspection struct {
	Inputs  []tensorRecord `json:"inputs"`
	Outputs []tensorRecord `json:"outputs"`
	Ops     map[string]int `json:"ops"`
	Weights []tensorRecord `json:"weights,omitempty"`
	// Constants are the tensors of real numbers that are not weights.
	Constants  []tensorRecord `json:"constants,omitempty"`
	Signatures []string       `json:"signatures,omitempty"`
	Labels     []string       `json:"labels,omitempty"`
	Threshold  float64        `json:"threshold,omitempty"`
	PeakMiB    float64        `json:"peak_rss_mib,omitempty"`
	// Problem says why the model cannot train.
	Problem string `json:"cannot_train,omitempty"`
}

func inspectCommand(out *output) *cobra.Command {
	var config hone.Config
	command := &cobra.Command{
		Use:     "inspect MODEL",
		Short:   "Show a model's inputs, outputs and ops, what can train, and the memory that takes",
		Example: "  hone inspect vww.tflite --batch-size 32 --train last:2",
		Args:    oneModel,
		RunE:    work(func(_ context.Context, args []string) error { return inspect(out, args[0], config) }),
	}
	stepFlags(command, &config)
	return command
}

func inspect(out *output, path string, config hone.Config) error {
	model, err := hone.Open(path)
	if err != nil {
		return err
	}
	summary := model.Summary()
	found := inspection{Inputs: tensorRecords(summary.Inputs), Outputs: tensorRecords(summary.Outputs), Ops: summary.Ops, Signatures: summary.Signatures}
	var verdict string
	err = withModel(model, config, func(trainer *hone.Trainer) error {
		trained, first := 0, trainer.Outputs()[0]
		found.Labels, found.Threshold = first.Labels, first.Threshold
		if config.Signature != "" || config.Outputs != nil {
			found.Inputs, found.Outputs = chosenRecords(trainer.Inputs()), chosenRecords(trainer.Outputs())
		}
		found.Weights, found.Constants = weightRecords(trainer.Weights()), weightRecords(trainer.Constants())
		for _, weight := range trainer.Weights() {
			if weight.Trains {
				trained += ir.Shape(weight.Shape).Size()
			}
		}
		usage, err := trainer.Usage()
		found.PeakMiB = mebibytes(usage.Peak)
		verdict = fmt.Sprintf("%d values train. At batch size %d on %d threads, that takes about %.0f MiB.",
			trained, trainer.Config().BatchSize, trainer.Config().Threads, found.PeakMiB)
		return err
	})
	if errors.Is(err, hone.ErrConfig) {
		return err
	}
	if err != nil {
		found.Problem, verdict = err.Error(), "It cannot train: "+err.Error()
	}
	out.result(found, found.text()+verdict)
	return nil
}

func tensorRecords(tensors []tflite.TensorInfo) []tensorRecord {
	records := make([]tensorRecord, len(tensors))
	for i, tensor := range tensors {
		records[i] = tensorRecord{Name: tensor.Name, Type: tensor.Type, Shape: tensor.Signature, Scale: tensor.Scale, ZeroPoint: tensor.ZeroPoint}
	}
	return records
}

func chosenRecords(tensors []hone.Tensor) (records []tensorRecord) {
	for _, t := range tensors {
		records = append(records, tensorRecord{t.Name, t.Type, t.Shape, nil, t.Scale, t.ZeroPoint})
	}
	return records
}

func weightRecords(weights []hone.Weight) (records []tensorRecord) {
	for _, w := range weights {
		records = append(records, tensorRecord{Name: w.Name, Type: w.Type, Shape: w.Shape, Trains: new(w.Trains)})
	}
	return records
}

func (found inspection) text() string {
	var ops []string
	for _, name := range slices.Sorted(maps.Keys(found.Ops)) {
		ops = append(ops, fmt.Sprintf("  %s\t%d", name, found.Ops[name]))
	}
	var text strings.Builder
	section := func(title string, rows []string) {
		if len(rows) > 0 {
			text.WriteString(title + "\n" + table(rows) + "\n")
		}
	}
	section("Inputs", tensorRows(found.Inputs))
	section("Outputs", tensorRows(found.Outputs))
	if len(found.Signatures) > 1 {
		section("Signatures", []string{"  " + strings.Join(found.Signatures, ", ")})
	}
	if labels := found.Labels; labels != nil {
		const shown = 20
		line := "  " + strings.Join(labels[:min(len(labels), shown)], ", ")
		if len(labels) > shown {
			line += fmt.Sprintf(", and %d more, which --json lists", len(labels)-shown)
		}
		section("Labels", []string{line})
	}
	if found.Threshold > 0 {
		section("Threshold for anomalies", []string{fmt.Sprintf("  %.5g", found.Threshold)})
	}
	section("Ops", ops)
	section("Weights", tensorRows(found.Weights))
	section("Other constants, which train only under --train match:", tensorRows(found.Constants))
	return text.String()
}

func tensorRows(tensors []tensorRecord) []string {
	rows := make([]string, len(tensors))
	for i, tensor := range tensors {
		rows[i] = fmt.Sprintf("  %s\t%v\t", tensor.Type, ir.Shape(tensor.Shape))
		if tensor.Trains != nil {
			rows[i] += map[bool]string{true: "trains\t", false: "frozen\t"}[*tensor.Trains]
		}
		if rows[i] += tensor.Name; tensor.Scale != 0 {
			rows[i] += fmt.Sprintf(" (scale %.6g, zero point %d)", tensor.Scale, tensor.ZeroPoint)
		}
	}
	return rows
}
