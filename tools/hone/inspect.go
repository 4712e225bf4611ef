package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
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
	Constants  []tensorRecord  `json:"constants,omitempty"`
	Signatures []string        `json:"signatures,omitempty"`
	Detector   *detectorRecord `json:"detector,omitempty"`
	Labels     []string        `json:"labels,omitempty"`
	Threshold  float64         `json:"threshold,omitempty"`
	// Mean to Frontend are the preprocessing of the first input.
	Mean        []number         `json:"mean,omitempty"`
	Std         []number         `json:"std,omitempty"`
	Columns     []string         `json:"columns,omitempty"`
	Resize      string           `json:"resize,omitempty"`
	LabelColumn string           `json:"label_column,omitempty"`
	Frontend    string           `json:"frontend,omitempty"`
	Partition   *partitionRecord `json:"partition,omitempty"`
	PeakMiB     float64          `json:"peak_rss_mib,omitempty"`
	// Problem says why the model cannot train.
	Problem string `json:"cannot_train,omitempty"`
}

type detectorRecord struct {
	Family        string `json:"family"`
	Classes       int    `json:"classes"`
	MaxDetections int    `json:"max_detections,omitempty"`
}

func (d detectorRecord) rows() []string {
	rows := []string{"  family\t" + d.Family, fmt.Sprint("  classes\t", d.Classes)}
	if d.MaxDetections > 0 {
		rows = append(rows, fmt.Sprint("  max detections\t", d.MaxDetections))
	}
	return rows
}

func inspectCommand(out *output) *cobra.Command {
	var config hone.Config
	command := &cobra.Command{
		Use:     "inspect MODEL",
		Short:   "Show a model's inputs, outputs and ops, what can train, on which backend and in how much memory",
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
	found := inspection{
		Inputs:     summaryRecords(summary.Inputs),
		Outputs:    summaryRecords(summary.Outputs),
		Ops:        summary.Ops,
		Signatures: summary.Signatures,
	}
	var conclusion string
	err = withModel(model, config, func(trainer *hone.Trainer) error {
		if config.Signature != "" || config.Outputs != nil {
			found.Inputs = tensorRecords(trainer.Inputs())
			found.Outputs = tensorRecords(trainer.Outputs())
		}
		if inputs := trainer.Inputs(); len(inputs) > 0 {
			stated := inputs[0].Preprocessing
			found.Mean, found.Std = numbers(stated.Mean), numbers(stated.Std)
			found.Columns = stated.Columns
			found.Resize = string(stated.Resize)
			found.LabelColumn, found.Frontend = stated.LabelColumn, stated.Frontend
		}
		found.Detector = (*detectorRecord)(trainer.Detector())
		firstOutput := trainer.Outputs()[0]
		found.Labels = firstOutput.Labels
		found.Threshold = firstOutput.Threshold
		found.Weights = weightRecords(trainer.Weights())
		found.Constants = weightRecords(trainer.Constants())
		partition, _ := trainer.Partition() // Usage has the same error
		found.Partition = partitionRecordOf(partition)
		usage, err := trainer.Usage()
		found.PeakMiB = mebibytes(usage.Peak)
		conclusion = fmt.Sprintf("%d values train. At batch size %d on %d threads, that takes about %.0f MiB.",
			trainableValues(trainer.Weights()), trainer.Config().BatchSize, trainer.Config().Threads, found.PeakMiB)
		return err
	})
	if errors.Is(err, hone.ErrConfig) {
		return err
	}
	if err != nil {
		found.Problem = withFlags(err)
		conclusion = "It cannot train: " + found.Problem
	}
	out.result(found, found.text()+conclusion)
	return nil
}

// numbers converts values by their shortest decimals, so that 0.1 stays so.
func numbers(values []float32) (list []number) {
	for _, value := range values {
		x, _ := strconv.ParseFloat(fmt.Sprint(value), 64) // it reads all that Sprint writes
		list = append(list, number(x))
	}
	return list
}

func trainableValues(weights []hone.Weight) int {
	count := 0
	for _, weight := range weights {
		if weight.Trains {
			count += ir.Shape(weight.Shape).Size()
		}
	}
	return count
}

// summaryRecords describes tensors as the file declares them, with any dynamic dimensions.
func summaryRecords(tensors []tflite.TensorInfo) []tensorRecord {
	records := make([]tensorRecord, len(tensors))
	for i, t := range tensors {
		records[i] = tensorRecord{
			Name: t.Name, Type: t.Type, Shape: t.Signature, Scale: t.Scale, ZeroPoint: t.ZeroPoint,
		}
	}
	return records
}

// tensorRecords describes tensors as a trainer has them.
func tensorRecords(tensors []hone.Tensor) (records []tensorRecord) {
	for _, t := range tensors {
		records = append(records, tensorRecord{
			Name: t.Name, Type: t.Type, Shape: t.Shape, Scale: t.Scale, ZeroPoint: t.ZeroPoint,
		})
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
	section("Preprocessing", found.preprocessingRows())
	section("Outputs", tensorRows(found.Outputs))
	if len(found.Signatures) > 1 {
		section("Signatures", []string{"  " + strings.Join(found.Signatures, ", ")})
	}
	if found.Detector != nil {
		section("Detector", found.Detector.rows())
	}
	if found.Labels != nil {
		section("Labels", []string{"  " + listSome(found.Labels)})
	}
	if found.Threshold > 0 {
		section("Threshold for anomalies", []string{fmt.Sprintf("  %.5g", found.Threshold)})
	}
	section("Ops", ops)
	section("Weights", tensorRows(found.Weights))
	section("Other constants, which train only under --train match:", tensorRows(found.Constants))
	section("Backends", found.Partition.rows())
	return text.String()
}

func (found inspection) preprocessingRows() (rows []string) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, "  "+name+"\t"+value)
		}
	}
	add("columns", listSome(found.Columns))
	add("label column", found.LabelColumn)
	add("front end", found.Frontend)
	add("resize", found.Resize)
	add("mean", listSome(found.Mean))
	add("std", listSome(found.Std))
	return rows
}

// listSome lists the first of some values, and counts the rest.
func listSome[T any](values []T) string {
	const shown = 20
	var texts []string
	for _, value := range values[:min(len(values), shown)] {
		texts = append(texts, fmt.Sprint(value))
	}
	if len(values) > shown {
		texts = append(texts, fmt.Sprintf("and %d more, which --json lists", len(values)-shown))
	}
	return strings.Join(texts, ", ")
}

func tensorRows(tensors []tensorRecord) []string {
	rows := make([]string, len(tensors))
	for i, tensor := range tensors {
		row := fmt.Sprintf("  %s\t%v\t", tensor.Type, ir.Shape(tensor.Shape))
		switch {
		case tensor.Trains == nil: // an input or an output
		case *tensor.Trains:
			row += "trains\t"
		default:
			row += "frozen\t"
		}
		row += tensor.Name
		if tensor.Scale != 0 {
			row += fmt.Sprintf(" (scale %.6g, zero point %d)", tensor.Scale, tensor.ZeroPoint)
		}
		rows[i] = row
	}
	return rows
}
