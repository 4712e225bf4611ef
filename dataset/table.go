package dataset

import (
	"fmt"
	"io"
	"math"

	"github.com/hone/hone/internal/npz"
	"github.com/hone/hone/internal/simd"
)

// notes implements [Noted].
type notes []string

func (n notes) Notes() []string { return n }

func (n *notes) addf(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

// float32Size is the bytes of a float32.
const float32Size = 4

// Sizes are bounded so that a list of the samples, and the bytes of one, fit 32-bit addresses.
const (
	maxSamples      = 1 << 26
	maxSampleValues = 1 << 27
)

// table is the Dataset behind every source: it checks each Read, and a column does the rest.
type table struct {
	parts
	samples int
	fields  []Field
	columns []column // by field; unset where the field has an Err
}

// namedTargets returns the field "y" for classes that have names.
func namedTargets(classes []string) Field {
	return Field{Name: "y", Integer: true, Type: "int32", Classes: classes}
}

// numericTargets returns the field "y" for class indices, which are whole, or for values to regress on.
func numericTargets(whole bool) Field {
	if whole {
		return Field{Name: "y", Integer: true, Type: "int32"}
	}
	return Field{Name: "y", Type: "float32"}
}

// column holds the values of one field, sample after sample.
type column struct {
	width int                                    // values in one sample
	read  func(dst []float32, first int64) error // fills dst, starting at the value with index first
}

// storedColumn returns the column whose samples, each of width values of type t, lie end to end in src.
func storedColumn(src io.ReaderAt, t npz.DType, width int) column {
	read := func(dst []float32, first int64) error { return t.Read(src, dst, first) }
	return column{width: width, read: read}
}

func (t *table) Len() int        { return t.samples }
func (t *table) Fixed() bool     { return true }
func (t *table) Fields() []Field { return t.fields }

func (t *table) add(f Field, c column) {
	t.fields = append(t.fields, f)
	t.columns = append(t.columns, c)
}

// check reports what is wrong with the arguments of a Read.
func (t *table) check(field, sample int, dst []float32) error {
	if field < 0 || field >= len(t.fields) {
		return fmt.Errorf("no field %d in a data set of %d fields", field, len(t.fields))
	}
	f, c := &t.fields[field], &t.columns[field]
	switch {
	case f.Err != nil:
		return f.Err
	case sample < 0 || sample >= t.samples:
		return fmt.Errorf("array %q has no sample %d: it holds %d", f.Name, sample, t.samples)
	case len(dst) != c.width:
		return fmt.Errorf("array %q has %d values a sample, not %d", f.Name, c.width, len(dst))
	}
	return nil
}

func (t *table) Read(field, sample int, dst []float32) error {
	if err := t.check(field, sample, dst); err != nil {
		return err
	}
	f, c := &t.fields[field], &t.columns[field]
	err := c.read(dst, int64(sample)*int64(c.width))
	if err == nil && !f.Integer {
		err = checkFinite(dst)
	}
	if err != nil {
		return fmt.Errorf("array %q, sample %d: %w", f.Name, sample, err)
	}
	return nil
}

// kernels is the fastest kernel table that this processor has.
var kernels = simd.Available()[0]

// checkFinite reports the first NaN or infinity in values.
func checkFinite(values []float32) error {
	// A sum is finite only if its terms are.
	var sum [1]float32
	if len(values) > 0 {
		kernels.RowSum(sum[:], simd.Matrix{Data: values}, len(values))
	}
	if finite(sum[0]) {
		return nil
	}
	for i, v := range values {
		if !finite(v) {
			return fmt.Errorf("value %d is %v as a float32", i, v)
		}
	}
	return nil
}

func finite(v float32) bool {
	const exponent = 0x7f800000
	return math.Float32bits(v)&exponent != exponent
}
