// Package backend holds the contracts between the compiler and executor on one side, and the
// backends that run ops on the other.
//
// A backend implements [Backend]. It may also implement [Lowerer], [Tuner] and [Prefetcher].
package backend

import (
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Backend runs some ops on one device.
type Backend interface {
	// Name identifies the backend in errors and profiles.
	Name() string
	// Device returns the same context on each call. Of the backends on one place, the first provides the memory.
	Device() *DeviceContext
	// Supports reports whether the backend takes the node. The compiler gives each node to the first that does.
	Supports(g *ir.Graph, node ir.Node) bool
	// Needs returns the types, the layouts and the memory that a node's kernels require. It is called only for nodes
	// that the backend was given.
	Needs(g *ir.Graph, node ir.Node) Needs
	// NewContext returns the backend's part of a compiled graph. It is called once for each arena.
	NewContext(data *ContextData, registry *TensorRegistry) TrainableBackendContext
}

// Needs is what a node's kernels ask of the compiler.
type Needs struct {
	// In and Out are the operands' layouts. Those beyond the slices' ends are row-major.
	In, Out []ir.Layout
	// InTypes and OutTypes are the operands' types. Those beyond the slices' ends are float32. Any other is uint8 for
	// an operand that has [ir.QuantParams], the type of a [ir.Stored] constant, or the backend's own business for an
	// operand that only its own ops touch.
	InTypes, OutTypes []dtype.Type
	// InPlace lists the inputs whose memory the first output may take, if nothing else needs them.
	InPlace []int
	// Scratch is the number of bytes that the kernels use of [Run.Scratch].
	Scratch int
	// MarksRows says that the kernels add to whole rows of a Summed output, and can keep [Tensor.Touched].
	MarksRows bool
	// Cheap says that computing the node's one result takes about as long as fetching it from memory. The backward pass
	// may then compute it again, instead of keeping it.
	Cheap bool
}

// Lowerer is a backend that rewrites its nodes with ops of its own.
type Lowerer interface {
	// Lowering returns a rule for [ir.Graph.Rewrite], which sees the backend's nodes of one graph in order.
	Lowering(load Workload) func(b *ir.Builder, node ir.Node)
}

// Workload says how a graph will be run.
type Workload struct {
	// Batch is the number of samples in a step, and MicroBatch the most that a kernel gets at once.
	Batch, MicroBatch int
	// Parts is the most partitions that such a kernel is split into.
	Parts int
	// Trainable is the number of weights that train.
	Trainable int
	// LowMemory asks for the algorithms that take the least memory, even where they are slower.
	LowMemory bool
}

// Tuner is a backend with a cost model. The compiler lets the first Tuner among its backends split the batch,
// and departs from that split only to meet a memory limit.
type Tuner interface {
	// Tune returns the fastest way to run a step of g, given ample memory.
	Tune(g *train.TrainableGraph, resources Resources) Split
}

// Resources describes a step, and the workers that run it.
type Resources struct {
	// Batch is the number of samples in a step, and Threads the number of workers.
	Batch, Threads int
	// Uneven says that the workers' cores differ in speed.
	Uneven bool
	// MaxShards is the most gradient shards that a [Split] may have.
	MaxShards int
}

// Split says how a batch is divided among the workers.
type Split struct {
	// MicroBatch is the most samples that go through the graph together, from 1 to the batch size.
	MicroBatch int
	// Arenas is the number of micro-batches under way at once: 1, or the number of threads.
	Arenas int
	// Shards is the number of parts of the batch that sum their gradients apart. It is at least Arenas.
	Shards int
}

// Prefetcher is a backend whose kernels prefetch the operands of the nodes that follow them.
type Prefetcher interface {
	// PlanPrefetch is called for each of the backend's nodes that runs once a micro-batch. It returns a value of
	// the backend's own, which comes back in [Scheduled.Prefetch]. All arenas share that value.
	PlanPrefetch(timeline Timeline, position int) any
}

// Timeline is what a [Prefetcher] sees of a compiled graph.
type Timeline struct {
	// Graph has the nodes of all backends, in the order in which they run.
	Graph *ir.Graph
	// End is the position after the last node that runs straight after the one being planned. Other work, such as
	// loading the targets, may come before the node at End.
	End int
	// Slot returns where an operand lies, in bytes. The offsets of PerSample operands count from the start of the
	// arena, and the others from the start of the memory that all arenas share.
	Slot func(id ir.OperandID) (offset, length int)
}
