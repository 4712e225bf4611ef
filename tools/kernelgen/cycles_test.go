package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// kernelsOf returns the lines of each of an arm64 target's float kernels, by their name within the target.
func kernelsOf(t *testing.T, target string) map[string][]string {
	files, err := generated()
	require.NoError(t, err)
	kernels := map[string][]string{}
	for _, text := range strings.Split(string(files["gen_"+target+"_arm64.s"]), "TEXT ·"+target+"_")[1:] {
		name, _, _ := strings.Cut(text, "(")
		kernels[name] = slices.Collect(strings.Lines(text))
	}
	return kernels
}

// innerLoop returns the innermost loop with the most multiplications.
func innerLoop(lines []string) (best []*instruction) {
	for end, line := range lines {
		in, _ := parseInstruction(line)
		start := slices.Index(lines[:end], string(in.target)+":\n")
		if start < 0 {
			continue
		}
		if body := pathThrough(lines[start+1:end+1], in.target); multiplications(body) > multiplications(best) {
			best = body
		}
	}
	return best
}

// pathThrough returns what one iteration executes in the middle of an image, without optional operands. It returns nil
// if the loop has another within it, or an instruction that the model lacks.
func pathThrough(lines []string, start label) (path []*instruction) {
	for i := 0; i < len(lines); i++ {
		if strings.HasSuffix(lines[i], ":\n") {
			continue
		}
		in, known := parseInstruction(lines[i])
		destination := slices.Index(lines, string(in.target)+":\n")
		if !known || in.target != start && destination >= 0 && destination < i {
			return nil
		}
		path = append(path, &in)
		if strings.HasPrefix(string(in.target), "skip") {
			i = destination
		}
	}
	return path
}

func multiplications(loop []*instruction) (count int) {
	for _, in := range loop {
		if in.unit == vectorMultiply {
			count++
		}
	}
	return count
}

// shareOfPeak is the percentage of the inner loop's cycles in which a multiplication issues.
func shareOfPeak(t *testing.T, c *core, kernel []string) float64 {
	loop := innerLoop(kernel)
	require.NotEmpty(t, loop, kernel[0])
	return 100 * float64(multiplications(loop)) / c.loopCycles(loop)
}

// TestSharesOfPeak prints, with -v, the table of docs/performance.md.
func TestSharesOfPeak(t *testing.T) {
	plain := kernelsOf(t, "neon")
	targets := []map[string][]string{kernelsOf(t, "a53"), kernelsOf(t, "a55")}
	for _, row := range []struct {
		kernel string
		goals  [2]float64
	}{
		{"gemm_matrix_6x16", [2]float64{75, 85}},
		{"gemm_matrix_8x12", [2]float64{75, 85}},
		{"gemm_matrix_8x8", [2]float64{}},
		{"slidingWindow_narrow_8_stride1", [2]float64{50, 50}},
		{"slidingWindow_narrow_8_stride2", [2]float64{}},
		{"depthwiseBackward_3x3", [2]float64{35, 35}},
		{"depthwiseBackward_2x2", [2]float64{}},
	} {
		text := "| `" + row.kernel + "` |"
		for i, c := range []*core{cortexA53, cortexA55} {
			share := shareOfPeak(t, c, targets[i][row.kernel])
			assert.GreaterOrEqual(t, share, row.goals[i], "%s on the %s", row.kernel, c.name)
			text += fmt.Sprintf(" %.0f%% | %.0f%% |", shareOfPeak(t, c, plain[row.kernel]), share)
		}
		t.Log(text)
	}
}

func TestNoScheduleLosesOnItsCore(t *testing.T) {
	plain := kernelsOf(t, "neon")
	for target, c := range map[string]*core{"a53": cortexA53, "a55": cortexA55} {
		kernels := kernelsOf(t, target)
		require.NotEmpty(t, kernels)
		for name, kernel := range kernels {
			assert.Greater(t, shareOfPeak(t, c, kernel), shareOfPeak(t, c, plain[name]), "%s on the %s", name, c.name)
		}
	}
}

// TestPipeline checks the model on loops whose cycles follow from its rules.
func TestPipeline(t *testing.T) {
	const (
		half   = "FMOVD (R1), F30\n"
		insert = "WORD // ins v31.d[1], x2\n"
	)
	products := func(from, to int) (text string) {
		for sum := from; sum < to; sum++ {
			text += fmt.Sprintf("VFMLA V28.S4, V29.S4, V%d.S4\n", sum)
		}
		return text
	}
	for text, want := range map[string][2]float64{
		products(0, 8):                                {8, 8},
		products(0, 1):                                {4, 4}, // each waits for its sum
		"MOVD (R1), R3\n" + products(0, 8):            {8, 8},
		"MOVD (R1), R3\nMOVD (R1), R4\n":              {2, 2},
		"MOVD (R1), R1\n":                             {3, 3},
		"FMOVQ (R1), F30\n":                           {2, 2},
		"FLDPQ (R1), (F30, F31)\n":                    {4, 4},
		half + insert + products(0, 3):                {4, 4},
		half + products(0, 3) + half + products(3, 6): {8, 6},
		half + products(0, 8):                         {13, 8}, // the A53's load waits four cycles
		products(0, 1) + "WORD // fadd v0.4s, v0.4s, v1.4s\nADD $1, R1": {12, 8},
	} {
		loop := pathThrough(slices.Collect(strings.Lines(text)), "")
		assert.Equal(t, want, [2]float64{cortexA53.loopCycles(loop), cortexA55.loopCycles(loop)}, text)
	}
}
