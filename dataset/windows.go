package dataset

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/hone/hone/internal/colname"
	"github.com/hone/hone/internal/npz"
	"github.com/hone/hone/internal/setting"
)

// Table is a Source whose samples are the rows of one or more tables. A trainer picks the columns for its model, and
// cuts the rows into windows if the model takes several.
type Table interface {
	Source
	// Header describes the rows.
	Header() Header
	// Windows returns samples of consecutive rows. They last until the table is closed.
	Windows(window Window) (Dataset, error)
}

// Header describes the rows of a [Table].
type Header struct {
	// Columns are the inputs.
	Columns []Column
	// Names has their headings, or is nil if they have none.
	Names []string
	// Chosen says that the option [Columns] has picked them.
	Chosen bool
	// LabelsFromNames says that the targets come only from the names of the files.
	LabelsFromNames bool
	// NoIndex is why a table that names files is not an [Index] of them. It is nil for any other.
	NoIndex error
}

// Column is an input of a [Table].
type Column struct {
	Name    string // its heading, if any
	Number  int    // in the file, from 1
	Counter bool   // it seems to hold a time or an ID
}

// Window says how rows become a sample.
type Window struct {
	// Columns are indices into [Header.Columns], in the sample's order.
	Columns []int
	Rows    int
	// Shape is that of a sample, which has the values of one row after another, or of one column if ByColumn.
	Shape    []int
	ByColumn bool
	// Measured says that numeric labels are quantities, not classes. A window then has that of its last row.
	Measured bool
	// Unlabelled leaves the targets out.
	Unlabelled bool
}

func (s *csvSource) Header() Header {
	return Header{
		Columns: s.inputs, Names: namesOf(s.inputs), Chosen: s.settings.layout.Columns != nil,
		LabelsFromNames: s.namesMayLabel && !s.hasLabelColumn, NoIndex: s.asIndex,
	}
}

// windowSource is the windows of a table. They are in the order of their rows.
type windowSource struct {
	table
	notes
	rows   *csvSource
	window Window
	step   int
	// stretches has those that hold a window. It is nil if a window is one row.
	stretches []stretch
	// groupsByStretch says that there are enough stretches to hold whole ones out for validation.
	groupsByStretch bool
	buffers         sync.Pool // of *[]float32, for a window's stored rows
}

func (s *csvSource) Windows(window Window) (Dataset, error) {
	if err := s.checkWindow(window); err != nil {
		return nil, err
	}
	w := &windowSource{notes: slices.Clone(s.notes), rows: s, window: window}
	w.step = cmp.Or(s.settings.windowStep, window.Rows)
	w.parts, w.samples = s.parts, s.samples
	w.buffers.New = func() any { return new(make([]float32, window.Rows*s.width())) }
	if window.Rows > 1 {
		if err := w.cut(); err != nil {
			return nil, err
		}
	}
	x := Field{Name: "x", Shape: window.Shape, Type: "float32", Columns: w.columnNames(), Rows: window.Rows}
	w.add(x, column{width: window.Rows * len(window.Columns), read: w.readInputs})
	if s.labelled && !window.Unlabelled {
		w.addTargets()
	}
	return w, nil
}

func (s *csvSource) checkWindow(window Window) error {
	size, _ := npz.Count(window.Shape, maxSampleValues)
	isStray := func(column int) bool { return column < 0 || column >= len(s.inputs) }
	switch {
	case size == 0 || size != int64(window.Rows)*int64(len(window.Columns)):
		return fmt.Errorf("%d rows of %d columns do not fill the shape %v",
			window.Rows, len(window.Columns), window.Shape)
	case slices.ContainsFunc(window.Columns, isStray):
		return fmt.Errorf("the columns %v are not all among the table's %d", window.Columns, len(s.inputs))
	case window.Rows == 1 && s.settings.windowStep > 1:
		return setting.Invalidf("%v is for a model that takes several rows, and this one takes a row at a time",
			optionNamed("WindowStep"))
	}
	return nil
}

