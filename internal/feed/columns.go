package feed

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/colname"
	"github.com/hone/hone/internal/seq"
	"github.com/hone/hone/internal/setting"
)

// matchColumns returns the swaps that put a table's columns in the order of the model's. Without names on both sides,
// the order stays. Columns of one name keep their order among themselves.
// A table's windows are in order already.
func matchColumns(field dataset.Field, wanted []string) (swaps [][2]int, err error) {
	names := field.Columns
	isInOrder := field.Rows > 0 || slices.Equal(names, wanted)
	if isInOrder || names == nil || wanted == nil {
		return nil, nil
	}
	sources, missing, extra := colname.Find(names, wanted)
	if missing != nil || extra != nil {
		return nil, columnsError(missing, extra)
	}
	// held has the table's column that is at each place so far, and places the reverse.
	held, places := seq.Ints(len(names)), seq.Ints(len(names))
	for place, source := range sources {
		if other := places[source]; other != place {
			swaps = append(swaps, [2]int{place, other})
			places[held[place]] = other
			held[other] = held[place]
		}
	}
	return swaps, nil
}

func columnsError(missing, extra []string) error {
	var differences []string
	if missing != nil {
		differences = append(differences, fmt.Sprintf("lacks the columns %.200s", fmt.Sprintf("%q", missing)))
	}
	if extra != nil {
		differences = append(differences, fmt.Sprintf("also has the columns %.200s", fmt.Sprintf("%q", extra)))
	}
	return setting.Errorf("the model was trained on named columns, and the table %s; give it the same names, "+
		"or list its own in the model's order with %v", strings.Join(differences, ", and "), columnsOption)
}
