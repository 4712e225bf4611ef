package delimited

import (
	"slices"
	"strings"
)

// Options says what a file does not. The zero value of each leaves it to be found.
type Options struct {
	// LabelColumn is a name, or a number from 1 or back from -1. By default the labels are under "label", if anywhere.
	LabelColumn string
	// Columns are the inputs, each given in the same way.
	Columns            []string
	Separator, Decimal byte
	Expected           Expected
}

// Expected names the columns to take if the table has them, and no others are given.
type Expected struct {
	Columns []string // names, or else numbers from 1
	Labels  []string // each a [Table.LabelName], in order of preference
}

func (o Options) separators() []byte {
	if o.Separator != 0 {
		return []byte{o.Separator}
	}
	return []byte(separators)
}

// labelColumn returns the given label column, or else the first expected one that some row names.
func (o Options) labelColumn(preview []row) string {
	if given := strings.TrimSpace(o.LabelColumn); given != "" {
		return given
	}
	for _, label := range o.Expected.Labels {
		names := func(r row) bool {
			return slices.ContainsFunc(r.cells, headed(label)) && !slices.ContainsFunc(r.cells, isValue)
		}
		if label != "" && slices.ContainsFunc(preview, names) {
			return label
		}
	}
	return ""
}
