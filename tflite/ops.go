package tflite

import (
	"math"

	"github.com/hone/hone/ir"
)

// opRow says how one operator is imported. Its options are listed in schema.Options, and the importer applies any
// fused activation and the outputs' quantization.
type opRow struct {
	// The operator has from required to allowed inputs.
	required, allowed int
	// convert returns the result, or else sets the call's outputs.
	convert func(*call) id
	ranges  rangeRule
	// weights lists the inputs that are weights if they are constant. With affine, any may be a scale or an offset.
	weights []int
	affine  bool
	layer   *layerSlots
	// biases gives, for each bias of a recurrent operator, the weight whose scale its own is a multiple of.
	biases map[int]int
	// recurrent says that convert applies the activation itself.
	recurrent bool
	// blocks says that no gradient passes.
	blocks bool
	// passesErrors marks control flow, which hands values on as they are.
	passesErrors bool
	// note is for the manual.
	note string
}

// layerSlots gives a layer's inputs, and its filter's axis of output channels.
type layerSlots struct{ input, filter, bias, channelAxis int }

const many = math.MaxInt

func row(required, allowed int, ranges rangeRule, convert func(*call) id) opRow {
	return opRow{required: required, allowed: allowed, ranges: ranges, convert: convert}
}

func unary(ranges rangeRule, op ir.Op) opRow {
	return row(1, 1, ranges, func(c *call) id { return c.Apply(op, c.x(0)) })
}

func function(f func(c *call, x id) id) opRow {
	return row(1, 1, rescales, func(c *call) id { return f(c, c.x(0)) })
}

func pairwise(ranges rangeRule, f func(c *call, x, y id) id) opRow {
	return row(2, 2, ranges, func(c *call) id { return f(c, c.x(0), c.x(1)) })
}

func applying(op ir.Binary) func(c *call, x, y id) id {
	return func(c *call, x, y id) id { return c.Apply(op, x, y) }
}

func affine(f func(c *call, x, y id) id) opRow {
	r := pairwise(rescales, f)
	r.affine = true
	return r
}

func layer(required int, slots layerSlots, convert func(*call) id) opRow {
	r := row(required, required+1, rescales, convert).weighted(slots.filter, slots.bias)
	r.layer = &slots
	return r
}

func control(convert func(*call) id) opRow {
	return opRow{allowed: many, convert: convert, passesErrors: true}
}

func (r opRow) weighted(inputs ...int) opRow {
	r.weights = inputs
	return r
}

func (r opRow) blocking() opRow {
	r.blocks = true
	return r
}

func (r opRow) noted(note string) opRow {
	r.note = note
	return r
}

// opTable is filled late, as control flow refers to it.
var opTable = map[string]opRow{}

func init() {
	for _, family := range []map[string]opRow{mathOps, layerOps, shapeOps, indexOps, recurrentOps, controlOps, signalOps, exportedOps, detectionOps, circleOps} {
		for name, r := range family {
			opTable[name] = r
		}
	}
}

//go:generate go run ./internal/opdoc ../docs/operators.md

// Operator describes an operator that [File.Import] takes.
type Operator struct {
	Name string
	// Gradient says that gradients pass through it, and Weights that it can have weights.
	Gradient, Weights bool
	Note              string
}

// Operators lists them in no order.
func Operators() (operators []Operator) {
	for name, r := range opTable {
		operators = append(operators, Operator{name, !r.blocks, r.affine || r.weights != nil, r.note})
	}
	return operators
}
