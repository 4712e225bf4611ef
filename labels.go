package hone

import (
	"fmt"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/metadata"
)

// hasInfo reports whether the metadata, which describes the first entry point, fits what the trainer uses.
func (t *Trainer) hasInfo() bool {
	return t.config.Signature == "" || len(t.model.Summary().Signatures) == 1
}

// readInfo takes the model's metadata, and Config.Labels.
func (t *Trainer) readInfo() error {
	v := t.base
	t.info = metadata.Info{Inputs: make([]metadata.Input, len(v.In)), Outputs: make([]metadata.Output, len(v.Out))}
	if t.hasInfo() {
		found, err := metadata.Read(t.model.data)
		if err != nil {
			t.config.note("the model's metadata is not used: %v", err)
		}
		if copy(t.info.Inputs, found.Inputs); t.config.Outputs == nil {
			copy(t.info.Outputs, found.Outputs)
		}
	}
	if c := t.config; len(v.In) == 1 && (c.InputRange != [2]float32{} || c.Mean != nil) {
		t.info.Inputs[0], _, _ = t.pixelScaling(t.info.Inputs[0]) // which fails only without them
		t.described = true
	}
	labels := t.config.Labels
	if labels == nil || t.keeper.hasTuned() { // they are those of the model before
		return nil
	}
	for output := range v.Out {
		if v.Out[output].Err == nil && v.classes(output) == len(labels) {
			t.setLabels(output, labels)
			return nil
		}
	}
	return fmt.Errorf("there are %d labels, but the model's output has shape %v", len(labels), v.Shape(v.Outputs[0]))
}

func (t *Trainer) setLabels(output int, labels []string) {
	if info := &t.info.Outputs[output]; !slices.Equal(info.Labels, labels) {
		info.Labels, info.Calibrated, t.described = slices.Clone(labels), false, true
	}
}

// describe adds the metadata to a trained model's file.
func (t *Trainer) describe(data []byte) ([]byte, error) {
	info := metadata.Info{Inputs: t.info.Inputs}
	stale := false
	for i := 0; t.config.Outputs == nil && i < len(t.info.Outputs); i++ {
		info.Outputs = append(info.Outputs, t.info.Outputs[i])
		stale, info.Outputs[i].Calibrated = stale || info.Outputs[i].Calibrated, false
	}
	if !t.hasInfo() || !t.described && !stale {
		return data, nil
	}
	data, err := metadata.Write(data, info)
	if err != nil {
		return nil, fmt.Errorf("the model's metadata: %w", err)
	}
	return data, nil
}

// classes describes an output as a head. Labels that do not fit it are no labels.
func (t *Trainer) classes(v *view, output int) recipe.Classes {
	if v.Outputs[output] == ir.None {
		return recipe.Classes{}
	}
	classes := recipe.Classes{Count: v.classes(output)}
	if labels := t.info.Outputs[output].Labels; len(labels) == classes.Count {
		classes.Labels = labels
	}
	return classes
}

// renumber maps the classes of a target's field to the model's by their names, if they have any.
func (t *Trainer) renumber(f *feed, output int, names []string) (err error) {
	target, classes := &f.targets[output], t.classes(f.view, output)
	if target.numbered && t.info.Outputs[output].Threshold > 0 {
		return errLabelledAnomalies
	}
	if _, stored := f.data.(dataset.Dataset); stored && names == nil && target.numbered { // Step's numbers are always places
		if target.renumber = classes.ByNumeral(); target.renumber != nil {
			target.byName = true
			return nil
		}
	}
	if names == nil && len(f.targets) == 1 && (target.numbered || f.view.binary(output)) {
		names = t.config.Classes
	}
	switch {
	case names == nil:
	case classes.Count == 1:
		target.renumber = make([]int, len(names))
		positive, err := t.positive(classes, names)
		if positive >= 0 {
			target.renumber[positive] = 1
		}
		return err
	default:
		target.renumber = classes.Find(names)
		if unknown := slices.Index(target.renumber, -1); unknown >= 0 {
			return classes.Lacks(names[unknown])
		}
	}
	return nil
}

// positive returns which of the names a single output stands for. Data to be scored may lack it, which gives -1.
func (t *Trainer) positive(classes recipe.Classes, names []string) (int, error) {
	if t.config.Positive != "" {
		classes.Labels = []string{t.config.Positive}
	}
	if classes.Labels == nil {
		return -1, fmt.Errorf("the model has one output: say which of the classes %.200s it stands for, with --positive", fmt.Sprintf("%q", names))
	}
	return slices.Index(classes.Find(names), 0), nil
}
