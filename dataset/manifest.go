package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hone/hone/dataset/internal/delimited"
	"github.com/hone/hone/dataset/internal/edgeimpulse"
	"github.com/hone/hone/internal/colname"
	"github.com/hone/hone/internal/setting"
)

// manifest is a file that lists others with their labels: a table, or Edge Impulse's info.labels.
type manifest struct {
	name   string // from the root, with slashes
	origin labelOrigin
	rows   []manifestRow
	err    error // why it gives no labels
	// unheaded says that no heading names the labels, which may then be anything else about the files.
	unheaded bool
}

// lacksLabels reports whether all that is wrong is that no label column is known, as in a competition's test.csv.
func (m manifest) lacksLabels() bool {
	_, asksForColumn := errors.AsType[*setting.Error](m.err)
	return asksForColumn
}

type manifestRow struct {
	file, label string
	part        string   // names the file's split or fold, if anything does
	hints       []string // may name the file's folders
	err         error    // why the file cannot be used
}

// The usual headings of a manifest's columns, in order of preference, with only their letters.
var (
	fileHeadings = strings.Fields("filename file fname filepath path image imageid imagename img imgname photo " +
		"audio wav clip recording")
	labelHeadings = strings.Fields("label class category classname labelname categoryname species labels tags " +
		"keyword word target classid labelid")
	splitHeadings = strings.Fields("split set subset partition usage dataset fold kfold")
)

// takeManifests takes the manifests out of the files. A table that names none of the others is not one.
func (c *catalog) takeManifests() (manifests []manifest) {
	files := sync.OnceValue(func() locator { return newLocator(c.files) })
	// A text file that is named after an image or a recording describes only that, as YOLO's boxes do.
	mediaStems := sync.OnceValue(func() map[string]bool {
		stems := map[string]bool{}
		for _, file := range c.files {
			if file.kind == Images || file.kind == Audio {
				stems[file.stem] = true
			}
		}
		return stems
	})
	taken := map[string]bool{}
	for _, file := range c.files {
		isText := file.kind == plainText || file.kind == tables && extension(file.name) != ".json"
		if file.err != nil || !isText && path.Base(file.name) != edgeimpulse.LabelsName {
			continue
		}
		if file.kind == plainText && mediaStems()[file.stem] {
			continue
		}
		m := readManifest(c.root, file.name, c.settings.layout)
		if m == nil || m.rows != nil && !files().hasAnyOf(*m) {
			continue
		}
		taken[file.name] = true
		if !strings.Contains(strings.ToLower(file.stem), "submission") { // a competition's, whose labels are made up
			manifests = append(manifests, *m)
		}
	}
	c.remove(func(file entry) bool { return taken[file.name] })
	if !slices.ContainsFunc(manifests, func(m manifest) bool { return m.origin == fromExport }) {
		manifests = append(manifests, c.exportLabelsAbove()...)
	}
	return manifests
}

// exportLabelsAbove returns the info.labels of an export of which the root is one split, if there is one.
func (c *catalog) exportLabelsAbove() []manifest {
	m := readManifest(c.root, "../"+edgeimpulse.LabelsName, delimited.Options{})
	root, err := filepath.Abs(c.root)
	if m == nil || err != nil {
		return nil
	}
	within := manifest{name: m.name, origin: m.origin}
	for _, row := range m.rows {
		var found bool
		row.file, found = strings.CutPrefix(row.file, filepath.Base(root)+"/")
		if found {
			within.rows = append(within.rows, row)
		}
	}
	if within.rows == nil {
		return nil
	}
	return []manifest{within}
}

// readManifest returns nil for a file that is not one, or that cannot be read as a table at all.
func readManifest(root, name string, layout delimited.Options) *manifest {
	return readManifestRows(root, name, layout, math.MaxInt)
}

// readManifestRows is [readManifest] for a table's first rows.
func readManifestRows(root, name string, layout delimited.Options, limit int) *manifest {
	file, content, err := openRegular(filepath.Join(root, name))
	if err != nil {
		return nil
	}
	defer file.Close()
	if path.Base(name) == edgeimpulse.LabelsName {
		return readExportLabels(name, content)
	}
	text, err := delimited.OpenText(content, layout)
	if err != nil {
		return nil
	}
	columns, found := findFileColumn(text.Preview)
	if !found {
		return nil
	}
	m := &manifest{name: name, origin: fromTable}
	labelsErr := columns.findOthers(text.Preview, layout.LabelColumn)
	m.unheaded = !columns.flags && findHeading(columns.header, labelHeadings) < 0
	if columns.flags {
		m.origin = fromFlags
	}
	m.rows, err = columns.read(text, limit)
	m.err = cmp.Or(err, labelsErr)
	return m
}

func readExportLabels(name string, content *io.SectionReader) *manifest {
	files, err := edgeimpulse.ReadLabels(content)
	m := &manifest{name: name, origin: fromExport, err: err}
	for _, file := range files {
		row := manifestRow{file: file.Path, label: file.Label.Label, part: file.Category}
		if file.ChangesLabel() {
			row.err = errors.New("its label changes with time, which is not supported; split it into samples")
		}
		m.rows = append(m.rows, row)
	}
	return m
}

