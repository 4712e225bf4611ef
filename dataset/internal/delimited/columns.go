package delimited

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/internal/colname"
)

// role is what a column is for.
type role byte

const (
	input role = iota
	target
	blank   // empty in the first rows, as a margin is
	ignored // text, such as a time or a remark, or the index that pandas writes
)

// noLabel is the index of the label column in a table that has none.
const noLabel = -1

// Column is an input of a table.
type Column struct {
	Name    string // its heading, or "" without a header
	Number  int    // in the file, from 1
	Counter bool   // it seems to hold a time or an ID
}

// findLabel returns the index of the label column, or noLabel.
func findLabel(header []string, width int, nameOrNumber string) (int, error) {
	if nameOrNumber == "" && !slices.ContainsFunc(header, headed("label")) {
		return noLabel, nil
	}
	return findColumn(header, width, cmp.Or(nameOrNumber, "label"), "labels")
}

// findColumn returns the index of the column that has a name, or a number from 1 or back from -1. 0 is the first too.
// use says what the column is for, in an error.
func findColumn(header []string, width int, nameOrNumber, use string) (int, error) {
	number, err := strconv.Atoi(nameOrNumber)
	isNumber := err == nil
	inTable := isNumber && number <= width && number >= -width
	i := slices.IndexFunc(header, headed(nameOrNumber))
	switch {
	case inTable && number < 0:
		return width + number, nil
	case inTable:
		return max(number-1, 0), nil
	case i >= 0 && slices.ContainsFunc(header[i+1:], headed(nameOrNumber)):
		return 0, fmt.Errorf("two columns are named %q; give the column's number", nameOrNumber)
	case i >= 0:
		return i, nil
	case isNumber:
		return 0, fmt.Errorf("there is no column %d for the %s: the table has %d, counted from 1", number, use, width)
	case header == nil:
		return 0, fmt.Errorf("there is no header, so no column is named %q; give the column's number, from 1",
			nameOrNumber)
	}
	return 0, fmt.Errorf("no column is named %q; the header is %.200q", nameOrNumber, strings.Join(header, ", "))
}

// placeOf returns what stands for the heading of a column that has none, such as "1 of 43". Only a table of the same
// form has such a column: not one that lacks it, nor one that has a time in its stead.
func (t *Table) placeOf(data []row, column int) string {
	place := fmt.Sprintf("%d of %d", column+1, t.width)
	if rises(t.stepsOf(data, 0)) {
		return place + ", the first rising"
	}
	return place
}

// findLabelByPlace returns the column that has an expected place in a table with no names, or noLabel.
func (t *Table) findLabelByPlace(data []row, expected []string) int {
	for _, place := range expected {
		number, _, _ := strings.Cut(place, " of ")
		column, err := strconv.Atoi(number)
		inTable := err == nil && column > 0 && column <= t.width
		if inTable && colname.AreNumbers(t.header) && place == t.placeOf(data, column-1) {
			return column - 1
		}
	}
	return noLabel
}

// labelHeading returns the name that the label column has in a header.
func labelHeading(nameOrNumber string) string {
	if _, err := strconv.Atoi(nameOrNumber); err == nil || nameOrNumber == "" {
		return "label"
	}
	return nameOrNumber
}

// assignRoles decides from some rows of data what each column is for, and notes the columns that are skipped.
func (t *Table) assignRoles(data []row, label int, options Options) (err error) {
	t.roles = make([]role, t.width)
	var inputs []int
	var skipped []string
	for i := range t.roles {
		t.roles[i] = target
		if i != label {
			t.roles[i] = t.guessRole(data, i)
		}
		switch {
		case t.roles[i] == input:
			inputs = append(inputs, i)
		case t.roles[i] == ignored, t.roles[i] == blank && t.hasHeading(i):
			skipped = append(skipped, t.columnName(i))
		}
	}
	if options.Columns != nil {
		inputs, err = t.chosenInputs(options.Columns, label)
		if err != nil {
			return err
		}
	} else {
		if len(skipped) > 0 {
			t.notef("skipped the columns that hold an index or no numbers: %.200s", strings.Join(skipped, ", "))
		}
		inputs = t.expectedInputs(inputs, options.Expected.Columns)
	}
	if len(inputs) == 0 {
		return errors.New("the table has no columns of numbers for the inputs")
	}
	t.setInputs(data, inputs, options.Columns != nil || options.Expected.Columns != nil)
	t.neededWidth = max(slices.Max(inputs), label) + 1
	return nil
}

