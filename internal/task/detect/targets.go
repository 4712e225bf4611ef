package detect

import (
	"fmt"

	"github.com/hone/hone/dataset"
)

// MaxBoxes is the most true boxes in a photo.
const MaxBoxes = 1000

// targetSize is the number of values in a sample's target.
const targetSize = MaxBoxes * dataset.BoxValues

// truths is a sample's target: rows as in a field of [dataset.Boxes], with the model's classes. The first row that has
// no class ends them.
type truths []float32

func (t truths) count() int {
	for row := range len(t) / dataset.BoxValues {
		if t.class(row) < 0 {
			return row
		}
	}
	return len(t) / dataset.BoxValues
}

func (t truths) class(row int) int { return int(t[row*dataset.BoxValues]) }

func (t truths) box(row int) box { return box(t[row*dataset.BoxValues+1:]) }

// encoder makes [truths] of a field's rows. It is a feed.Encoder.
type encoder struct {
	rows int
	// classes has the model's class for each of the data's, or feed.NoClass. names has the data's names, or is nil.
	classes []int
	names   []string
}

func (e encoder) FieldSize(int) int { return e.rows * dataset.BoxValues }

// Encode leaves out spare rows, wherever they are, and boxes of no area.
func (e encoder) Encode(target []float32) error {
	kept := target[:0]
	for row := range e.rows {
		number, corners := target[row*dataset.BoxValues], truths(target).box(row)
		if number == dataset.NoClass {
			continue
		}
		class, err := e.classOf(number)
		if err != nil {
			return err
		}
		if err := checkCorners(corners); err != nil {
			return err
		}
		if corners.area() > 0 {
			kept = append(kept, float32(class), corners[0], corners[1], corners[2], corners[3])
		}
	}
	spare := target[len(kept):]
	clear(spare)
	if len(spare) > 0 {
		spare[0] = dataset.NoClass
	}
	return nil
}

func (e encoder) classOf(number float32) (int, error) {
	index := int(number)
	switch {
	case float32(index) != number || index < 0 || index >= len(e.classes):
		return 0, fmt.Errorf("%v is not a class index from 0 to %d", number, len(e.classes)-1)
	case e.classes[index] < 0:
		return 0, fmt.Errorf("it has a box of the class %q, which the model lacks", e.names[index])
	}
	return e.classes[index], nil
}

// checkCorners refuses what must be a box in another form, such as in pixels or by its centre.
func checkCorners(corners box) error {
	const slack = 0.5
	inRange := true
	for _, x := range corners {
		inRange = inRange && x >= -slack && x <= 1+slack
	}
	if !inRange || corners[2] < corners[0] || corners[3] < corners[1] {
		return fmt.Errorf("the box %v is not x1, y1, x2, y2 as fractions of the input's width and height", corners)
	}
	return nil
}
