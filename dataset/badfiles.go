package dataset

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hone/hone/internal/setting"
)

// badFile is a file that cannot be read.
type badFile struct {
	root, name string
	err        error
}

func (b badFile) Error() string { return fmt.Sprintf("%s: %v", filepath.Join(b.root, b.name), b.err) }
func (b badFile) Unwrap() error { return b.err }

// badFiles is the error that names each of them, on a line of its own.
type badFiles []badFile

func (b badFiles) Error() string { return errors.Join(b.Unwrap()...).Error() }

func (b badFiles) Unwrap() (errs []error) {
	for _, file := range b {
		errs = append(errs, file)
	}
	return errs
}

func (b badFiles) sorted() badFiles {
	return slices.SortedFunc(slices.Values(b), func(x, y badFile) int { return strings.Compare(x.name, y.name) })
}

// refusal is the error for files that are not to be skipped, among others that are good.
func (b badFiles) refusal() error {
	if len(b) == 1 {
		return setting.Errorf("%w; mend or remove it, or go on without it with %v", b, optionNamed("SkipBad"))
	}
	return setting.Errorf("%d files cannot be read; mend or remove them, or go on without them with %v:\n%w",
		len(b), optionNamed("SkipBad"), b.sorted())
}

// note tells of each file that it was skipped.
func (b badFiles) note(n *notes) {
	for _, file := range b.sorted() {
		n.addf("skipped %v", file)
	}
}

// without returns the files that are not bad.
func (b badFiles) without(files []entry) []entry {
	if b == nil {
		return files
	}
	isBad := map[string]bool{}
	for _, file := range b {
		isBad[file.name] = true
	}
	return slices.DeleteFunc(slices.Clone(files), func(file entry) bool { return isBad[file.name] })
}

// listedAsBad returns the files whose listing has shown that they cannot be read.
func listedAsBad(root string, files []entry) (bad badFiles) {
	for _, file := range files {
		if file.err != nil {
			bad = append(bad, badFile{root: root, name: file.name, err: file.err})
		}
	}
	return bad
}
