//go:build linux && !purego

package machine

import "golang.org/x/sys/cpu"

// currentDesign returns the design of the core that runs the caller, or zero.
func currentDesign() design {
	if !cpu.ARM64.HasCPUID {
		return design{}
	}
	id := readMIDR()
	return design{implementer: int(id >> 24 & 0xff), part: int(id >> 4 & 0xfff)}
}

// readMIDR reads the main ID register, which Linux emulates.
func readMIDR() uint64
