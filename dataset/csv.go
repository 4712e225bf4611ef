package dataset

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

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
	resumes // 1 if the row starts another recording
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
	labelColumn string // its heading, or its place
	files       []tableFile
	// namesMayLabel says that the files' names give the labels, where a file has no column of them.
	namesMayLabel, hasLabelColumn bool
	// hasJumps says that some row resumes the log.
	hasJumps bool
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
	if s.namesMayLabel { // a file's name may as well be that of a person or a day
		layout.Expected.Labels = slices.Concat(layout.Expected.Labels, colname.Labels)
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
		s.inputs = inputs
		s.labelled, s.labelColumn = labelled, file.LabelName
		s.blockRows = max(blockBytes/(float32Size*s.width()), 1)
		s.pending = make([]float32, s.blockRows*s.width())
	}
	if err := s.checkLikeFirst(inputs, labelled); err != nil {
		return err
	}
	s.hasLabelColumn = s.hasLabelColumn || file.Labelled()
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
	width, inputs := s.width(), len(s.inputs)
	labelled := file.Labelled()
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
			ifUnlabelled.Line, ifUnlabelled.Resumes = row.Line, row.Resumes
			row = ifUnlabelled
		}
		s.samples++
		trailer := record[inputs:]
		trailer[labelNumber] = row.Number
		trailer[labelName] = float32(s.labels.add(row))
		trailer[lineHigh] = float32(row.Line >> exactBits)
		trailer[lineLow] = float32(row.Line & (1<<exactBits - 1))
		trailer[resumes] = 0
		if row.Resumes {
			trailer[resumes] = 1
			s.hasJumps = true
		}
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

// lineOf returns the line in a stored row's trailer.
func lineOf(trailer []float32) int64 {
	return int64(trailer[lineHigh])<<exactBits + int64(trailer[lineLow])
}

func (s *csvSource) Name(sample int) string { return s.nameOfRows(sample, sample) }

// nameOfRows names the file of some rows, and their first and last lines.
func (s *csvSource) nameOfRows(first, last int) string {
	var start, end [trailerSize]float32
	err := errors.Join(s.read(start[:], first, len(s.inputs)), s.read(end[:], last, len(s.inputs)))
	if err != nil {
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

func (s *csvSource) Close() error { return errors.Join(s.scratch.Close(), closeParts(s.parts)) }
