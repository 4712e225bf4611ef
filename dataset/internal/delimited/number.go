package delimited

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hone/hone/internal/setting"
)

var errNotNumber = errors.New("is not a number")

// missing holds the ways to write that there is no value.
var missing = []string{"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}

func isMissing(cell string) bool {
	return slices.ContainsFunc(missing, func(word string) bool { return strings.EqualFold(cell, word) })
}

// decimalMark is the character between a number's whole part and its fraction.
type decimalMark byte

const (
	unknownMark decimalMark = 0 // until a number shows it
	point       decimalMark = '.'
	comma       decimalMark = ','
)

// read returns the value of a cell written with this decimal mark. Its thousands may be grouped.
func (m decimalMark) read(cell string) (float64, bool) {
	if m == point {
		if v, ok := readPlain(cell); ok {
			return v, true
		}
	}
	cell = strings.ReplaceAll(cell, "−", "-") // the typographic minus
	whole, fraction, hasFraction := strings.Cut(cell, string(rune(m)))
	plain, ok := ungroup(whole)
	if !ok {
		return 0, false
	}
	if hasFraction {
		plain += "." + fraction
	}
	return readPlain(plain)
}

// ungroup removes the thousands separators from a number's whole part. It fails if they do not mark thousands.
func ungroup(whole string) (string, bool) {
	digits := strings.TrimLeft(whole, "+-")
	at := strings.IndexAny(digits, ".,'’ \u00a0\u202f")
	if at < 0 {
		return whole, true
	}
	if at == 0 || at > 3 || digits[0] == '0' {
		return "", false
	}
	separator, _ := utf8.DecodeRuneInString(digits[at:])
	groups := strings.Split(digits, string(separator))
	if slices.ContainsFunc(groups[1:], func(group string) bool { return len(group) != 3 }) {
		return "", false
	}
	sign := whole[:len(whole)-len(digits)]
	return sign + strings.Join(groups, ""), true
}

// readPlain reads a number as Go writes it. It takes what is out of range as infinite, and refuses 1_2, which
// is a name.
func readPlain(cell string) (float64, bool) {
	v, err := strconv.ParseFloat(cell, 64)
	parsed := err == nil || errors.Is(err, strconv.ErrRange)
	return v, parsed && strings.IndexByte(cell, '_') < 0
}

// markShownBy returns the only decimal mark with which cell is a number, or unknownMark.
func markShownBy(cell string) decimalMark {
	_, isPoint := point.read(cell)
	_, isComma := comma.read(cell)
	switch {
	case isPoint == isComma:
		return unknownMark
	case isPoint:
		return point
	}
	return comma
}

// readBool reads the booleans that pandas and spreadsheets write.
func readBool(cell string) (value float32, ok bool) {
	if strings.EqualFold(cell, "true") {
		return 1, true
	}
	return 0, strings.EqualFold(cell, "false")
}

// isValue reports whether cell is a number, with either decimal mark, or a boolean.
func isValue(cell string) bool {
	if _, ok := point.read(cell); ok {
		return true
	}
	if _, ok := comma.read(cell); ok {
		return true
	}
	_, ok := readBool(cell)
	return ok
}

// isQuantity reports whether cell is meant as a number, though it may be dressed as (3), $3 or 3 kg.
// A name such as 3.jpg is not.
func isQuantity(cell string) bool {
	if isValue(cell) {
		return true
	}
	bare := strings.TrimRightFunc(cell, func(r rune) bool { return !unicode.IsDigit(r) })
	suffix := cell[len(bare):]
	bare = strings.TrimLeftFunc(bare, func(r rune) bool { return !unicode.IsDigit(r) && !unicode.IsLetter(r) })
	return !strings.Contains(suffix, ".") && isValue(bare)
}

// findDecimalMark sets the decimal mark to the one that most cells show, if any do.
func (t *Table) findDecimalMark(data []row) {
	counts := map[decimalMark]int{}
	for _, r := range data {
		for i, cell := range r.cells[:min(len(r.cells), t.width)] {
			if t.roles[i] != ignored {
				counts[markShownBy(cell)]++
			}
		}
	}
	switch {
	case counts[comma] > counts[point]:
		t.mark = comma
	case counts[point] > 0:
		t.mark = point
	}
}

// settleDecimalMark sets the decimal mark from the first number that has a point or a comma. If that is ambiguous, as
// 1.234 and 1,234 are, it must have the mark that the separator calls for.
func (t *Table) settleDecimalMark(cell string) error {
	t.mark = markShownBy(cell)
	if t.mark != unknownMark {
		return nil
	}
	usual := point
	if t.separator == ';' {
		usual = comma
	}
	if !strings.ContainsRune(cell, rune(usual)) {
		return setting.Errorf("may have a decimal mark or a thousands separator; give the decimal mark with %v",
			setting.Setting{Name: "dataset.Decimal"})
	}
	t.mark = usual
	return nil
}

// number returns the value of a cell. Its error is worded to follow the cell's text.
func (t *Table) number(cell string) (float32, error) {
	if t.mark == unknownMark && strings.ContainsAny(cell, ".,") && isValue(cell) {
		if err := t.settleDecimalMark(cell); err != nil {
			return 0, err
		}
	}
	mark := t.mark
	if mark == unknownMark {
		mark = point
	}
	v, ok := mark.read(cell)
	switch {
	case ok && math.Abs(v) <= math.MaxFloat32:
		return float32(v), nil
	case ok:
		return 0, errors.New("is not a finite number")
	case markShownBy(cell) != unknownMark:
		return 0, fmt.Errorf("does not have the decimal mark of the other numbers, %q", rune(mark))
	}
	return 0, errNotNumber
}
