// Package exec runs a compiled plan. Each worker takes a micro-batch through the whole forward and backward
// pass in its own arena; the workers meet only for the update, which they split.
//
// An [Executor] trains and evaluates on batches. A [Model] predicts from many goroutines, an [Eager] runs small graphs
// on the caller's memory, and [Fold] evaluates constants. A [Monitor] observes any of them.
package exec

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec/internal/pool"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Executor owns a plan's memory and workers. One goroutine at a time may use it, and none after Close.
type Executor struct {
	plan   *compiler.Plan
	memory memory
	arenas []*arena
	// hasRandomOps says that each step of training needs a seed.
	hasRandomOps bool

	pool    *pool.Pool
	tuner   pool.Tuner
	workers []worker
	// mode says whether jobs go to the pool.
	mode pool.Mode
	// jobPosition is the position of the stage whose job the pool is running.
	jobPosition position
	// failure is the first error of that job's tasks.
	failure atomic.Pointer[error]
	// shardJob has a task for each shard of a batch. It is nil with one arena, where the workers split each op instead.
	shardJob *pool.Job

	pass      pass
	update    update
	cache     prefixCache
	collector outputCollector
	reporter  reporter
}

// New allocates and binds the plan, and loads its constants.
func New(plan *compiler.Plan) (*Executor, error) {
	e := newExecutor(plan, pool.New(plan.Threads))
	if err := e.build(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// newExecutor returns an executor that has no memory yet. The pool has a worker for each of the plan's threads.
func newExecutor(plan *compiler.Plan, workers *pool.Pool) *Executor {
	return &Executor{plan: plan, pool: workers, workers: make([]worker, plan.Threads)}
}

// compileForOneSample compiles a graph that has no loss, to run a sample at a time.
func compileForOneSample(g *train.TrainableGraph, options compiler.Options, lowMemory bool) (*compiler.Plan, error) {
	options.Batch = 1
	strategy := compiler.Strategy{MicroBatch: 1, Arenas: 1, Shards: 1, LowMemory: lowMemory}
	return compiler.CompileWith(g, options, strategy)
}

// build allocates the plan's memory, binds its kernels, and computes all that depends only on its constants.
func (e *Executor) build() error {
	if err := e.memory.allocate(e.plan); err != nil {
		return err
	}
	if err := e.bind(contextData(e.plan)); err != nil {
		return err
	}
	e.prepareUpdate()
	if err := e.loadConstants(); err != nil {
		return err
	}
	if err := e.runOnce(compiler.Setup); err != nil {
		return err
	}
	return e.runOnce(compiler.Derive)
}

// contextData returns each backend's part of the plan.
func contextData(plan *compiler.Plan) []*backend.ContextData {
	parts := make([]*backend.ContextData, len(plan.Backends))
	for i := range parts {
		parts[i] = plan.ContextData(i)
	}
	return parts
}

// bind divides the memory among the workers and the arenas, and makes each arena's kernels.
func (e *Executor) bind(parts []*backend.ContextData) error {
	for i := range e.workers {
		e.workers[i].run.Scratch = e.memory.take(ir.Host, int64(e.plan.Scratch))
	}
	for range e.plan.Arenas {
		a, err := e.newArena(parts)
		if err != nil {
			return err
		}
		e.arenas = append(e.arenas, a)
	}
	e.hasRandomOps = slices.ContainsFunc(e.plan.Graph.Nodes, ir.Node.Random)
	e.prepareShards()
	return nil
}

// runOnce runs a section that has no samples, and waits for the devices.
func (e *Executor) runOnce(section compiler.Section) error {
	at := position{count: 1, shards: e.pass.shards, overwrite: true}
	err := e.runStages(&e.workers[0], at, e.arenas[0].sections[section])
	return errors.Join(err, e.memory.wait())
}

// Close stops the workers and frees the memory.
func (e *Executor) Close() error {
	e.pool.Close()
	return e.free()
}

// free is Close for an executor whose workers belong to another.
func (e *Executor) free() error {
	err := e.DropCache()
	e.Report(nil)
	return errors.Join(err, e.memory.free())
}
