package params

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

// Selection says which weights train. It is the parsed form of a text such as "last:2".
type Selection struct {
	text string
	// layers counts those that train, from the model's end.
	layers     int
	biasesOnly bool
	// lora has a rank if filters train through adapters.
	lora lora
	// pattern, if not nil, selects constants by name, and operators by the operators that read them.
	pattern   *regexp.Regexp
	operators *operatorSet
}

// HeadOnly selects the last layer that has weights.
var HeadOnly = Selection{text: "head", layers: 1}

const everyLayer = math.MaxInt

// ParseSelection reads all, head, bias, last:N, lora:RANK, last-ops:N, ops:LIST or match:REGEXP.
func ParseSelection(text string) (Selection, error) {
	s := Selection{text: text}
	kind, argument, hasArgument := strings.Cut(text, ":")
	count, err := strconv.Atoi(argument)
	isCount := err == nil && count >= 0
	err = nil
	switch {
	case text == "all":
		s.layers = everyLayer
	case text == "bias":
		s.layers = everyLayer
		s.biasesOnly = true
	case text == "head":
		s = HeadOnly
	case kind == "last" && isCount:
		s.layers = count
	case kind == "lora" && hasArgument:
		s.layers = everyLayer
		s.lora, err = parseLoRA(argument)
	case kind == "last-ops" && isCount:
		s.operators = &operatorSet{last: count}
	case kind == "ops" && parseOperators(argument) != nil:
		s.operators = parseOperators(argument)
	case kind == "match" && hasArgument:
		s.pattern, err = regexp.Compile(argument)
	default:
		err = badSelection(text)
	}
	return s, err
}

func badSelection(text string) error {
	return fmt.Errorf("what trains must be all, head, bias, last:N, lora:RANK, last-ops:N, ops:LIST or match:REGEXP, "+
		"not %q", text)
}

// String returns the text that the selection was parsed from.
func (s Selection) String() string { return s.text }

// IsAll reports whether it is "all".
func (s Selection) IsAll() bool { return s.text == "all" }

// IsHead reports whether it is the last layer alone.
func (s Selection) IsHead() bool { return s.layers == 1 }

// HasHead reports whether it is sure to take in the whole of the last layer.
func (s Selection) HasHead() bool { return s.layers > 0 && !s.biasesOnly }

// IsNothing reports whether it is "last:0", which asks on purpose that no weight train.
func (s Selection) IsNothing() bool { return s.text == "last:0" }

// SpansEveryLayer reports whether it reaches down to the first layer, so that there is no frozen backbone to cache.
func (s Selection) SpansEveryLayer() bool { return s.layers == everyLayer }

// AdapterScale is the factor on each adapter's product. It is 1 without adapters, and by default.
func (s Selection) AdapterScale() float32 { return s.lora.scale() }

// Operands returns the constants that it selects in a graph, sorted.
func (s Selection) Operands(g *tflite.Graph) (selected []ir.OperandID) {
	if s.operators != nil {
		return weightsOf(g, s.operators.indices(g.Operators))
	}
	lastLayer := tflite.NoLayer
	for _, c := range g.Constants {
		lastLayer = max(lastLayer, c.Layer)
	}
	for _, c := range g.Constants {
		matches := s.pattern != nil && s.pattern.MatchString(c.Name)
		inLayers := c.Layer != tflite.NoLayer && lastLayer-c.Layer < s.layers
		rightKind := c.Bias || !s.biasesOnly
		if matches || inLayers && rightKind {
			selected = append(selected, c.Operand)
		}
	}
	slices.Sort(selected)
	return selected
}
