package exec

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
)

// bufferBindings says where the activations of a [Function] lie during a call.
type bufferBindings struct {
	// inArguments has the tensors that lie in one of the call's arguments, each with that argument's index.
	inArguments []bufferBinding
	// inWorkspace has the others, each with its offset. workspaceBytes is how much of the workspace they take.
	inWorkspace    []bufferBinding
	workspaceBytes int
	// copiedOutputs has the outputs that are a constant, an input or another output, and so cannot be computed in their
	// argument, each with that argument's index.
	copiedOutputs []bufferBinding
}

// bufferBinding ties a tensor to the index of an argument, or to an offset into the workspace.
type bufferBinding struct {
	tensor *backend.Tensor
	at     int
}

// attach gives the tensors their memory for one call.
func (b *bufferBindings) attach(workspace []byte, arguments [][]float32) {
	for _, binding := range b.inWorkspace {
		binding.tensor.Memory = workspace[binding.at:]
	}
	for _, binding := range b.inArguments {
		binding.tensor.Memory = dtype.AsBytes(arguments[binding.at])
	}
}

// detach ends a call: it fills the copied outputs, and lets go of the caller's memory so that it can be collected.
func (b *bufferBindings) detach(arguments [][]float32) {
	for _, binding := range b.copiedOutputs {
		copy(dtype.AsBytes(arguments[binding.at]), binding.tensor.Memory)
	}
	for _, binding := range b.inArguments {
		binding.tensor.Memory = nil
	}
}

// bindBuffers finds the memory of each of a plan's activations on the host. slots has their places in the arena that
// the compiler planned, which the workspace stands in for.
func bindBuffers(plan *compiler.Plan, slots []compiler.Slot, tensors []*backend.Tensor) bufferBindings {
	g := plan.Graph
	assigner := argumentAssigner{plan: plan, slots: slots, producers: g.Producers(), arguments: map[ir.OperandID]int{}}
	for i, id := range g.Inputs {
		assigner.arguments[id] = i
	}
	var b bufferBindings
	for i, id := range g.Outputs {
		argument := len(g.Inputs) + i
		if assigner.isUnassigned(id) {
			assigner.assignOutput(id, argument)
		} else {
			b.copiedOutputs = append(b.copiedOutputs, bufferBinding{tensors[id], argument})
		}
	}
	for id, tensor := range tensors {
		if !inHostArena(plan, ir.OperandID(id)) {
			continue
		}
		if argument, ok := assigner.arguments[assigner.owner(ir.OperandID(id))]; ok {
			b.inArguments = append(b.inArguments, bufferBinding{tensor, argument})
			continue
		}
		b.inWorkspace = append(b.inWorkspace, bufferBinding{tensor, slots[id].Offset})
		b.workspaceBytes = max(b.workspaceBytes, slots[id].Offset+slots[id].Length)
	}
	return b
}

// inHostArena reports whether an operand is an activation on the host.
func inHostArena(plan *compiler.Plan, id ir.OperandID) bool {
	return plan.Slots[id].Used && plan.Graph.Scope(id) == ir.PerSample && plan.Graph.Operands[id].Place == ir.Host
}

// argumentAssigner decides which operands lie in a call's arguments.
type argumentAssigner struct {
	plan      *compiler.Plan
	slots     []compiler.Slot
	producers []int
	// arguments has the index of the argument that each such operand lies in. Its keys are owners.
	arguments map[ir.OperandID]int
}

// owner returns the operand whose memory id is a view of, or id itself.
func (a *argumentAssigner) owner(id ir.OperandID) ir.OperandID {
	owner, _ := a.plan.Graph.TraceBack(a.producers, id, func(node ir.Node) bool {
		_, isView := node.Op.(ir.View)
		return isView
	})
	return owner
}

// isUnassigned reports whether an operand is an activation on the host that lies in no argument yet.
func (a *argumentAssigner) isUnassigned(id ir.OperandID) bool {
	if id == ir.None {
		return false
	}
	_, assigned := a.arguments[a.owner(id)]
	return !assigned && inHostArena(a.plan, id)
}

// assignOutput puts an output in its argument, with the chain of results that the plan overwrites in place to make it.
func (a *argumentAssigner) assignOutput(output ir.OperandID, argument int) {
	isOverwritten := func(id ir.OperandID) bool {
		return a.isUnassigned(id) && a.slots[id] == a.slots[output] && !a.holdsOutput(id)
	}
	for id := output; ; {
		owner := a.owner(id)
		a.arguments[owner] = argument
		inputs := a.plan.Graph.Nodes[a.producers[owner]].In
		i := slices.IndexFunc(inputs, isOverwritten)
		if i < 0 {
			return
		}
		id = inputs[i]
	}
}

// holdsOutput reports whether an operand has the memory of one of the graph's outputs.
func (a *argumentAssigner) holdsOutput(id ir.OperandID) bool {
	sharesMemory := func(output ir.OperandID) bool { return a.owner(output) == a.owner(id) }
	return slices.ContainsFunc(a.plan.Graph.Outputs, sharesMemory)
}
