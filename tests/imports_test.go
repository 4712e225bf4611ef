package tests

import (
	"errors"
	"go/build"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/hone/hone"

// layers has every package of the module, from the bottom up. docs/architecture.md shows the main ones. A package may
// import only from the layers before its own. A name may be a pattern of [path.Match].
var layers = []string{
	// Utilities.
	"dtype internal/machine",
	"internal/atomicfile internal/colname internal/hostmem internal/imagelayout internal/loop " +
		"internal/npz internal/rng internal/seq internal/setting internal/simd internal/simd/guardtest " +
		"exec/internal/pool tflite/schema",
	"internal/atomicfile/faulty internal/npz/npztest internal/modeltest internal/checkpoint optimizer " +
		"dataset/internal/* tflite/internal/flat internal/simd/quantized",
	// Graphs, and the files and data that they come from.
	"ir dataset tflite/internal/edit internal/incremental",
	"ir/rewrite tflite/internal/model tflite/metadata internal/frontend overlay",
	"ir/train tflite/internal/importer tflite/internal/writer",
	"ir/irtest backend tflite",
	// Compiling and running.
	"backend/builtin backend/train backend/integer compiler tflite/carray tflite/nnpackage tflite/tuning " +
		"tflite/internal/opdoc",
	"exec",
	"tensor backend/conformance internal/detector internal/detector/detectortest",
	// Training.
	"internal/modelfile",
	"internal/params",
	"internal/feed",
	"internal/engine internal/task",
	"internal/quant",
	"internal/network",
	"internal/task/* internal/exchange internal/recipe internal/network/networktest",
	"internal/resume",
	// The API, and its users.
	".",
	"internal/honetest tflite/internal/filetest tools/hone/demo tools/hone/internal/report",
	"tools/* tools/emulate/step examples/fashion tests",
}

// onlyImports narrows that for the packages whose ignorance is the point. All may know the element types.
var onlyImports = map[string]string{
	// The core knows no backend and no file format.
	"ir":              "internal/seq",
	"ir/rewrite":      "ir",
	"ir/train":        "ir ir/rewrite",
	"backend":         "ir ir/train internal/hostmem internal/rng",
	"backend/builtin": "ir ir/train backend internal/simd/quantized",
	"backend/integer": "ir ir/train backend internal/simd internal/simd/quantized",
	"backend/train":   "ir ir/train backend internal/machine internal/simd",
	"compiler":        "ir ir/train backend",
	"exec":            "ir ir/train backend compiler exec/internal/pool internal/hostmem internal/machine",
	"optimizer":       "internal/simd",
	// Files and data know nothing of running a model.
	"dataset": "dataset/internal/* internal/hostmem internal/imagelayout internal/machine internal/npz internal/simd " +
		"internal/atomicfile internal/colname internal/setting",
	"tflite": "ir tflite/schema tflite/internal/*",

	"tflite/internal/model":    "ir internal/seq tflite/schema tflite/internal/flat",
	"tflite/internal/importer": "ir internal/seq tflite/schema tflite/internal/flat tflite/internal/model",
	"tflite/internal/writer": "ir internal/seq tflite/schema tflite/internal/flat tflite/internal/model " +
		"tflite/internal/edit",
	// A stored record holds no live type, so renaming one cannot change a format.
	"internal/checkpoint": "internal/atomicfile internal/npz",
	// The model and its weights know nothing of data or of running.
	"internal/modelfile": "internal/detector ir ir/train tflite tflite/* internal/atomicfile internal/imagelayout " +
		"internal/machine internal/setting",
	"internal/params": "ir tflite internal/modelfile internal/seq internal/setting",
	// Only the root picks concrete backends.
	"internal/engine": "ir ir/train backend compiler exec optimizer tensor internal/feed internal/loop " +
		"internal/machine internal/modelfile internal/params internal/simd",
}

// matches reports whether a package is among some patterns.
func matches(patterns, name string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		matched, err := path.Match(pattern, name)
		return matched && err == nil
	})
}

// packages returns those of the module, by folder.
func packages(t *testing.T) map[string]*build.Package {
	found := map[string]*build.Package{}
	require.NoError(t, fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		hidden := name != "." && entry.Name()[0] == '.'
		if hidden || entry.Name() == "testdata" || name == "examples/device" {
			return fs.SkipDir
		}
		p, err := build.ImportDir("../"+name, 0)
		if _, empty := errors.AsType[*build.NoGoError](err); empty {
			return nil
		}
		found[name] = p
		return err
	}))
	return found
}

// ownImports returns the folders of the module's packages that one imports.
func ownImports(p *build.Package) (folders []string) {
	for _, imported := range p.Imports {
		if folder, ours := strings.CutPrefix(imported, module); ours {
			folders = append(folders, path.Clean("."+folder))
		}
	}
	return folders
}

func TestImportsRunOneWay(t *testing.T) {
	layerOf := func(name string) int {
		layer := slices.IndexFunc(layers, func(patterns string) bool { return matches(patterns, name) })
		require.GreaterOrEqual(t, layer, 0, "%s is in no layer", name)
		return layer
	}
	for name, p := range packages(t) {
		layer := layerOf(name)
		for _, imported := range ownImports(p) {
			require.Less(t, layerOf(imported), layer, "%s imports %s", name, imported)
		}
	}
}

func TestEachPackageKnowsOnlyWhatItMust(t *testing.T) {
	all := packages(t)
	for name, allowed := range onlyImports {
		require.Contains(t, all, name)
		for _, imported := range ownImports(all[name]) {
			assert.True(t, matches(allowed+" dtype", imported), "%s imports %s", name, imported)
		}
	}
}

// An error of the library names a setting, and the command puts its flag there.
func TestTheLibraryNamesNoFlag(t *testing.T) {
	flag := regexp.MustCompile(`(^|[\s"])--[a-z][a-z_-]*`)
	for name, p := range packages(t) {
		if p.IsCommand() || strings.HasPrefix(name, "tools/") || name == "internal/honetest" {
			continue
		}
		for _, file := range p.GoFiles {
			source, err := os.ReadFile(filepath.Join(p.Dir, file))
			require.NoError(t, err)
			text := strings.ReplaceAll(string(source), "onert's --export_circle", "") // which is not hone's
			require.Empty(t, flag.FindString(text), "%s/%s", name, file)
		}
	}
}
