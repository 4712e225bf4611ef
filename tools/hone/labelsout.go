package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
	"github.com/hone/hone/internal/detector"
	"github.com/hone/hone/ir"
)

// labelFiles keeps an application's list of classes in step with the model.
type labelFiles struct {
	// given and out are the paths of --labels and --labels-out.
	given, out string
	// old is the path of the list that goes with the model as it was opened, and oldNames has the classes
	// that it stands for.
	old      string
	oldNames []string
	// background is the line that a detector's old list has before those, if any.
	background []string
}

// findOld notes the list that the user gave, or else one that lies beside a model and has as many classes as the
// output. It must come before the head changes.
func (f *labelFiles) findOld(trainer *hone.Trainer, modelIn, modelOut string) {
	for _, path := range []string{f.given, dataset.LabelsBeside(modelIn), dataset.LabelsBeside(modelOut)} {
		names, err := dataset.ReadLabels(path)
		if err != nil {
			continue
		}
		background, names := cutBackground(trainer, names)
		if path == f.given || background != nil || len(names) == classCount(trainer) {
			f.old, f.oldNames, f.background = path, names, background
			break
		}
	}
	if carried := trainer.Outputs()[0].Labels; f.given == "" && carried != nil {
		f.oldNames = carried // which the list may spell otherwise
	}
}

// cutBackground takes the line for the background off a detector's list. The list's length may not show one, since
// fixed classes have already changed the head.
func cutBackground(trainer *hone.Trainer, names []string) (background, rest []string) {
	if boxDetector(trainer) == nil || slices.Contains(trainer.Outputs()[0].Labels, names[0]) {
		return nil, names
	}
	return detector.CutBackground(names, len(names)-1)
}

// boxDetector returns nil unless the model is a detector whose labels leave out the background. FOMO's include it.
func boxDetector(trainer *hone.Trainer) *hone.DetectorInfo {
	if trainer.Outputs()[0].Classes > 0 {
		return nil
	}
	return trainer.Detector()
}

func classCount(trainer *hone.Trainer) int {
	if d := boxDetector(trainer); d != nil {
		return d.Classes
	}
	output := trainer.Outputs()[0]
	return cmp.Or(output.Classes, ir.Shape(output.Shape).Last())
}

// names returns those of the model's classes: its labels, or else those of a list that still fits, or else nil.
func (f *labelFiles) names(trainer *hone.Trainer) []string {
	for _, output := range trainer.Outputs() {
		if output.Labels != nil {
			return output.Labels
		}
	}
	if len(f.oldNames) == classCount(trainer) && trainer.Config().Head != hone.ReplaceHead {
		return f.oldNames
	}
	return nil
}

// save writes the list if one was asked for, and tells the user if the old one would now mislead an application.
func (f *labelFiles) save(trainer *hone.Trainer) error {
	names := f.names(trainer)
	note := trainer.Config().Note
	if f.old != "" && !slices.Equal(names, f.oldNames) && !atomicfile.Overwrites(f.out, f.old) {
		cure := "write the new list with --labels-out, which hone export also takes"
		if f.out != "" {
			cure = "use " + f.out + " in its place"
		}
		note(fmt.Sprintf("%s no longer fits the model, whose classes have changed: %s", f.old, cure))
	}
	if f.out == "" {
		return nil
	}
	if names == nil {
		note("the model has no names of classes, so " + f.out + " only numbers its outputs")
		for class := range classCount(trainer) {
			names = append(names, strconv.Itoa(class))
		}
	}
	return dataset.WriteLabels(f.out, slices.Concat(f.background, names), f.old)
}
