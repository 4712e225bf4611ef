package dataset

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"image/color"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// legend has the names that a labelling tool has given to the levels of its masks.
type legend struct {
	byValue  map[int]string
	byColour map[color.RGBA]string
	// list has names alone, in the order of the levels.
	list []string
}

// readLegend returns the legend that lies nearest to a mask. There may be none.
func readLegend(root, mask string) legend {
	for _, folder := range foldersAbove(root, path.Dir(mask)) {
		textOf := func(name string) string {
			text, _ := readLabelText(filepath.Join(root, folder, name)) // most folders have none
			return strings.ReplaceAll(text, "\r", "\n")
		}
		l := legend{
			byValue:  parseValueNames(textOf("_classes.csv")),
			byColour: parseColourNames(cmp.Or(textOf("labelmap.txt"), textOf("label_colors.txt"))),
		}
		if len(l.byValue)+len(l.byColour) > 0 {
			return l
		}
		for _, name := range []string{"classes.txt", "class_names.txt"} {
			if list, err := ReadLabels(filepath.Join(root, folder, name)); err == nil {
				return legend{list: list}
			}
		}
	}
	return legend{}
}

// parseColourNames reads CVAT's lines, such as "cat:128,0,0::", and CamVid's, such as "128 0 0 cat". It passes over
// others.
func parseColourNames(text string) map[color.RGBA]string {
	names := map[color.RGBA]string{}
	for line := range strings.Lines(text) {
		c := color.RGBA{A: 255}
		name, rest, _ := strings.Cut(line, ":")
		if _, err := fmt.Sscanf(rest, "%d,%d,%d", &c.R, &c.G, &c.B); err == nil {
			names[c] = name
		} else if _, err := fmt.Sscan(line, &c.R, &c.G, &c.B, &name); err == nil {
			names[c] = strings.TrimLeft(line, "0123456789 \t")
		}
	}
	return names
}

// parseValueNames reads Roboflow's rows, such as "1, cat". It passes over others.
func parseValueNames(text string) map[int]string {
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true
	reader.TrimLeadingSpace = true
	if strings.Count(text, ";") > strings.Count(text, ",") {
		reader.Comma = ';'
	}
	rows, _ := reader.ReadAll() // which takes any text, with those settings
	names := map[int]string{}
	for _, row := range rows {
		if value, err := strconv.ParseFloat(strings.TrimSpace(row[0]), 64); err == nil && len(row) > 1 {
			names[int(value)] = row[1]
		}
	}
	return names
}

// withList gives a list's names to some values in ascending order. A list that starts with the background is indexed
// by them, if it can be. Any other must be as long as they are, with or without 255, or it names none.
func (l legend) withList(values []int) legend {
	if l.list == nil || values == nil {
		return l
	}
	list := l.list
	counted := slices.DeleteFunc(slices.Clone(values), isIgnoreValue)
	startsWithBackground := strings.EqualFold(plainName(list[0]), backgroundName)
	isIndexed := startsWithBackground && len(counted) > 1 && slices.Max(counted) < len(list)
	if len(values) > 2 && len(list) != len(values) {
		values = counted
	}
	l.byValue = map[int]string{}
	for i, name := range list {
		switch {
		case isIndexed:
			l.byValue[i] = name
		case len(list) == len(values):
			l.byValue[values[i]] = name
		}
	}
	return l
}

// nameOf returns "" for a level that has no name.
func (l legend) nameOf(level Level) string {
	return plainName(cmp.Or(l.byValue[level.Value], l.byColour[level.Colour]))
}

const backgroundName = "background"

// plainName spells labelme's _background_ as models do.
func plainName(name string) string {
	name = strings.TrimSpace(name)
	if strings.Trim(name, "_") == backgroundName {
		return backgroundName
	}
	return name
}

// meansIgnore reports whether a name is one that tools give to the pixels that count for nothing.
func meansIgnore(name string) bool {
	return slices.Contains([]string{"ignore", "ignored", "void"}, strings.ToLower(strings.Trim(name, "_")))
}
