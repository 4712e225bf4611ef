package exec

import "github.com/hone/hone/ir"

// noiseFor returns the [backend.Run.Noise] of a batch. Only a step of training with random ops draws
// from the host's generator.
func (e *Executor) noiseFor(goal Goal) uint64 {
	if !e.random || goal != Gradients {
		return 0
	}
	return max(e.memory[ir.Host].device.Generator.Uint64(), 1)
}
