package main

import "math"

// As in package simd. That many sums fit every target, and hide the latency of three pipes.
const peakSums = 14

// peakKernel makes multiply-adds that wait for nothing, for simd.ISA.PeakGFLOPS.
func peakKernel() kernel {
	return kernel{name: "peak", key: "peakForm*formKeys", emit: func(m machine) {
		factor, sums := m.Vec(), m.Vecs(peakSums)
		m.Constant(factor, math.Float32bits(0.1))
		for _, sum := range sums {
			m.Constant(sum, 0)
		}
		repeat(m, m.Reg(), m.Arg("depth"), func() {
			for _, sum := range sums {
				m.MulAdd(sum, factor, factor)
			}
		})
	}}
}
