package machine

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Core is one of the processors that Linux counts.
type Core struct {
	// Number is Linux's, as in taskset.
	Number int
	// Name is that of its design, as in Cortex-A53, or empty.
	Name string
}

// Cache is a cache that holds data.
type Cache struct {
	Level int
	Bytes int64
	// Cores is how many share it.
	Cores int
}

// The cores that have kernels of their own.
const (
	CortexA53 = "Cortex-A53"
	CortexA55 = "Cortex-A55"
)

// armCores names cores by their implementer and part. Qualcomm's little cores are Arm's under another number.
var armCores = map[string]string{
	"0x41 0xc05": "Cortex-A5", "0x41 0xc07": "Cortex-A7", "0x41 0xc08": "Cortex-A8", "0x41 0xc09": "Cortex-A9",
	"0x41 0xc0e": "Cortex-A17", "0x41 0xc0f": "Cortex-A15", "0x41 0xd03": CortexA53, "0x41 0xd04": "Cortex-A35",
	"0x41 0xd05": CortexA55, "0x41 0xd07": "Cortex-A57", "0x41 0xd08": "Cortex-A72", "0x41 0xd09": "Cortex-A73",
	"0x41 0xd0a": "Cortex-A75", "0x41 0xd0b": "Cortex-A76", "0x41 0xd0c": "Neoverse N1", "0x41 0xd0d": "Cortex-A77",
	"0x41 0xd41": "Cortex-A78", "0x41 0xd42": "Cortex-A78AE", "0x41 0xd46": "Cortex-A510", "0x41 0xd47": "Cortex-A710",
	"0x41 0xd80": "Cortex-A520", "0x41 0xd81": "Cortex-A720",
	"0x51 0x801": CortexA53, "0x51 0x803": CortexA55, "0x51 0x805": CortexA55,
}

// Cores lists the cores that are online.
func Cores() []Core { return cores(os.DirFS("/")) }

func cores(root fs.FS) (list []Core) {
	for _, fields := range cpuInfo(root) {
		name := coreName(fields)
		if number, err := strconv.Atoi(fields["processor"]); err == nil {
			list = append(list, Core{Number: number, Name: name})
			continue
		}
		for i := range list { // old ARM kernels describe all cores once, at the end
			list[i].Name = cmp.Or(list[i].Name, name)
		}
	}
	return list
}

func coreName(fields map[string]string) string {
	implementer, part := fields["CPU implementer"], fields["CPU part"]
	if part == "" {
		return cmp.Or(fields["model name"], fields["uarch"], fields["isa"])
	}
	return cmp.Or(armCores[implementer+" "+part], "ARM implementer "+implementer+" part "+part)
}

// cpuInfo returns the fields of each paragraph of /proc/cpuinfo.
func cpuInfo(root fs.FS) (paragraphs []map[string]string) {
	for paragraph := range strings.SplitSeq(readText(root, "proc/cpuinfo"), "\n\n") {
		fields := map[string]string{}
		for line := range strings.Lines(paragraph) {
			key, value, _ := strings.Cut(line, ":")
			fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
		paragraphs = append(paragraphs, fields)
	}
	return paragraphs
}

// LacksRISCVVectors reports whether Linux lists the extensions of some RISC-V core, and V is not among them.
func LacksRISCVVectors() bool { return lacksRISCVVectors(os.DirFS("/")) }

func lacksRISCVVectors(root fs.FS) bool {
	return slices.ContainsFunc(cpuInfo(root), func(fields map[string]string) bool {
		letters, _, _ := strings.Cut(fields["isa"], "_")
		letters, listed := strings.CutPrefix(letters, "rv64")
		return listed && !strings.Contains(letters, "v")
	})
}

func (c Core) folder() string { return fmt.Sprint("sys/devices/system/cpu/cpu", c.Number) }

// MHz is the core's highest clock rate.
func (c Core) MHz() int { return c.mhz(os.DirFS("/")) }

func (c Core) mhz(root fs.FS) int {
	return int(readNumber(root, c.folder()+"/cpufreq/cpuinfo_max_freq", "") / 1000)
}

// Caches lists the core's caches, nearest first. Many boards do not give their sizes, and then there are none.
func (c Core) Caches() []Cache { return c.caches(os.DirFS("/")) }

func (c Core) caches(root fs.FS) (list []Cache) {
	folders, _ := fs.Glob(root, c.folder()+"/cache/index[0-9]") // the pattern is valid
	for _, folder := range folders {
		kibibytes, err := strconv.ParseInt(strings.TrimSuffix(readText(root, path.Join(folder, "size")), "K"), 10, 64)
		if err != nil || readText(root, path.Join(folder, "type")) == "Instruction" {
			continue
		}
		list = append(list, Cache{
			Level: int(readNumber(root, path.Join(folder, "level"), "")),
			Bytes: kibibytes << 10,
			Cores: max(listLength(readText(root, path.Join(folder, "shared_cpu_list"))), 1),
		})
	}
	return list
}

// listLength counts the numbers in a list such as 0-3,8.
func listLength(list string) (length int) {
	for part := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		if firstErr == nil && lastErr == nil {
			length += last - first + 1
		}
	}
	return length
}

// BoardName is what the firmware calls the board, or empty.
func BoardName() string {
	root := os.DirFS("/")
	return cmp.Or(readText(root, "sys/firmware/devicetree/base/model"), readText(root, "sys/class/dmi/id/product_name"))
}

// KernelRelease is Linux's version, or empty.
func KernelRelease() string { return readText(os.DirFS("/"), "proc/sys/kernel/osrelease") }

// readText returns a file without the white space and the NUL at its ends, or nothing.
func readText(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return strings.Trim(string(text), " \t\n\x00")
}
