package main_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBoard(t *testing.T) {
	s := newShell(t).WithStripes()
	text, _ := s.Run(0, "board")
	if runtime.GOOS == "linux" {
		require.Regexp(t, `Cores +\d+ x \w`, text)
	}
	for _, want := range []string{
		`Kernels +\w+ for floats, \S+ for integers`,
		`matrix product.* [\d.]+ +(\d+%|-)`,
		`depthwise 3x3, backward`,
		`dense +16 +1 +[\d.]+`,
		`convolutional +16 +1 +[\d.]+`,
		`depthwise-separable +16 +1 +[\d.]+`,
	} {
		require.Regexp(t, want, text)
	}

	t.Setenv("HONE_ISA", "portable")
	record := s.Records("board model.tflite")[0]
	require.Equal(t, "portable", record["isa"])
	require.NotContains(t, record, "peak_gflops")
	step := record["step_times"].([]any)[0].(map[string]any)
	require.Equal(t, "model.tflite", step["model"])
	require.Positive(t, step["step_ms"])

	_, complaint := s.Run(1, "board missing.tflite")
	require.Contains(t, complaint, "missing.tflite")
}
