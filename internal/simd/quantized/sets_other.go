//go:build purego || !(amd64 || arm || arm64 || riscv64)

package quantized

func nativeSets() []*Set { return nil }

func (*Set) looksUp() bool { return false }
