//go:build !unix

package simd

import "testing"

// guarded has no guard pages here, which leaves the sentinels.
func guarded(_ *testing.T, floats int) []float32 { return make([]float32, floats) }
