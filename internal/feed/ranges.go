package feed

import (
	"fmt"
	"math"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/metadata"
)

const (
	// rangeSamples show whether data suits an input's range.
	rangeSamples = 32
	// Data that reaches no more than fewLevels of a quantized input is in doubt. With hopelessLevels it is
	// refused for training.
	fewLevels      = 16
	hopelessLevels = 6
	// Scaled pixels lie within ±largestScaled, as they do under ImageNet's mean and std. Some of those from 0 to 255
	// are above dimPixel.
	largestScaled = 3
	dimPixel      = 32
)

// eachProbe calls visit with the values of some of count samples, which read puts into a buffer of that size.
func eachProbe(count, size int, read func(sample int, dst []float32) error, visit func(x float32)) error {
	values := make([]float32, size)
	for sample := 0; sample < count; sample += (count-1)/rangeSamples + 1 {
		if err := read(sample, values); err != nil {
			return err
		}
		for _, x := range values {
			visit(x)
		}
	}
	return nil
}

// extent is the range of some values.
type extent struct{ lowest, highest float32 }

func emptyExtent() extent { return extent{lowest: math.MaxFloat32, highest: -math.MaxFloat32} }

func (e *extent) add(x float32) { e.lowest, e.highest = min(e.lowest, x), max(e.highest, x) }

func (e extent) within(low, high float32) bool { return e.lowest >= low && e.highest <= high }

// String adds 0, which turns -0 into 0.
func (e extent) String() string { return fmt.Sprintf("%.4g to %.4g", e.lowest+0, e.highest+0) }

// quantizationOf returns an input's rounding, if it has any.
func (l *Loader) quantizationOf(input int) (ir.Quantize, bool) {
	quantize, ok := l.Variant.FirstUse(input).Op.(ir.Quantize)
	return quantize, ok && quantize.Range != tflite.NoRange
}

