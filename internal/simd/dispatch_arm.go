//go:build !purego

package simd

import "golang.org/x/sys/cpu"

// NEON is optional on 32-bit ARM. The kernels need nothing that the Cortex-A8 lacks.
func nativeISAs() []*ISA {
	if cpu.ARM.HasNEON {
		return []*ISA{&neon}
	}
	return nil
}
