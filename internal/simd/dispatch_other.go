//go:build purego || !(amd64 || arm || arm64 || riscv64)

package simd

func nativeISAs() []*ISA { return nil }
