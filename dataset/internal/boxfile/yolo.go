package boxfile

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Config is what a data.yaml says, or a list of classes alone.
type Config struct {
	// Names is nil if the classes have none. They are then called by their numbers.
	Names []string
	// Keypoints says that rows go on after their box with points, which are then no polygon.
	Keypoints bool
	// Root is the folder that the splits' paths start from. Each of those is a folder of photos, or a list of them.
	Root                       string
	Training, Validation, Test []string
}

// ParseYOLO reads the rows of one photo. A row is a class number, and then a box's centre and size or the points of a
// polygon, as fractions of the photo's sides. A score or keypoints after a box are left out.
func ParseYOLO(r io.Reader, config Config) (Photo, error) {
	photo := Photo{Relative: true}
	text, err := readSmall(r)
	if err != nil {
		return photo, err
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	number := 0
	for line := range strings.Lines(lines) {
		number++
		row, _, _ := strings.Cut(line, "#")
		cells := cellsOf(row)
		if len(cells) == 0 {
			continue
		}
		object, err := config.parseRow(cells)
		if err == nil {
			err = photo.Add(object)
		}
		if err != nil {
			return photo, fmt.Errorf("line %d: %w", number, err)
		}
	}
	return photo, nil
}

// cellsOf splits a row at its spaces, or if it has none between numbers, at its commas.
func cellsOf(row string) []string {
	cells := strings.Fields(strings.ReplaceAll(row, ", ", " "))
	if len(cells) == 1 {
		return strings.Split(cells[0], ",")
	}
	return cells
}

func (c Config) parseRow(cells []string) (Object, error) {
	values := make([]float64, len(cells))
	for i, cell := range cells {
		var err error
		values[i], err = parseDecimal(cell)
		if err != nil {
			return Object{}, fmt.Errorf("%.20q is no number", cell)
		}
	}
	if len(values) < 5 {
		return Object{}, fmt.Errorf("it has %d numbers, not a class and a box's centre and size", len(values))
	}
	class, err := c.className(values[0])
	if err != nil {
		return Object{}, err
	}
	points := values[1:]
	if isPolygon := len(points) >= 6 && len(points)%2 == 0 && !c.Keypoints; !isPolygon {
		x, y, width, height := points[0], points[1], points[2], points[3]
		if width < 0 || height < 0 {
			return Object{}, errors.New("the box has a negative size")
		}
		points = []float64{x - width/2, y - height/2, x + width/2, y + height/2}
	}
	const surelyPixels = 2
	if slices.Max(points) > surelyPixels {
		return Object{}, errors.New("its numbers must be fractions of the photo's sides, from 0 to 1, and not pixels")
	}
	return Bounding(class, points), nil
}

func (c Config) className(number float64) (string, error) {
	switch {
	case number != math.Trunc(number) || number < 0:
		return "", fmt.Errorf("the class %v is not a whole number from 0", number)
	case c.Names != nil && number >= float64(len(c.Names)):
		return "", fmt.Errorf("the class %v is unknown: the names are of classes 0 to %d", number, len(c.Names)-1)
	case number >= MaxClasses:
		return "", fmt.Errorf("the class %v is over the limit of %d classes", number, MaxClasses)
	case c.Names == nil:
		return strconv.Itoa(int(number)), nil
	}
	return c.Names[int(number)], nil
}

// ParseConfig reads a data.yaml. Its names are a list, or a map from their numbers.
func ParseConfig(r io.Reader) (Config, error) {
	text, err := readSmall(r)
	if err != nil {
		return Config{}, err
	}
	var file struct {
		Path                                string
		Names                               yaml.Node
		Count                               string    `yaml:"nc"`
		Keypoints                           yaml.Node `yaml:"kpt_shape"`
		Train, Val, Valid, Validation, Test paths
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return Config{}, err
	}
	count, _ := strconv.Atoi(file.Count) // which may be left out
	if file.Names.IsZero() && count == 0 {
		return Config{}, ErrOtherFormat
	}
	names, err := namesOf(file.Names)
	switch {
	case err != nil:
		return Config{}, err
	case count < 0 || max(count, len(names)) > MaxClasses:
		return Config{}, fmt.Errorf("it must have from 1 to %d classes", MaxClasses)
	case names != nil && count != 0 && count != len(names):
		return Config{}, fmt.Errorf("nc is %d, but there are %d names", count, len(names))
	}
	for len(names) < count {
		names = append(names, strconv.Itoa(len(names)))
	}
	return Config{
		Names: names, Keypoints: !file.Keypoints.IsZero(), Root: withSlashes(file.Path),
		Training: file.Train, Validation: slices.Concat(file.Val, file.Valid, file.Validation), Test: file.Test,
	}, nil
}

func namesOf(node yaml.Node) (names []string, err error) {
	switch node.Kind {
	case 0:
	case yaml.MappingNode:
		var byNumber map[string]string
		if err := node.Decode(&byNumber); err != nil {
			return nil, err
		}
		for number := range len(byNumber) {
			name, found := byNumber[strconv.Itoa(number)]
			if !found {
				return nil, fmt.Errorf("the names must be numbered from 0 with no gap, but %d is missing", number)
			}
			names = append(names, name)
		}
	case yaml.SequenceNode:
		for _, item := range node.Content {
			names = append(names, item.Value)
		}
	default:
		return nil, errors.New("names must be a list, or a map from the classes' numbers")
	}
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
		if names[i] == "" {
			return nil, fmt.Errorf("class %d has no name", i)
		}
	}
	return names, nil
}

// paths is one path or a list of them.
type paths []string

// UnmarshalYAML implements [yaml.Unmarshaler].
func (p *paths) UnmarshalYAML(node *yaml.Node) error {
	items := node.Content
	if node.Kind == yaml.ScalarNode {
		items = []*yaml.Node{node}
	}
	for _, item := range items {
		if path := withSlashes(item.Value); path != "" {
			*p = append(*p, path)
		}
	}
	return nil
}
