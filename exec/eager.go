package exec

import (
	"errors"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec/internal/pool"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Eager runs graphs straight on the caller's memory. They share its workers, and one workspace for
// what lies between their inputs and outputs. One goroutine at a time may use it.
type Eager struct {
	options compiler.Options
	monitor *Monitor
	pool    *pool.Pool
	// buffer holds the workspace.
	buffer    backend.Buffer
	workspace []byte
	functions []*Function
}

// NewEager starts the workers. The monitor, which may be nil, gets the account of memory.
func NewEager(backends []backend.Backend, threads int, monitor *Monitor) *Eager {
	options := compiler.Options{Backends: backends, Threads: threads}
	return &Eager{options: options, monitor: monitor, pool: pool.New(threads)}
}

// Function is a graph that an [Eager] has compiled and bound.
type Function struct {
	eager    *Eager
	executor *Executor
	stages   []stage
	bindings bufferBindings
}

// Bind compiles a graph that has no loss. The function lasts until Forget or Close.
func (e *Eager) Bind(g *train.TrainableGraph) (*Function, error) {
	plan, err := compileForOneSample(g, e.options, false)
	if err != nil {
		return nil, err
	}
	// The executor allocates no arena on the host, as each call brings that memory.
	slots := slices.Clone(plan.Slots)
	for id := range plan.Slots {
		if inHostArena(plan, ir.OperandID(id)) {
			plan.Slots[id].Length, plan.Slots[id].Offset = 0, 0
		}
	}
	plan.Memory[ir.Host].Arena = 0
	f := &Function{eager: e, executor: newExecutor(plan, e.pool)}
	if err := f.executor.build(); err != nil {
		return nil, errors.Join(err, f.executor.memory.free())
	}
	sections := f.executor.arenas[0].sections
	f.stages = slices.Concat(sections[compiler.Prefix : compiler.Backward+1]...)
	f.bindings = bindBuffers(plan, slots, f.executor.arenas[0].tensors)
	e.monitor.Hold(ForScratch, f.Bytes())
	e.functions = append(e.functions, f)
	return f, nil
}

// Bytes returns the size of the memory that the function has to itself.
func (f *Function) Bytes() int64 {
	return f.executor.plan.Bytes() + f.executor.memory.stagingBytes()
}

// Backend returns the first of the backends that runs some of the function.
func (f *Function) Backend() backend.Backend {
	plan := f.executor.plan
	first := len(plan.Backends) - 1
	for _, node := range plan.Graph.Nodes {
		first = min(first, node.Backend)
	}
	return plan.Backends[first]
}

// Transfers lists the bytes of each copy between devices that a call makes.
func (f *Function) Transfers() (bytes []int64) {
	g := f.executor.plan.Graph
	for i, node := range g.Nodes {
		if _, ok := node.Op.(ir.Copy); ok && f.executor.plan.Steps[i].Section.PerSample() {
			bytes = append(bytes, int64(g.Operands[node.Out[0]].SampleBytes()))
		}
	}
	return bytes
}

// Call runs the function. The arguments are the graph's inputs and then room for its outputs, each of its operand's
// size. It writes only the outputs, which may hold anything before. Random ops act as in training.
func (f *Function) Call(arguments [][]float32) error {
	e := f.executor
	if err := f.eager.growWorkspace(e.memory[ir.Host].device, f.bindings.workspaceBytes); err != nil {
		return err
	}
	f.bindings.attach(f.eager.workspace, arguments)
	at := position{count: 1, shards: 1, stepSeed: e.drawStepSeed(Gradients)}
	err := e.runStages(&e.workers[0], at, f.stages)
	f.bindings.detach(arguments)
	return err
}

// growWorkspace makes the workspace at least that large. It keeps no values.
func (e *Eager) growWorkspace(host *backend.DeviceContext, bytes int) (err error) {
	if bytes <= len(e.workspace) {
		return nil
	}
	e.monitor.Hold(ForActivations, -int64(len(e.workspace)))
	e.workspace, err = host.Reserve(&e.buffer, bytes)
	e.monitor.Hold(ForActivations, int64(len(e.workspace)))
	return err
}

// Split divides count items of light work among the workers, if there are enough items to pay for that.
func (e *Eager) Split(count int, work func(from, to int)) {
	const itemsPerPart = 1 << 15
	parts := min(count/itemsPerPart, e.options.Threads)
	if parts <= 1 {
		work(0, count)
		return
	}
	onePerWorker := slices.Repeat([]int{1}, parts)
	job := pool.NewJob(onePerWorker, func(_, part int) { work(backend.Partition(count, part, parts)) })
	e.pool.Run(job, pool.Parallel)
}

// Forget frees the workspace and all functions.
func (e *Eager) Forget() error {
	err := e.buffer.Free()
	e.monitor.Hold(ForActivations, -int64(len(e.workspace)))
	for _, f := range e.functions {
		e.monitor.Hold(ForScratch, -f.Bytes())
		err = errors.Join(err, f.executor.memory.free())
	}
	e.workspace, e.functions = nil, nil
	return err
}

// Close stops the workers, and frees the workspace and all functions.
func (e *Eager) Close() error {
	e.pool.Close()
	return e.Forget()
}
