// Package npz reads and writes numpy's files. An .npy file holds one array: a header and then the values. An .npz
// file is a zip archive of .npy files.
//
// Files may be damaged or hostile, so no size that a file states is trusted. The format is parsed here because npyio's
// reader panics on a damaged header, allocates whatever length a file claims, and lacks version 3.
package npz

import (
	"archive/zip"
	"compress/flate"
	"errors"
	"fmt"
	"io"

	"github.com/hone/hone/dtype"
)

// Count returns the number of values in shape, or false if a size is negative or the count passes limit.
func Count[T int | int64](shape []T, limit int64) (int64, bool) {
	count := int64(1)
	for _, size := range shape {
		overLimit := size > 0 && count > limit/int64(size)
		if size < 0 || overLimit {
			return 0, false
		}
		count *= int64(size)
	}
	return count, true
}

// Bytes returns the memory of values, without copying it. That is how the type [Float32] stores them.
func Bytes(values []float32) []byte { return dtype.AsBytes(values) }

// Names is the set of the names of a file's arrays.
type Names map[string]bool

// Add adds a name to the set. It refuses an empty name, and one that is there already.
func (names Names) Add(name string) error {
	if name == "" {
		return errors.New("an array has no name")
	}
	if names[name] {
		return fmt.Errorf("two arrays are named %q", name)
	}
	names[name] = true
	return nil
}

// ArrayError returns err with the name of the array that it is about, explained as by [ExplainDamage].
func ArrayError(name string, err error) error {
	return fmt.Errorf("array %q: %w", name, ExplainDamage(err))
}

// ExplainDamage adds plain words to the errors that a short or damaged file causes in the standard library's readers.
// It returns any other error as it is.
func ExplainDamage(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the file is cut short: %w", io.ErrUnexpectedEOF)
	case errors.Is(err, zip.ErrChecksum) || errors.Is(err, zip.ErrFormat) || corrupt:
		return fmt.Errorf("the file is damaged: %w", err)
	}
	return err
}
