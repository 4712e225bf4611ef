package dataset

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/hone/hone/dataset/internal/delimited"
	"github.com/hone/hone/internal/colname"
	"github.com/hone/hone/internal/npz"
)

const (
	maxClasses = 1 << 14 // names in a label column
	blockBytes = 256 << 10
)

// A row is stored as its inputs and then a trailer, all float32. These are the offsets in the trailer. Whether labels
// are names or numbers is known only after the last row, so both are kept.
const (
	labelNumber = iota
	labelName   // as its index in the order of first appearance
	lineHigh    // the line's number, in two parts that a float32 holds exactly
	lineLow
	trailerSize
)

// exactBits is how many bits of a whole number a float32 holds.
const exactBits = 24

// csvSource is the rows of one or more tables, parsed once.
type csvSource struct {
	table
	notes
	settings settings
	scratch  scratch

	inputs      []Column
	labelColumn string // its heading
	files       []tableFile
	// labelsFromNames says that only the files' names give the labels.
	labelsFromNames bool
	// asIndex is why a table that names files could not be opened as an [Index], or nil.
	asIndex error

	blockRows int
	blocks    []region // each [blockRows, inputs + trailerSize]

	// These serve until the last row is stored.
	pending  []float32 // the last block
	labels   labelSummary
	labelled bool

	classOf []float32 // by a name's order of first appearance; nil for numbers
}

// tableFile is one of the files whose rows lie end to end.
type tableFile struct {
	name     string // empty for a CSV file on its own
	firstRow int
}

func newCSVSource(s settings) *csvSource {
	return &csvSource{settings: s, labels: labelSummary{names: map[string]int{}}}
}

// readTable returns the rows of a single file.
func (s settings) readTable(name string, content *io.SectionReader) (*csvSource, error) {
	file, err := openRows(name, content, s.layout)
	if err != nil {
		return nil, err
	}
	var ownName string
	if extension(name) == ".json" {
		ownName = filepath.Base(name)
	}
	source := newCSVSource(s)
	err = source.addFile(ownName, file, delimited.Row{})
	if err == nil {
		source.notes = file.Notes()
		err = source.finish()
	}
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return source, nil
}

func (s *csvSource) width() int { return len(s.inputs) + trailerSize }

// layoutForNext returns the options under which another file gives the columns of the first, in their order.
func (s *csvSource) layoutForNext() delimited.Options {
	layout := s.settings.layout
	if names := namesOf(s.inputs); names != nil {
		layout.Expected.Columns = names
	}
	return layout
}

// namesOf returns the headings of some columns. It is nil if there are none but numbers, which pandas gives to unnamed
// columns.
func namesOf(columns []Column) (names []string) {
	for _, column := range columns {
		names = append(names, column.Name)
	}
	if colname.AreNumbers(names) {
		return nil
	}
	return names
}

// addFile stores the rows of a file. They get the label of ifUnlabelled, unless they have their own.
func (s *csvSource) addFile(name string, file *delimited.Table, ifUnlabelled delimited.Row) error {
	var inputs []Column
	for _, column := range file.Inputs {
		inputs = append(inputs, Column(column))
	}
	labelled := file.Labelled() || ifUnlabelled.Label != ""
	if s.files == nil {
		s.inputs, s.labelled, s.labelColumn = inputs, labelled, file.LabelHeading()
		s.blockRows = max(blockBytes/(float32Size*s.width()), 1)
		s.pending = make([]float32, s.blockRows*s.width())
	}
	if err := s.checkLikeFirst(inputs, labelled); err != nil {
		return err
	}
	s.labelsFromNames = s.labelsFromNames && !file.Labelled()
	first := s.samples
	s.files = append(s.files, tableFile{name: name, firstRow: first})
	if err := s.storeRows(file, ifUnlabelled); err != nil {
		return err
	}
	if s.samples == first {
		return errors.New("the file has no rows of numbers")
	}
	return nil
}

