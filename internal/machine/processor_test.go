package machine

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func withCPUInfo(text string) fstest.MapFS { return fstest.MapFS{"proc/cpuinfo": {Data: []byte(text)}} }

// names returns each core's number and name, with a star if it is in order.
func names(list []Core) string {
	var texts []string
	for _, core := range list {
		texts = append(texts, fmt.Sprint(core.Number, " ", core.Name, map[bool]string{true: "*"}[core.InOrder]))
	}
	return strings.Join(texts, "; ")
}

const bigLittle = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd05\n\n" +
	"processor\t: 4\nCPU implementer\t: 0x41\nCPU part\t: 0xd0b\n\nModel\t: A board\n"

func TestCores(t *testing.T) {
	for text, want := range map[string]string{
		"":        "",
		bigLittle: "0 Cortex-A55*; 4 Cortex-A76",
		"processor : 0\nmodel name : ARMv7\nCPU implementer : 0x41\nCPU part : 0xd03\n": "0 Cortex-A53*",
		"processor : 0\n\nprocessor : 1\n\nCPU implementer : 0x41\nCPU part : 0xc09\n":  "0 Cortex-A9; 1 Cortex-A9",
		"processor : 0\nCPU implementer : 0x4e\nCPU part : 0x004\n":                     "0 ARM implementer 0x4e part 0x4",
		"processor : 0\nisa : rv64imafdc\nuarch : sifive,u74-mc\n":                      "0 sifive,u74-mc",
		"processor : 0\nmodel name : AMD EPYC\n\n":                                      "0 AMD EPYC",
	} {
		require.Equal(t, want, names(cores(withCPUInfo(text), design{})), text)
	}
}

func TestAnEmulatedCoreIsNotTheHosts(t *testing.T) {
	root := withCPUInfo("processor : 0\nmodel name : AMD EPYC\n")
	require.Equal(t, "0 Cortex-A53*", names(cores(root, design{arm, 0xd03})))
}

func TestCoresKeepToTheAffinity(t *testing.T) {
	root := withCPUInfo(bigLittle)
	root["proc/self/status"] = &fstest.MapFile{Data: []byte("Name:\thone\nCpus_allowed_list:\t0-3\n")}
	require.Equal(t, "0 Cortex-A55*", names(cores(root, design{})))
}

func TestLacksRISCVVectors(t *testing.T) {
	for text, want := range map[string]bool{
		"model name : AMD EPYC\n":                   false, // as under qemu
		"isa : rv64imafdcv_zicbom\n":                false,
		"isa : rv64imafdc\n":                        true,
		"isa : rv64imafdc_svpbmt_xtheadvector\n":    true,
		"isa : rv64imafdcv\n\nisa : rv64imafdc_zba": true,
	} {
		require.Equal(t, want, lacksRISCVVectors(withCPUInfo(text)), text)
	}
}

func TestCachesAndClock(t *testing.T) {
	root := fstest.MapFS{}
	for name, text := range map[string]string{
		"cpufreq/cpuinfo_max_freq": "1400000",
		"cache/index0/level":       "1", "cache/index0/type": "Data", "cache/index0/size": "32K",
		"cache/index0/shared_cpu_list": "2",
		"cache/index1/level":           "1", "cache/index1/type": "Instruction", "cache/index1/size": "32K",
		"cache/index2/level": "2", "cache/index2/type": "Unified", "cache/index2/size": "512K",
		"cache/index2/shared_cpu_list": "0-2,7",
		"cache/index3/level":           "3", "cache/index3/type": "Unified",
	} {
		root["sys/devices/system/cpu/cpu2/"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	require.Equal(t, []Cache{{1, 32 << 10, 1}, {2, 512 << 10, 4}}, Core{Number: 2}.caches(root))
	require.Equal(t, 1400, Core{Number: 2}.mhz(root))
	require.Empty(t, Core{Number: 1}.caches(root))
}

func TestCacheShare(t *testing.T) {
	type level struct{ size, cores string }
	board := func(cpuInfo string, levels map[int][]level) fstest.MapFS {
		root := withCPUInfo(cpuInfo)
		root["proc/self/status"] = &fstest.MapFile{Data: []byte("Cpus_allowed_list:\t0-3\n")}
		for core, list := range levels {
			for i, l := range list {
				folder := fmt.Sprintf("sys/devices/system/cpu/cpu%d/cache/index%d/", core, i)
				files := map[string]string{"level": fmt.Sprint(i + 1), "size": l.size, "shared_cpu_list": l.cores}
				for name, text := range files {
					root[folder+name] = &fstest.MapFile{Data: []byte(text)}
				}
			}
		}
		return root
	}
	const fourA53 = "processor: 0\n\nprocessor: 1\n\nprocessor: 2\n\nprocessor: 3\n" +
		"CPU implementer: 0x41\nCPU part: 0xd03"
	first := level{"32K", "0"}
	for name, c := range map[string]struct {
		root fstest.MapFS
		kib  int64
	}{
		"nothing known":      {fstest.MapFS{}, 0},
		"shared":             {board(fourA53, map[int][]level{0: {first, {"1024K", "0-3"}}}), 256},
		"private and shared": {board("", map[int][]level{0: {first, {"512K", "0"}, {"1024K", "0-3"}}}), 512},
		"a large third":      {board("", map[int][]level{0: {first, {"512K", "0"}, {"32768K", "0-3"}}}), 8192},
		"big cores last":     {board("", map[int][]level{0: {first, {"128K", "0"}}, 3: {first, {"512K", "3"}}}), 512},
		"no sizes":           {board(fourA53, nil), 128},
		"the first alone":    {board(fourA53, map[int][]level{0: {first}}), 128},
	} {
		require.Equal(t, c.kib<<10, cacheShare(c.root), name)
	}
}
