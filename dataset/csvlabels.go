package dataset

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/hone/hone/dataset/internal/delimited"
)

// This file turns a table's labels into its targets.

// readTarget gives a row's number, or the index of its label among the sorted names.
func (s *csvSource) readTarget(dst []float32, row int64) error {
	if s.classOf == nil {
		return s.read(dst, int(row), len(s.inputs)+labelNumber)
	}
	if err := s.read(dst, int(row), len(s.inputs)+labelName); err != nil {
		return err
	}
	dst[0] = s.classOf[int(dst[0])]
	return nil
}

// numberClasses returns the sorted names of the labels, and fills classOf.
func (s *csvSource) numberClasses() ([]string, error) {
	labels := &s.labels
	name, measurement := labels.firstName, labels.firstMeasurement
	if labels.hasMeasurements() {
		return nil, fmt.Errorf(
			"the label on line %d, %.40q, is a name, but that on line %d, %.40q, is a measurement",
			name.Line, name.Label, measurement.Line, measurement.Label)
	}
	if len(labels.names) > maxClasses {
		return nil, fmt.Errorf(
			"the label on line %d, %.40q, is a name, and the labels make over the limit of %d classes",
			name.Line, name.Label, maxClasses)
	}
	classes := slices.Sorted(maps.Keys(labels.names))
	s.classOf = make([]float32, len(classes))
	for class, name := range classes {
		s.classOf[labels.names[name]] = float32(class)
	}
	if a, b, found := lookAlikes(classes); found {
		s.addf("the labels %q and %q look alike, but are two classes", a, b)
	}
	if labels.hasNumbers {
		s.addf("took every label as a name, numbers too, because line %d has %.40q", name.Line, name.Label)
	}
	return classes, nil
}

// lookAlikes finds two names that differ only in case, width or a full stop.
func lookAlikes(names []string) (a, b string, found bool) {
	plain := map[string]string{}
	for _, name := range names {
		key := strings.TrimSuffix(strings.ToLower(norm.NFKC.String(name)), ".")
		if other, ok := plain[key]; ok {
			return other, name, true
		}
		plain[key] = name
	}
	return "", "", false
}

// labelSummary gathers what a label column holds.
type labelSummary struct {
	names      map[string]int // each label's order of first appearance; it stops one past maxClasses
	hasNumbers bool
	// firstName is the first row whose label is no number, and firstMeasurement the first whose number cannot be a
	// class index. Each has the Line 0 until there is one.
	firstName, firstMeasurement delimited.Row
}

func (l *labelSummary) hasNames() bool        { return l.firstName.Line != 0 }
func (l *labelSummary) hasMeasurements() bool { return l.firstMeasurement.Line != 0 }

// add takes in a row's label, and returns its order of first appearance.
func (l *labelSummary) add(row delimited.Row) int {
	if row.IsNumber {
		l.hasNumbers = true
		if !l.hasMeasurements() && !isExactInteger(float64(row.Number)) {
			l.firstMeasurement = row
		}
	} else if !l.hasNames() {
		l.firstName = row
	}
	order, ok := l.names[row.Label]
	if !ok && len(l.names) <= maxClasses {
		order = len(l.names)
		l.names[strings.Clone(row.Label)] = order // apart from the rest of its line
	}
	return order
}

// isExactInteger reports whether v is a whole number that a float32 cannot have rounded.
func isExactInteger(v float64) bool { return v == math.Trunc(v) && math.Abs(v) <= 1<<exactBits }