// checkLikeFirst refuses a file whose columns are not those of the first.
func (s *csvSource) checkLikeFirst(inputs []Column, labelled bool) error {
	names, wanted := namesOf(inputs), namesOf(s.inputs)
	_, missing, _ := colname.Find(names, wanted)
	switch {
	case names != nil && missing != nil:
		return fmt.Errorf("it lacks the columns %s, which %s has", quoteSome(missing), s.files[0].name)
	case len(inputs) != len(s.inputs):
		return fmt.Errorf("it has %d columns of numbers, but %s has %d", len(inputs), s.files[0].name, len(s.inputs))
	case labelled != s.labelled:
		return fmt.Errorf("only one of it and %s has a label column", s.files[0].name)
	}
	return nil
}

// storeRows parses every row into the blocks, and adds its label to the summary.
func (s *csvSource) storeRows(file *delimited.Table, ifUnlabelled delimited.Row) error {
	width, inputs, labelled := s.width(), len(s.inputs), file.Labelled()
	for {
		filled := s.samples % s.blockRows * width
		record := s.pending[filled:][:width]
		row, err := file.Next(record[:inputs])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if s.samples == maxSamples {
			return fmt.Errorf("the table has over the limit of %d rows", maxSamples)
		}
		if !labelled {
			ifUnlabelled.Line = row.Line
			row = ifUnlabelled
		}
		s.samples++
		trailer := record[inputs:]
		trailer[labelNumber] = row.Number
		trailer[labelName] = float32(s.labels.add(row))
		trailer[lineHigh] = float32(row.Line >> exactBits)
		trailer[lineLow] = float32(row.Line & (1<<exactBits - 1))
		if filled+width == len(s.pending) {
			if err := s.storeBlock(s.pending); err != nil {
				return err
			}
		}
	}
}

// finish stores the last rows, and adds the fields.
func (s *csvSource) finish() error {
	if err := s.storeBlock(s.pending[:s.samples%s.blockRows*s.width()]); err != nil {
		return err
	}
	s.pending = nil
	inputs := len(s.inputs)
	s.add(Field{Name: "x", Shape: []int{inputs}, Type: "float32", Columns: namesOf(s.inputs)}, column{
		width: inputs,
		read:  func(dst []float32, first int64) error { return s.read(dst, int(first/int64(inputs)), 0) },
	})
	if !s.labelled {
		return nil
	}
	y := numericTargets(!s.labels.hasMeasurements())
	if s.labels.hasNames() {
		classes, err := s.numberClasses()
		if err != nil {
			return err
		}
		y = namedTargets(classes)
	}
	s.add(y, column{width: 1, read: s.readTarget})
	return nil
}

func (s *csvSource) storeBlock(block []float32) error {
	raw := npz.Bytes(block)
	space, err := s.scratch.allocate(int64(len(raw)))
	if err != nil {
		return err
	}
	s.blocks = append(s.blocks, space)
	_, err = space.WriteAt(raw, 0)
	return err
}

// read fills dst from an offset in a stored row. It must not pass the end of the row's block.
func (s *csvSource) read(dst []float32, sample, offset int) error {
	block, row := sample/s.blockRows, sample%s.blockRows
	return npz.Float32.Read(s.blocks[block], dst, int64(row*s.width()+offset))
}

// readRows fills dst with whole stored rows, from the first.
func (s *csvSource) readRows(dst []float32, first int) error {
	for len(dst) > 0 {
		rows := min(len(dst)/s.width(), s.blockRows-first%s.blockRows)
		if err := s.read(dst[:rows*s.width()], first, 0); err != nil {
			return err
		}
		dst = dst[rows*s.width():]
		first += rows
	}
	return nil
}

// readTarget gives a row's number, or the index of its label among the sorted names.
func (s *csvSource) readTarget(dst []float32, row int64) error {
	if s.classOf == nil {
		return s.read(dst, int(row), len(s.inputs)+labelNumber)
	}
	if err := s.read(dst, int(row), len(s.inputs)+labelName); err != nil {
		return err
	}
	dst[0] = s.classOf[int(dst[0])]
	return nil
}

