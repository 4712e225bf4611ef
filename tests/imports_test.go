package tests

import (
	"go/build"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportsRunOneWay(t *testing.T) {
	contracts := []string{"ir", "ir/train", "backend"}
	for name, allowed := range map[string][]string{
		"ir":                  nil,
		"ir/train":            {"ir"},
		"backend":             {"ir", "ir/train"},
		"backend/builtin":     contracts,
		"backend/train":       append([]string{"internal/simd"}, contracts...),
		"backend/conformance": append([]string{"backend/builtin", "backend/train", "compiler", "exec"}, contracts...),
		"compiler":            contracts,
		"exec":                append([]string{"compiler", "internal/machine"}, contracts...),
		"optimizer":           {"internal/simd"},
		"internal/simd":       nil,
		"dataset":             {"backend", "internal/machine", "internal/simd", "dataset/internal/delimited", "dataset/internal/photo", "dataset/internal/wav"},
		"tflite":              {"ir", "tflite/schema", "tflite/internal/flat", "tflite/internal/edit"},
	} {
		for _, path := range must(build.ImportDir("../"+name, 0))(t).Imports {
			if ours, ok := strings.CutPrefix(path, "github.com/hone/hone/"); ok {
				require.Contains(t, allowed, ours, "imported by %s", name)
			}
		}
	}
}
