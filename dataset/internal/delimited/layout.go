package delimited

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// separators are in order of preference.
const separators = "\t;,| "

// findSeparator returns the separator that puts the most digits into numbers, and the first rows.
func findSeparator(content *io.SectionReader) (separator byte, head []row, err error) {
	best := -1.0
	for _, candidate := range []byte(separators) {
		rows, failure := newRows(content, candidate).head()
		if failure != nil {
			if candidate == ' ' && head != nil { // padding can pass for a great many columns
				break
			}
			return 0, nil, failure
		}
		var score float64
		for _, r := range rows {
			score += float64(digitsInNumbers(r.cells))
		}
		// One column wins only if no separator finds a number: 1,5 is two values.
		if usualWidth(rows) < 2 {
			score /= 1 << 20
		}
		if score > best {
			best, separator, head = score, candidate, rows
		}
	}
	return separator, head, nil
}

func digitsInNumbers(cells []string) (n int) {
	for _, cell := range cells {
		if !isValue(cell) {
			continue
		}
		for _, r := range cell {
			if unicode.IsDigit(r) || unicode.IsLetter(r) { // as in 1e3 and True
				n++
			}
		}
	}
	return n
}

// usualWidth returns the commonest width of the rows that hold numbers.
func usualWidth(rows []row) (width int) {
	counts := map[int]int{}
	for _, r := range rows {
		if slices.ContainsFunc(r.cells, isValue) {
			counts[len(r.cells)]++
			if n := counts[len(r.cells)]; n > counts[width] || n == counts[width] && len(r.cells) > width {
				width = len(r.cells)
			}
		}
	}
	return width
}

// title returns the name that a header's cell gives. numpy starts a header with #.
func title(cell string) string { return strings.TrimSpace(strings.TrimPrefix(cell, "#")) }

func titled(name string) func(cell string) bool {
	return func(cell string) bool { return strings.EqualFold(title(cell), name) }
}

// findHeader sets the header and the width, notes the titles, and returns the rows of data in head.
func (t *Table) findHeader(head []row, labelName string) ([]row, error) {
	if t.width = usualWidth(head); t.width == 0 {
		return nil, errors.New("the file has no rows of numbers")
	}
	// Each column votes on whether it holds numbers. A row with a number in such a column is data.
	votes := make([]int, t.width)
	for _, r := range head {
		for i := 0; i < t.width && len(r.cells) == t.width; i++ {
			if isValue(r.cells[i]) {
				votes[i] += 2
			}
			votes[i]--
		}
	}
	names := func(r row) bool {
		return len(r.cells) >= t.width-1 &&
			(slices.ContainsFunc(r.cells, titled(labelName)) || slices.ContainsFunc(r.cells, titled("class")))
	}
	isData := func(r row) bool {
		missing, words := false, false // a row of units has a dash beside its words
		for i, cell := range r.cells[:min(len(r.cells), t.width)] {
			switch {
			case votes[i] < 0 || cell == "":
			case isValue(cell):
				return !names(r)
			case isMissing(cell):
				missing = true
			default:
				words = true
			}
		}
		return missing && !words && len(r.cells) >= t.width && !names(r)
	}

	header, data := -1, 0
	for i, r := range head {
		if i == 0 && countsColumns(head) {
			header, data = 0, 1
			continue
		}
		if isData(r) && len(r.cells) >= t.width {
			break
		}
		if isData(r) { // a short row, unless a header follows it
			continue
		}
		if header < 0 || !names(head[header]) {
			if names(r) || len(r.cells) >= t.width && (header < 0 || len(r.cells) == t.width || len(head[header].cells) > t.width) {
				header, data = i, i+1
			}
		}
		if data == i {
			data++
		}
	}
	if data == len(head) {
		return nil, errors.New("the file has no rows of numbers")
	}
	if header >= 0 {
		t.header, t.width = head[header].cells, len(head[header].cells)
	}
	for i, r := range head[:data] {
		if i != header {
			t.skip(r)
		}
	}
	t.firstLine = head[data].line
	return head[data:], nil
}

