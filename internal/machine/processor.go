package machine

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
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
	// InOrder says that it is an ARM core which is known to run its instructions in order.
	InOrder    bool
	clusterKiB int
}

// Cores lists the cores that the process may run on. It is empty except on Linux.
func Cores() []Core { return cores(os.DirFS("/"), currentDesign()) }

// cores takes the design for cores that Linux does not describe as ARM's, as under an emulator. It may be zero.
func cores(root fs.FS, fallback design) (list []Core) {
	paragraphs := cpuInfo(root)
	for _, fields := range paragraphs { // old ARM kernels describe all cores once, at the end
		fallback = cmp.Or(designIn(fields), fallback)
	}
	allowed := allowedCores(root)
	for _, fields := range paragraphs {
		number, err := strconv.Atoi(fields["processor"])
		if err != nil || allowed != nil && !slices.Contains(allowed, number) {
			continue
		}
		core := Core{Name: cmp.Or(fields["model name"], fields["uarch"], fields["isa"])}
		if d := cmp.Or(designIn(fields), fallback); d != (design{}) {
			core = d.core()
		}
		core.Number = number
		list = append(list, core)
	}
	return list
}

// allowedCores returns the numbers of the cores that the process may run on, or nil if Linux does not say.
func allowedCores(root fs.FS) []int {
	return numbersIn(fieldsIn(readText(root, "proc/self/status"))["Cpus_allowed_list"])
}

// designIn returns zero unless the fields are an ARM core's.
func designIn(fields map[string]string) design {
	implementer, _ := strconv.ParseInt(fields["CPU implementer"], 0, 0)
	part, _ := strconv.ParseInt(fields["CPU part"], 0, 0)
	return design{int(implementer), int(part)}
}

// fieldsIn returns the values of lines such as "key : value".
func fieldsIn(text string) map[string]string {
	fields := map[string]string{}
	for _, line := range strings.Split(text, "\n") {
		key, value, _ := strings.Cut(line, ":")
		fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return fields
}

// cpuInfo returns the fields of each paragraph of /proc/cpuinfo.
func cpuInfo(root fs.FS) (paragraphs []map[string]string) {
	for _, paragraph := range strings.Split(readText(root, "proc/cpuinfo"), "\n\n") {
		paragraphs = append(paragraphs, fieldsIn(paragraph))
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

// numbersIn expands a list such as 0-3,8.
func numbersIn(list string) (numbers []int) {
	for _, part := range strings.Split(list, ",") {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		for n := first; firstErr == nil && lastErr == nil && n <= last; n++ {
			numbers = append(numbers, n)
		}
	}
	return numbers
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
