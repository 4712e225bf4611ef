package compiler

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hone/hone/ir"
)

var sectionNames = [Sections]string{
	Setup:    "setup",
	Derive:   "weight repacking",
	Prefix:   "frozen backbone",
	Forward:  "forward",
	Loss:     "loss",
	Backward: "backward",
	Finish:   "gradient finalization",
}

// String returns the plan as text: its strategy, its nodes by section, and its memory. Operands are numbered as in
// [ir.Graph.String], and sizes count bytes.
//
//	micro-batch 2, arenas 1, shards 1
//	forward:
//	  %2 = cpu.FullyConnected(%0, %1, _, _)
//	memory: state 64, arena 128, scratch 0
//	  %0 [1,4] arena 0+64
//	  %1 [3,4] state 0+64
//	  %2 [1,3] arena 64+64
//
// A node is shown with its backend, and outside the micro-batch with its level. A slot is shown as its offset and
// length.
func (p *Plan) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "micro-batch %d, arenas %d, shards %d", p.MicroBatch, p.Arenas, p.Shards)
	if p.LowMemory {
		text.WriteString(", low memory")
	}
	if p.CheckpointSegments > 1 {
		fmt.Fprintf(&text, ", checkpoint segments %d", p.CheckpointSegments)
	}
	text.WriteString("\n")
	p.printNodes(&text)
	for _, place := range slices.Sorted(maps.Keys(p.Memory)) {
		p.printMemory(&text, place)
	}
	return text.String()
}

func (p *Plan) printNodes(text *strings.Builder) {
	for i, step := range p.Steps {
		if i == 0 || step.Section != p.Steps[i-1].Section {
			fmt.Fprintf(text, "%s:\n", sectionNames[step.Section])
		}
		node := p.Graph.Nodes[i]
		backend := p.Backends[node.Backend].Name()
		fmt.Fprintf(text, "  %s = %s.%s(%s)", formatIDs(node.Out), backend, node.Op.Name(), formatIDs(node.In))
		if !step.Section.PerSample() {
			fmt.Fprintf(text, " level %d", step.Level)
		}
		text.WriteString("\n")
	}
}

func (p *Plan) printMemory(text *strings.Builder, place ir.Place) {
	memory := p.Memory[place]
	if place == ir.Host {
		fmt.Fprintf(text, "memory: state %d, arena %d, scratch %d\n", memory.State, memory.Arena, p.Scratch)
	} else {
		fmt.Fprintf(text, "memory on %s: state %d, arena %d\n", place, memory.State, memory.Arena)
	}
	for id, slot := range p.Slots {
		operand := p.Graph.Operands[id]
		if !slot.Used || operand.Place != place {
			continue
		}
		block := "state"
		if operand.Scope == ir.PerSample {
			block = "arena"
		}
		if slot.External {
			block = "external"
		}
		fmt.Fprintf(text, "  %%%d %v %s %d+%d", id, operand.Shape, block, slot.Offset, slot.Length)
		if slot.ShardStride > 0 && p.Shards > 1 {
			text.WriteString(" sharded")
		}
		if slot.Sparse {
			text.WriteString(" sparse")
		}
		text.WriteString("\n")
	}
}

func formatIDs(ids []ir.OperandID) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = "_"
		if id != ir.None {
			texts[i] = fmt.Sprintf("%%%d", id)
		}
	}
	return strings.Join(texts, ", ")
}
