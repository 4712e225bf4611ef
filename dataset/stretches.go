package dataset

import (
	"fmt"
	"maps"
	"slices"
)

// enoughGroups is how many groups a class needs for a tenth of it to be held out.
const enoughGroups = 10

// stretch is consecutive rows that a window may span: they are of one file, one class and one recording.
type stretch struct {
	firstRow, rows int
	firstSample    int
	label          float32 // the class, if the targets are classes
}

// stretchEnds says what ends a stretch, beside the end of a file.
type stretchEnds struct {
	class bool // another label
	gap   bool // a line that is blank, or is no data
	jump  bool // a jump in time, or another subject
}

// eachStretch visits the stretches in order.
func (s *csvSource) eachStretch(ends stretchEnds, visit func(stretch)) error {
	width, files := s.width(), s.files[1:]
	block := make([]float32, s.blockRows*width)
	var current stretch
	var lastLine int64
	for row := range s.samples {
		if row%s.blockRows == 0 {
			if err := s.readRows(block[:min(s.blockRows, s.samples-row)*width], row); err != nil {
				return err
			}
		}
		trailer := block[row%s.blockRows*width+len(s.inputs):]
		var label float32
		if ends.class {
			label = s.classIn(trailer)
		}
		startsFile := len(files) > 0 && files[0].firstRow == row
		if startsFile {
			files = files[1:]
		}
		followsGap := ends.gap && lineOf(trailer) > lastLine+1
		followsJump := ends.jump && trailer[resumes] != 0
		startsStretch := startsFile || followsGap || followsJump || label != current.label
		if row > 0 && startsStretch {
			visit(current)
			current = stretch{firstRow: row}
		}
		current.rows++
		current.label = label
		lastLine = lineOf(trailer)
	}
	visit(current)
	return nil
}

// classIn returns the class in a stored row's trailer.
func (s *csvSource) classIn(trailer []float32) float32 {
	if s.classOf == nil {
		return trailer[labelNumber]
	}
	return s.classOf[int(trailer[labelName])]
}

// gapsPartRecordings reports whether blank lines stand between recordings, as a sketch that captures gestures prints
// them. A stray one does not, nor do those of a file with one after every row.
func (w *windowSource) gapsPartRecordings() (bool, error) {
	var pieces, long int
	err := w.rows.eachStretch(stretchEnds{gap: true}, func(s stretch) {
		pieces++
		if s.rows >= w.window.Rows {
			long++
		}
	})
	gaps := pieces - len(w.rows.files)
	return gaps >= max(2, len(w.rows.files)) && 3*long > 2*pieces, err
}

// jumpsPartRecordings reports whether most rows lie a window or more between two jumps. If not, the clock is too uneven
// to go by.
func (w *windowSource) jumpsPartRecordings() (bool, error) {
	if !w.rows.hasJumps {
		return false, nil
	}
	var usable int
	err := w.rows.eachStretch(stretchEnds{jump: true}, func(s stretch) {
		if s.rows >= w.window.Rows {
			usable += s.rows
		}
	})
	return 2*usable > w.rows.samples, err
}

func (w *windowSource) windowsIn(rows int) int { return (rows-w.window.Rows)/w.step + 1 }

// cut finds the stretches that hold a window, counts the samples, and notes the rows that none has.
func (w *windowSource) cut() error {
	byGap, err := w.gapsPartRecordings()
	if err != nil {
		return err
	}
	byJump, err := w.jumpsPartRecordings()
	if err != nil {
		return err
	}
	s, rows := w.rows, w.window.Rows
	byClass := s.classOf != nil || s.labelled && s.fields[1].Integer && !w.window.Measured
	stretchesOf := map[float32]int{}
	var longest, unused int
	w.samples = 0
	err = s.eachStretch(stretchEnds{class: byClass, gap: byGap, jump: byJump}, func(found stretch) {
		longest = max(longest, found.rows)
		if found.rows < rows {
			unused += found.rows
			return
		}
		unused += (found.rows - rows) % w.step
		found.firstSample = w.samples
		w.samples += w.windowsIn(found.rows)
		w.stretches = append(w.stretches, found)
		stretchesOf[found.label]++
	})
	if err != nil {
		return err
	}
	if w.samples == 0 {
		return fmt.Errorf("the model takes %d rows of %d columns at once, but at most %d rows in a row are of one "+
			"file, one label and one recording", rows, len(w.window.Columns), longest)
	}
	w.groupsByStretch = slices.Min(slices.Collect(maps.Values(stretchesOf))) >= enoughGroups
	w.addf("windows: %d of %d rows by %d columns, one every %d rows", w.samples, rows, len(w.window.Columns), w.step)
	if unused > 0 {
		w.addf("left out %d of the %d rows, which fill no window before a file, a label or a recording ends",
			unused, s.samples)
	}
	return nil
}
