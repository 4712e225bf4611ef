package feed

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/colname"
	"github.com/hone/hone/internal/seq"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
)

// This file fits the rows of a table to a model's input.

// TableTargets is what the task makes of a table's labels.
type TableTargets struct {
	// Measured says that numbers are quantities, and Unwanted that the model learns without labels.
	Measured, Unwanted bool
}

var columnsOption = setting.Setting{Name: "dataset.Columns"}

// FitTable returns a table with the columns that the model takes, in windows if it takes several rows. It returns any
// other data as it is.
func (b *Binder) FitTable(data dataset.Dataset, targets TableTargets) (dataset.Dataset, error) {
	base := b.Model.Base()
	if len(base.In) != 1 {
		return data, nil
	}
	data = b.FilesOrRows(b.asFirstRead(data))
	table, ok := data.(dataset.Table)
	if !ok || b.Preprocessing.Revision == FirstRevision {
		return data, nil
	}
	header := table.Header()
	window, note, err := fitRows(header, b.Model.Preprocessing(0).Columns, b.sampleShape())
	signature := base.In[0].Signature
	takesAnyLength := len(signature) > 1 && slices.Contains(signature[1:], -1)
	joinsRows := window.Rows > 1 && len(window.Shape) == 1 && len(window.Columns) > 1 && !header.Chosen
	rowsGiveShape := takesAnyLength && (err != nil || joinsRows)
	if rowsGiveShape {
		return data, nil
	}
	if err != nil && header.NoIndex != nil {
		return nil, fmt.Errorf("the table: %w. Nor do its numbers fit: %w", header.NoIndex, err)
	}
	if err != nil {
		return nil, err
	}
	if note != "" {
		b.NoteOnce(note)
	}
	window.Measured = targets.Measured
	window.Unlabelled = targets.Unwanted && header.LabelsFromNames
	return table.Windows(window)
}

// asFirstRead returns a folder with the classes that it had for the run of an older checkpoint.
func (b *Binder) asFirstRead(data dataset.Dataset) dataset.Dataset {
	folder, isFolder := data.(interface{ ByTopFolders() dataset.Dataset })
	if !isFolder || b.Preprocessing.Revision >= FrontendRevision {
		return data
	}
	return cmp.Or(folder.ByTopFolders(), data)
}

// sampleShape is that of the only input, less a batch that the file has baked in.
func (b *Binder) sampleShape() ir.Shape {
	base := b.Model.Base()
	shape := base.InputShape(0)
	output := base.Out[0].Shape
	sharesFirstAxis := len(shape) > 1 && len(output) > 1 && output[0] == shape[0]
	if sharesFirstAxis && shape[0] > 1 {
		return shape[1:]
	}
	return shape
}

// FilesOrRows returns the rows of a table of file names, if each is a sample for the model, and otherwise the data.
func (b *Binder) FilesOrRows(data dataset.Dataset) dataset.Dataset {
	index, ok := data.(dataset.Index)
	if !ok || index.Rows() == nil || len(b.Model.Base().In) != 1 {
		return data
	}
	window, _, err := fitRows(index.Rows().Header(), b.Model.Preprocessing(0).Columns, b.sampleShape())
	if err != nil || window.Rows > 1 {
		return data
	}
	return index.Rows()
}

// fitRows returns the window that fills an input, and a note on the columns that it leaves out. recorded names the
// columns that the model was trained on, or is nil.
func fitRows(header dataset.Header, recorded []string, shape ir.Shape) (dataset.Window, string, error) {
	all := seq.Ints(len(header.Columns))
	isOneRow := len(all) == shape.Size()
	byNumber := recorded != nil && colname.AreNumbers(recorded)
	names := header.Names
	if byNumber && len(all) != len(recorded) {
		names = columnNumbers(header.Columns)
	}
	// A model that was trained on windows also takes a whole window in each row.
	isUnrolled := isOneRow && len(recorded) < len(all)
	columns := all
	var note string
	switch {
	case header.Chosen, byNumber && len(all) == len(recorded), isUnrolled:
	case recorded != nil && names != nil:
		var missing, extra []string
		columns, missing, extra = colname.Find(names, recorded)
		if missing != nil {
			return dataset.Window{}, "", columnsError(missing, extra)
		}
		if extra != nil {
			note = colname.UnusedNote(extra)
		}
	default:
		return guessWindow(header, shape, len(recorded))
	}
	window, fits := windowOf(columns, shape)
	if !fits {
		return window, "", misfitError(header, columns, shape)
	}
	return window, note, nil
}

func columnNumbers(columns []dataset.Column) (numbers []string) {
	for _, column := range columns {
		numbers = append(numbers, strconv.Itoa(column.Number))
	}
	return numbers
}