// chosenInputs returns the indices of the columns that the user has named.
func (t *Table) chosenInputs(namesOrNumbers []string, label int) (inputs []int, err error) {
	for _, nameOrNumber := range namesOrNumbers {
		i, err := findColumn(t.header, t.width, strings.TrimSpace(nameOrNumber), "inputs")
		switch {
		case err != nil:
			return nil, err
		case i == label:
			return nil, fmt.Errorf("column %s holds the labels, so it cannot be an input", t.columnName(i))
		case slices.Contains(inputs, i):
			return nil, fmt.Errorf("column %s is named twice as an input", t.columnName(i))
		}
		inputs = append(inputs, i)
	}
	return inputs, nil
}

// expectedInputs returns the expected columns, in their order, if all are among the inputs, and notes the others.
// Otherwise it returns the inputs.
func (t *Table) expectedInputs(inputs []int, expected []string) []int {
	var names []string
	for _, i := range inputs {
		names = append(names, t.heading(i))
	}
	if colname.AreNumbers(expected) && len(inputs) != len(expected) {
		names = colname.Numbers(inputs)
	}
	places, missing, extra := colname.Find(names, expected)
	if expected == nil || missing != nil {
		return inputs
	}
	if extra != nil {
		t.notef("%s", colname.UnusedNote(extra))
	}
	for i, place := range places {
		places[i] = inputs[place]
	}
	return places
}

// setInputs makes some columns the inputs, in that order, and has the other numbers ignored. Unless they were
// chosen, a column that starts empty stays watched for numbers.
func (t *Table) setInputs(data []row, inputs []int, chosen bool) {
	t.places = slices.Repeat([]int{-1}, t.width)
	for place, i := range inputs {
		t.places[i] = place
		t.Inputs = append(t.Inputs, Column{Name: t.heading(i), Number: i + 1, Counter: t.isCounter(data, i)})
	}
	for i, role := range t.roles {
		switch {
		case t.places[i] >= 0:
			t.roles[i] = input
		case role == input, role == blank && chosen:
			t.roles[i] = ignored
		}
	}
	hasCounter := slices.ContainsFunc(t.Inputs, func(c Column) bool { return c.Counter })
	if !hasCounter {
		t.Inputs[0].Counter = rises(t.stepsOf(data, inputs[0]))
	}
}

// guessRole returns the role of a column that is not the label's.
func (t *Table) guessRole(data []row, column int) role {
	holds := func(test func(cell string) bool) bool {
		return slices.ContainsFunc(data, func(r row) bool { return test(r.cell(column)) })
	}
	if !holds(func(cell string) bool { return cell != "" }) {
		return blank
	}
	isText := !holds(isQuantity) && holds(func(cell string) bool { return !isMissing(cell) })
	if isText || column == 0 && t.startsWithIndex() {
		return ignored
	}
	return input
}

// startsWithIndex reports whether the first column has the heading that pandas gives its index.
func (t *Table) startsWithIndex() bool {
	return t.header != nil && (t.header[0] == "" || t.header[0] == "Unnamed: 0")
}

func (t *Table) hasHeading(column int) bool { return t.header != nil && t.header[column] != "" }

// heading returns a column's name, or "" without a header.
func (t *Table) heading(column int) string {
	if t.header == nil {
		return ""
	}
	return strings.Clone(heading(t.header[column]))
}

// columnName names a column for the user: by its number from 1, and any heading.
func (t *Table) columnName(column int) string {
	if !t.hasHeading(column) {
		return strconv.Itoa(column + 1)
	}
	return fmt.Sprintf("%d (%.40q)", column+1, heading(t.header[column]))
}
