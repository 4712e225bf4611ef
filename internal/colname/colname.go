// Package colname compares the names of a table's columns.
package colname

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Find returns the index among names of each wanted one, and the names that are left over on each side. A name
// that no other equals matches one that differs only in case, or in how Unicode composes it.
func Find(names, wanted []string) (sources []int, missing, extra []string) {
	const none = -1
	sources = slices.Repeat([]int{none}, len(wanted))
	taken := make([]bool, len(names))
	exactly := func(name string) string { return name }
	loosely := func(name string) string { return strings.ToLower(norm.NFC.String(name)) }
	for _, key := range []func(string) string{exactly, loosely} {
		free := map[string][]int{}
		for column, name := range names {
			if !taken[column] {
				free[key(name)] = append(free[key(name)], column)
			}
		}
		for place, name := range wanted {
			if columns := free[key(name)]; sources[place] == none && len(columns) > 0 {
				sources[place] = columns[0]
				taken[columns[0]] = true
				free[key(name)] = columns[1:]
			}
		}
	}
	for place, source := range sources {
		if source == none {
			missing = append(missing, wanted[place])
		}
	}
	for column, name := range names {
		if !taken[column] {
			extra = append(extra, name)
		}
	}
	return sources, missing, extra
}

// Labels are the usual headings of a column that holds classes, and no readings.
var Labels = strings.Fields("label class activity gesture category target")

// AreNumbers reports whether no name has more than digits. Such names stand for places in a file, from 1.
func AreNumbers(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return strings.Trim(name, "0123456789") != "" })
}

// Numbers returns the names that stand for the columns with some indices.
func Numbers(indices []int) (names []string) {
	for _, index := range indices {
		names = append(names, strconv.Itoa(index+1))
	}
	return names
}

// UnusedNote tells the user of columns that are left out for a model that names its own.
func UnusedNote(names []string) string {
	return fmt.Sprintf("skipped the columns that the model does not take: %.200s", fmt.Sprintf("%q", names))
}

// Words returns the runs of letters in a name, in lower case. A capital after a small letter starts a new one.
func Words(name string) []string {
	var spaced strings.Builder
	var previous rune
	for _, r := range name {
		if unicode.IsLower(previous) && unicode.IsUpper(r) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(norm.NFC.String(spaced.String()), func(r rune) bool { return !unicode.IsLetter(r) })
}
