package dataset

import (
	"strings"

	"github.com/hone/hone/dataset/internal/delimited"
	"github.com/hone/hone/internal/setting"
)

// Option tells [Open] something that the data does not. An empty value changes nothing, and data of a kind that has no
// use for an option ignores it.
type Option func(*settings)

type settings struct {
	targets            string
	layout             delimited.Options
	separator, decimal string // as given; resolve puts them in the layout
	windowStep         int
	annotation         Annotation
	skipBad, unsplit   bool
	progress           func(done, total int)
}

// LabelColumn picks the column of a CSV or TSV file that holds the targets: by its name in the
// header, or by its number. The first column is 1 (or 0), and the last is -1. The default is a
// column headed "label".
func LabelColumn(nameOrNumber string) Option {
	return func(s *settings) { s.layout.LabelColumn = nameOrNumber }
}

// Columns picks a table's inputs, in the model's order. Each is given as for [LabelColumn].
func Columns(namesOrNumbers ...string) Option {
	return func(s *settings) { s.layout.Columns = append([]string(nil), namesOrNumbers...) }
}

// Expect names the columns that a model was trained on. A table that has them is read as if [Columns] and
// [LabelColumn] gave them, unless those are given. Any other is read as usual.
func Expect(inputs []string, label string) Option {
	return func(s *settings) { s.layout.Expected = delimited.Expected{Columns: inputs, Labels: []string{label}} }
}

// Separator gives the character between a table's cells, or the word "tab" or "space".
func Separator(character string) Option {
	return func(s *settings) { s.separator = character }
}

// Decimal gives the decimal mark of a table's numbers: "." or ",".
func Decimal(mark string) Option {
	return func(s *settings) { s.decimal = mark }
}

// WindowStep gives the rows from one window of a [Table] to the next. By default windows do not overlap.
func WindowStep(rows int) Option {
	return func(s *settings) { s.windowStep = rows }
}

// Prefer picks the targets of a folder that has several kinds, such as boxes and masks, or class folders and boxes.
// By default classes come first, then boxes, and then masks. With it, photos that have no targets are an error.
func Prefer(annotation Annotation) Option {
	return func(s *settings) { s.annotation = annotation }
}

// Targets names the raw file of targets that goes with a raw file of inputs.
func Targets(path string) Option {
	return func(s *settings) { s.targets = path }
}

// SkipBad leaves out the files that cannot be read, with a note for each. Without it, one error names them all.
func SkipBad() Option {
	return func(s *settings) { s.skipBad = true }
}

// Unsplit takes the files of all splits and folds as one data set. It has targets only if all the files have labels.
func Unsplit() Option {
	return func(s *settings) { s.unsplit = true }
}

// Progress has report called after each file of a folder is read, one call at a time. There may be several passes.
func Progress(report func(done, total int)) Option {
	return func(s *settings) { s.progress = report }
}

// optionNamed returns an option as an error names it.
func optionNamed(name string) setting.Setting { return setting.Setting{Name: "dataset." + name} }

// resolve checks the settings, and completes the layout.
func (s *settings) resolve() error {
	const allowed = "\t ,;|:^~/&!#*=@"
	spelled := strings.NewReplacer("tab", "\t", `\t`, "\t", "space", " ", "comma", ",", "semicolon", ";", "point", ".")
	separator, decimal := spelled.Replace(s.separator), spelled.Replace(s.decimal)
	switch {
	case len(separator) > 1 || !strings.Contains(allowed, separator):
		return setting.Invalidf("%v must be tab, space, or one character such as , ; | or :, not %q",
			optionNamed("Separator"), s.separator)
	case decimal != "" && decimal != "." && decimal != ",":
		return setting.Invalidf("%v must be a point or a comma, not %q", optionNamed("Decimal"), s.decimal)
	case s.windowStep < 0:
		return setting.Invalidf("%v must be at least 1, not %d", optionNamed("WindowStep"), s.windowStep)
	}
	if separator != "" {
		s.layout.Separator = separator[0]
	}
	if decimal != "" {
		s.layout.Decimal = decimal[0]
	}
	return nil
}
