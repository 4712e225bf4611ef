package hone

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// selection is Config.Train, parsed.
type selection struct {
	// layers counts from the end.
	layers     int
	biasesOnly bool
	// rank is that of the adapters, if the filters train through them.
	rank      int
	pattern   *regexp.Regexp
	operators *operatorSet
}

func parseSelection(text string) (s selection, err error) {
	kind, argument, hasArgument := strings.Cut(text, ":")
	number, notNumber := strconv.Atoi(argument)
	switch {
	case text == "all" || text == "bias":
		return selection{layers: math.MaxInt, biasesOnly: text == "bias"}, nil
	case text == "head":
		return selection{layers: 1}, nil
	case kind == "last" && notNumber == nil && number >= 0:
		return selection{layers: number}, nil
	case kind == "lora" && notNumber == nil && number > 0:
		return selection{layers: math.MaxInt, rank: number}, nil
	case kind == "last-ops" && notNumber == nil && number >= 0:
		return selection{operators: &operatorSet{last: number}}, nil
	case kind == "ops" && parseOperators(argument) != nil:
		return selection{operators: parseOperators(argument)}, nil
	case kind == "match" && hasArgument:
		s.pattern, err = regexp.Compile(argument)
		return s, err
	}
	return s, fmt.Errorf("what trains must be all, head, bias, last:N, lora:RANK, last-ops:N, ops:LIST or match:REGEXP, not %q", text)
}

// of returns the operands that train, sorted.
func (s selection) of(g *tflite.Graph) (trainable []ir.OperandID, err error) {
	if s.operators != nil {
		operators, err := s.operators.indices(g.Operators)
		return weightsOf(g, operators), err
	}
	constants, last := g.Constants, tflite.NoLayer
	for _, c := range constants {
		last = max(last, c.Layer)
	}
	for _, c := range constants {
		if s.pattern != nil && s.pattern.MatchString(c.Name) || c.Layer != tflite.NoLayer && last-c.Layer < s.layers && (c.Bias || !s.biasesOnly) {
			trainable = append(trainable, c.Operand)
		}
	}
	slices.Sort(trainable)
	return trainable, nil
}

// selectWeights settles what trains in a view. The head is among it if it is new, or if adapters train.
func (t *Trainer) selectWeights(v *view) (err error) {
	s := t.selected
	if v.trainable, err = s.of(v.Graph); err != nil {
		return err
	}
	head, _ := selection{layers: 1}.of(v.Graph) // only operators can be out of range
	if v.adapters = nil; s.rank > 0 {
		filters := slices.DeleteFunc(v.trainable, func(id ir.OperandID) bool { return slices.Contains(head, id) })
		v.trainable, v.adapters = nil, recipe.Adapters(v.Graph, filters, s.rank)
	}
	for _, a := range v.adapters {
		if v.trainable = append(v.trainable, a.Filter); t.changed[a.Down()] == nil {
			t.changed[a.Down()], t.changed[a.Up()] = a.Start(t.config.Seed)
		}
	}
	if s.rank > 0 || t.newRows != nil {
		v.trainable = append(v.trainable, head...)
	}
	v.trainable = slices.Compact(slices.Sorted(slices.Values(v.trainable)))
	return nil
}

// choose changes what trains.
func (t *Trainer) choose(train string) error {
	if train == t.chosen {
		return nil
	}
	t.chosen, t.calibration.clamps = train, nil
	t.selected, _ = parseSelection(train) // the configuration has been checked
	err := t.retire()
	for _, v := range t.views {
		err = errors.Join(err, t.selectWeights(v))
	}
	return err
}
