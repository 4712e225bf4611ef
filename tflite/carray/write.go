package carray

import (
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/scanner"
)

// Frame is the text of a file around its model's bytes.
type Frame struct {
	before, after string
	// size is the length of the model that the text states.
	size int
}

// NewFrame returns the text for a new file at a path. That of model.h defines g_model and g_model_len, as TFLite
// Micro's examples name them, and is both C and C++.
func NewFrame(path string) *Frame {
	const (
		size    = 1 // any that the text has nowhere else
		title   = "// A model, written by hone.\n"
		alignas = "\n#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n\n"
	)
	name := arrayName(path)
	length := fmt.Sprintf("const int %s_len = %d;\n", name, size)
	array := "const unsigned char " + name + "[]"
	if slices.Contains(headers, extension(path)) {
		return &Frame{
			before: title + "#pragma once\n" + alignas + "alignas(16) static " + array + " = {\n  ",
			after:  "\n};\nstatic " + length,
			size:   size,
		}
	}
	// In C++ a constant is private to its file, unless it has been declared extern.
	declarations := "extern " + array + ";\nextern const int " + name + "_len;\n\n"
	return &Frame{
		before: title + alignas + declarations + "alignas(16) " + array + " = {\n  ",
		after:  "\n};\n" + length,
		size:   size,
	}
}

// arrayName makes an identifier of a file's name.
func arrayName(path string) string {
	stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	separates := func(r rune) bool { return (r < '0' || r > '9') && (r < 'a' || r > 'z') }
	words := strings.FieldsFunc(strings.ToLower(stem), separates)
	if len(words) == 0 {
		return "g_model"
	}
	return "g_" + strings.Join(words, "_")
}

// Fill returns the whole text with another model in it, and with that model's length wherever it had the old one's.
func (f *Frame) Fill(model []byte) []byte {
	const bytesALine = 12
	lineBreak := ",\n  "
	if strings.Contains(f.before+f.after, "\r\n") {
		lineBreak = ",\r\n  "
	}
	if line := strings.TrimRight(f.before, " \t\r\n"); strings.HasSuffix(line, `\`) { // a macro
		lineBreak = `, \` + lineBreak[1:]
	}
	text := make([]byte, 0, len(f.before)+7*len(model)+len(f.after))
	text = append(text, f.withSize(f.before, len(model))...)
	for i := range model {
		switch {
		case i%bytesALine != 0:
			text = append(text, ", "...)
		case i > 0:
			text = append(text, lineBreak...)
		}
		text = hex.AppendEncode(append(text, "0x"...), model[i:i+1])
	}
	return append(text, f.withSize(f.after, len(model))...)
}

// withSize replaces each number in some code that is the old size, but for those in other arrays.
func (f *Frame) withSize(code string, size int) string {
	var out strings.Builder
	copied := 0
	for t := newTokens([]byte(code)); t.kind != scanner.EOF; t.advance() {
		if t.kind != scanner.Int || strings.ContainsRune("{,-", t.previous) {
			continue
		}
		if number, err := strconv.ParseInt(t.scanner.TokenText(), 0, 64); err == nil && number == int64(f.size) {
			start, end := t.span()
			out.WriteString(code[copied:start] + strconv.Itoa(size))
			copied = end
		}
	}
	return out.String() + code[copied:]
}
