package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// tableFlags say how to read a table.
type tableFlags struct {
	labelColumn, separator, decimal string
	columns                         []string
	windowStep                      int
}

func (t *tableFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&t.labelColumn, "label-column", "",
		"`NAME-OR-NUMBER` of a table's column of targets (default: the model's own, or the one headed label)")
	flags.StringSliceVar(&t.columns, "columns", nil,
		"`NAMES-OR-NUMBERS` of a table's inputs, such as ax,ay,az (default: the model's own, or all that fit)")
	flags.StringVar(&t.separator, "separator", "", "`CHARACTER` between a table's cells, or tab or space")
	flags.StringVar(&t.decimal, "decimal", "", "decimal `MARK` of a table's numbers: . or ,")
	countFlag(flags, &t.windowStep, "window-step",
		"`N` rows from one window of a log to the next (default: windows do not overlap)")
}

func (t *tableFlags) options() []dataset.Option {
	return []dataset.Option{
		dataset.LabelColumn(t.labelColumn), dataset.Columns(t.columns...), dataset.WindowStep(t.windowStep),
		dataset.Separator(t.separator), dataset.Decimal(t.decimal),
	}
}

// check refuses the flags that have no effect on any of some data sets. path is that of the first.
func (t *tableFlags) check(path string, sets ...dataset.Dataset) error {
	var hasRows, hasIndex bool
	for _, data := range sets {
		_, isTable := data.(dataset.Table)
		_, isIndex := data.(dataset.Index)
		hasRows, hasIndex = hasRows || isTable, hasIndex || isIndex
	}
	var unused []string
	refuse := func(flag string, given, applies bool) {
		if given && !applies {
			unused = append(unused, flag)
		}
	}
	refuse("--label-column", t.labelColumn != "", hasRows || hasIndex)
	refuse("--separator", t.separator != "", hasRows || hasIndex)
	refuse("--decimal", t.decimal != "", hasRows || hasIndex)
	refuse("--columns", t.columns != nil, hasRows)
	refuse("--window-step", t.windowStep != 0, hasRows)
	if unused == nil {
		return nil
	}
	return fmt.Errorf("%w: %s is for a table, and %s is not one", hone.ErrConfig, unused[0], path)
}
