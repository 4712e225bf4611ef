package segment

import (
	"fmt"
	"image/color"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/tflite/metadata"
)

const (
	// ignoreLevel marks the pixels that count for nothing, unless it is one of two levels or a class's own.
	ignoreLevel = 255
	// maxValue bounds the numbers in an array of masks, and so the classes, which a [dataset.Mask] must hold.
	maxValue = 1<<15 - 1
	// unmatched stands where a level has no class of the head, not even [dataset.NoClass].
	unmatched = -2
)

// level is one of the classes that some masks have.
type level struct {
	dataset.Level
	name string
	// value is the number that stands for it in the field.
	value int
	// onEdges counts its pixels on the edges of some masks, if the model has a single channel.
	onEdges int
}

// isNamed reports whether the data gives it a name beside its number or colour.
func (l level) isNamed() bool { return l.name != l.String() }

// isBlank reports whether it is what labelling tools leave the background as.
func (l level) isBlank() bool { return l.Value == 0 || l.Value < 0 && packed(l.Colour) == 0 }

// isRecordedAs compares by number, or by colour where either has none.
func (l level) isRecordedAs(r metadata.MaskLevel) bool {
	if l.Value >= 0 && r.Value >= 0 {
		return l.Value == r.Value
	}
	return packed(l.Colour) == r.Colour
}

func (l level) record(class int) metadata.MaskLevel {
	return metadata.MaskLevel{Value: l.Value, Colour: packed(l.Colour), Class: class}
}

func packed(c color.RGBA) int { return int(c.R)<<16 | int(c.G)<<8 | int(c.B) }

func unpacked(rgb int) color.RGBA {
	return color.RGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 255}
}

// greyLevel is a number as a mask of grey levels has it.
func greyLevel(value int) dataset.Level {
	grey := uint8(min(value, 255))
	return dataset.Level{Value: value, Colour: color.RGBA{R: grey, G: grey, B: grey, A: 255}}
}

// levels are those of a field, in the order of their values.
type levels []level

// readLevels returns the classes that a field states, or else the numbers that it holds.
func readLevels(data dataset.Dataset, field *feed.Field) (levels, error) {
	stated := data.Fields()[field.Source.Field]
	var found levels
	for value, name := range stated.Classes {
		l := level{Level: greyLevel(value), name: name, value: value}
		if stated.Levels != nil {
			l.Level = stated.Levels[value]
		}
		found = append(found, l)
	}
	if found != nil {
		return found, nil
	}
	values, err := distinctValues(data, field)
	if err != nil {
		return nil, err
	}
	if len(values) > 2 {
		values = slices.DeleteFunc(values, func(value int) bool { return value == ignoreLevel })
	}
	for _, value := range values {
		found = append(found, level{Level: greyLevel(value), name: fmt.Sprint(value), value: value})
	}
	return found, nil
}

// distinctValues reads a whole field, and returns its values in ascending order. Negative ones are left out.
func distinctValues(data dataset.Dataset, field *feed.Field) ([]int, error) {
	seen := make([]bool, maxValue+1)
	mask := make([]float32, field.Shape.Size())
	names, _ := data.(dataset.Named)
	for sample := range data.Len() {
		if err := data.Read(field.Source.Field, sample, mask); err != nil {
			return nil, err
		}
		for _, value := range mask {
			if value < 0 {
				continue
			}
			if !isIndex(value, len(seen)) {
				return nil, fmt.Errorf("%s: %v is not a class index", feed.Place(names, field.Name, sample), value)
			}
			seen[int(value)] = true
		}
	}
	var values []int
	for value, occurs := range seen {
		if occurs {
			values = append(values, value)
		}
	}
	return values, nil
}

func isIndex(value float32, count int) bool {
	return value >= 0 && value < float32(count) && value == float32(int(value))
}

func (ls levels) names() []string {
	names := make([]string, len(ls))
	for i, l := range ls {
		names[i] = l.name
	}
	return names
}

// indexBelow reports whether each level is a number below count.
func (ls levels) indexBelow(count int) bool {
	return !slices.ContainsFunc(ls, func(l level) bool { return l.Value < 0 || l.Value >= count })
}

// numbers returns the levels' own numbers.
func (ls levels) numbers() []int {
	numbers := make([]int, len(ls))
	for i, l := range ls {
		numbers[i] = l.Value
	}
	return numbers
}

// countUp reports whether the levels count from 0 or 1 without a gap, as labelling tools number a user's own classes.
func (ls levels) countUp() bool {
	return ls[0].Value <= 1 && ls[len(ls)-1].Value-ls[0].Value == len(ls)-1
}
