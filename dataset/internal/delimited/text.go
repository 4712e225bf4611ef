package delimited

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// Text is an open table whose cells are taken as text, such as one of file names and labels.
type Text struct {
	// Preview has the first rows of the usual width or more, of which the first may be a header.
	Preview [][]string

	rows      *rowReader
	firstLine int // of Preview
}

// OpenText finds the separator that gives most of the first rows several cells, and skips any title.
func OpenText(content *io.SectionReader, options Options) (*Text, error) {
	t := &Text{}
	for _, separator := range options.separators() {
		preview, err := newRowReader(content, separator).preview()
		if err != nil {
			return nil, err
		}
		width := medianWidth(preview)
		if width < 2 {
			continue
		}
		preview = slices.DeleteFunc(preview, func(r row) bool { return len(r.cells) < width })
		for _, r := range preview {
			t.Preview = append(t.Preview, r.cells)
		}
		t.rows = newRowReader(content, separator)
		t.firstLine = preview[0].line
		break
	}
	return t, nil
}

func medianWidth(rows []row) int {
	if len(rows) == 0 {
		return 0
	}
	var widths []int
	for _, r := range rows {
		widths = append(widths, len(r.cells))
	}
	slices.Sort(widths)
	return widths[len(widths)/2]
}

// Next returns the cells of the next row, less any empty ones at its end, or io.EOF. It needs a Preview.
func (t *Text) Next() ([]string, error) {
	for {
		r, err := t.rows.next()
		if err != nil {
			return nil, err
		}
		if r.line < t.firstLine {
			continue
		}
		if err := checkEncoding(r.cells); err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		return slices.Clone(r.cells), nil
	}
}

// FindLabel returns the index of the column that [Options.LabelColumn] gives. header may be nil.
func FindLabel(header []string, width int, nameOrNumber string) (int, error) {
	return findLabel(header, width, strings.TrimSpace(nameOrNumber))
}

// Number returns the value of a cell that is a finite number, with either decimal mark and no thousands separator.
func Number(cell string) (float32, bool) {
	value, ok := readPlain(strings.Replace(cell, ",", ".", 1))
	return float32(value), ok && math.Abs(value) <= math.MaxFloat32
}
