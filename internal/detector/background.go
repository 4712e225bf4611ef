package detector

import (
	"slices"
	"strings"
)

// startsWithBackground reports whether the first of several labels is one that stands for no object.
func startsWithBackground(labels []string) bool {
	if len(labels) < 2 {
		return false
	}
	return slices.Contains([]string{"background", "???"}, strings.ToLower(strings.Trim(labels[0], "_ ")))
}

// CutBackground parts an application's list of labels into the line that it may have for the background, and the rest.
// The list has such a line if it is one longer than the detector's classes, and starts with "???" or "background".
func CutBackground(labels []string, classes int) (background, rest []string) {
	if len(labels) == classes+1 && startsWithBackground(labels) {
		return labels[:1], labels[1:]
	}
	return nil, labels
}
