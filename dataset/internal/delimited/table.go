// Package delimited streams the numbers of a CSV or TSV file as people save it. It finds the
// separator, the decimal mark, titles and the header from the first rows.
package delimited

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// role is what a column is for.
type role byte

const (
	input role = iota
	target
	blank   // empty in the first rows, as a margin is
	ignored // text, such as a time or a remark, or the index that pandas writes
)

// Table is an open file.
type Table struct {
	Inputs int // numbers in a row, its label aside

	rows      *rows
	separator byte
	notation  notation
	header    []string
	width     int
	roles     []role // by column
	needed    int    // columns up to the last input or label
	firstLine int    // of the data
	skipped   int    // lines
	notes     []string
}

// Row is what a row holds beside its inputs.
type Row struct {
	Line     int
	Label    string  // empty if the table has no label column
	IsNumber bool    // whether the label is one
	Number   float32 // its value
}

// Open finds the layout of a table. labelColumn is a name, or a number from 1 or back from -1. If
// it is empty, the labels are under "label", if anywhere.
func Open(content *io.SectionReader, labelColumn string) (*Table, error) {
	separator, head, err := findSeparator(content)
	if err != nil {
		return nil, err
	}
	t := &Table{rows: newRows(content, separator), separator: separator}
	labelColumn = strings.TrimSpace(labelColumn)
	data, err := t.findHeader(head, labelTitle(labelColumn))
	if err != nil {
		return nil, err
	}
	label, err := t.findLabel(labelColumn)
	if err != nil {
		return nil, err
	}
	if t.assignRoles(data, label); t.Inputs == 0 {
		return nil, errors.New("the table has no columns of numbers for the inputs")
	}
	for i, role := range t.roles {
		if role == input || role == target {
			t.needed = i + 1
		}
	}
	t.findNotation(data)
	return t, nil
}

// Labelled reports whether the table has a label column.
func (t *Table) Labelled() bool { return slices.Contains(t.roles, target) }

// Notes says what has been skipped so far.
func (t *Table) Notes() []string {
	if t.skipped > shownSkips {
		return append(slices.Clip(t.notes), fmt.Sprintf("skipped %d lines that are not data in all", t.skipped))
	}
	return t.notes
}

const shownSkips = 3

func (t *Table) skip(r row) {
	if t.skipped++; t.skipped <= shownSkips {
		t.notes = append(t.notes, fmt.Sprintf("skipped line %d, which is not data: %.60q", r.line, strings.Join(r.cells, string(t.separator))))
	}
}

// Next fills inputs from the next row of data. After the last it returns io.EOF.
func (t *Table) Next(inputs []float32) (Row, error) {
	for {
		r, err := t.rows.next()
		switch {
		case err != nil:
			return Row{}, err
		case r.line < t.firstLine:
		case slices.Equal(r.cells, t.header), // of files joined end to end
			strings.HasPrefix(r.cells[0], "#") && len(r.cells) != t.width:
			t.skip(r)
		case len(r.cells) > t.width, len(r.cells) < t.needed && !slices.ContainsFunc(r.cells, isValue):
			return Row{}, fmt.Errorf("line %d has values in %d columns, not %d: %.60q",
				r.line, len(r.cells), t.width, strings.Join(r.cells, string(t.separator)))
		default:
			return t.parse(r, inputs)
		}
	}
}

func (t *Table) parse(r row, inputs []float32) (Row, error) {
	result := Row{Line: r.line}
	for i, role := range t.roles[:max(len(r.cells), t.needed)] {
		var cell string
		if i < len(r.cells) {
			cell = r.cells[i]
		}
		var err error
		switch role {
		case input:
			inputs[0], err = t.input(cell)
			inputs = inputs[1:]
		case target:
			err = t.label(cell, &result)
		case blank:
			if cell != "" && isValue(cell) {
				err = errors.New("is in a column that starts empty")
			}
		}
		if err != nil {
			return result, fmt.Errorf("line %d, column %s: %.40q %w", r.line, t.column(i), cell, err)
		}
	}
	return result, nil
}

var errMissing = errors.New("is a missing value; fill it in or remove the row")

func (t *Table) input(cell string) (float32, error) {
	v, err := t.number(cell)
	if !errors.Is(err, errNotNumber) {
		return v, err
	}
	if v, ok := truth(cell); ok {
		return v, nil
	}
	if isMissing(cell) {
		return 0, errMissing
	}
	return 0, err
}

func (t *Table) label(cell string, result *Row) (err error) {
	result.Label = norm.NFC.String(cell)
	result.Number, err = t.number(cell)
	result.IsNumber = err == nil
	const longest = 1024
	switch {
	case isMissing(cell):
		return errMissing
	case !errors.Is(err, errNotNumber):
		return err
	case len(cell) > longest || strings.Contains(cell, "\n"):
		return fmt.Errorf("is over one line or %d bytes long; a quote may be left open", longest)
	case !utf8.ValidString(cell):
		return errors.New("is not in UTF-8; save the file as CSV UTF-8")
	}
	return nil
}
