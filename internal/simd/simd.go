// Package simd holds the micro-kernels: assembly that tools/kernelgen writes for each instruction set,
// and the portable Go that specifies it.
//
// Every call checks its extents against its slices before it enters assembly, and panics if they do not
// fit, as that is a bug of the caller. No kernel touches a byte outside its slices.
package simd

//go:generate go run ../../tools/kernelgen .

import (
	"fmt"
	"math/bits"
	"strings"
)

// ISA is the kernel table of one instruction set.
type ISA struct {
	name string
	// schedule names the in-order core that the kernels are ordered for, if any.
	schedule string
	// lanes is the number of float32 in a vector, a power of two.
	lanes int
	// freeTail says that any GEMM tile can end in a partial vector. Otherwise that takes a tile of its own.
	freeTail bool
	// tileRows gives the tallest GEMM tile by form and width in vectors; width 0 is a partial vector.
	tileRows [2][]int
}

var portable = ISA{name: "portable", lanes: 4, freeTail: true, tileRows: [2][]int{make([]int, 9)}}

// rvv starts the names of RISC-V's instruction sets, which end in their bits.
const rvv = "rvv"

// Available returns the instruction sets that this processor can run, fastest first.
func Available() []*ISA { return append(nativeISAs(), &portable) }

// Select returns the instruction set of that name, or the fastest for the empty name. The name rvv stands for the
// widest of RISC-V's. The result has the schedule that suits this processor.
func Select(name string) (*ISA, error) {
	var names []string
	for _, isa := range Available() {
		if name == "" || name == isa.name || name == rvv && strings.HasPrefix(isa.name, rvv) {
			return isa.scheduled()
		}
		names = append(names, isa.name)
	}
	return nil, fmt.Errorf("this processor has no instruction set %q; it has %s", name, strings.Join(names, ", "))
}

// Name is portable, avx2, avx512, neon, rvv128 or rvv256.
func (s *ISA) Name() string { return s.name }

// Lanes is the number of float32 in a vector.
func (s *ISA) Lanes() int { return s.lanes }

// split returns the whole vectors in a run of floats, and the floats left over.
func (s *ISA) split(length int) (vectors, tail int) {
	return length >> bits.TrailingZeros(uint(s.lanes)), length & (s.lanes - 1)
}

// first returns the address of data, which must hold at least extent floats.
func first(data []float32, extent int) *float32 {
	_ = data[extent-1]
	return &data[0]
}

// optional returns nil for nil data, and otherwise its address. It must then hold at least extent floats.
func optional(data []float32, extent int) *float32 {
	if data == nil {
		return nil
	}
	return first(data, extent)
}

// Matrix is rows of floats, Stride apart.
type Matrix struct {
	Data   []float32
	Stride int
}

// address checks that the matrix holds rows by columns, and returns its start and its stride in bytes.
func (m Matrix) address(rows, columns int) (*float32, int) {
	nonNegative(m.Stride)
	return first(m.Data, (rows-1)*m.Stride+columns), 4 * m.Stride
}

// nonNegative panics if any of some strides, given as their bitwise or, is negative. The checks of extents take the
// last element to be the furthest.
func nonNegative(strides int) {
	if strides < 0 {
		panic("simd: negative stride")
	}
}
