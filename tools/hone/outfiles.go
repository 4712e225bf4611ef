package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/tflite/nnpackage"
)

// outFiles holds the paths of the files that a command writes. Any may be empty.
type outFiles struct {
	model, weights, report string
	labels                 labelFiles
}

func (f *outFiles) flags(command *cobra.Command) {
	flags := command.Flags()
	pathFlag(flags, &f.model, "out",
		"`FILE` to write the model to: .tflite, .circle, .h or .cc for a C array, or a folder/ for an nnpackage")
	pathFlag(flags, &f.weights, "weights-out", "write the weights that train to an .npz `FILE`")
	pathFlag(flags, &f.labels.out, "labels-out", "write the model's classes to a text `FILE`, in the form of --labels")
	needed := []string{"out", "weights-out"}
	if command.Name() == "export" {
		needed = append(needed, "labels-out")
	}
	command.MarkFlagsOneRequired(needed...)
}

// check finds out, before the work, whether the files can be written. Only the model may replace the model that was
// read, and likewise the weights and the labels. Nothing may replace the data or a checkpoint.
func (f *outFiles) check(trainer *hone.Trainer, modelIn, weightsIn string, dataFiles []string) error {
	if err := checkNoOverwrite([]string{f.model, f.weights, f.report}, dataFiles...); err != nil {
		return err
	}
	if err := checkNoOverwrite([]string{f.weights, f.report}, modelIn); err != nil {
		return err
	}
	if err := f.checkLabels(trainer, append([]string{modelIn, weightsIn}, dataFiles...)); err != nil {
		return err
	}
	f.labels.findOld(trainer, modelIn, f.model)
	if err := checkNoOverwrite([]string{f.model, f.report}, weightsIn); err != nil {
		return err
	}
	for _, path := range []string{f.model, f.weights, f.report, f.labels.out} {
		if isCheckpoint(path, trainer.Config().Checkpoint) {
			return fmt.Errorf("writing %s would overwrite a file of the checkpoints", path)
		}
	}
	for _, path := range []string{f.weights, f.report, f.labels.out} {
		if path == "" {
			continue
		}
		if err := atomicfile.Check(path); err != nil {
			return err
		}
	}
	return f.checkModel(trainer)
}

// checkLabels is the part of check for --labels-out. read has the paths of all that the command reads.
func (f *outFiles) checkLabels(trainer *hone.Trainer, read []string) error {
	if f.labels.out == "" {
		return nil
	}
	if task := trainer.Config().Task; task == hone.Regress || task == hone.Anomaly {
		return fmt.Errorf("%w: --labels-out is for classes, and the task %s has none", hone.ErrConfig, task)
	}
	if given := slices.Index(read, f.labels.given); given >= 0 {
		read = slices.Delete(read, given, given+1)
	}
	return checkNoOverwrite([]string{f.labels.out}, append(read, f.model, f.weights, f.report)...)
}

func (f *outFiles) checkModel(trainer *hone.Trainer) error {
	if f.model == "" {
		return nil
	}
	return trainer.CheckSave(f.model, hone.AutoFormat)
}

// save writes the weights, the labels and the model. The model goes last, so that no failure follows once it has
// replaced its source.
func (f *outFiles) save(trainer *hone.Trainer) error {
	if f.weights != "" {
		if err := trainer.ExportWeights(f.weights); err != nil {
			return err
		}
	}
	if err := f.labels.save(trainer); err != nil {
		return err
	}
	if f.model == "" {
		return nil
	}
	return trainer.Save(f.model)
}

// saved names the files that save writes, for a message.
func (f *outFiles) saved() string {
	paths := []string{f.model, f.weights, f.labels.out}
	return strings.Join(slices.DeleteFunc(paths, func(path string) bool { return path == "" }), " and ")
}

// checkNoOverwrite makes sure that no written file would replace another, or one of the files or folders that are read.
func checkNoOverwrite(written []string, read ...string) error {
	for i, path := range written {
		for _, other := range slices.Concat(written[:i], read) {
			if atomicfile.Overwrites(path, other) || replacesPartOf(path, other) {
				return fmt.Errorf("writing %s would overwrite %s, which this command needs", path, other)
			}
		}
	}
	return nil
}

// replacesPartOf reports whether a path names an existing file that belongs to a folder: any of an nnpackage's, or an
// image, a recording or a table among data. What an earlier run has written to a folder of data may be written again.
func replacesPartOf(path, folder string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || !atomicfile.Inside(path, folder) {
		return false
	}
	if _, err := nnpackage.Open(folder); err == nil {
		return true
	}
	data, err := dataset.Open(path)
	if err != nil {
		return false
	}
	defer data.Close()
	if table, isTable := data.(dataset.Table); isTable {
		mayListClasses := len(table.Header().Columns) == 1 && strings.EqualFold(filepath.Ext(path), ".txt")
		return !mayListClasses
	}
	media, isMedia := data.(dataset.Media)
	return isMedia && media.Kind() != dataset.Raw
}

// isCheckpoint reports whether a path has a name that a directory of checkpoints keeps for its own files.
func isCheckpoint(path, dir string) bool {
	name := filepath.Base(path)
	generation, _ := filepath.Match("checkpoint-[0-9]*.npz", name) // the pattern is well formed
	return atomicfile.Inside(path, dir) && (generation || name == "checkpoint.lock")
}
