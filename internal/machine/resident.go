package machine

import "os"

// ResidentMemory is the memory that the process has resident now, in bytes.
func ResidentMemory() int64 { return field(os.DirFS("/"), "proc/self/status", "VmRSS:") << 10 }

// ProportionalMemory is [ResidentMemory] with each shared page divided among its processes.
func ProportionalMemory() int64 { return field(os.DirFS("/"), "proc/self/smaps_rollup", "Pss:") << 10 }
