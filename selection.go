package hone

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// selection is Config.Train, parsed.
type selection struct {
	// layers counts from the end.
	layers     int
	biasesOnly bool
	pattern    *regexp.Regexp
	operators  *operatorSet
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
	case kind == "last-ops" && notNumber == nil && number >= 0:
		return selection{operators: &operatorSet{last: number}}, nil
	case kind == "ops" && parseOperators(argument) != nil:
		return selection{operators: parseOperators(argument)}, nil
	case kind == "match" && hasArgument:
		s.pattern, err = regexp.Compile(argument)
		return s, err
	}
	return s, fmt.Errorf("what trains must be all, head, bias, last:N, last-ops:N, ops:LIST or match:REGEXP, not %q", text)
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
