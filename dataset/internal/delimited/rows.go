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

// rows splits text into rows.
type rows struct {
	parser *csv.Reader
	text   io.Reader
	line   int  // of the last row
	unused int  // bytes read since then
	cuts   int  // separators among them
	cut    byte // the separator
	wasCR  bool
}

func newRows(content *io.SectionReader, separator byte) *rows {
	r := &rows{text: decode(io.NewSectionReader(content, 0, content.Size())), cut: separator}
	r.parser = csv.NewReader(r)
	r.parser.Comma, r.parser.TrimLeadingSpace = rune(separator), separator != '\t'
	r.parser.FieldsPerRecord, r.parser.LazyQuotes, r.parser.ReuseRecord = -1, true, true
	return r
}

// Read feeds the parser. It ends every line in LF, and keeps the parser from gathering too much.
func (r *rows) Read(p []byte) (int, error) {
	if r.unused > maxLine || r.cuts > maxColumns {
		return 0, fmt.Errorf("the row after line %d is over the limit of %d MiB or %d columns", r.line, maxLine>>20, maxColumns)
	}
	n, err := r.text.Read(p)
	if r.wasCR || bytes.IndexByte(p[:n], '\r') >= 0 {
		kept := p[:0]
		for _, b := range p[:n] {
			if b == '\r' {
				kept = append(kept, '\n')
			} else if b != '\n' || !r.wasCR {
				kept = append(kept, b)
			}
			r.wasCR = b == '\r'
		}
		n = len(kept)
	}
	r.unused, r.cuts = r.unused+n, r.cuts+bytes.Count(p[:n], []byte{r.cut})
	return n, err
}

// next returns a row that lasts until the next call, or io.EOF.
func (r *rows) next() (row, error) {
	for {
		cells, err := r.parser.Read()
		if err != nil {
			return row{}, err
		}
		r.line, _ = r.parser.FieldPos(0)
		r.unused, r.cuts = 0, 0
		end := 0
		for i, cell := range cells {
			// Joining files leaves byte order marks inside.
			if cells[i] = strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")); cells[i] != "" {
				end = i + 1
			}
		}
		if end > 0 {
			return row{r.line, cells[:end]}, nil
		}
	}
}

// head returns the first rows, from which the layout of the rest is judged.
func (r *rows) head() (head []row, err error) {
	const enoughRows, leastRows, enoughBytes = 500, 4, 128 << 10
	for len(head) < enoughRows && (len(head) < leastRows || r.parser.InputOffset() < enoughBytes) {
		next, err := r.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		head = append(head, row{next.line, slices.Clone(next.cells)})
	}
	return head, nil
}
