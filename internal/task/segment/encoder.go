package segment

import (
	"fmt"
	"slices"

	"github.com/hone/hone/ir/train"
)

// encoder has the head's class for each value of a field: a class index, [train.Ignored] or unmatched. It implements
// [feed.Encoder].
type encoder []float32

// encoder returns that for a field with these levels, which have the given classes.
func (ls levels) encoder(classes []int) encoder {
	e := indexEncoder(0)
	for i, l := range ls {
		for len(e) <= l.value {
			e = append(e, unmatched)
		}
		e[l.value] = float32(classes[i])
	}
	return e
}

// indexEncoder is that for the head's own class indices.
func indexEncoder(classes int) encoder {
	e := slices.Repeat(encoder{unmatched}, max(classes, ignoreLevel+1))
	e[ignoreLevel] = train.Ignored
	for class := range classes {
		e[class] = float32(class)
	}
	return e
}

func (encoder) FieldSize(targetSize int) int { return targetSize }

func (e encoder) Encode(target []float32) error {
	for i, value := range target {
		switch {
		case value < 0:
			target[i] = train.Ignored
		case isIndex(value, len(e)) && e[int(value)] != unmatched:
			target[i] = e[int(value)]
		default:
			return fmt.Errorf("%v is none of the model's classes", value)
		}
	}
	return nil
}
