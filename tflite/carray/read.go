// Package carray reads and writes a model as the C array that microcontroller projects compile in.
package carray

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/scanner"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hone/hone/tflite/schema"
)

// ErrSeveral is wrapped by the error for a file that has more than one model.
var ErrSeveral = errors.New("it holds more than one model")

// ErrOtherCode is the error for a file that has no model, but more than comments.
var ErrOtherCode = errors.New("it holds no array with the bytes of a .tflite or .circle model. " +
	"If it only declares one, open the file that defines it, such as the .cc or .cpp")

// The extensions of C and C++ files, by whether other files include them.
var (
	headers = []string{".h", ".hh", ".hpp", ".hxx", ".inc", ".ino"}
	units   = []string{".c", ".cc", ".cpp", ".cxx"}
)

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

// Names reports whether a path is that of a C or C++ file.
func Names(path string) bool { return slices.Contains(slices.Concat(headers, units), extension(path)) }

// IsModel reports whether some bytes start like a .tflite or .circle file.
func IsModel(start []byte) bool {
	return len(start) >= 8 && slices.Contains([]string{schema.Identifier, schema.CircleIdentifier}, string(start[4:8]))
}

// Parse returns the model in a C or C++ file, and the text around it. The model is the list of numbers that starts
// like one, whatever declares it. The text is in UTF-8, or in the encoding that its byte order mark names.
func Parse(content []byte) (model []byte, frame *Frame, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, nil, err
	}
	t := newTokens(text)
	if t.kind == scanner.EOF {
		return nil, nil, errors.New("it holds no array, nor any other code")
	}
	var found *list
	for t.kind != scanner.EOF {
		next := t.list()
		switch {
		case !IsModel(next.values):
		case found != nil:
			return nil, nil, fmt.Errorf("%w, at lines %d and %d: keep one", ErrSeveral, found.line, next.line)
		case next.err != nil:
			return nil, nil, next.err
		default:
			found = &next
		}
	}
	if found == nil {
		return nil, nil, ErrOtherCode
	}
	return found.values, &Frame{
		before: string(text[:found.start]), after: string(text[found.end:]), size: len(found.values),
	}, nil
}

// tokens goes through C text, without its comments.
type tokens struct {
	scanner scanner.Scanner
	// kind is the current token's, and previous that of the one before.
	kind, previous rune
}

func newTokens(text []byte) *tokens {
	t := &tokens{}
	t.scanner.Init(bytes.NewReader(text))
	t.scanner.Whitespace |= 1 << '\f'
	t.scanner.Mode &^= scanner.ScanRawStrings
	t.scanner.Error = func(*scanner.Scanner, string) {} // C has tokens that Go lacks, and none is in an array of bytes
	t.advance()
	return t
}

func (t *tokens) advance() {
	t.previous, t.kind = t.kind, t.scanner.Scan()
	for t.kind == '\\' { // which continues a macro's line
		t.kind = t.scanner.Scan()
	}
}

// span returns the offsets of the current token.
func (t *tokens) span() (start, end int) { return t.scanner.Offset, t.scanner.Pos().Offset }

// list is a run of bytes with commas between them.
type list struct {
	values []byte
	// start and end are its offsets in the text, and line is where it starts.
	start, end, line int
	// err says why it does not end as an array does.
	err error
}

// list reads the list at the current token, which may be empty. It takes at least one token.
func (t *tokens) list() list {
	l := list{start: t.scanner.Offset, line: t.scanner.Line}
	if t.kind != scanner.Int && t.kind != '-' {
		t.advance()
		return l
	}
	inBraces := t.previous == '{' // xxd writes the bare numbers if it reads a pipe
	for {
		value, end, ok := t.element()
		if !ok {
			break
		}
		l.values = append(l.values, value)
		l.end = end
		if t.kind != ',' {
			break
		}
		t.advance()
	}
	switch {
	case t.kind == scanner.EOF && inBraces:
		l.err = fmt.Errorf("the file is cut short: the array of line %d has no end", l.line)
	case t.kind != scanner.EOF && t.kind != '}':
		l.err = fmt.Errorf("line %d: the model's array has %.40q, where a byte or a comma belongs",
			t.scanner.Line, t.scanner.TokenText())
	}
	if len(l.values) == 0 {
		t.advance()
	}
	return l
}

// element reads a signed or unsigned byte in any base, and returns the offset of its end.
func (t *tokens) element() (value byte, end int, ok bool) {
	sign, highest := 1, uint64(255)
	if t.kind == '-' {
		sign, highest = -1, 128
		t.advance()
	}
	number, err := strconv.ParseUint(t.scanner.TokenText(), 0, 8)
	if err != nil || number > highest {
		return 0, 0, false
	}
	_, end = t.span()
	t.advance()
	if t.kind == scanner.Ident && strings.EqualFold(t.scanner.TokenText(), "u") {
		_, end = t.span()
		t.advance()
	}
	return byte(sign * int(number)), end, true
}
