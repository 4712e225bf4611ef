package delimited

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine    = 4 << 20 // bytes
	maxColumns = 1 << 18
)

// IsText reports whether a file starts like text.
func IsText(start []byte) bool {
	text, _ := io.ReadAll(decode(bytes.NewReader(start))) // cannot fail in memory
	return !bytes.ContainsFunc(text, func(r rune) bool { return r < '\t' })
}

// decode reads UTF-8, or the encoding that a byte order mark names.
func decode(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// row is a line that is not blank, with its cells trimmed and no empty ones at its end.
type row struct {
	line  int
	cells []string
}

// cell returns "" for a column that the row lacks.
func (r row) cell(column int) string {
	if column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

// rowReader splits text into rows.
type rowReader struct {
	parser    *csv.Reader // reads from the rowReader's own Read
	text      io.Reader
	separator byte
	afterCR   bool // the last byte read was a carriage return

	// The line of the last row, and what the parser has been given since.
	line                            int
	pendingBytes, pendingSeparators int
}

func newRowReader(content *io.SectionReader, separator byte) *rowReader {
	r := &rowReader{text: decode(io.NewSectionReader(content, 0, content.Size())), separator: separator}
	r.parser = csv.NewReader(r)
	r.parser.Comma = rune(separator)
	r.parser.TrimLeadingSpace = separator != '\t'
	r.parser.FieldsPerRecord = -1 // any number
	r.parser.LazyQuotes = true
	r.parser.ReuseRecord = true
	return r
}

// Read feeds the parser. It ends every line in LF, and keeps the parser from gathering too much.
func (r *rowReader) Read(p []byte) (int, error) {
	if r.pendingBytes > maxLine || r.pendingSeparators > maxColumns {
		return 0, fmt.Errorf("the row after line %d is over the limit of %d MiB or %d columns",
			r.line, maxLine>>20, maxColumns)
	}
	n, err := r.text.Read(p)
	text := r.normalizeLineEnds(p[:n])
	r.pendingBytes += len(text)
	r.pendingSeparators += bytes.Count(text, []byte{r.separator})
	return len(text), err
}

// normalizeLineEnds turns CR and CRLF into LF, in place. A CRLF may be split between two calls.
func (r *rowReader) normalizeLineEnds(text []byte) []byte {
	if !r.afterCR && bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	kept := text[:0]
	for _, b := range text {
		switch {
		case b == '\r':
			kept = append(kept, '\n')
		case b != '\n' || !r.afterCR:
			kept = append(kept, b)
		}
		r.afterCR = b == '\r'
	}
	return kept
}

// next returns a row that lasts until the next call, or io.EOF.
func (r *rowReader) next() (row, error) {
	for {
		cells, err := r.parser.Read()
		if err != nil {
			return row{}, err
		}
		r.line, _ = r.parser.FieldPos(0)
		r.pendingBytes, r.pendingSeparators = 0, 0
		end := 0
		for i, cell := range cells {
			// Joining files leaves byte order marks inside.
			cells[i] = strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff"))
			if cells[i] != "" {
				end = i + 1
			}
		}
		if end > 0 {
			return row{r.line, cells[:end]}, nil
		}
	}
}

// preview returns the first rows, from which the layout of the rest is judged.
func (r *rowReader) preview() ([]row, error) {
	const (
		leastRows   = 4
		enoughRows  = 500
		enoughBytes = 128 << 10
	)
	var rows []row
	for len(rows) < enoughRows && (len(rows) < leastRows || r.parser.InputOffset() < enoughBytes) {
		next, err := r.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{next.line, slices.Clone(next.cells)})
	}
	return rows, nil
}