// guessWindow takes all the columns if they are what the input has, or else all but the times and IDs. count is how
// many there must be, or zero.
func guessWindow(header dataset.Header, shape ir.Shape, count int) (dataset.Window, string, error) {
	all := seq.Ints(len(header.Columns))
	var readings, counters []int
	for i, column := range header.Columns {
		if column.Counter {
			counters = append(counters, i)
		} else {
			readings = append(readings, i)
		}
	}
	for _, columns := range [][]int{all, readings} {
		window, fits := windowOf(columns, shape)
		// A flat input does not show how many columns it has, and is divided by many a wrong number.
		isGuess := window.Rows > 1 && len(squeezed(shape)) == 1 && count == 0
		suits := fits && (count == 0 || len(columns) == count)
		if !suits || isGuess && !isPlausible(header, window) {
			continue
		}
		if len(columns) == len(all) {
			return window, "", nil
		}
		return window, "skipped the columns that hold a time or an ID, as the others fit the model: " +
			listColumns(header, counters), nil
	}
	return dataset.Window{}, "", misfitError(header, all, shape)
}

// isPlausible reports whether a window has several rows, and nothing but readings.
func isPlausible(header dataset.Header, window dataset.Window) bool {
	const leastRows = 4
	isNoReading := func(i int) bool {
		column := header.Columns[i]
		return column.Counter || slices.Contains(colname.Labels, strings.ToLower(column.Name))
	}
	return window.Rows >= leastRows && !slices.ContainsFunc(window.Columns, isNoReading)
}

// windowOf returns the window of some columns that fills an input: as one row, as [steps, channels] or that flattened,
// or as [channels, steps].
func windowOf(columns []int, shape ir.Shape) (window dataset.Window, fits bool) {
	count, axes := len(columns), squeezed(shape)
	if count == 0 || shape.Size()%count != 0 {
		return window, false
	}
	window = dataset.Window{Columns: columns, Rows: shape.Size() / count, Shape: axes}
	switch {
	case window.Rows == 1:
		window.Shape = []int{count}
	case len(axes) == 1, len(axes) == 2 && axes[1] == count:
	case len(axes) == 2 && axes[0] == count:
		window.ByColumn = true
	default:
		return window, false
	}
	return window, true
}

// listColumns names some columns for the user: by number, and any heading.
func listColumns(header dataset.Header, columns []int) string {
	var texts []string
	for _, i := range columns {
		text := strconv.Itoa(header.Columns[i].Number)
		if name := header.Columns[i].Name; name != "" {
			text += fmt.Sprintf(" (%.40q)", name)
		}
		texts = append(texts, text)
	}
	return fmt.Sprintf("%.300s", strings.Join(texts, ", "))
}

// misfitError is for columns that fill the input in no way.
func misfitError(header dataset.Header, columns []int, shape ir.Shape) error {
	takes := fmt.Sprintf("%d values: a row of as many columns, or a window of rows whose columns divide that",
		shape.Size())
	switch axes := squeezed(shape); {
	case len(axes) == 2:
		takes = fmt.Sprintf("%v: windows of %d rows by %d columns", axes, axes[0], axes[1])
	case len(axes) > 2 || shape.Size() <= len(columns):
		takes = fmt.Sprint(shape.Size(), " columns")
	}
	return setting.Errorf("the model takes %s, but the table has %d for it: %s. Pick the inputs with %v; "+
		"if one column holds the labels, name it with %v",
		takes, len(columns), listColumns(header, columns), columnsOption, setting.LabelColumn)
}

// RecordColumns puts the columns of a result of [Binder.FitTable] that is to train into the model's metadata: those of
// the inputs, and that of the targets unless it is the usual one. It ignores other data.
func (b *Binder) RecordColumns(data dataset.Dataset) {
	if data == nil || len(data.Fields()) == 0 || data.Fields()[0].Rows == 0 {
		return
	}
	fields, old := data.Fields(), b.Model.Preprocessing(0)
	learnt := old
	if inputs := fields[0]; inputs.Columns != nil {
		isUnrolled := inputs.Rows == 1 && old.Columns != nil && len(inputs.Columns) > len(old.Columns)
		if !isUnrolled {
			learnt.Columns = inputs.Columns
		}
	}
	if len(fields) > 1 && fields[1].Columns != nil {
		learnt.LabelColumn = fields[1].Columns[0]
	}
	if strings.EqualFold(learnt.LabelColumn, "label") {
		learnt.LabelColumn = ""
	}
	if !reflect.DeepEqual(learnt, old) {
		b.Model.SetPreprocessing(0, learnt)
	}
}
