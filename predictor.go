package hone

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hone/hone/exec"
)

// Predictor is a model compiled once for prediction. Any number of goroutines may use it at the same time: they
// share its weights, and each call runs on its caller's goroutine, in activations of its own.
type Predictor struct {
	model           *exec.Model
	inputs, outputs []Tensor

	mutex sync.Mutex
	idle  []*Stream
}

// NewPredictor compiles the model. Of the Config, what counts is the choice of signature, outputs and shapes, and
// all that concerns ops, backends and memory but MemoryLimit. To serve a trainer's weights, open its [Trainer.Bytes].
func NewPredictor(model *Model, config Config) (*Predictor, error) {
	config.Checkpoint = ""
	t, err := NewTrainer(model, config)
	if err != nil {
		return nil, err
	}
	p := &Predictor{inputs: t.Inputs(), outputs: t.Outputs()}
	options := t.importOptions(t.base.layout)
	options.KeepState = true
	if err := errors.Join(t.base.failures(), t.Close()); err != nil {
		return nil, err
	}
	graph, err := t.model.file.Import(options)
	if err != nil {
		return nil, err
	}
	if p.model, err = exec.NewModel(graph.Graph, graph.States, t.backends, config.Monitor); err != nil {
		return nil, err
	}
	return p, nil
}

// Inputs describes the model's inputs.
func (p *Predictor) Inputs() []Tensor { return slices.Clone(p.inputs) }

// Outputs describes its outputs.
func (p *Predictor) Outputs() []Tensor { return slices.Clone(p.outputs) }

// Predict is [Trainer.Predict]. A streaming model starts afresh for each sample.
func (p *Predictor) Predict(inputs [][]float32) ([][]float32, error) {
	s, err := p.borrow()
	if err != nil {
		return nil, err
	}
	defer func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.idle = append(p.idle, s)
	}()
	return s.predict(inputs, true)
}

func (p *Predictor) borrow() (*Stream, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return p.NewStream()
	}
	s := p.idle[last]
	p.idle = p.idle[:last]
	return s, nil
}

// Close waits for the samples under way, and frees the predictor and its streams. They then return [exec.ErrClosed].
func (p *Predictor) Close() error { return p.model.Close() }

// Stream is a sequence of predictions, with a streaming model's state carried from each to the next.
// One goroutine at a time may use it.
type Stream struct {
	predictor *Predictor
	state     *exec.RunState
	// in and out have one sample.
	in, out [][]float32
}

// NewStream returns a stream at its start.
func (p *Predictor) NewStream() (*Stream, error) {
	state, err := p.model.NewRunState()
	if err != nil {
		return nil, err
	}
	return &Stream{p, state, make([][]float32, len(p.inputs)), make([][]float32, len(p.outputs))}, nil
}

// Predict takes the samples in order, each after those of earlier calls.
func (s *Stream) Predict(inputs [][]float32) ([][]float32, error) { return s.predict(inputs, false) }

func (s *Stream) predict(inputs [][]float32, afresh bool) ([][]float32, error) {
	p := s.predictor
	samples, err := p.count(inputs)
	if err != nil {
		return nil, err
	}
	outputs := make([][]float32, len(p.outputs))
	for i, output := range p.outputs {
		outputs[i] = make([]float32, samples*output.Size())
	}
	defer clear(s.in)
	defer clear(s.out)
	for sample := range samples {
		pick := func(one, all [][]float32) [][]float32 {
			for i, values := range all {
				one[i] = values[len(values)/samples*sample:][:len(values)/samples]
			}
			return one
		}
		if afresh {
			s.Reset()
		}
		if err := s.state.Run(pick(s.in, inputs), pick(s.out, outputs)); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func (p *Predictor) count(inputs [][]float32) (samples int, err error) {
	if len(inputs) != len(p.inputs) {
		return 0, fmt.Errorf("the model has %d inputs, not %d", len(p.inputs), len(inputs))
	}
	samples = max(len(inputs[0])/p.inputs[0].Size(), 1)
	for i, input := range p.inputs {
		if len(inputs[i]) != samples*input.Size() {
			return 0, fmt.Errorf("input %q has shape %v, so %d values are not %d samples", input.Name, input.Shape, len(inputs[i]), samples)
		}
	}
	return samples, nil
}

// Reset takes the stream back to its start.
func (s *Stream) Reset() { s.state.Reset() }

// Close frees the stream. Closing again does nothing.
func (s *Stream) Close() error { return s.state.Close() }