// columnNames returns what a model is to know the columns by: their headings, or the numbers by which they were chosen.
func (w *windowSource) columnNames() []string {
	var picked []Column
	var indices []int
	for _, i := range w.window.Columns {
		picked = append(picked, w.rows.inputs[i])
		indices = append(indices, w.rows.inputs[i].Number-1)
	}
	if names := namesOf(picked); names != nil || !w.rows.Header().Chosen {
		return names
	}
	return colname.Numbers(indices)
}

// addTargets adds the field "y", less the classes that no window has.
func (w *windowSource) addTargets() {
	y := w.rows.fields[1]
	y.Rows = w.window.Rows
	if w.rows.labelColumn != "" {
		y.Columns = []string{w.rows.labelColumn}
	}
	classOf := w.dropAbsentClasses(&y)
	w.add(y, column{width: 1, read: func(dst []float32, sample int64) error {
		err := w.rows.readTarget(dst, int64(w.firstRow(int(sample))+w.window.Rows-1))
		if err == nil && classOf != nil {
			dst[0] = classOf[int(dst[0])]
		}
		return err
	}})
}

// dropAbsentClasses returns the new index of each class, or nil if the samples are rows or have no classes.
func (w *windowSource) dropAbsentClasses(y *Field) (classOf []float32) {
	if w.stretches == nil || y.Classes == nil {
		return nil
	}
	present := make([]bool, len(y.Classes))
	for _, stretch := range w.stretches {
		present[int(stretch.label)] = true
	}
	var kept, absent []string
	for class, name := range y.Classes {
		classOf = append(classOf, float32(len(kept)))
		if present[class] {
			kept = append(kept, name)
		} else {
			absent = append(absent, name)
		}
	}
	if absent != nil {
		w.addf("left out the classes that never last for %d rows: %s", w.window.Rows, quoteSome(absent))
	}
	y.Classes = kept
	return classOf
}

func (w *windowSource) readInputs(dst []float32, first int64) error {
	buffer := w.buffers.Get().(*[]float32)
	defer w.buffers.Put(buffer)
	stored := *buffer
	if err := w.rows.readRows(stored, w.firstRow(int(first/int64(len(dst))))); err != nil {
		return err
	}
	rowStep, columnStep := len(w.window.Columns), 1
	if w.window.ByColumn {
		rowStep, columnStep = 1, w.window.Rows
	}
	width := w.rows.width()
	for row := range w.window.Rows {
		for place, column := range w.window.Columns {
			dst[row*rowStep+place*columnStep] = stored[row*width+column]
		}
	}
	return nil
}

// stretchOf returns the stretch that a window lies in, for windows of several rows.
func (w *windowSource) stretchOf(sample int) stretch {
	next, _ := slices.BinarySearchFunc(w.stretches, sample+1, func(s stretch, n int) int { return s.firstSample - n })
	return w.stretches[next-1]
}

func (w *windowSource) firstRow(sample int) int {
	if w.stretches == nil {
		return sample
	}
	s := w.stretchOf(sample)
	return s.firstRow + (sample-s.firstSample)*w.step
}

func (w *windowSource) Name(sample int) string {
	first := w.firstRow(sample)
	return w.rows.nameOfRows(first, first+w.window.Rows-1)
}

// Group returns the first window of a block of neighbours. Where windows overlap, a block is long enough to keep one
// that shares no row with the blocks on either side.
func (w *windowSource) Group(sample int) int {
	if w.stretches == nil {
		return sample
	}
	s := w.stretchOf(sample)
	windows := w.windowsIn(s.rows)
	overlapped := (w.window.Rows - 1) / w.step
	block := max(2*overlapped+1, windows/enoughGroups)
	if w.groupsByStretch || block > windows {
		return s.firstSample
	}
	return s.firstSample + min((sample-s.firstSample)/block, windows/block-1)*block
}

func (w *windowSource) Overlap(a, b int) bool {
	return w.firstRow(max(a, b))-w.firstRow(min(a, b)) < w.window.Rows
}
