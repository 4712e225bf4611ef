package exec

import (
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/internal/hostmem"
	"github.com/hone/hone/ir"
)

// TransientBytes is the part of a plan's memory on the host that holds nothing from one run to the next: its arenas.
func TransientBytes(plan *compiler.Plan) int64 {
	return int64(plan.Arenas) * plan.Memory[ir.Host].Arena
}

// Vacate gives the [TransientBytes] back to the system until the executor next runs.
func (e *Executor) Vacate() {
	// They follow the state and the workers' scratch.
	host := e.memory[ir.Host].whole[e.plan.Memory[ir.Host].State:]
	hostmem.Discard(host[len(e.workers)*e.plan.Scratch:][:TransientBytes(e.plan)])
}
