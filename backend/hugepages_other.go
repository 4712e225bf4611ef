//go:build unix && !linux

package backend

func preferHugePages([]byte) {}
