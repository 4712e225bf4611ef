package feed

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/imagelayout"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/metadata"
)

// recoding makes a sample of an array or a table into a model's input, in place.
type recoding struct {
	// swaps, done in order, put a table's columns in the model's order.
	swaps [][2]int
	// scaling has the mean and the std, if there are any. Each of them serves for run values in a row, in turn.
	scaling metadata.Input
	run     int
}

func (r *recoding) apply(values []float32) {
	for _, swap := range r.swaps {
		values[swap[0]], values[swap[1]] = values[swap[1]], values[swap[0]]
	}
	means, stds := r.scaling.Mean, r.scaling.Std
	for channel := 0; len(means) > 0 && len(values) > 0; channel++ {
		if channel == len(means) {
			channel = 0
		}
		mean, std := means[channel], stds[channel]
		for i, x := range values[:r.run] {
			values[i] = (x - mean) / std
		}
		values = values[r.run:]
	}
}

// scales reports whether a source's values get a mean and a std.
func (s Source) scales() bool { return s.recoding != nil && isScaled(s.recoding.scaling) }

// inputSource returns how a field of a data set becomes one of the model's inputs.
func (b *Binder) inputSource(data dataset.Dataset, index, input int) (Source, error) {
	fields := data.Fields()
	field, base := fields[index], b.Model.Base()
	source := sourceOf(fields, index, base.In[input])
	if field.Decoded || b.Preprocessing.Revision == FirstRevision {
		return source, nil
	}
	swaps, err := matchColumns(field, b.Model.Preprocessing(input).Columns)
	if err != nil {
		return source, err
	}
	scaling, note, err := b.scalingFor(field, input)
	if swaps != nil {
		source.recoding = &recoding{swaps: swaps}
	}
	if err != nil || note == "" {
		return source, err
	}
	ready, err := isScaledAlready(data, index, scaling)
	if ready {
		b.NoteOnce(fmt.Sprintf("pixels: %s is taken as scaled to %s already", describe(field), rangesText(scaling)))
	}
	if ready || err != nil {
		return source, err
	}
	shape := ir.Shape(field.Shape)
	if fills(shape, base.InputShape(input)) {
		shape = base.InputShape(input)
	}
	run, err := b.runFor(field, shape, scaling)
	if err != nil {
		return source, err
	}
	b.NoteOnce(note)
	return Source{Field: index, recoding: &recoding{swaps: swaps, scaling: scaling, run: run}}, nil
}

// runFor returns how many values in a row share a mean, in a field's sample of that shape.
func (b *Binder) runFor(field dataset.Field, shape ir.Shape, scaling metadata.Input) (int, error) {
	count := len(scaling.Mean)
	run, suits := runLength(shape, count)
	// A flat input's own scaling may be for the columns of the rows that it holds one after another.
	isFlat := len(squeezed(shape)) == 1 && shape.Size()%count == 0
	isByColumn := field.Rows > 1 && field.Rows*count == shape.Size() || b.Preprocessing.scalingSettings() == nil
	switch {
	case count != len(scaling.Std):
	case suits:
		return run, nil
	case isFlat && isByColumn:
		return 1, nil
	}
	wanted := fmt.Sprint("channel or column of the shape ", shape)
	if field.Rows > 0 {
		wanted = fmt.Sprintf("of the %d columns that the model takes", shape.Size()/field.Rows)
	}
	return 0, setting.Invalidf("%v and %v have %d values, but take one, or one for each %s",
		setting.Config("Mean"), setting.Config("Std"), count, wanted)
}

