package boxfile

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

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
		return "", fmt.Errorf("the class %.0f is over the limit of %d classes", number, MaxClasses)
	case c.Names == nil:
		return strconv.Itoa(int(number)), nil
	}
	return c.Names[int(number)], nil
}
