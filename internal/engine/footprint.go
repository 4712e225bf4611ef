package engine

import (
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// This file says what the parts of a job take beside its plans. All is worked out, not measured, so that the same
// settings always give the same plan.

const (
	// processBytes is the resident memory of the Go runtime, the code and a data set's buffers.
	processBytes = 14 << 20
	// threadBytes is what each thread adds: its stacks, and the runtime's caches for it.
	threadBytes = 256 << 10
	// nodeBytes is the Go heap that a node takes in each arena, bound to its tensors.
	nodeBytes  = 4 << 10
	floatBytes = 4
)

// WithGarbage adds what the command lets gather on a heap.
func WithGarbage(heap int64) int64 { return heap + heap/4 }

// baseBytes is what a job on a variant takes with no program.
func (e *Engine) baseBytes(v *modelfile.Variant) int64 {
	heap := openedBytes(v) + e.model.SourceBytes()
	weights := e.reclaimedBytes
	if e.weights.Imported() {
		imported := e.unheldBytes()
		if v.Quantized {
			imported *= 2 // they are also rounded
		}
		weights = max(weights, imported)
	}
	data := e.sampleBytes() + e.reserved + e.held + e.features.bytes() + machine.TemporaryMemory()
	return processBytes + threadBytes*int64(e.options.Threads) + WithGarbage(heap+weights) + data
}

// openedBytes is the heap that a variant's file takes once it is imported.
func openedBytes(v *modelfile.Variant) int64 { return int64(len(v.File.Data)) + derivedBytes(v) }

// derivedBytes is the size of a variant's constants that do not lie in its file: the vectors that are dequantized,
// what is folded, and scales.
func derivedBytes(v *modelfile.Variant) (bytes int64) {
	counted := map[*float32]bool{}
	for _, c := range v.Constants {
		if values := v.Operands[c.Operand].Data; c.Type == "float32" && len(values) > 0 {
			counted[&values[0]] = true
		}
	}
	for _, operand := range v.Operands {
		bytes += scaleBytes(operand)
		if values := operand.Data; len(values) > 0 && !counted[&values[0]] {
			counted[&values[0]] = true
			bytes += floatBytes * int64(len(values))
		}
	}
	return bytes
}

// scaleBytes is the size of a stored constant's scales.
func scaleBytes(constant ir.Operand) int64 {
	if constant.Stored == nil || constant.Stored.Quantization == nil {
		return 0
	}
	return floatBytes * int64(len(constant.Stored.Quantization.Scales))
}

// unheldBytes is the size of the weights of which the store has values of its own.
func (e *Engine) unheldBytes() (bytes int64) {
	for _, values := range e.weights.Unheld() {
		bytes += floatBytes * int64(len(values))
	}
	return bytes
}

// savingBytes is what encoding the model's file takes. Metadata goes into a second copy, once the work on the weights
// is done. Changing the head has taken as many.
func (e *Engine) savingBytes() int64 {
	file := int64(len(e.model.File().Data))
	more := e.roundingBytes(e.model.Base()).working
	if e.model.MetadataChanged() || e.model.HasNewHead() {
		more = max(more, file)
	}
	return file + more
}

// trainedBytes is the size of the weights that train in g, and of those among them that were decoded from source's.
func trainedBytes(source *ir.Graph, g *train.TrainableGraph) (trained, decoded int64) {
	for _, weight := range g.Weights {
		bytes := floatBytes * int64(g.Shape(weight.Value).Size())
		trained += bytes
		if source.Operands[weight.Value].Stored != nil {
			decoded += bytes
		}
	}
	return trained, decoded
}

// roundingCost is the memory that it takes to merge and round the weights that train.
type roundingCost struct {
	// results is the size of the rounded integers, which stay, and sketches that of the sketches of their inputs.
	results, sketches int64
	// working is what the work on one weight takes.
	working int64
}

// workingCopies is how often an integer weight lies in memory as floats while it is rounded.
const workingCopies = 4

func (e *Engine) roundingBytes(v *modelfile.Variant) (cost roundingCost) {
	// A sketch has this many values for each input channel. The rows of a sample that go into it take less than the
	// saved file, which comes later.
	const sketchValues = 128
	trainable := e.weights.Trainable(v)
	for _, a := range trainable.Adapters {
		cost.working = max(cost.working, floatBytes*int64(v.Shape(a.Filter).Size()))
	}
	for _, c := range v.Constants {
		element, _ := dtype.Named(c.Type)
		if !trainable.Has(c.Operand) || element.IsFloat() {
			continue
		}
		shape := v.Shape(c.Operand)
		cost.working = max(cost.working, workingCopies*floatBytes*int64(shape.Size()))
		cost.results += element.Bytes(shape.Size()) + scaleBytes(v.Operands[c.Operand])
		if mixesChannels := len(shape) > 1 && shape[0] > 1; mixesChannels {
			cost.sketches += floatBytes * sketchValues * int64(shape.Last())
		}
	}
	return cost
}

// savedBytes is what a quantized variant takes to open the saved file, and so to run as that will.
func savedBytes(v *modelfile.Variant) int64 {
	if !v.Quantized {
		return 0
	}
	return openedBytes(v)
}

// HeadChangeBytes bounds what a job comes to take more, if it gives the model new metadata and a new head.
// weights is the number of values that the head may gain.
func (e *Engine) HeadChangeBytes(weights int64) int64 {
	// They are in the file and its saved copies, and have gradients, moments, packed forms and best values.
	const copiesOfWeights = 16
	// However small the head, it adds nodes and labels.
	const fixedBytes = 512 << 10
	bytes := fixedBytes + copiesOfWeights*floatBytes*weights
	base := e.model.Base()
	if !e.model.MetadataChanged() {
		bytes += int64(len(base.File.Data))
	}
	if !e.model.HasNewHead() { // the user may keep the source
		bytes += WithGarbage(openedBytes(base))
	}
	return bytes
}
