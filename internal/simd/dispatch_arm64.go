//go:build !purego

package simd

// NEON is part of every processor that Go's arm64 port runs on.
func nativeISAs() []*ISA { return []*ISA{&neon} }
