package hone

import (
	"cmp"
	"slices"
	"sync"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/ir"
)

// Predictor is a model compiled once for prediction. Any number of goroutines may use it at the same time: they
// share its weights, and each call has activations of its own.
type Predictor struct {
	model           *exec.Model
	inputs, outputs []Tensor
	masks           maskOutput
	objects         objectOutput

	// mu guards idle, which has the streams that no call of Predict is using.
	mu   sync.Mutex
	idle []*Stream
}

// NewPredictor compiles the model. Of the Config, what counts is the choice of signature, outputs and shapes, Labels,
// Task, how photos are scaled and resized, and all that concerns ops, backends and memory but MemoryLimit. To serve a
// trainer's weights, open its [Trainer.Bytes].
//
// Threads is 1 by default here: each call runs on its caller's goroutine. With more, a call is spread over that many
// cores if no other is under way, and a short one only while that is faster. The results are the same either way.
func NewPredictor(model *Model, config Config) (*Predictor, error) {
	config.Threads = cmp.Or(config.Threads, 1)
	_, config, err := config.resolve(model)
	if err != nil {
		return nil, err
	}
	devices, err := openDevices(config)
	if err != nil {
		return nil, err
	}
	opened, err := config.openModel(model, devices)
	if err != nil {
		return nil, err
	}
	if err := opened.Base().CheckOutputs(); err != nil {
		return nil, err
	}
	if config.Labels != nil {
		if err := opened.AdoptLabels(config.Labels); err != nil {
			return nil, err
		}
	}
	graph, err := opened.ImportStreaming()
	if err != nil {
		return nil, err
	}
	options := compiler.Options{Backends: devices.backends, Threads: config.Threads, Uneven: machine.UnevenCores()}
	compiled, err := exec.NewParallelModel(graph.Graph, graph.States, options, config.Monitor)
	if err != nil {
		return nil, err
	}
	p := &Predictor{model: compiled, inputs: inputsOf(opened), outputs: outputsOf(opened, opened.Base())}
	photos := newPhotoInput(opened, &config)
	p.masks = newMaskOutput(opened, &config, photos)
	p.objects = newObjectOutput(opened, &config, photos)
	return p, nil
}

// Inputs describes the model's inputs.
func (p *Predictor) Inputs() []Tensor { return slices.Clone(p.inputs) }

// Outputs describes the model's outputs.
func (p *Predictor) Outputs() []Tensor { return slices.Clone(p.outputs) }

// Predict returns the model's outputs for a batch, in which each slice holds its samples one after another.
// A streaming model starts afresh for each sample.
func (p *Predictor) Predict(inputs [][]float32) ([][]float32, error) {
	return p.PredictInto(nil, inputs)
}

// PredictInto is [Predictor.Predict] in the memory of an earlier call's outputs, which it overwrites. It allocates
// nothing if they have room.
func (p *Predictor) PredictInto(outputs, inputs [][]float32) ([][]float32, error) {
	stream, err := p.borrow()
	if err != nil {
		return nil, err
	}
	defer p.giveBack(stream)
	return stream.predict(outputs, inputs, true)
}

func (p *Predictor) borrow() (*Stream, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return p.NewStream()
	}
	stream := p.idle[last]
	p.idle = p.idle[:last]
	return stream, nil
}

func (p *Predictor) giveBack(stream *Stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, stream)
}

// Close waits for the samples under way, and frees the predictor and its streams. They then return [exec.ErrClosed].
func (p *Predictor) Close() error { return p.model.Close() }

// Stream is stateful inference: a sequence of predictions, with a streaming model's state carried from each to the
// next. One goroutine at a time may use it.
type Stream struct {
	predictor *Predictor
	state     *exec.RunState
	// in has one sample.
	in [][]float32
}

// NewStream returns a stream at its start.
func (p *Predictor) NewStream() (*Stream, error) {
	state, err := p.model.NewRunState()
	if err != nil {
		return nil, err
	}
	return &Stream{predictor: p, state: state, in: make([][]float32, len(p.inputs))}, nil
}

// Predict takes the samples in order, each after those of earlier calls.
func (s *Stream) Predict(inputs [][]float32) ([][]float32, error) { return s.PredictInto(nil, inputs) }

// PredictInto is to [Stream.Predict] as [Predictor.PredictInto] is to [Predictor.Predict].
func (s *Stream) PredictInto(outputs, inputs [][]float32) ([][]float32, error) {
	return s.predict(outputs, inputs, false)
}

func (s *Stream) predict(outputs, inputs [][]float32, resetEachSample bool) ([][]float32, error) {
	p := s.predictor
	samples, err := feed.CountSamples(inputs, len(p.inputs), func(i int) (string, ir.Shape) {
		return p.inputs[i].Name, p.inputs[i].Shape
	})
	if err != nil {
		return nil, err
	}
	outputs = slices.Grow(outputs[:0], len(p.outputs))[:len(p.outputs)]
	for i := range outputs {
		outputs[i] = outputs[i][:0]
		if samples > 1 { // the first append allocates for one, and need not clear the memory
			outputs[i] = slices.Grow(outputs[i], samples*p.outputs[i].Size())
		}
	}
	keep := func(output int, values []float32) { outputs[output] = append(outputs[output], values...) }
	defer clear(s.in)
	for sample := range samples {
		selectSample(s.in, inputs, sample, samples)
		if resetEachSample {
			s.Reset()
		}
		if err := s.state.RunAndVisit(s.in, keep); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

// selectSample points dst at one of the samples of a batch.
func selectSample(dst, batch [][]float32, sample, samples int) {
	for i, values := range batch {
		size := len(values) / samples
		dst[i] = values[sample*size:][:size]
	}
}

// Reset takes the stream back to its start.
func (s *Stream) Reset() { s.state.Reset() }

// Close frees the stream. Closing again does nothing.
func (s *Stream) Close() error { return s.state.Close() }
