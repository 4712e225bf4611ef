package main

import (
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestWordsAreWhatTheirCommentsSay has LLVM assemble the text beside each instruction that is emitted as a word.
func TestWordsAreWhatTheirCommentsSay(t *testing.T) {
	if _, err := exec.LookPath("llvm-mc"); err != nil {
		t.Skip("this needs llvm-mc")
	}
	files, err := generated()
	require.NoError(t, err)
	for arch, flags := range map[string][]string{
		"arm":     {"-triple=armv7a", "-mattr=+neon,+vfp4"},
		"arm64":   {"-triple=aarch64", "-mattr=+dotprod"},
		"riscv64": {"-triple=riscv64", "-mattr=+f"},
	} {
		lines := wordLines(files, arch)
		require.NotEmpty(t, lines, arch)
		command := exec.CommandContext(t.Context(), "llvm-mc", append(flags, "-show-encoding")...)
		command.Stdin = strings.NewReader(regexp.MustCompile(`.*// `).ReplaceAllString(strings.Join(lines, "\n"), ""))
		listing, err := command.CombinedOutput()
		require.NoError(t, err, "%.2000s", listing)
		encodings := regexp.MustCompile(`encoding: \[0x(..),0x(..),0x(..),0x(..)\]`).FindAllSubmatch(listing, -1)
		require.Len(t, encodings, len(lines))
		for i, line := range lines {
			bytes := encodings[i][1:]
			require.Contains(t, line, fmt.Sprintf("$0x%s%s%s%s", bytes[3], bytes[2], bytes[1], bytes[0]))
		}
	}
}

// wordLines returns the different lines that have a word, of all the assembly for an architecture.
func wordLines(files map[string][]byte, arch string) []string {
	lines := map[string]bool{}
	for name, text := range files {
		if !strings.HasSuffix(name, "_"+arch+".s") {
			continue
		}
		for line := range strings.Lines(string(text)) {
			if strings.HasPrefix(line, "\tWORD") {
				lines[strings.TrimSpace(line)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(lines))
}
