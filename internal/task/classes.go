package task

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/seq"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/tflite"
)

// HeadChoice is what becomes of a model's head.
type HeadChoice string

// The choices.
const (
	Auto    HeadChoice = "auto"
	Keep    HeadChoice = "keep"
	Replace HeadChoice = "replace"
	Extend  HeadChoice = "extend"
)

// Remaining is what still holds of a choice. A head is replaced on request only once.
func (c HeadChoice) Remaining(adapted bool) HeadChoice {
	if adapted && c == Replace {
		return Auto
	}
	return c
}

// MaxClasses bounds a new head.
const MaxClasses = 1 << 16

// ClassSet is the classes of a head. Count is zero for a model that ends in an embedding, and Labels is nil if the
// classes have no names.
type ClassSet struct {
	Count  int
	Labels []string
}

// HeadPlan is a head adapted to some data.
type HeadPlan struct {
	Choice HeadChoice
	// Rows has the old class that each class continues, or tflite.NewClass. It is nil if the head stays.
	Rows   []int
	Labels []string
}

// Names returns the labels, or else the classes' numbers.
func (c ClassSet) Names() []string {
	if c.Labels != nil {
		return c.Labels
	}
	names := make([]string, c.Count)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

// Find returns each name's class, or NoClass. A name that no label equals matches one that differs only in how Unicode
// composes it, as a folder's from macOS does, or else in case, or that has spaces for its underscores.
func (c ClassSet) Find(names []string) []int {
	found := slices.Repeat([]int{feed.NoClass}, len(names))
	taken := map[int]bool{}
	exactly := func(name string) string { return name }
	loosely := func(name string) string {
		return strings.ToLower(strings.TrimSpace(strings.ReplaceAll(composed(name), "_", " ")))
	}
	for _, key := range []func(string) string{exactly, composed, loosely} {
		classes := map[string]int{}
		for class, label := range slices.Backward(c.Names()) {
			classes[key(label)] = class
		}
		for i, name := range names {
			if class, ok := classes[key(name)]; ok && found[i] == feed.NoClass && !taken[class] {
				found[i] = class
				taken[class] = true
			}
		}
	}
	return found
}

// composed returns a name in Unicode's normalization form C.
func composed(name string) string { return norm.NFC.String(name) }

// PlanForNames plans for data whose classes have names.
func (c ClassSet) PlanForNames(choice HeadChoice, names []string) (HeadPlan, error) {
	var unknown []string
	for i, class := range c.Find(names) {
		if class == feed.NoClass {
			unknown = append(unknown, names[i])
		}
	}
	if choice == Auto {
		choice = Extend
		if c.Labels == nil || 2*len(unknown) > len(names) {
			choice = Replace
		}
	}
	switch {
	case choice == Replace:
		return Replacement(len(names), names)
	case unknown == nil:
		return HeadPlan{Choice: Keep, Labels: c.Labels}, nil
	case choice == Extend:
		return c.Extension(len(unknown), slices.Concat(c.Names(), unknown))
	case c.Labels == nil && len(names) == c.Count:
		return HeadPlan{Choice: Keep, Labels: names}, nil
	}
	return HeadPlan{}, c.Lacks(unknown[0])
}

// Lacks is the error for a name that is none of the classes.
func (c ClassSet) Lacks(name string) error {
	if c.Labels == nil {
		return setting.Errorf("the data has a class %q, but the model's classes have no names: give them with %v",
			name, setting.Config("Labels"))
	}
	return fmt.Errorf("the data has a class %q, which is not among the model's %d labels", name, c.Count)
}

// Replacement plans a head of that many new classes. labels may be nil.
func Replacement(count int, labels []string) (HeadPlan, error) {
	if count > MaxClasses {
		return HeadPlan{}, fmt.Errorf("%d classes are past the limit of %d", count, MaxClasses)
	}
	return HeadPlan{Choice: Replace, Rows: newRows(count), Labels: labels}, nil
}

// Extension plans a head that has more classes after these. labels names them all, or is nil.
func (c ClassSet) Extension(more int, labels []string) (HeadPlan, error) {
	if c.Count == 0 {
		return HeadPlan{}, errors.New("the model ends in an embedding, and has no classes to extend")
	}
	return HeadPlan{Choice: Extend, Rows: slices.Concat(seq.Ints(c.Count), newRows(more)), Labels: labels}, nil
}

func newRows(count int) []int { return slices.Repeat([]int{tflite.NewClass}, count) }

// Describe says what the plan makes of a head that had some classes, for a note.
func (p HeadPlan) Describe(old ClassSet) string {
	switch {
	case p.Choice == Keep:
		return fmt.Sprintf("head: kept, with its %d classes", old.Count)
	case p.Choice == Extend:
		return fmt.Sprintf("head: extended from %d classes to %d; no old class is dropped", old.Count, len(p.Rows))
	case old.Count == 0:
		return fmt.Sprintf("head: added to the model's embedding, with %d classes", len(p.Rows))
	}
	return fmt.Sprintf("head: replaced by one with %d classes; %d old classes are dropped", len(p.Rows), old.Count)
}

// Describe says which of the classes some names are, for a note.
func (c ClassSet) Describe(names []string) string {
	labels := c.Names()
	var listed []string
	for _, class := range slices.Sorted(slices.Values(c.Find(names))) {
		listed = append(listed, fmt.Sprint(class, " ", labels[class]))
	}
	return "classes: " + strings.Join(listed, ", ")
}
