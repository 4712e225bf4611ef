package dataset

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLabelBytes bounds a file of class names.
const maxLabelBytes = 16 << 20

// ReadLabels reads a text file that has a class's name on each line. Blank lines do not count. If every line
// starts with its own number from 0, and a space or a tab, the numbers are left out. So is a heading, such as
// "label" or "Class names:". A file named .csv is a table of one column.
func ReadLabels(path string) ([]string, error) {
	list, err := readLabelList(path)
	return list.names, err
}

// labelList is a file of class names, and its form.
type labelList struct {
	names []string
	// above has the lines before the first name.
	above []string
	// gap is what follows each line's number. It is empty if the lines have none.
	gap     string
	lineEnd string
}

func readLabelList(path string) (labelList, error) {
	text, err := readLabelText(path)
	if err != nil {
		return labelList{}, err
	}
	isTable := extension(path) == ".csv"
	var names []string
	var places []int // of the names among the lines
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for place := len(lines) - len(withoutTitle(lines)); place < len(lines); place++ {
		line := lines[place]
		if isTable {
			line, err = onlyCell(line)
			if err != nil {
				return labelList{}, fmt.Errorf("%s: %w", path, err)
			}
		}
		if name := strings.TrimSpace(line); name != "" {
			names = append(names, name)
			places = append(places, place)
		}
	}
	if len(names) > 0 && isHeading(names[0], names[1:]) {
		names, places = names[1:], places[1:]
	}
	if len(names) == 0 {
		return labelList{}, fmt.Errorf("%s lists no names", path)
	}
	list := labelList{names: slices.Clip(withoutNumbering(names)), above: lines[:places[0]], lineEnd: "\n"}
	list.gap = strings.TrimPrefix(strings.TrimSuffix(names[0], list.names[0]), "0")
	if strings.Contains(text, "\r\n") {
		list.lineEnd = "\r\n"
	}
	return list, nil
}

// readLabelText returns the text of a file in UTF-8, or in the encoding that its byte order mark names.
func readLabelText(path string) (string, error) {
	file, content, err := openRegular(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	defer file.Close()
	if content.Size() > maxLabelBytes {
		return "", fmt.Errorf("%s: a list of names may take %d MiB", path, maxLabelBytes>>20)
	}
	decoded, err := io.ReadAll(transform.NewReader(content, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	text := string(decoded)
	if strings.ContainsAny(text, "\x00\ufffd") {
		return "", fmt.Errorf("%s is not text in UTF-8: save it so", path)
	}
	return text, nil
}

// headingWords make up the usual headings of a list of classes.
const headingWords = "class classes classname classnames label labels name names category categories display " +
	"species klasse klassen kategorie classe clase clases categoria categoría catégorie etiqueta étiquette nom nombre"

// isHeadingText reports whether a line has only such words.
func isHeadingText(line string) bool {
	separates := func(r rune) bool { return strings.ContainsRune(" \t_-,;\"", r) }
	words := strings.FieldsFunc(strings.ToLower(line), separates)
	isOtherWord := func(word string) bool { return !slices.Contains(strings.Fields(headingWords), word) }
	return len(words) > 0 && !slices.ContainsFunc(words, isOtherWord)
}

// withoutTitle drops what exports have above a table: Excel's "sep=" line, comments, or a few lines and a blank
// one before a heading.
func withoutTitle(lines []string) []string {
	for len(lines) > 0 && (strings.HasPrefix(lines[0], "sep=") || strings.HasPrefix(lines[0], "# ")) {
		lines = lines[1:]
	}
	const longestTitle = 5
	blank := slices.IndexFunc(lines, func(line string) bool { return strings.Trim(line, " \t,;\"") == "" })
	if blank < 0 || blank > longestTitle || blank+3 >= len(lines) {
		return lines
	}
	doubleSpaced := strings.TrimSpace(lines[blank+2]) == ""
	if doubleSpaced || !isHeadingText(lines[blank+1]) {
		return lines
	}
	return lines[blank+1:]
}

// isHeading reports whether the first line of a list is a heading for the others, and not a class.
func isHeading(first string, others []string) bool {
	if len(others) == 0 {
		return false
	}
	isMarked := func(line string) bool { return len(line) > 1 && strings.HasSuffix(line, ":") }
	switch {
	case isHeadingText(first):
		return true
	case isMarked(first):
		return !slices.ContainsFunc(others, isMarked)
	}
	return len(others) > 1 && !slices.Equal(withoutNumbering(others), others)
}

// withoutNumbering turns "0 cat", "1 dog" into "cat", "dog". It changes nothing unless every name is numbered so.
func withoutNumbering(names []string) []string {
	bare := make([]string, len(names))
	for i, name := range names {
		rest, numbered := strings.CutPrefix(name, strconv.Itoa(i))
		if !numbered || strings.IndexAny(rest, " \t") != 0 {
			return names
		}
		bare[i] = strings.TrimSpace(rest)
	}
	return bare
}

// onlyCell returns the first cell of a row whose others are empty.
func onlyCell(row string) (string, error) {
	cells, err := csv.NewReader(strings.NewReader(strings.TrimRight(row, ",; \t") + ",")).Read()
	if err != nil || len(cells) != 2 {
		return "", fmt.Errorf("the row %.60q is not one name: keep one column, and quote names that have commas", row)
	}
	return cells[0], nil
}
