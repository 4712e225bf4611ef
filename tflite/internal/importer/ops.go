package importer

import (
	"maps"
	"math"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/model"
)

// opRow is all that hone knows of one operator, apart from its options, which schema.Options lists. The importer
// applies any fused activation and the outputs' quantization to what convert gives.
type opRow struct {
	model.OpTraits
	minInputs, maxInputs int
	convert              converter
	// ownActivation says that convert applies the fused activation itself.
	ownActivation bool
	// noGradient says that no gradient passes.
	noGradient bool
	// controlFlow marks an operator that hands values on as they are, errors included.
	controlFlow bool
	// note is for the manual.
	note string
}

// A converter emits an operator's nodes. It returns the result, or else sets the call's outputs and returns ir.None.
type converter func(c *call) id

// unaryFunc and binaryFunc are converters that are handed the operator's inputs.
type (
	unaryFunc  func(c *call, x id) id
	binaryFunc func(c *call, x, y id) id
)

// The range rules, as the rows spell them.
const (
	fixedRanges = model.FixedRanges
	requantizes = model.Requantizes
	fixedOutput = model.FixedOutput
	keepsRange  = model.KeepsRange
	movesValues = model.MovesValues
)

// unlimited is the maxInputs of an operator that takes any number.
const unlimited = math.MaxInt

//go:noinline
func newRow(minInputs, maxInputs int, ranges model.RangeRule, convert converter) *opRow {
	traits := model.OpTraits{Ranges: ranges}
	return &opRow{OpTraits: traits, minInputs: minInputs, maxInputs: maxInputs, convert: convert}
}

// unaryRow is the row of an operator that is one op of one input.
//
//go:noinline
func unaryRow(ranges model.RangeRule, op ir.Op) *opRow {
	return newRow(1, 1, ranges, func(c *call) id { return c.Apply(op, c.input(0)) })
}

// unaryFuncRow is the row of an operator that has one input, and allows any ranges.
//
//go:noinline
func unaryFuncRow(f unaryFunc) *opRow {
	return newRow(1, 1, requantizes, func(c *call) id { return f(c, c.input(0)) })
}

// binaryRow is the row of an operator that has two inputs.
//
//go:noinline
func binaryRow(ranges model.RangeRule, f binaryFunc) *opRow {
	return newRow(2, 2, ranges, func(c *call) id { return f(c, c.input(0), c.input(1)) })
}

// applying returns the binaryFunc that is one op.
func applying(op ir.Binary) binaryFunc {
	return func(c *call, x, y id) id { return c.Apply(op, x, y) }
}

// withWeights lists the inputs that are weights if they are constant.
func (r *opRow) withWeights(inputs ...int) *opRow {
	r.Weights = inputs
	return r
}

// withBiases gives, for each weight that is added, the weight whose quantization scale its own is a multiple of.
func (r *opRow) withBiases(biases map[int]int) *opRow {
	r.Biases = biases
	return r
}

func (r *opRow) withOwnActivation() *opRow {
	r.ownActivation = true
	return r
}

func (r *opRow) withoutGradient() *opRow {
	r.noGradient = true
	return r
}

func (r *opRow) withNote(note string) *opRow {
	r.note = note
	return r
}

// opTable has the row of each operator, by name. It is filled late, as the rows of control flow refer to it.
var opTable = map[string]*opRow{}

func init() {
	for _, family := range []map[string]*opRow{
		mathOps, layerOps, shapeOps, indexOps, recurrentOps, controlOps, signalOps, detectionOps, circleOps,
	} {
		maps.Copy(opTable, family)
	}
}

var unknownTraits model.OpTraits

// TraitsOf is the [model.TraitsLookup] of the operators that can be imported.
func TraitsOf(name string) *model.OpTraits {
	if row := opTable[name]; row != nil {
		return &row.OpTraits
	}
	return &unknownTraits
}

// Operator describes an operator that can be imported. It converts to tflite.Operator, which documents it.
type Operator struct {
	Name              string
	Gradient, Weights bool
	Note              string
}

// Operators lists the operators that can be imported, in no order.
func Operators() []Operator {
	var operators []Operator
	for name, row := range opTable {
		hasWeights := row.Affine || row.Weights != nil
		op := Operator{Name: name, Gradient: !row.noGradient, Weights: hasWeights, Note: row.note}
		operators = append(operators, op)
	}
	return operators
}
