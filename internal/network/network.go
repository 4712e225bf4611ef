// Package network puts together the parts of a model in training: its file, its weights, its compiled programs and
// its quantization. It has the operations that need several of them, in the right order. Tasks and recipes work on it.
package network

import (
	"errors"

	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/incremental"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/internal/quant"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/tflite"
)

// Network is a model with its current weights. One goroutine at a time may use it.
type Network struct {
	Model   *modelfile.Model
	Weights *params.Store
	Engine  *engine.Engine
	Quant   *quant.Calibrator
	// Note tells the user something.
	Note func(format string, args ...any)

	seed      uint64
	described bool
	// replay holds samples of online training, or of a Fit that was cancelled. It may be nil.
	replay *feed.Replay
	// fitSamples are those of the Fit under way that a quantized model is calibrated on.
	fitSamples feed.Subset
	// worseVersion is that of the last weights which a Fit has left worse than it found them, or zero.
	worseVersion params.Version
	statistics   statistics
}

// Options says how a network trains.
type Options struct {
	Selection params.Selection
	Seed      uint64
	Engine    engine.Options
	// DecodedBytes gives the memory that decoded images and audio take.
	DecodedBytes func() int64
	// Described says that the user has changed the metadata, which is then saved even if no weight changes.
	Described bool
	// NoStatistics leaves class statistics out of what is saved.
	NoStatistics bool
	Note         func(format string, args ...any)
}

// New starts from the weights in the model's file.
func New(model *modelfile.Model, options Options) (*Network, error) {
	weights, err := params.NewStore(model, options.Selection, options.Seed)
	if err != nil {
		return nil, err
	}
	n := &Network{Model: model, Weights: weights, Note: options.Note, seed: options.Seed, described: options.Described}
	sampleBytes := func() int64 {
		if n.replay == nil {
			return options.DecodedBytes()
		}
		return options.DecodedBytes() + n.replay.Bytes()
	}
	n.Engine = engine.New(model, weights, sampleBytes, options.Engine)
	n.Quant = quant.NewCalibrator(model, weights, n.Engine, n.Note)
	n.statistics.leftOut = options.NoStatistics
	n.readStatistics()
	return n, nil
}

// Close frees the network's memory and goroutines.
func (n *Network) Close() error { return errors.Join(n.Engine.Close(), n.CloseReplay()) }

// Select chooses what trains. A change stops the program that trains.
func (n *Network) Select(selection params.Selection) error {
	if selection.String() == n.Weights.Selection().String() {
		return nil
	}
	if err := n.Engine.Stop(); err != nil {
		return err
	}
	return n.Weights.Select(selection)
}

// ResetWeights goes back to the weights in the model's file, and drops the programs and the replay buffer. The ranges
// of the last calibration stay until there are samples for another.
func (n *Network) ResetWeights() error {
	if err := n.Close(); err != nil {
		return err
	}
	err := n.Weights.Reset()
	n.SetStoredStatistics(n.statistics.inFile)
	return err
}

// Reset goes back to the weights and the ranges in the model's file.
func (n *Network) Reset() error {
	if err := n.ResetWeights(); err != nil {
		return err
	}
	n.Quant = quant.NewCalibrator(n.Model, n.Weights, n.Engine, n.Note)
	return nil
}

// ReplaceHead gives the model another head, and keeps the other weights as they would be saved. Each of rows is the
// old class that it continues, or tflite.NewClass.
func (n *Network) ReplaceHead(rows []int) error { return n.replaceHead(rows, n.Model.ReplaceHead) }

// ReplacePixelHead is [Network.ReplaceHead] for a segmenter.
func (n *Network) ReplacePixelHead(rows []int) error {
	return n.replaceHead(rows, n.Model.ReplacePixelHead)
}

func (n *Network) replaceHead(rows []int, replace func(from *modelfile.File, rows []int) error) error {
	file := n.Model.File()
	if n.Modified() {
		if err := n.Engine.AdmitSaving(); err != nil {
			return err
		}
		data, err := n.encodeWeights(loop.Control{}, tflite.Changes{})
		if err != nil {
			return err
		}
		file, err = modelfile.Parse(data)
		if err != nil {
			return err
		}
	}
	kept := n.Statistics()
	if head, _ := n.Model.Base().ClassHead(); head.Outputs == 1 {
		kept = nil // those of a sigmoid's two classes
	}
	n.Engine.MakeRoomToCopy()
	if err := replace(file, rows); err != nil {
		return err
	}
	n.Engine.MakeRoomToCopy()
	n.statistics.inFile = kept.Rearranged(rows).Encode(incremental.AnyRoom)
	return n.Reset()
}

// PrepareTraining stops the program that trains, and makes sure that the clamps of a quantized model are known.
// The samples show them.
func (n *Network) PrepareTraining(control loop.Control, samples feed.Subset) error {
	if err := n.Engine.Stop(); err != nil {
		return err
	}
	return n.Quant.FindClamps(control, samples)
}

// StartTraining compiles a program that trains on samples like the given ones, after [Network.PrepareTraining].
// centring may be nil.
func (n *Network) StartTraining(samples feed.Subset, centring engine.Centring) error {
	if err := n.Engine.Stop(); err != nil { // another goroutine may have compiled for inference since
		return err
	}
	return n.Engine.StartTraining(samples, n.Quant.UnadaptedGraph(samples.Loader.Variant), centring)
}

// Usage predicts what training a variant would take. centring may be nil.
func (n *Network) Usage(v *modelfile.Variant, losses []train.Loss, centring engine.Centring) (engine.Usage, error) {
	return n.Engine.Usage(v, n.Quant.UnadaptedGraph(v), losses, centring)
}