// manifestColumns is the layout of a table of file names. A column that it lacks is -1.
type manifestColumns struct {
	header             []string // nil if there is none
	file, label, split int
	// flags says that every column but the file's is a class, with 1 where it applies, as in Roboflow's _classes.csv.
	flags bool
}

// findHeading returns the column that has the first of some headings, or -1.
func findHeading(header, headings []string) int {
	for _, heading := range headings {
		has := func(cell string) bool { return strings.Join(colname.Words(cell), "") == heading }
		if column := slices.IndexFunc(header, has); column >= 0 {
			return column
		}
	}
	return -1
}

func namesFile(cell string) bool {
	kind, _ := kindOfName(cell)
	return kind != noKind
}

// findFileColumn finds the column of file names in the first rows of a table: by their extensions, or by its heading.
// A log may name its own source in every row, so the names must differ.
func findFileColumn(rows [][]string) (columns manifestColumns, found bool) {
	if len(rows) < 2 {
		return columns, false
	}
	last := rows[len(rows)-1]
	columns = manifestColumns{header: rows[0], file: slices.IndexFunc(last, namesFile), label: -1, split: -1}
	switch {
	case columns.file >= len(rows[0]):
		return columns, false
	case columns.file >= 0 && namesFile(rows[0][columns.file]):
		columns.header = nil
	case columns.file < 0 && len(last) == 2 && findHeading(rows[0][:1], []string{"id"}) == 0:
		columns.file = 0
		if _, isReading := delimited.Number(last[1]); isReading && findHeading(rows[0], labelHeadings) < 0 {
			return columns, false
		}
	case columns.file < 0:
		columns.file = findHeading(rows[0], fileHeadings)
	}
	names := map[string]bool{}
	for _, row := range rows {
		names[cell(row, columns.file)] = true
	}
	return columns, columns.file >= 0 && 2*len(names) > len(rows)
}

// cell returns "" for a column that a row lacks.
func cell(row []string, column int) string {
	if column < 0 || column >= len(row) {
		return ""
	}
	return row[column]
}

// findOthers finds the columns of the labels and the splits.
func (m *manifestColumns) findOthers(rows [][]string, labelColumn string) error {
	width := len(rows[0])
	m.split = findHeading(m.header, splitHeadings)
	m.label = findHeading(m.header, labelHeadings)
	holdsOnlyFlags := !slices.ContainsFunc(rows[1:], func(row []string) bool {
		others := slices.Delete(slices.Clone(row), min(m.file, len(row)-1), min(m.file+1, len(row)))
		return slices.ContainsFunc(others, func(cell string) bool { return cell != "0" && cell != "1" })
	})
	isBare := m.split < 0
	hasOneOther := isBare && width == 2 && findHeading(m.header, []string{"id", "index"}) != 1-m.file
	hasFlags := isBare && width > 2 && holdsOnlyFlags
	switch {
	case labelColumn != "":
		label, err := delimited.FindLabel(m.header, width, labelColumn)
		if err != nil {
			return err
		}
		m.label = label
	case hasFlags && m.header != nil:
		m.flags = true
	case m.label < 0 && hasOneOther:
		m.label = 1 - m.file
	case m.label < 0:
		return setting.Errorf("it lists files, but no column is headed label or class; name one of %.200q with %v",
			strings.Join(rows[0], ", "), setting.LabelColumn)
	}
	return nil
}

// read returns the rows, up to the limit or any error.
func (m *manifestColumns) read(text *delimited.Text, limit int) (rows []manifestRow, err error) {
	for len(rows) < limit {
		cells, err := text.Next()
		switch {
		case errors.Is(err, io.EOF):
			return rows, nil
		case err != nil:
			return rows, err
		case len(rows) == maxFiles:
			return rows, fmt.Errorf("it lists over the limit of %d files", maxFiles)
		case !slices.Equal(cells, m.header) && cell(cells, m.file) != "":
			rows = append(rows, m.parse(cells))
		}
	}
	return rows, nil
}

func (m *manifestColumns) parse(cells []string) manifestRow {
	row := manifestRow{
		file:  strings.ReplaceAll(cells[m.file], `\`, "/"),
		label: cell(cells, m.label),
		part:  cell(cells, m.split),
	}
	number, isNumber := delimited.Number(row.part)
	if isNumber && strings.Contains(strings.ToLower(m.header[m.split]), "fold") {
		row.part = fmt.Sprint("fold", number)
	}
	if m.flags {
		var labels []string
		for column, heading := range m.header {
			if column != m.file && cell(cells, column) == "1" && heading != "Unlabeled" {
				labels = append(labels, heading)
			}
		}
		row.label = strings.Join(labels, ";")
	}
	row.hints = []string{row.label, row.part}
	return row
}
