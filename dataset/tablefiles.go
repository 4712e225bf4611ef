package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/hone/hone/dataset/internal/delimited"
	"github.com/hone/hone/dataset/internal/edgeimpulse"
)

// This file gathers the rows of a folder's tables.

// openTables returns the first split, which holds the others.
func (c *catalog) openTables(first Split, files map[Split][]entry) (Source, error) {
	opened := parts{}
	var all badFiles
	for split := first; split < splitCount; split++ {
		source, bad, err := c.loadGoodTables(files[split])
		if err != nil {
			return nil, errors.Join(err, closeParts(opened))
		}
		all = append(all, bad...)
		if source != nil {
			opened[split] = source
		}
	}
	source, found := opened[first].(*csvSource)
	switch {
	case !found:
		return nil, errors.Join(all.sorted(), closeParts(opened))
	case all != nil && !c.settings.skipBad:
		return nil, errors.Join(all.refusal(), closeParts(opened))
	}
	delete(opened, first)
	source.parts = opened
	source.notes = slices.Concat(c.notes, source.notes)
	all.note(&source.notes)
	return source, nil
}

func closeParts(p parts) (err error) {
	for _, part := range p {
		err = errors.Join(err, part.Close())
	}
	return err
}

// loadGoodTables returns the rows of the files that can be read, or nil if none can, and the other files.
func (c *catalog) loadGoodTables(files []entry) (*csvSource, badFiles, error) {
	bad := listedAsBad(c.root, files)
	for len(bad) < len(files) {
		source, more, err := c.loadTables(bad.without(files))
		if err == nil && more == nil {
			return source, bad, nil
		}
		if err := errors.Join(err, source.Close()); err != nil {
			return nil, nil, err
		}
		bad = append(bad, more...)
	}
	return nil, bad, nil
}

// loadTables goes on past bad files, of which the source may then hold a part. It must be closed in any case.
func (c *catalog) loadTables(files []entry) (source *csvSource, bad badFiles, err error) {
	source = newCSVSource(c.settings)
	source.namesMayLabel = c.labels == fromNames
	numeric := c.hasNumericLabels()
	var noted fileNotes
	for i, file := range files {
		label := delimited.Row{Label: norm.NFC.String(file.label), IsNumber: numeric}
		label.Number, _ = delimited.Number(file.label)
		err := visitFile(i, filepath.Join(c.root, file.name), func(_ int, content *io.SectionReader) error {
			rows, err := openRows(file.name, content, source.layoutForNext())
			if err != nil {
				return err
			}
			defer func() { noted.add(file.name, rows.Notes()) }()
			return source.addFile(file.name, rows, label)
		})
		switch {
		case errors.Is(err, errTemporaryFile):
			return source, nil, err
		case err != nil:
			bad = append(bad, badFile{root: c.root, name: file.name, err: err})
		}
		if c.settings.progress != nil {
			c.settings.progress(i+1, len(files))
		}
	}
	if bad != nil {
		return source, bad, nil
	}
	source.notes = noted.notes(len(files))
	return source, nil, source.finish()
}

// fileNotes gathers what is noted of many files, so that each thing is said once.
type fileNotes struct {
	texts []string
	files map[string][]string // by text
}

func (n *fileNotes) add(file string, texts []string) {
	if n.files == nil {
		n.files = map[string][]string{}
	}
	for _, text := range texts {
		if n.files[text] == nil {
			n.texts = append(n.texts, text)
		}
		n.files[text] = append(n.files[text], file)
	}
}

// notes names the files that each thing is said of, unless that is all of them.
func (n *fileNotes) notes(files int) (all notes) {
	const shown = 10
	for _, text := range n.texts[:min(shown, len(n.texts))] {
		if len(n.files[text]) < files {
			text = quoteSome(n.files[text]) + ": " + text
		}
		all = append(all, text)
	}
	if len(n.texts) > shown {
		all.addf("%d more such notes on the tables are not shown", len(n.texts)-shown)
	}
	return all
}

// openRows picks the reader for a file by its extension.
func openRows(name string, content *io.SectionReader, layout delimited.Options) (*delimited.Table, error) {
	switch {
	case content.Size() == 0:
		return nil, errors.New("the file is empty")
	case extension(name) != ".json":
		return delimited.Open(content, layout)
	}
	sample, err := edgeimpulse.ReadSample(content)
	if err != nil {
		return nil, err
	}
	// As the text of a table, a sample has its columns picked as any other's are.
	var text strings.Builder
	for _, sensor := range sample.Sensors {
		fmt.Fprintf(&text, "\"%s\"\t", strings.ReplaceAll(cmp.Or(sensor, "unnamed"), `"`, `""`))
	}
	for _, row := range sample.Rows {
		text.WriteByte('\n')
		for _, value := range row {
			text.WriteString(strconv.FormatFloat(float64(value), 'g', -1, 32) + "\t")
		}
	}
	layout.Separator, layout.Decimal = '\t', '.'
	return delimited.Open(io.NewSectionReader(strings.NewReader(text.String()), 0, int64(text.Len())), layout)
}
