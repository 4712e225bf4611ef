package dataset

import (
	"cmp"
	"image/color"
	"path"
	"path/filepath"
	"regexp"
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
		for _, name := range []string{"labelmap.txt", "label_colors.txt", "class_dict.csv", "_classes.csv"} {
			text, _ := readLabelText(filepath.Join(root, folder, name)) // most folders have none
			if l := parseLegend(text); len(l.byValue)+len(l.byColour) > 0 {
				return l
			}
		}
		for _, name := range []string{"classes.txt", "class_names.txt"} {
			if list, err := ReadLabels(filepath.Join(root, folder, name)); err == nil {
				return legend{list: list}
			}
		}
	}
	return legend{}
}

// parseLegend reads lines such as "cat:128,0,0::", "cat,128,0,0", "128 0 0 cat" and "1, cat". It passes over others.
func parseLegend(text string) legend {
	const colour = `(\d{1,3})[ ,;\t]+(\d{1,3})[ ,;\t]+(\d{1,3})`
	nameAndColour := regexp.MustCompile(`^([^#].*?)[:,;\t]\s*` + colour + `\s*(?::.*)?$`)
	colourAndName := regexp.MustCompile(`^` + colour + `\s+(.+)$`)
	valueAndName := regexp.MustCompile(`^(\d{1,5})\s*[,;\t](.+)$`)
	l := legend{byValue: map[int]string{}, byColour: map[color.RGBA]string{}}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimSpace(strings.ReplaceAll(line, `"`, ""))
		if cells := nameAndColour.FindStringSubmatch(line); cells != nil {
			l.byColour[colourOf(cells[2:5])] = cells[1]
		} else if cells := colourAndName.FindStringSubmatch(line); cells != nil {
			l.byColour[colourOf(cells[1:4])] = cells[4]
		} else if cells := valueAndName.FindStringSubmatch(line); cells != nil {
			value, _ := strconv.Atoi(cells[1]) // which has only digits
			l.byValue[value] = strings.TrimRight(cells[2], ",;")
		}
	}
	return l
}

// colourOf takes the digits of red, green and blue.
func colourOf(digits []string) color.RGBA {
	var rgb [3]uint8
	for i := range rgb {
		value, _ := strconv.ParseUint(digits[i], 10, 8) // 255 if it is more
		rgb[i] = uint8(value)
	}
	return color.RGBA{R: rgb[0], G: rgb[1], B: rgb[2], A: 255}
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
