// Package exec runs a compiled plan. Each worker takes a micro-batch through the whole forward and backward
// pass in its own arena; the workers meet only for the update, which they share.
package exec

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// Executor owns a plan's memory and workers. One goroutine at a time may use it, and none after Close.
type Executor struct {
	plan    *compiler.Plan
	memory  memory
	pool    *pool
	pacer   pacer
	workers []worker
	arenas  []*arena
	// lead is where the stage under way stands.
	lead    position
	failure atomic.Pointer[error]

	pass   pass
	shards *job
	update update
	cache  prefixCache

	gathering gathering
	watch     watch
	// random says that the plan has random ops.
	random bool
}

// New allocates and binds the plan, and loads its constants.
func New(plan *compiler.Plan) (*Executor, error) {
	e := &Executor{plan: plan, workers: make([]worker, plan.Threads), pool: newPool(plan.Threads)}
	if err := e.build(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Executor) build() error {
	if err := e.memory.allocate(e.plan); err != nil {
		return err
	}
	if err := e.bind(contextData(e.plan)); err != nil {
		return err
	}
	e.prepareUpdate()
	for _, tensor := range e.arenas[0].tensors {
		if tensor != nil && tensor.Data != nil {
			pack(tensor, tensor.Data)
		}
	}
	return errors.Join(e.runOnce(compiler.Setup), e.runOnce(compiler.Derive))
}

func contextData(plan *compiler.Plan) []*backend.ContextData {
	parts := make([]*backend.ContextData, len(plan.Backends))
	for i := range parts {
		parts[i] = plan.ContextData(i)
	}
	return parts
}

// bind shares the memory out among the workers and the arenas.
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
	e.random = slices.ContainsFunc(e.plan.Graph.Nodes, ir.Node.Random)
	e.prepareShards()
	return nil
}

// runOnce runs a section that has no samples, and waits for the devices.
func (e *Executor) runOnce(section compiler.Section) error {
	err := e.runStages(&e.workers[0], position{live: 1, shards: e.pass.shards, fresh: true}, e.arenas[0].sections[section])
	return errors.Join(err, e.memory.wait())
}

// Close stops the workers and frees the memory.
func (e *Executor) Close() error {
	e.pool.close()
	err := e.DropCache()
	e.Report(nil)
	return errors.Join(err, e.memory.free())
}
