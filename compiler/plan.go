package compiler

import (
	"cmp"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Section is a run of a plan's nodes that the executor starts as a whole.
type Section int

// The sections, in the order of the nodes.
const (
	// Setup folds constants and packs frozen weights. It runs once.
	Setup Section = iota
	// Derive is weight repacking: it makes the flipped, packed and Winograd forms of the trainable weights. It runs
	// whenever they change.
	Derive
	// Prefix is the frozen backbone: the part of the forward pass that no trainable weight affects. It runs for each
	// micro-batch, unless its outputs are cached.
	Prefix
	// Forward is the rest of the forward pass. It runs for each micro-batch.
	Forward
	// Loss computes each sample's loss. It runs for each micro-batch.
	Loss
	// Backward computes the gradients. It runs for each micro-batch.
	Backward
	// Finish is gradient finalization: it turns sums over the batch into the weights' gradients. It runs once a step.
	Finish
	// Sections is the number of sections.
	Sections
)

// PerSample reports whether the section runs for each micro-batch.
func (s Section) PerSample() bool { return Prefix <= s && s <= Backward }

// Plan is a compiled graph. Nothing changes it once it is made.
type Plan struct {
	// Graph has the nodes in the order in which they run.
	Graph *train.TrainableGraph
	Options
	Strategy
	// Steps has an entry for each node.
	Steps []Step
	// Frontier lists the frozen backbone's outputs, which can be cached: the operands that carry all that later
	// sections need of the inputs and of the Prefix section.
	Frontier []ir.OperandID
	// Slots has an entry for each operand.
	Slots []Slot
	// Memory gives what each place needs.
	Memory map[ir.Place]*Memory
	// Scratch is the number of bytes that each worker needs.
	Scratch int
}

// Step is a node's entry in the schedule: it says when the node runs.
type Step struct {
	// Section is the section that the node belongs to.
	Section Section
	// Level orders the nodes of a section that is not per sample. Those of one level are independent.
	Level int
}

// Slot is an operand's memory. A PerSample operand's offset is into each arena, any other's into the state.
type Slot struct {
	// Used is false for an operand that nothing reads or writes, and that has no memory.
	Used bool
	// Offset, Length and ShardStride count bytes.
	Offset, Length, ShardStride int
	// External marks a constant that is read in its own [ir.Stored.Bytes], or a view of one. It takes no memory of the
	// plan, and has no offset.
	External bool
	// Sparse marks a weight's gradient of which a step touches few rows. Only those are updated.
	Sparse bool
}

// Memory counts the bytes of one place: State for the operands that all arenas share, and Arena for each arena.
type Memory struct{ State, Arena int64 }

// BytesIn is what an executor of the plan allocates in a place. The host also has the workers' scratch
// and the optimizer's moments.
func (p *Plan) BytesIn(place ir.Place) int64 {
	bytes := p.Memory[place].State + int64(p.Arenas)*p.Memory[place].Arena
	if place == ir.Host {
		bytes += int64(p.Threads)*int64(p.Scratch) + int64(p.Moments)*p.WeightBytes()
	}
	return bytes
}

// Bytes is the memory of all places.
func (p *Plan) Bytes() (bytes int64) {
	for place := range p.Memory {
		bytes += p.BytesIn(place)
	}
	return bytes
}

// WeightBytes is the size of the trainable weights, each rounded up to whole cache lines.
func (p *Plan) WeightBytes() (bytes int64) {
	for _, weight := range p.Graph.Weights {
		bytes += int64(p.Slots[weight.Value].Length)
	}
	return bytes
}

// placeOf returns the place of the backend that runs a node.
func (p *Plan) placeOf(node ir.Node) ir.Place { return p.Backends[node.Backend].Device().Place }

// needs returns what the backend that runs a node asks for it.
func (p *Plan) needs(node ir.Node) backend.Needs {
	return p.Backends[node.Backend].Needs(p.Graph.Graph, node)
}

// start returns the position of a section's first node, or for an empty section that of the next node.
func (p *Plan) start(section Section) int {
	position, _ := slices.BinarySearchFunc(p.Steps, section, func(step Step, target Section) int {
		return cmp.Compare(step.Section, target)
	})
	return position
}

// microBatchParts is the most partitions that an op on a micro-batch is split into.
func (p *Plan) microBatchParts() int {
	if p.Arenas > 1 {
		return 1
	}
	return p.Parts()
}

func isView(node ir.Node) bool {
	_, ok := node.Op.(ir.View)
	return ok
}

// TotalBytes is [Plan.Bytes] with the ArenaBytes of each arena.
func (p *Plan) TotalBytes() int64 { return p.Bytes() + p.ArenaBytes*int64(p.Arenas) }
