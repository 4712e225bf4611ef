package feed

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/metadata"
)

// Decoder turns images, audio and raw files into samples as a model takes them, and keeps the account of the memory
// that they take.
type Decoder struct {
	Model         *modelfile.Model
	Preprocessing Preprocessing
	Threads       int
	Note          func(format string, args ...any)
	// Complete, if not nil, adds what the tasks need to the format of some media.
	Complete func(dataset.Media, *dataset.Format)

	bytes int64
}

// Bytes is the memory that decoded samples may take now.
func (d *Decoder) Bytes() int64 { return d.bytes }

// Release takes decoded samples that have been closed off the account.
func (d *Decoder) Release(bytes int64) { d.bytes -= bytes }

// Room returns the memory that decoding may take, or refuses it. It may call estimate, which reads the files' headers.
type Room func(estimate func() (dataset.Demand, error)) (Allowance, error)

// Allowance is the bytes of decoded samples that may stay in memory, and of the images that are being decoded at once.
type Allowance struct{ Samples, Working int64 }

// Decode also returns the memory that the samples may take. The preprocessing that it has used becomes the model's
// metadata.
func (d *Decoder) Decode(control loop.Control, media dataset.Media, room Room) (dataset.Source, int64, error) {
	base, kind := d.Model.Base(), mediaKinds[media.Kind()]
	input := d.Model.Preprocessing(0)
	var note string
	var unscaled, err error
	if kind.describe != nil && len(base.In) == 1 { // decoding refuses a model with more inputs
		input, note, err = kind.describe(d.Preprocessing, base, input)
		if errors.Is(err, ErrNoPixelScaling) {
			unscaled = err // unless a task knows
		} else if err != nil {
			return nil, 0, err
		}
	}
	format := d.formatFor(input)
	if kind.complete != nil {
		if err := kind.complete(d, &format, input); err != nil {
			return nil, 0, err
		}
	}
	if d.Complete != nil {
		d.Complete(media, &format)
	}
	if unscaled != nil && len(format.Mean) == 0 {
		return nil, 0, unscaled
	}
	input, note = withTaskChoices(input, note, format)
	var demand dataset.Demand
	allowance, err := room(func() (_ dataset.Demand, err error) {
		if estimator, ok := media.(dataset.Estimator); ok {
			control.Unlocked(func() { demand, err = estimator.Estimate(control.Context, format) })
		}
		return demand, err
	})
	if err != nil {
		return nil, 0, err
	}
	format.MemoryLimit, format.WorkingLimit = allowance.Samples, allowance.Working
	var decoded dataset.Source
	control.Unlocked(func() { decoded, err = media.Decode(control.Context, format) })
	if err != nil {
		return nil, 0, err
	}
	if note != "" && d.bytes == 0 { // validation data need not repeat it
		d.Note("%s", note)
	}
	if !reflect.DeepEqual(input, d.Model.Preprocessing(0)) {
		d.Model.SetPreprocessing(0, input)
	}
	if audio, ok := decoded.(plainAudio); ok && d.Preprocessing.Revision < FrontendRevision {
		decoded = unaugmented{audio}
	}
	values := int64(decoded.Len()) * int64(ir.Shape(decoded.Fields()[0].Shape).Size())
	bytes := min(values*kind.bytesPerValue, format.MemoryLimit)
	bytes += demand.Held
	d.bytes += bytes
	return decoded, bytes, nil
}

// withTaskChoices adds what a task has chosen for images to the description of an input, and to the note on that.
func withTaskChoices(input metadata.Input, note string, format dataset.Format) (metadata.Input, string) {
	if len(input.Mean) == 0 && len(format.Mean) > 0 && !takesAudio(input) {
		input.Kind, input.Mean, input.Std = metadata.Image, format.Mean, format.Std
		note = fmt.Sprintf("pixels: scaled to %s, as is usual for such a model%s", rangesText(input), note)
	}
	if chosen := string(format.Resize); chosen != input.Resize {
		input.Resize = chosen
		note += "; resized by " + chosen
	}
	return input, note
}

// ImageFormat returns what images are decoded to, before any task has completed it.
func (d *Decoder) ImageFormat() (dataset.Format, error) {
	input, _, err := d.Preprocessing.describeImages(d.Model.Base(), d.Model.Preprocessing(0))
	return d.formatFor(input), err
}

func (d *Decoder) formatFor(input metadata.Input) dataset.Format {
	base := d.Model.Base()
	return dataset.Format{
		Inputs: fieldsOf(base, base.Inputs, base.In), Outputs: fieldsOf(base, base.Outputs, base.Out),
		Mean: input.Mean, Std: input.Std, SampleRate: input.SampleRate, Channels: input.Channels,
		Resize: dataset.Resize(input.Resize), Threads: d.Threads,
	}
}

func fieldsOf(v *modelfile.Variant, ids []ir.OperandID, ports []tflite.Port) []dataset.Field {
	fields := make([]dataset.Field, len(ports))
	for i, port := range ports {
		fields[i] = dataset.Field{Name: port.Name, Shape: v.Shape(ids[i]), Type: port.Type}
	}
	return fields
}
