// Package delimited streams the numbers of a CSV or TSV file as people save it. It finds the
// separator, the decimal mark, titles and the header from the first rows.
package delimited

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/hone/hone/internal/colname"
)

// Table is an open file.
type Table struct {
	Inputs []Column // the numbers in a row, its label aside, in the order in which Next gives them
	// LabelName is the label column's heading, or else its place, for [Expected.Labels]. It is empty if there is none.
	LabelName string

	rows        *rowReader
	separator   byte
	mark        decimalMark
	header      []string // nil if there is none
	width       int
	roles       []role // by column
	places      []int  // by column, an input's index in Inputs
	neededWidth int    // columns up to the last input or label
	firstLine   int    // of the data
	markers     []marker

	skippedLines int
	notes        []string
}

// Row is what a row holds beside its inputs.
type Row struct {
	Line     int
	Label    string  // empty if the table has no label column
	IsNumber bool    // whether the label is one
	Number   float32 // its value
	// Resumes says that a time has jumped, or the subject has changed, since the row before.
	Resumes bool
}

// Open finds the layout of a table.
func Open(content *io.SectionReader, options Options) (*Table, error) {
	separator, preview, err := findSeparator(content, options)
	if err != nil {
		return nil, err
	}
	t := &Table{rows: newRowReader(content, separator), separator: separator, mark: decimalMark(options.Decimal)}
	if err := t.checkNoPrefix(preview); err != nil {
		return nil, err
	}
	labelColumn := options.labelColumn(preview)
	data, err := t.findHeader(preview, labelHeading(labelColumn))
	if err != nil {
		return nil, err
	}
	if err := checkEncoding(t.header); err != nil {
		return nil, fmt.Errorf("the header: %w", err)
	}
	label, err := findLabel(t.header, t.width, labelColumn)
	if err != nil {
		return nil, err
	}
	if label == noLabel && options.Columns == nil {
		label = t.findLabelByPlace(data, options.Expected.Labels)
	}
	if err := t.assignRoles(data, label, options); err != nil {
		return nil, err
	}
	if label != noLabel {
		t.LabelName = t.heading(label)
		if colname.AreNumbers([]string{t.LabelName}) {
			t.LabelName = t.placeOf(data, label)
		}
	}
	if t.mark == unknownMark {
		t.findDecimalMark(data)
	}
	t.findMarkers(data)
	return t, nil
}

// monitorPrefix matches the time that a serial monitor puts before a line, and the first character after it.
var monitorPrefix = regexp.MustCompile(`^(\[?\d\d?:\d\d:\d\d[.,:\d]*(?: *-?>|\]) *)[-+.\w]`)

// checkNoPrefix refuses rows whose first value shares its cell with a serial monitor's time.
func (t *Table) checkNoPrefix(preview []row) error {
	for _, r := range preview {
		text := t.text(r)
		standsAlone := t.separator == ' ' && !strings.Contains(text, ",")
		if match := monitorPrefix.FindStringSubmatch(text); match != nil && !standsAlone {
			return fmt.Errorf("line %d starts with %q, the timestamp that a serial monitor adds; "+
				"turn the monitor's timestamps off, or remove that prefix from each line", r.line, match[1])
		}
	}
	return nil
}

// Labelled reports whether the table has a label column.
func (t *Table) Labelled() bool { return slices.Contains(t.roles, target) }

// Notes says what has been skipped so far.
func (t *Table) Notes() []string {
	if t.skippedLines > maxNotedLines {
		return append(slices.Clip(t.notes), fmt.Sprintf("skipped %d lines that are not data in all", t.skippedLines))
	}
	return t.notes
}

// maxNotedLines is how many skipped lines get a note each.
const maxNotedLines = 3

func (t *Table) notef(format string, args ...any) {
	t.notes = append(t.notes, fmt.Sprintf(format, args...))
}

func (t *Table) skip(r row) {
	t.skippedLines++
	if t.skippedLines <= maxNotedLines {
		t.notef("skipped line %d, which is not data: %.60q", r.line, t.text(r))
	}
}

// text returns a row as it might stand in the file, for a message.
func (t *Table) text(r row) string { return strings.Join(r.cells, string(t.separator)) }

// Next fills inputs from the next row of data. After the last it returns io.EOF.
func (t *Table) Next(inputs []float32) (Row, error) {
	for {
		r, err := t.rows.next()
		switch {
		case err != nil:
			return Row{}, err
		case r.line < t.firstLine: // Open has dealt with it
		case t.isRepeatedHeader(r) || t.isComment(r):
			t.skip(r)
		case !t.fitsColumns(r):
			return Row{}, fmt.Errorf("line %d has values in %d columns, not %d: %.60q",
				r.line, len(r.cells), t.width, t.text(r))
		default:
			return t.parse(r, inputs)
		}
	}
}

// isRepeatedHeader reports whether a row is the header again, as in files that were joined end to end.
func (t *Table) isRepeatedHeader(r row) bool { return slices.Equal(r.cells, t.header) }

func (t *Table) isComment(r row) bool {
	return strings.HasPrefix(r.cells[0], "#") && len(r.cells) != t.width
}

// fitsColumns reports whether a row can be parsed. A short row of numbers can, so that the error names what it lacks.
func (t *Table) fitsColumns(r row) bool {
	if len(r.cells) > t.width {
		return false
	}
	return len(r.cells) >= t.neededWidth || slices.ContainsFunc(r.cells, isValue)
}

func (t *Table) parse(r row, inputs []float32) (Row, error) {
	result := Row{Line: r.line}
	for i := range t.markers {
		if t.jumpsAt(&t.markers[i], r) {
			result.Resumes = true
		}
	}
	for i, role := range t.roles[:max(len(r.cells), t.neededWidth)] {
		cell := r.cell(i)
		var err error
		switch role {
		case input:
			inputs[t.places[i]], err = t.parseInput(cell)
		case target:
			err = t.parseLabel(cell, &result)
		case blank:
			if cell != "" && isValue(cell) {
				err = errors.New("is in a column that starts empty")
			}
		}
		if err != nil {
			return result, fmt.Errorf("line %d, column %s: %.40q %w", r.line, t.columnName(i), cell, err)
		}
	}
	return result, nil
}

var errMissing = errors.New("is a missing value; fill it in or remove the row")

func (t *Table) parseInput(cell string) (float32, error) {
	v, err := t.number(cell)
	if !errors.Is(err, errNotNumber) {
		return v, err
	}
	if v, ok := readBool(cell); ok {
		return v, nil
	}
	if isMissing(cell) {
		return 0, errMissing
	}
	return 0, err
}

func (t *Table) parseLabel(cell string, result *Row) (err error) {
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
		return errNotUTF8
	}
	return nil
}

var errNotUTF8 = errors.New("is not in UTF-8, and may be from Excel's plain CSV; save the file as CSV UTF-8")

// checkEncoding reports the first cell that is not in UTF-8.
func checkEncoding(cells []string) error {
	for _, cell := range cells {
		if !utf8.ValidString(cell) {
			return fmt.Errorf("%.40q %w", cell, errNotUTF8)
		}
	}
	return nil
}