// numberClasses returns the sorted names of the labels, and fills classOf.
func (s *csvSource) numberClasses() ([]string, error) {
	labels := &s.labels
	name, measurement := labels.firstName, labels.firstMeasurement
	if labels.hasMeasurements() {
		return nil, fmt.Errorf(
			"the label on line %d, %.40q, is a name, but that on line %d, %.40q, is a measurement",
			name.Line, name.Label, measurement.Line, measurement.Label)
	}
	if len(labels.names) > maxClasses {
		return nil, fmt.Errorf(
			"the label on line %d, %.40q, is a name, and the labels make over the limit of %d classes",
			name.Line, name.Label, maxClasses)
	}
	classes := slices.Sorted(maps.Keys(labels.names))
	s.classOf = make([]float32, len(classes))
	for class, name := range classes {
		s.classOf[labels.names[name]] = float32(class)
	}
	if a, b, found := lookAlikes(classes); found {
		s.addf("the labels %q and %q look alike, but are two classes", a, b)
	}
	if labels.hasNumbers {
		s.addf("took every label as a name, numbers too, because line %d has %.40q", name.Line, name.Label)
	}
	return classes, nil
}

// lookAlikes finds two names that differ only in case, width or a full stop.
func lookAlikes(names []string) (a, b string, found bool) {
	plain := map[string]string{}
	for _, name := range names {
		key := strings.TrimSuffix(strings.ToLower(norm.NFKC.String(name)), ".")
		if other, ok := plain[key]; ok {
			return other, name, true
		}
		plain[key] = name
	}
	return "", "", false
}

// lineOf returns the line in a stored row's trailer.
func lineOf(trailer []float32) int64 {
	return int64(trailer[lineHigh])<<exactBits + int64(trailer[lineLow])
}

func (s *csvSource) Name(sample int) string { return s.nameOfRows(sample, sample) }

// nameOfRows names the file of some rows, and their first and last lines.
func (s *csvSource) nameOfRows(first, last int) string {
	var start, end [trailerSize]float32
	if errors.Join(s.read(start[:], first, len(s.inputs)), s.read(end[:], last, len(s.inputs))) != nil {
		return fmt.Sprint("row ", first)
	}
	next, _ := slices.BinarySearchFunc(s.files, first+1, func(f tableFile, row int) int { return f.firstRow - row })
	file := s.files[next-1].name
	unit, offset := "line", int64(0)
	if extension(file) == ".json" {
		unit, offset = "reading", 1 // which are below a header
	}
	place := fmt.Sprintf("%s %d", unit, lineOf(start[:])-offset)
	if last > first {
		place = fmt.Sprintf("%ss %d-%d", unit, lineOf(start[:])-offset, lineOf(end[:])-offset)
	}
	return strings.TrimSpace(file + " " + place)
}

func (s *csvSource) Close() error { return errors.Join(s.scratch.Close(), s.parts.close()) }

// labelSummary gathers what a label column holds.
type labelSummary struct {
	names      map[string]int // each label's order of first appearance; it stops one past maxClasses
	hasNumbers bool
	// firstName is the first row whose label is no number, and firstMeasurement the first whose number cannot be a
	// class index. Each has the Line 0 until there is one.
	firstName, firstMeasurement delimited.Row
}

func (l *labelSummary) hasNames() bool        { return l.firstName.Line != 0 }
func (l *labelSummary) hasMeasurements() bool { return l.firstMeasurement.Line != 0 }

// add takes in a row's label, and returns its order of first appearance.
func (l *labelSummary) add(row delimited.Row) int {
	if row.IsNumber {
		l.hasNumbers = true
		if !l.hasMeasurements() && !isExactInteger(float64(row.Number)) {
			l.firstMeasurement = row
		}
	} else if !l.hasNames() {
		l.firstName = row
	}
	order, ok := l.names[row.Label]
	if !ok && len(l.names) <= maxClasses {
		order = len(l.names)
		l.names[strings.Clone(row.Label)] = order // apart from the rest of its line
	}
	return order
}

// isExactInteger reports whether v is a whole number that a float32 cannot have rounded.
func isExactInteger(v float64) bool { return v == math.Trunc(v) && math.Abs(v) <= 1<<exactBits }
