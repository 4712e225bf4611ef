package delimited

import (
	"io"
	"slices"
	"strings"
	"unicode"
)

// separators are in order of preference.
const separators = "\t;,| "

// findSeparator returns the separator that puts the most digits into numbers, and the first rows as it splits them.
func findSeparator(content *io.SectionReader, options Options) (separator byte, preview []row, err error) {
	best := -1.0
	for _, candidate := range options.separators() {
		rows, err := newRowReader(content, candidate).preview()
		if err != nil {
			if candidate == ' ' && preview != nil { // padding can pass for a great many columns
				break
			}
			return 0, nil, err
		}
		splitsNumbers := candidate == options.Decimal && options.Separator == 0 && !anyCellHolds(rows, candidate)
		if score := separatorScore(rows); score > best && !splitsNumbers {
			best = score
			separator = candidate
			preview = rows
		}
	}
	return separator, preview, nil
}

// anyCellHolds reports whether a character is within a cell, as a quoted separator is.
func anyCellHolds(rows []row, character byte) bool {
	holds := func(cell string) bool { return strings.IndexByte(cell, character) >= 0 }
	return slices.ContainsFunc(rows, func(r row) bool { return slices.ContainsFunc(r.cells, holds) })
}

func separatorScore(rows []row) float64 {
	var score float64
	for _, r := range rows {
		score += float64(digitsInNumbers(r.cells))
	}
	// One column wins only if no separator finds a number: 1,5 is two values.
	if usualWidth(rows) < 2 {
		score /= 1 << 20
	}
	return score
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

// usualWidth returns the commonest width of the rows that hold numbers, and of two as common the greater.
func usualWidth(rows []row) (usual int) {
	counts := map[int]int{}
	for _, r := range rows {
		if !slices.ContainsFunc(r.cells, isValue) {
			continue
		}
		width := len(r.cells)
		counts[width]++
		if counts[width] > counts[usual] || counts[width] == counts[usual] && width > usual {
			usual = width
		}
	}
	return usual
}
