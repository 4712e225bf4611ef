// Package engine compiles a model into programs within a memory budget, and runs them: one that trains, one that
// predicts, and short-lived ones that look inside the model.
package engine

import (
	"errors"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/optimizer"
)

// Options says how to compile and run.
type Options struct {
	// Backends are offered each op in order. Host is the context of the CPU's.
	Backends []backend.Backend
	Host     *backend.DeviceContext
	Monitor  *exec.Monitor
	ISA      *simd.ISA

	BatchSize, Threads int
	// MemoryLimit is in bytes. Zero stands for most of what is available.
	MemoryLimit int64

	// CustomLoss gives the loss of outputs whose loss is train.Custom.
	CustomLoss CustomLoss
	// SumLosses makes a step's gradient that of the sum of its samples' losses, and not of their mean.
	SumLosses    bool
	NewOptimizer func() optimizer.Optimizer
	// ClipNorm, if positive, bounds the norm of all gradients together.
	ClipNorm float64
}

// Engine owns a model's compiled programs. It has at most one that trains, and one other.
type Engine struct {
	options Options
	model   *modelfile.Model
	weights *params.Store
	// sampleBytes gives the memory that copies of samples take beside the programs.
	sampleBytes func() int64
	// reserved and held are the bytes of [Engine.Reserve] and [Engine.Hold].
	reserved, held int64
	// reclaimedBytes is the size of the weights that a program has given back to their store.
	reclaimedBytes int64
	// online says that programs which look inside the model will run between steps.
	online bool

	// features is nil outside a Fit, and in one that has no room or no use for it.
	features *featureCache
	training *Training
	// inference was compiled with the weights of inferenceVersion.
	inference        *Program
	inferenceVersion params.Version

	steps int
	// preferred is the strategy of the run that this one goes on from, or zero.
	preferred compiler.Strategy
}

// New returns an engine that has compiled nothing yet.
func New(model *modelfile.Model, weights *params.Store, sampleBytes func() int64, options Options) *Engine {
	return &Engine{options: options, model: model, weights: weights, sampleBytes: sampleBytes}
}

// Training returns the program that trains, or nil.
func (e *Engine) Training() *Training { return e.training }

// Trains reports whether there is a program that trains, and whether it suits a loader.
func (e *Engine) Trains(l *feed.Loader) bool {
	return e.training != nil && e.training.program.serves(l)
}

// Steps counts the updates so far.
func (e *Engine) Steps() int { return e.steps }

// CountStep counts an update that was made without the optimizer.
func (e *Engine) CountStep() { e.steps++ }

// ISA returns the CPU's kernels.
func (e *Engine) ISA() *simd.ISA { return e.options.ISA }

// Caches returns the allocator for memory that is no program's, such as a cache of samples.
func (e *Engine) Caches() backend.Allocator {
	return exec.NewCacheAllocator(e.options.Host, e.options.Monitor)
}

// BatchBytes is the size of a batch whose samples have that many values.
func (e *Engine) BatchBytes(values int) int64 {
	return floatBytes * int64(e.options.BatchSize) * int64(values)
}

// SetOnline says whether later training programs must leave room to measure the model between their steps.
func (e *Engine) SetOnline(online bool) { e.online = online }

// ReductionFactor is the factor from the mean loss of that many samples to the loss of their batch.
func (e *Engine) ReductionFactor(samples int) float64 {
	if e.options.SumLosses {
		return float64(samples)
	}
	return 1
}

// Progress is what a checkpoint holds of an engine, beside the arrays.
type Progress struct {
	// Steps counts all updates, and OptimizerSteps those since the optimizer started afresh.
	Steps, OptimizerSteps int
	// Generator is the state of dropout's random numbers.
	Generator backend.Draws
}

// Progress returns how far training has come.
func (e *Engine) Progress() Progress {
	progress := Progress{Steps: e.steps, Generator: e.options.Host.Generator.State()}
	if e.training != nil {
		progress.OptimizerSteps = e.training.optimizerSteps
	}
	return progress
}

// SetProgress goes on from a checkpoint's progress.
func (e *Engine) SetProgress(progress Progress) {
	e.steps = progress.Steps
	e.options.Host.Generator.Restore(progress.Generator)
	if e.training != nil {
		e.training.optimizerSteps = max(progress.OptimizerSteps, 0)
	}
}

// Prefer makes later training programs take a strategy where they can, so that they round as an earlier run did.
func (e *Engine) Prefer(strategy compiler.Strategy) { e.preferred = strategy }

// Inference returns a program for a loader's batch that has the current version of the weights. It compiles one from
// the result of graph, unless it has done so for that version.
func (e *Engine) Inference(l *feed.Loader, graph func() (*ir.Graph, error)) (*Program, error) {
	if e.inference != nil && e.inference.serves(l) && e.inferenceVersion == e.weights.Version() {
		return e.inference, nil
	}
	if err := e.ReleaseInference(); err != nil {
		return nil, err
	}
	g, err := graph()
	if err != nil {
		return nil, err
	}
	// Making the graph may have let in another goroutine, which may have compiled too.
	if err := e.ReleaseInference(); err != nil {
		return nil, err
	}
	var held int64
	if e.weights.Modified() {
		held += savedBytes(l.Variant)
	}
	for _, outputs := range l.Outputs {
		held += floatBytes * int64(len(outputs))
	}
	r := request{variant: l.Variant, graph: g, losses: l.Losses, samples: batchOf(l), heldBytes: held}
	e.inference, err = e.newProgram(r)
	e.inferenceVersion = e.weights.Version()
	return e.inference, err
}

// batchOf returns the samples of a loader's present batch.
func batchOf(l *feed.Loader) feed.Subset {
	samples := make([]int32, l.Len())
	for i := range samples {
		samples[i] = int32(l.Sample(i))
	}
	return l.Listed(samples)
}

// ReleaseInference frees the memory of the program that [Engine.Inference] has compiled, if there is one.
func (e *Engine) ReleaseInference() error {
	program := e.inference
	if program == nil {
		return nil
	}
	e.inference = nil
	err := program.Close()
	e.MakeRoomToCopy() // its graph may have been a saved file's, and another may follow
	return err
}

// Stop gives the weights that train back to their store, and frees both programs.
func (e *Engine) Stop() error {
	if e.training != nil {
		e.MakeRoom(e.training.program.usage.own)
		e.weights.Reclaim()
		e.reclaimedBytes = e.unheldBytes()
	}
	return e.Close()
}

// Close frees both programs, and with them the weights that train.
func (e *Engine) Close() error {
	training := e.training
	if training == nil {
		return e.ReleaseInference()
	}
	e.training = nil
	e.weights.Lend(nil)
	return errors.Join(training.program.Close(), e.ReleaseInference())
}
