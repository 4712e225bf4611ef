package hone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/metadata"
)

// Decode returns photos, sounds or raw files as the model takes them. Close the result, and the media too.
// Fit, Evaluate and PredictEach decode for themselves, so this only saves doing it twice.
func (t *Trainer) Decode(ctx context.Context, media dataset.Media) (dataset.Source, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.decode(ctx, media)
}

// withDecoded calls use with the data as the model takes it.
func (t *Trainer) withDecoded(ctx context.Context, data dataset.Dataset, use func(dataset.Dataset) error) error {
	media, ok := data.(dataset.Media)
	if !ok {
		return use(data)
	}
	held := t.decoded
	decoded, err := t.decode(ctx, media)
	if err != nil {
		return err
	}
	defer func() { t.decoded = held }()
	return errors.Join(use(decoded), decoded.Close())
}

func (t *Trainer) decode(ctx context.Context, media dataset.Media) (dataset.Source, error) {
	switch {
	case t.closed:
		return nil, ErrClosed
	case media == nil:
		return nil, errors.New("there is nothing to decode")
	}
	v := t.base
	format := dataset.Format{Threads: t.config.Threads, MemoryLimit: t.roomToDecode()}
	for i, port := range v.In {
		format.Inputs = append(format.Inputs, dataset.Field{Name: port.Name, Shape: v.Shape(v.Inputs[i]), Type: port.Type})
	}
	for i, port := range v.Out {
		format.Outputs = append(format.Outputs, dataset.Field{Name: port.Name, Shape: v.Shape(v.Outputs[i]), Type: port.Type})
	}
	input, said, err := t.info.Inputs[0], "", error(nil)
	switch {
	case len(v.In) > 1: // which decoding refuses
	case media.Kind() == dataset.Images && input.Kind == metadata.Audio:
		err = errors.New("the data is photos, but the model takes sound")
	case media.Kind() == dataset.Images:
		input, said, err = t.pixelScaling(input)
	case media.Kind() == dataset.Sounds:
		input, said, err = t.soundFormat(input)
	}
	if err != nil {
		return nil, err
	}
	format.Mean, format.Std, format.SampleRate, format.Channels = input.Mean, input.Std, input.SampleRate, input.Channels
	var decoded dataset.Source
	t.unlocked(func() { decoded, err = media.Decode(ctx, format) })
	if err != nil {
		return nil, err
	}
	if said != "" && t.decoded == 0 {
		t.config.note("%s", said)
	}
	if !reflect.DeepEqual(input, t.info.Inputs[0]) {
		t.info.Inputs[0], t.described = input, true
	}
	bytes := int64(decoded.Len()) * int64(v.Shape(v.Inputs[0]).Size())
	if media.Kind() == dataset.Sounds {
		bytes *= 4
	}
	if media.Kind() != dataset.Raw {
		t.decoded += min(bytes, format.MemoryLimit)
	}
	return decoded, nil
}

// roomToDecode is half of what training leaves of the memory limit. The rest of the samples go to a temporary file.
func (t *Trainer) roomToDecode() int64 {
	if limit := t.memoryLimit(); limit == 0 || limit > 16*maxCacheBytes {
		return maxCacheBytes
	}
	usage, _ := t.usage() // a failure leaves no room, and shows again when the model runs
	if t.model == t.source {
		// The data may call for a new head and new metadata, each of which takes a copy of the file.
		usage.Peak += withGarbage(2 * int64(len(t.model.data)))
	}
	return max(min((usage.Limit-usage.Peak-marginBytes)/2, maxCacheBytes), 1)
}

// usualRanges are what the pixels 0 and 255 become in most models.
var usualRanges = [][2]float32{{0, 1}, {-1, 1}, {0, 255}}

// pixelScaling fills in the input's description, and says where that came from.
func (t *Trainer) pixelScaling(input metadata.Input) (_ metadata.Input, said string, err error) {
	from, ends := "as given", t.config.InputRange
	switch {
	case ends != [2]float32{}:
	case len(t.config.Mean) > 0:
		input.Mean, input.Std = t.config.Mean, t.config.Std
	case len(input.Mean) > 0:
		from = "from the model's metadata"
	default:
		if from, ends = "from the input's quantization", usualRange(t.base.In[0].TensorInfo); ends == [2]float32{} {
			return input, "", errors.New("the model does not say how its pixels are scaled: pass --input-range with what 0 and 255 become " +
				"(most models take 0:1, -1:1 or 0:255), or --mean and --std")
		}
	}
	if ends != [2]float32{} {
		std := 255 / (ends[1] - ends[0])
		input.Mean, input.Std = []float32{0 - ends[0]*std}, []float32{std}
	}
	var ranges []string
	for c := 0; len(input.Std) > 0 && c < max(len(input.Mean), len(input.Std)); c++ {
		mean, std := input.Mean[c%len(input.Mean)], input.Std[c%len(input.Std)]
		ranges = append(ranges, fmt.Sprintf("%.4g:%.4g", (0-mean)/std, (255-mean)/std))
	}
	input.Kind = metadata.Image
	return input, fmt.Sprintf("pixels: scaled to %s, %s", strings.Join(ranges, ", "), from), nil
}

// usualRange returns the one that an 8-bit input spans, or zeros.
func usualRange(input tflite.TensorInfo) [2]float32 {
	lowest, eightBits := map[string]int{"uint8": 0, "int8": -128}[input.Type]
	scale := cmp.Or(input.Scale, 1)
	low := float32(lowest-input.ZeroPoint) * scale
	for _, ends := range usualRanges {
		near := func(x, end float32) bool { return math.Abs(float64(x-end)) <= 0.02*float64(ends[1]-ends[0]) }
		if eightBits && near(low, ends[0]) && near(low+255*scale, ends[1]) {
			return ends
		}
	}
	return [2]float32{}
}

// soundFormat is pixelScaling for a waveform.
func (t *Trainer) soundFormat(input metadata.Input) (_ metadata.Input, said string, err error) {
	from := "from the model's metadata"
	if t.config.SampleRate > 0 {
		from, input.Kind, input.SampleRate, input.Channels = "as given", metadata.Audio, t.config.SampleRate, max(input.Channels, 1)
	}
	if input.SampleRate == 0 {
		return input, "", fmt.Errorf("the model does not say that its input %v is a waveform. It may take features, such as MFCCs, "+
			"which come as arrays in an .npz file; if it does take a waveform, pass --sample-rate", t.base.Shape(t.base.Inputs[0]))
	}
	return input, fmt.Sprintf("sound: resampled to %d Hz, %s", input.SampleRate, from), nil
}
