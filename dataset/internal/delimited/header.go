package delimited

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var errNoNumbers = errors.New("the file has no rows of numbers")

// heading returns the name that a header's cell gives. numpy starts a header with #.
func heading(cell string) string { return strings.TrimSpace(strings.TrimPrefix(cell, "#")) }

// headed returns a test for a header's cell that gives a name, in any case.
func headed(name string) func(cell string) bool {
	name = norm.NFC.String(name)
	return func(cell string) bool { return strings.EqualFold(norm.NFC.String(heading(cell)), name) }
}

// findHeader sets the header and the width, skips the other rows above the data, such as titles and units, and returns
// the rows of data in preview.
func (t *Table) findHeader(preview []row, labelName string) ([]row, error) {
	t.width = usualWidth(preview)
	if t.width == 0 {
		return nil, errNoNumbers
	}
	finder := headerFinder{width: t.width, numeric: numericColumns(preview, t.width), labelName: labelName}
	header, firstData := finder.find(preview)
	if firstData == len(preview) {
		return nil, errNoNumbers
	}
	if header != noHeader {
		t.header = preview[header].cells
		t.width = len(t.header)
	}
	for i, r := range preview[:firstData] {
		if i != header {
			t.skip(r)
		}
	}
	t.firstLine = preview[firstData].line
	return preview[firstData:], nil
}

// numericColumns reports for each column whether it holds a number in at least half of the rows of that width.
func numericColumns(rows []row, width int) []bool {
	values := make([]int, width)
	fullRows := 0
	for _, r := range rows {
		if len(r.cells) != width {
			continue
		}
		fullRows++
		for i, cell := range r.cells {
			if isValue(cell) {
				values[i]++
			}
		}
	}
	numeric := make([]bool, width)
	for i := range numeric {
		numeric[i] = 2*values[i] >= fullRows
	}
	return numeric
}

// headerFinder tells the header and the data from the other rows at the top of a file.
type headerFinder struct {
	width     int    // of most rows of numbers
	numeric   []bool // by column
	labelName string
}

// noHeader is the index of the header in a file that has none.
const noHeader = -1

// find returns the indices of the header and of the first row of data.
func (f headerFinder) find(rows []row) (header, firstData int) {
	header = noHeader
	for i, r := range rows {
		switch {
		case i == 0 && numbersColumns(rows):
			header, firstData = 0, 1
		case f.isData(r) && len(r.cells) >= f.width:
			return header, firstData
		case f.isData(r): // a short row, which is data unless a header follows it
		case header == noHeader && f.mayBeHeader(r), header != noHeader && f.isBetterHeader(r, rows[header]):
			header, firstData = i, i+1
		case firstData == i:
			firstData++
		}
	}
	return header, firstData
}

// namesLabel reports whether a row of about the full width has the heading of a label column.
func (f headerFinder) namesLabel(r row) bool {
	if len(r.cells) < f.width-1 {
		return false
	}
	return slices.ContainsFunc(r.cells, headed(f.labelName)) || slices.ContainsFunc(r.cells, headed("class"))
}

// isData reports whether a row has a number in a numeric column, or is a full row with only missing values there.
func (f headerFinder) isData(r row) bool {
	if f.namesLabel(r) {
		return false
	}
	var hasMissing, hasWords bool // a row of units has a dash beside its words
	for i, cell := range r.cells[:min(len(r.cells), f.width)] {
		switch {
		case !f.numeric[i] || cell == "":
		case isValue(cell):
			return true
		case isMissing(cell):
			hasMissing = true
		default:
			hasWords = true
		}
	}
	return hasMissing && !hasWords && len(r.cells) >= f.width
}

func (f headerFinder) mayBeHeader(r row) bool { return f.namesLabel(r) || len(r.cells) >= f.width }

// isBetterHeader reports whether a row replaces an earlier one as the header. The first row that names the label wins.
// Without one, a row of the full width or more wins, unless it is too wide and the earlier one is not.
func (f headerFinder) isBetterHeader(r, earlier row) bool {
	switch {
	case f.namesLabel(earlier) || !f.mayBeHeader(r):
		return false
	case f.namesLabel(r):
		return true
	}
	return len(r.cells) == f.width || len(earlier.cells) > f.width
}

// numbersColumns reports whether the first row is the 0, 1, 2, … that pandas gives unnamed columns, above a row that is
// not of whole numbers.
func numbersColumns(rows []row) bool {
	cells := rows[0].cells
	if cells[0] == "" {
		cells = cells[1:]
	}
	if len(cells) <= 2 || len(rows) < 2 {
		return false
	}
	for i, cell := range cells {
		if cell != strconv.Itoa(i) {
			return false
		}
	}
	return slices.ContainsFunc(rows[1].cells, func(cell string) bool { return markShownBy(cell) != unknownMark })
}