// scalingFor returns the mean and the std for a field, and a note about them. That is empty if it gets none.
func (b *Binder) scalingFor(field dataset.Field, input int) (metadata.Input, string, error) {
	port, stated := b.Model.Base().In[input], b.Model.Preprocessing(input)
	given := b.Preprocessing.scalingSettings()
	stored := field.Type == port.Type && port.Scale != 0
	switch {
	case b.holdsPixels(field, input):
		scaling, note, err := b.Preprocessing.pixelScaling(port.TensorInfo, stated)
		takesTheBytes := field.Type == port.Type && len(slices.Compact(rangesOf(scaling))) == 1
		if takesTheBytes {
			return scaling, "", err
		}
		return scaling, note, err
	case stored && given != nil:
		return stated, "", setting.Invalidf("array %q is %s like input %q, so it holds that input's stored integers, "+
			"to which %v cannot apply", field.Name, field.Type, port.Name, given[0])
	case stored, !isScaled(stated), given == nil && !stated.ScalesArrays:
		return stated, "", nil
	}
	from := "from the model's metadata"
	if given != nil {
		from = "as given"
	}
	return stated, fmt.Sprintf("inputs: scaled by the mean %.60s and the std %.60s, %s",
		fmt.Sprint(stated.Mean), fmt.Sprint(stated.Std), from), nil
}

// holdsPixels reports whether a field has 8-bit pixels for an input that takes images.
func (b *Binder) holdsPixels(field dataset.Field, input int) bool {
	kind := b.Model.Preprocessing(input).Kind
	takesImages := kind == metadata.Image || kind == metadata.Other && isImage(b.Model.Base().InputShape(input))
	return field.Type == "uint8" && takesImages
}

// runLength returns how many values in a row share one of count means, in a sample of that shape. The means are for
// all values, for each channel of an image, for each place along the last axes, or for each of [channels, steps].
func runLength(shape ir.Shape, count int) (run int, suits bool) {
	if count == 1 {
		return shape.Size(), true
	}
	if layout, ok := imagelayout.Of(shape); ok && layout.Channels == count {
		return layout.ChannelStep, true
	}
	for axis := range shape {
		if shape[axis:].Size() == count {
			return 1, true
		}
	}
	if axes := squeezed(shape); len(axes) == 2 && axes[0] == count {
		return axes[1], true
	}
	return 0, false
}

// record puts what training on a field teaches the model to expect into its metadata.
func (b *Binder) record(input int, field dataset.Field, source Source) {
	old, port := b.Model.Preprocessing(input), b.Model.Base().In[input]
	learnt, pixels := old, b.holdsPixels(field, input)
	switch {
	case field.Decoded:
	case b.Preprocessing.Revision == FirstRevision:
		if pixels && source.scale == 0 && isScaled(old) {
			learnt = withRange(learnt, pixelRange{0, 255}) // they train as they are
		}
	case pixels && (isScaled(old) || source.scales()):
		learnt, _, _ = b.Preprocessing.pixelScaling(port.TensorInfo, old) // which binding has checked
	default:
		learnt.ScalesArrays = old.ScalesArrays || source.scales()
		if old.Columns == nil {
			learnt.Columns = field.Columns
		}
		if field.Rows > 1 && old.Kind == metadata.Image { // as a scaling made it, for its shape
			learnt.Kind = metadata.Other
		}
	}
	if !reflect.DeepEqual(learnt, old) {
		b.Model.SetPreprocessing(input, learnt)
	}
}

// copiesRecoded reports whether a target's field starts as a copy of a recoded input's, as an autoencoder's does.
func copiesRecoded(data dataset.Dataset, target, input Source) bool {
	shape := ir.Shape(data.Fields()[input.Field].Shape)
	if input.recoding == nil || !Alike(shape, data.Fields()[target.Field].Shape) {
		return false
	}
	inputs, targets := make([]float32, shape.Size()), make([]float32, shape.Size())
	for sample := range min(data.Len(), rangeSamples) {
		err := errors.Join(data.Read(input.Field, sample, inputs), data.Read(target.Field, sample, targets))
		if err != nil || !slices.Equal(inputs, targets) { // validation reports the error
			return false
		}
	}
	return true
}
