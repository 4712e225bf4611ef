//go:build !purego

package simd

import (
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/hone/hone/internal/machine"
)

var nativeISAs = sync.OnceValue(func() (isas []*ISA) {
	if !mayUseVectors() {
		return nil
	}
	lanes := vectorLanes()
	for _, isa := range []*ISA{&rvv256, &rvv128} {
		if isa.lanes <= lanes {
			isas = append(isas, isa)
		}
	}
	return isas[:len(isas):len(isas)]
})

// mayUseVectors reports whether a vector instruction is safe to try. Linux says so through riscv_hwprobe from 6.5 on.
// Older kernels have only AT_HWCAP, which some set for an incompatible draft, so there the user must ask.
func mayUseVectors() bool {
	asked := strings.HasPrefix(os.Getenv("HONE_ISA"), rvv)
	return cpu.RISCV64.HasV || asked && !machine.LacksRISCVVectors()
}

// vectorLanes returns the number of float32 in a vector register, or 0 if the processor has the draft version 0.7.1.
func vectorLanes() int
