// Package machine reads what the process has of memory and cores. It knows only Linux's files,
// and reports zero where they are missing.
package machine

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
)

// PeakMemory is the most memory that the process has had resident, in bytes.
func PeakMemory() int64 { return field(os.DirFS("/"), "proc/self/status", "VmHWM:") << 10 }

// AvailableMemory is the memory that the process could have without swapping, or passing the limit of a cgroup, of
// ulimit or of 32-bit addresses. It is in bytes, what the process has already included.
func AvailableMemory() int64 { return available(os.DirFS("/")) }

func available(root fs.FS) int64 {
	free := field(root, "proc/meminfo", "MemAvailable:") << 10
	if free == 0 {
		return 0
	}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without the file there is no limit
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		switch controllers {
		case "":
			free = min(free, headroom(root, "sys/fs/cgroup", group, "memory.max", "anon"))
		case "memory":
			free = min(free, headroom(root, "sys/fs/cgroup/memory", group, "memory.limit_in_bytes", "total_rss"))
		}
	}
	for limit, used := range map[string]string{"Max address space": "VmSize:", "Max data size": "VmData:"} {
		if most := field(root, "proc/self/limits", limit); most > 0 {
			free = min(free, max(most-field(root, "proc/self/status", used)<<10, 1))
		}
	}
	return min(free, math.MaxInt) + field(root, "proc/self/status", "RssAnon:")<<10
}

// headroom is the least that any group from this one up has left. Cached files do not count as used,
// as the kernel drops them first.
func headroom(root fs.FS, mount, group, limitFile, usedKey string) int64 {
	least := int64(math.MaxInt64)
	for group = path.Clean("/" + group); ; group = path.Dir(group) {
		folder := path.Join(mount, group)
		if limit := field(root, path.Join(folder, limitFile), ""); limit > 0 {
			least = min(least, max(limit-field(root, path.Join(folder, "memory.stat"), usedKey+" "), 1))
		}
		if group == "/" {
			return least
		}
	}
}

// field returns the number after key on the first line that starts with it, or zero.
func field(root fs.FS, name, key string) int64 {
	text, _ := fs.ReadFile(root, name)
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			value, _ := strconv.ParseInt(number, 10, 64)
			return value
		}
	}
	return 0
}