// countsColumns reports whether the first row is the 0, 1, 2, … that pandas gives unnamed columns,
// above a row that is not of whole numbers.
func countsColumns(head []row) bool {
	cells := head[0].cells
	if cells[0] == "" {
		cells = cells[1:]
	}
	for i, cell := range cells {
		if cell != strconv.Itoa(i) {
			return false
		}
	}
	return len(cells) > 2 && len(head) > 1 && slices.ContainsFunc(head[1].cells, func(cell string) bool { return shownBy(cell) != 0 })
}

// findLabel returns the index of the label column, or -1.
func (t *Table) findLabel(nameOrNumber string) (int, error) {
	if number, err := strconv.Atoi(nameOrNumber); err == nil {
		switch {
		case number > t.width || number < -t.width:
			return 0, fmt.Errorf("there is no column %d for the labels: the table has %d, counted from 1", number, t.width)
		case number < 0:
			return t.width + number, nil
		}
		return max(number-1, 0), nil
	}
	name := labelTitle(nameOrNumber)
	i := slices.IndexFunc(t.header, titled(name))
	switch {
	case i >= 0 && slices.ContainsFunc(t.header[i+1:], titled(name)):
		return 0, fmt.Errorf("two columns are named %q; give the label column's number", name)
	case i >= 0 || nameOrNumber == "":
		return i, nil
	case t.header == nil:
		return 0, fmt.Errorf("there is no header, so no column is named %q; give the label column's number, from 1", name)
	}
	return 0, fmt.Errorf("no column is named %q; the header is %.200q", name, strings.Join(t.header, ", "))
}

// labelTitle returns the name that the label column has in a header.
func labelTitle(nameOrNumber string) string {
	if _, err := strconv.Atoi(nameOrNumber); err == nil || nameOrNumber == "" {
		return "label"
	}
	return nameOrNumber
}

// assignRoles decides what each column is for.
func (t *Table) assignRoles(data []row, label int) {
	t.roles = make([]role, t.width)
	var skipped []string
	for i := range t.roles {
		holds := func(test func(string) bool) bool {
			return slices.ContainsFunc(data, func(r row) bool { return i < len(r.cells) && test(r.cells[i]) })
		}
		switch {
		case i == label:
			t.roles[i] = target
			continue
		case !holds(func(cell string) bool { return cell != "" }):
			t.roles[i] = blank
			if t.header == nil || t.header[i] == "" {
				continue
			}
		case !holds(isQuantity) && holds(func(cell string) bool { return !isMissing(cell) }),
			i == 0 && t.header != nil && (t.header[0] == "" || t.header[0] == "Unnamed: 0"):
			t.roles[i] = ignored
		default:
			t.Inputs++
			continue
		}
		skipped = append(skipped, t.column(i))
	}
	if len(skipped) > 0 {
		t.notes = append(t.notes, fmt.Sprintf("skipped the columns that hold an index or no numbers: %.200s", strings.Join(skipped, ", ")))
	}
}

// column names a column for the user.
func (t *Table) column(i int) string {
	if t.header == nil || t.header[i] == "" {
		return strconv.Itoa(i + 1)
	}
	return fmt.Sprintf("%d (%.40q)", i+1, title(t.header[i]))
}

// findNotation sets the decimal mark to the one that most cells show.
func (t *Table) findNotation(data []row) {
	counts := map[notation]int{}
	for _, r := range data {
		for i, cell := range r.cells[:min(len(r.cells), t.width)] {
			if t.roles[i] != ignored {
				counts[shownBy(cell)]++
			}
		}
	}
	if counts[comma] > counts[point] {
		t.notation = comma
	} else if counts[point] > 0 {
		t.notation = point
	}
}
