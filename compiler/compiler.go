// Package compiler turns a TrainableGraph into a Plan: which backend runs each node and in what order,
// in which layout each operand lies, and where in memory. It knows the backend contracts, and no backend.
package compiler

import (
	"errors"
	"fmt"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Options says what to compile for.
type Options struct {
	// Backends are tried in order for each node. One of them must run ir.Copy, ir.Convert, ir.Permute and views.
	Backends []backend.Backend
	// Batch is the number of samples in a step. A plan runs any number, but is tuned for this one.
	Batch int
	// Threads is the number of workers.
	Threads int
	// Uneven says that the cores differ in speed. The work is then cut finer, so that the fast ones can take more.
	Uneven bool
	// Moments is the number of floats that the optimizer keeps for each weight.
	Moments int
	// MemoryLimit bounds [Plan.TotalBytes], unless it is zero.
	MemoryLimit int64
	// ArenaBytes is memory that each arena takes outside the plan.
	ArenaBytes int64
	// States is the number of the graph's last inputs that take the values of its last outputs, from the run before.
	// The plan may give them the type uint8.
	States int
	// Preferred, unless it is zero, is tried first: a run that resumes from a checkpoint needs the same rounding.
	Preferred Strategy
	// Verify checks the graph with ir.Verify after each pass. It is for tests, as it slows compilation.
	Verify bool
}

// partsPerThread is the most partitions of an op, and the most gradient shards, that each thread may have.
const partsPerThread = 4

// Parts returns the most partitions that workers split an op into.
func (o Options) Parts() int {
	if o.Uneven && o.Threads > 1 {
		return partsPerThread * o.Threads
	}
	return o.Threads
}

// MemoryError says that no plan fits the memory limit. Least is the size of the smallest plan. Both count bytes.
type MemoryError struct{ Limit, Least int64 }

func (e *MemoryError) Error() string {
	return fmt.Sprintf("the plan needs at least %d bytes, and the limit is %d", e.Least, e.Limit)
}

// pass is one step of compilation. It changes the plan in place.
type pass struct {
	name string
	run  func(p *Plan) error
}

// passes run in this order. Fusing needs to know the backends, and must see the ops before they are lowered;
// conversions between backends are nodes, which must exist before anything is scheduled.
var passes = []pass{
	{"prune", prune},
	{"fuse quantization", fuseQuantization},
	{"keep state as levels", keepStateAsLevels},
	{"partition", partition},
	{"batch weight gradients", batchWeightGrads},
	{"fuse", fuse},
	{"lower", lower},
	{"place", place},
	{"schedule", schedule},
	{"recompute", recompute},
	{"plan memory", planMemory},
	{"mark sparse", markSparse},
}

// Compile returns the fastest plan that fits the memory limit. It leaves g unchanged.
func Compile(g *train.TrainableGraph, options Options) (*Plan, error) {
	if min(options.Batch, options.Threads) < 1 {
		return nil, errors.New("batch and threads must be positive")
	}
	var least int64
	for _, strategy := range strategies(g, options) {
		plan, err := CompileWith(g, options, strategy)
		if err != nil {
			return nil, err
		}
		bytes := plan.TotalBytes()
		if options.MemoryLimit == 0 || bytes <= options.MemoryLimit {
			return plan, nil
		}
		if least == 0 || bytes < least {
			least = bytes
		}
	}
	return nil, &MemoryError{Limit: options.MemoryLimit, Least: least}
}

// CompileWith returns the plan for the given strategy, whatever the memory limit. It leaves g unchanged.
func CompileWith(g *train.TrainableGraph, options Options, strategy Strategy) (*Plan, error) {
	if min(options.Batch, options.Threads, strategy.MicroBatch, strategy.Arenas, strategy.Shards) < 1 {
		return nil, errors.New("batch, threads, micro-batch, arenas and shards must be positive")
	}
	if strategy.Arenas != 1 && strategy.Arenas != options.Threads {
		return nil, errors.New("there must be one arena, or one for each thread")
	}
	plan := &Plan{Graph: g.Clone(), Options: options, Strategy: strategy}
	if err := plan.apply(passes); err != nil {
		return nil, err
	}
	return plan, nil
}

// apply runs passes in order, up to the first that fails.
func (p *Plan) apply(passes []pass) error {
	for _, pass := range passes {
		if err := pass.run(p); err != nil {
			return fmt.Errorf("%s: %w", pass.name, err)
		}
		if !p.Verify {
			continue
		}
		if err := ir.Verify(p.Graph.Graph); err != nil {
			return fmt.Errorf("after %s: %w", pass.name, err)
		}
	}
	return nil
}

// prune drops the nodes that no result depends on.
func prune(p *Plan) error {
	p.Graph.Prune(p.Graph.Results())
	return nil
}

// partition gives each node to the first backend that takes it.
func partition(p *Plan) error {
	for i := range p.Graph.Nodes {
		node := &p.Graph.Nodes[i]
		if err := p.assign(node, anyDevice); err != nil {
			return err
		}
		if p.placeOf(*node) != ir.Host {
			// The executor sums shards on the host, and a device has one stream of work.
			p.Arenas, p.Shards = 1, 1
		}
	}
	return nil
}

func anyDevice(backend.Backend) bool { return true }
func onHost(b backend.Backend) bool  { return b.Device().Place == ir.Host }

// assign gives a node to the first eligible backend that supports it.
func (p *Plan) assign(node *ir.Node, eligible func(backend.Backend) bool) error {
	for i, b := range p.Backends {
		if eligible(b) && b.Supports(p.Graph.Graph, *node) {
			node.Backend = i
			return nil
		}
	}
	return fmt.Errorf("no backend runs %s %q", node.Op.Name(), node.Source.Name)
}

// emitOnHost adds a node of the compiler's own, such as a copy, and gives it to a backend on the host.
func (p *Plan) emitOnHost(b *ir.Builder, op ir.Op, in, out ir.OperandID) {
	node := ir.Node{Op: op, In: []ir.OperandID{in}, Out: []ir.OperandID{out}, Origin: b.Origin}
	if err := p.assign(&node, onHost); err != nil {
		b.Fail(err)
	}
	b.Nodes = append(b.Nodes, node)
}

// lower lets each backend rewrite its nodes with ops of its own.
func lower(p *Plan) error {
	load := backend.Workload{
		Batch:      p.Batch,
		MicroBatch: p.MicroBatch,
		Parts:      p.microBatchParts(),
		LowMemory:  p.LowMemory,
	}
	for _, weight := range p.Graph.Weights {
		load.Trainable += p.Graph.Shape(weight.Value).Size()
	}
	rules := make([]func(*ir.Builder, ir.Node), len(p.Backends))
	for i, b := range p.Backends {
		rules[i] = (*ir.Builder).Keep
		if lowerer, ok := b.(backend.Lowerer); ok {
			rules[i] = lowerer.Lowering(load)
		}
	}
	return p.Graph.Rewrite(func(b *ir.Builder, node ir.Node) { rules[node.Backend](b, node) })
}
