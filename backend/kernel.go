package backend

import "github.com/hone/hone/dtype"

// Run is the state that a kernel is called with. Each worker has its own.
type Run struct {
	// First and Count give the samples of the micro-batch to work on. A kernel that does not run once a
	// micro-batch gets a Count of 1.
	First, Count int
	// Shard is the gradient shard to write, out of the Shards that the step uses.
	Shard, Shards int
	// Overwrite says that this step has not written the shard yet. Kernels find that out through [Tensor.Adds].
	Overwrite bool
	// Part is the partition of the work to do, out of Parts. Other workers do the others at the same time.
	Part, Parts int
	// StepSeed seeds this step's random ops, and is zero outside training.
	StepSeed uint64
	// Sample is the index in the batch of the micro-batch's first sample.
	Sample int
	// Scratch is the worker's own host memory, which keeps nothing from one call to the next. It starts on a
	// cache line.
	Scratch []byte
}

// FloatScratch returns the scratch as floats.
func (r *Run) FloatScratch() []float32 { return dtype.View[float32](r.Scratch) }

// Range returns the half-open range of count items that belongs to this run's partition.
func (r *Run) Range(count int) (from, to int) {
	if r.Parts == 1 {
		return 0, count
	}
	return Partition(count, r.Part, r.Parts)
}

// Partition splits count items into parts half-open ranges, whose lengths differ by at most 1, and returns the one
// with the index part.
func Partition(count, part, parts int) (from, to int) {
	each, extra := count/parts, count%parts
	return part*each + min(part, extra), (part+1)*each + min(part+1, extra)
}

// Kernel is a computation bound to its tensors. On the host it must not allocate. One that queues work on a
// [Stream] must take what it needs from the Run first, as that changes once the kernel returns.
type Kernel struct {
	// Node is the position in the schedule of the node that the kernel belongs to.
	Node int
	// Parts is the number of partitions that the work is split into; zero counts as one.
	Parts int
	// Run does the work of one partition.
	Run func(*Run) error
}

// Functions holds the kernels of one op of the model. Those of one node run in the order given.
type Functions struct{ Forward, Backward []Kernel }

// FunctionMap holds a backend's kernels by the source index of their op.
type FunctionMap map[int]*Functions
