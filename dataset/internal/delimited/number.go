package delimited

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

var errNotNumber = errors.New("is not a number")

// missing holds the ways to write that there is no value.
var missing = []string{"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}

func isMissing(cell string) bool {
	return slices.ContainsFunc(missing, func(word string) bool { return strings.EqualFold(cell, word) })
}

// notation is a file's decimal mark, '.' or ',', or zero until a number shows it.
type notation byte

const point, comma notation = '.', ','

// read returns the value of cell in this notation, where thousands may be grouped.
func (n notation) read(cell string) (float64, bool) {
	if n == point {
		if v, ok := readPlain(cell); ok {
			return v, true
		}
	}
	whole, fraction, hasFraction := strings.Cut(strings.ReplaceAll(cell, "−", "-"), string(rune(n)))
	digits := strings.TrimLeft(whole, "+-")
	if at := strings.IndexAny(digits, ".,'’ \u00a0\u202f"); at >= 0 {
		groups := strings.Split(digits, string([]rune(digits[at:])[0]))
		if at == 0 || at > 3 || digits[0] == '0' || slices.ContainsFunc(groups[1:], func(g string) bool { return len(g) != 3 }) {
			return 0, false
		}
		whole = whole[:len(whole)-len(digits)] + strings.Join(groups, "")
	}
	if hasFraction {
		whole += "." + fraction
	}
	return readPlain(whole)
}

// readPlain takes what is out of range as infinite, and refuses 1_2, which is a name.
func readPlain(cell string) (float64, bool) {
	v, err := strconv.ParseFloat(cell, 64)
	return v, (err == nil || errors.Is(err, strconv.ErrRange)) && strings.IndexByte(cell, '_') < 0
}

// shownBy returns the only notation in which cell is a number, or zero.
func shownBy(cell string) notation {
	_, isPoint := point.read(cell)
	_, isComma := comma.read(cell)
	switch {
	case isPoint == isComma:
		return 0
	case isPoint:
		return point
	}
	return comma
}

// truth reads the booleans that pandas and spreadsheets write.
func truth(cell string) (value float32, ok bool) {
	if strings.EqualFold(cell, "true") {
		return 1, true
	}
	return 0, strings.EqualFold(cell, "false")
}

// isValue reports whether cell is a number in any notation.
func isValue(cell string) bool {
	_, ok := point.read(cell)
	if !ok {
		_, ok = comma.read(cell)
	}
	if !ok {
		_, ok = truth(cell)
	}
	return ok
}

// isQuantity reports whether cell is meant as a number, though it may be dressed as (3), $3 or 3 kg.
// A name such as 3.jpg is not.
func isQuantity(cell string) bool {
	notDigit := func(r rune) bool { return !unicode.IsDigit(r) }
	bare := strings.TrimRightFunc(cell, notDigit)
	return isValue(cell) || !strings.Contains(cell[len(bare):], ".") &&
		isValue(strings.TrimLeftFunc(bare, func(r rune) bool { return notDigit(r) && !unicode.IsLetter(r) }))
}

// number returns the value of a cell. Its error follows the cell's text.
func (t *Table) number(cell string) (float32, error) {
	if t.notation == 0 && strings.ContainsAny(cell, ".,") && isValue(cell) {
		if t.notation = shownBy(cell); t.notation == 0 {
			// Only numbers like 1.234 and 1,234 so far. The mark that the separator calls for is taken as decimal.
			usual := point
			if t.separator == ';' {
				usual = comma
			}
			if !strings.Contains(cell, string(rune(usual))) {
				return 0, errors.New("may have a decimal mark or a thousands separator; save numbers with no thousands separators, " +
					"and with decimal points between commas or decimal commas between semicolons")
			}
			t.notation = usual
		}
	}
	mark := t.notation
	if mark == 0 {
		mark = point
	}
	v, ok := mark.read(cell)
	switch {
	case ok && math.Abs(v) <= math.MaxFloat32:
		return float32(v), nil
	case ok:
		return 0, errors.New("is not a finite number")
	case shownBy(cell) != 0:
		return 0, fmt.Errorf("does not have the decimal mark of the other numbers, %q", rune(mark))
	}
	return 0, errNotNumber
}