// checkRanges refuses data of count samples that lies mostly outside a quantized input's range.
func (l *Loader) checkRanges(count int) error {
	for input := range l.inputs {
		if q, quantized := l.quantizationOf(input); quantized {
			if err := l.checkRange(input, q, count); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Loader) checkRange(input int, q ir.Quantize, count int) error {
	seen := emptyExtent()
	var inside, outside int
	read := func(sample int, dst []float32) error { return l.read(l.inputs[input], sample, dst) }
	err := eachProbe(count, l.Variant.InputShape(input).Size(), read, func(x float32) {
		seen.add(x)
		switch {
		case x < q.Bounds.Min-q.Step || x > q.Bounds.Max+q.Step:
			outside++
		case x != 0: // which is in every range
			inside++
		}
	})
	if err != nil || outside <= inside {
		return err
	}
	return fmt.Errorf("input %q is quantized to the range %.4g to %.4g, but the data runs from %v and lies mostly "+
		"outside it", l.Variant.In[input].Name, q.Bounds.Min, q.Bounds.Max, seen)
}

// doubt is a sign that data is on another scale than the model takes. One that is grave keeps it from training.
type doubt struct {
	text  string
	grave bool
}

// checkValues refuses data that is on another scale than the model takes. A few samples may well be dark or quiet, so
// a doubt is only noted, unless it is grave and the data trains.
func (b *Binder) checkValues(l *Loader, data dataset.Dataset, trains bool) error {
	if err := l.checkRanges(data.Len()); err != nil {
		return err
	}
	for input := range l.inputs {
		found, err := doubtPixels(data, l.inputs[input], b.Model.Preprocessing(input))
		if err == nil && found == (doubt{}) {
			found, err = l.doubtLevels(input, data.Len())
		}
		switch {
		case err != nil:
			return err
		case found.grave && trains:
			return setting.Errorf("%s. Say what its values 0 and 255 become with %v, or give %v and %v", found.text,
				setting.Config("InputRange"), setting.Config("Mean"), setting.Config("Std"))
		case found.text != "":
			b.NoteOnce(found.text)
		}
	}
	return nil
}

// mayBePixels reports whether only its values can show if a field has pixels from 0 to 255, or scaled ones.
func mayBePixels(field dataset.Field, input metadata.Input) bool {
	known := field.Decoded || field.Rows > 1 || field.Type == "uint8"
	if known || input.Kind != metadata.Image || !isScaled(input) {
		return false
	}
	ends := rangesOf(input)[0]
	return max(ends[0], -ends[0], ends[1], -ends[1]) <= largestScaled
}

// survey returns the extent of some of a field's values, and whether those are all whole numbers.
func survey(data dataset.Dataset, field int) (seen extent, whole bool, err error) {
	seen, whole = emptyExtent(), true
	read := func(sample int, dst []float32) error { return data.Read(field, sample, dst) }
	err = eachProbe(data.Len(), ir.Shape(data.Fields()[field].Shape).Size(), read, func(x float32) {
		seen.add(x)
		whole = whole && x == float32(int(x))
	})
	return seen, whole, err
}

// isScaledAlready reports whether a field has an image input's own values, of which scaling them as pixels would leave
// next to nothing. It refuses those that seem scaled to another range.
func isScaledAlready(data dataset.Dataset, index int, input metadata.Input) (bool, error) {
	field := data.Fields()[index]
	if !mayBePixels(field, input) {
		return false, nil
	}
	seen, whole, err := survey(data, index)
	if err != nil || whole || !seen.within(-largestScaled, largestScaled) {
		return false, err
	}
	ends := rangesOf(input)[0]
	centred := min(ends[0], ends[1]) < 0
	lacksNegatives := centred && seen.lowest >= 0
	hasNegatives := !centred && seen.lowest < -seen.highest/2
	if lacksNegatives || hasNegatives {
		return false, setting.Errorf("%s runs from %v, so it has neither pixels from 0 to 255 nor ones scaled "+
			"to %s: give either, or pass %v with %v to take it as it is",
			describe(field), seen, rangesText(input), setting.Config("Mean", "0"), setting.Config("Std", "1"))
	}
	return true, nil
}

// doubtPixels finds pixels in a table or an array that need scaling, and get none.
func doubtPixels(data dataset.Dataset, source Source, input metadata.Input) (doubt, error) {
	field := data.Fields()[source.Field]
	if source.scales() || source.scale != 0 || !mayBePixels(field, input) {
		return doubt{}, nil
	}
	seen, _, err := survey(data, source.Field)
	if err != nil || !seen.within(0, 255) || seen.highest <= dimPixel {
		return doubt{}, err
	}
	return doubt{grave: true, text: fmt.Sprintf("%s runs from %v, but the model takes pixels scaled to %s, "+
		"and only uint8 arrays are scaled unasked", describe(field), seen, rangesText(input))}, nil
}

// doubtLevels finds data of which a quantized input keeps next to nothing. It reads only until it has seen enough.
func (l *Loader) doubtLevels(input, count int) (doubt, error) {
	q, quantized := l.quantizationOf(input)
	if !quantized || l.inputs[input].scale != 0 {
		return doubt{}, nil
	}
	level := func(x float32) float64 { return math.Round(float64(x / q.Step)) }
	seen, exact := emptyExtent(), true
	var levels float64
	values := make([]float32, l.Variant.InputShape(input).Size())
	for sample := 0; sample < count && levels <= fewLevels; sample++ {
		if err := l.read(l.inputs[input], sample, values); err != nil {
			return doubt{}, err
		}
		for _, x := range values {
			seen.add(x)
			exact = exact && math.Abs(float64(x/q.Step)-level(x)) < 1e-3
		}
		levels = level(seen.highest) - level(seen.lowest) + 1
	}
	// Flags and small counts lose nothing. A NaN is for validation to name.
	tooFew := levels <= fewLevels
	if !tooFew || exact || seen.lowest == seen.highest {
		return doubt{}, nil
	}
	return doubt{grave: levels <= hopelessLevels, text: fmt.Sprintf(
		"input %q is quantized to the range %.4g to %.4g, but the data runs from %v and reaches only %v of its levels",
		l.Variant.In[input].Name, q.Bounds.Min, q.Bounds.Max, seen, levels)}, nil
}
