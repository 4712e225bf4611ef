package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

const (
	// maxClasses is the most that a grid shows. Past it, the page lists maxMistakes confusions.
	maxClasses, maxMistakes = 30, 20
	shades                  = 5
)

// matrix is a confusion matrix of the classes that occur: a grid of Rows, or else a list of Mistakes.
type matrix struct {
	Classes, Samples, Wrong int
	Rows                    []row
	Mistakes                []mistake
}

type row struct {
	Name  string
	Cells []cell
	// Recall is the share of the class's samples that were right, and NaN if it has none.
	Recall float64
}

type cell struct {
	Count int
	// Shade grows from 1 to shades with the cell's share of its row, and is 0 for no samples.
	Shade int
	Right bool
}

type mistake struct {
	Wanted, Predicted string
	Count, Of         int
}

func newMatrix(names []string, counts map[Outcome]int) *matrix {
	name := func(class int) string {
		if class >= 0 && class < len(names) && names[class] != "" {
			return names[class]
		}
		return strconv.Itoa(class)
	}
	m, totals := new(matrix), map[int]int{}
	var wrong []Outcome
	for outcome, count := range counts {
		if count <= 0 {
			continue
		}
		m.Samples += count
		totals[outcome.Wanted] += count
		if outcome.Wanted != outcome.Predicted {
			totals[outcome.Predicted] += 0 // it occurs, even if no sample is of it
			m.Wrong, wrong = m.Wrong+count, append(wrong, outcome)
		}
	}
	switch m.Classes = len(totals); {
	case m.Classes == 0:
		return nil
	case m.Classes > maxClasses:
		slices.SortFunc(wrong, func(a, b Outcome) int {
			return cmp.Or(counts[b]-counts[a], cmp.Compare(a.Wanted, b.Wanted), cmp.Compare(a.Predicted, b.Predicted))
		})
		for _, o := range wrong[:min(len(wrong), maxMistakes)] {
			m.Mistakes = append(m.Mistakes, mistake{name(o.Wanted), name(o.Predicted), counts[o], totals[o.Wanted]})
		}
		return m
	}
	classes := slices.Sorted(maps.Keys(totals))
	for _, wanted := range classes {
		total := totals[wanted]
		r := row{Name: name(wanted), Recall: float64(counts[Outcome{wanted, wanted}]) / float64(total)}
		for _, predicted := range classes {
			count := counts[Outcome{wanted, predicted}]
			r.Cells = append(r.Cells, cell{count, (shades*count + total - 1) / max(total, 1), wanted == predicted})
		}
		m.Rows = append(m.Rows, r)
	}
	return m
}
