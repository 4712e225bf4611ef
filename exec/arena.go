package exec

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// arena is the memory of one micro-batch, with the plan bound to it.
type arena struct {
	// tensors has an entry for each operand, nil where the plan has no use for it.
	tensors  []*backend.Tensor
	sections [compiler.Sections][]stage
	// loadInputs, loadTargets and storeOutputs join the sections to the caller's batch.
	loadInputs, loadTargets, storeOutputs []stage
	// first is the batch's index of the micro-batch's first sample.
	first int
}

// newArena takes an arena's memory, and binds each backend's part of the plan to it.
func (e *Executor) newArena(parts []*backend.ContextData) (*arena, error) {
	a := &arena{tensors: e.newTensors()}
	kernels, err := e.generateKernels(a, parts)
	if err != nil {
		return nil, err
	}
	e.stageTransfers(a, kernels)
	for start := 0; start < len(kernels); {
		// Outside the batch, the nodes of one level are independent, and run side by side.
		step := e.plan.Steps[start]
		end := start + 1
		for end < len(kernels) && !step.Section.PerSample() && e.plan.Steps[end] == step {
			end++
		}
		a.sections[step.Section] = append(a.sections[step.Section], e.sideBySide(kernels[start:end])...)
		start = end
	}
	e.bindBatch(a)
	return a, nil
}

// generateKernels has the backends bind their nodes to an arena's tensors, and returns the kernels of each node.
func (e *Executor) generateKernels(a *arena, parts []*backend.ContextData) ([][]backend.Kernel, error) {
	kernels := make([][]backend.Kernel, len(e.plan.Steps))
	for i, data := range parts {
		registry := &backend.TensorRegistry{}
		for id := range data.OperandLayouts {
			registry.Register(id, a.tensors[id])
		}
		functions, err := e.plan.Backends[i].NewContext(data, registry).Gen()
		if err != nil {
			return nil, err
		}
		for _, f := range functions {
			for _, kernel := range slices.Concat(f.Forward, f.Backward) {
				kernels[kernel.Node] = append(kernels[kernel.Node], kernel)
			}
		}
	}
	return kernels, nil
}

// sideBySide makes stages of independent nodes: one of their first kernels, one of their second, and so on.
func (e *Executor) sideBySide(nodes [][]backend.Kernel) []stage {
	var rounds [][]backend.Kernel
	for _, kernels := range nodes {
		for i, kernel := range kernels {
			if i == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[i] = append(rounds[i], kernel)
		}
	}
	stages := make([]stage, len(rounds))
	for i, round := range rounds {
		stages[i] = e.newStage(round...)
	}
	return stages
}

// newTensors makes the tensors of one more arena. The PerSample ones get memory of their own, and the others lie in
// the state that all arenas share.
func (e *Executor) newTensors() []*backend.Tensor {
	own := map[ir.Place][]byte{}
	for place, memory := range e.plan.Memory {
		own[place] = e.memory.take(place, memory.Arena)
	}
	tensors := make([]*backend.Tensor, len(e.plan.Slots))
	for id, slot := range e.plan.Slots {
		if !slot.Used {
			continue
		}
		operand := e.plan.Graph.Operands[id]
		var memory []byte
		switch {
		case operand.Scope == ir.PerSample:
			memory = own[operand.Place][slot.Offset:][:slot.Length:slot.Length]
		case !slot.External:
			memory = e.memory[operand.Place].state[slot.Offset:][:slot.Length:slot.Length]
		case operand.Stored != nil:
			memory = operand.Stored.Bytes
		}
		tensors[id] = &backend.Tensor{
			Operand:     operand,
			Device:      e.memory[operand.Place].device,
			Memory:      memory,
			Size:        operand.Shape.Size(),
			Stride:      operand.SampleBytes(),
			ShardStride: slot.ShardStride,
		}
		if slot.Sparse {
			tensors[id].Touched = e.touchedRows(ir.OperandID(id))
		}
	}
	for _, node := range e.plan.Graph.Nodes {
		if _, isView := node.Op.(ir.View); isView && e.plan.Slots[node.Out[0]].External {
			tensors[node.Out[0]].Memory = tensors[node.In[0]].Memory
		}
	}
	return tensors
}

// touchedRows returns, for a sparse gradient, each shard's set of the rows that it has written. All arenas share them.
func (e *Executor) touchedRows(id ir.OperandID) []*backend.Rows {
	if len(e.arenas) > 0 {
		return e.arenas[0].tensors[id].Touched
	}
	sets := make([]*backend.Rows, e.plan.Shards)
	for shard := range sets {
		sets[shard] = backend.NewRows(e.plan.Graph.Shape(id)[0])
	}
	return sets
}

// sample returns one sample of an operand, or its one value if all samples share it.
func (a *arena) sample(id ir.OperandID, sample int) []float32 {
	return a.tensors[id].At(&backend.Run{First: sample, Count: 1})
}

// firstSamples returns the first sample of each operand, or nil for an absent one.
func (a *arena) firstSamples(ids []ir.OperandID) [][]float32 {
	samples := make([][]float32, len(ids))
	for i, id := range ids {
		if id != ir.None {
			samples[i] = a.sample(id, 0)
		}
	}
	return samples
}
