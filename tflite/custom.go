package tflite

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// CustomOp says how to import the operators that have one custom code.
type CustomOp struct {
	// Weights lists the inputs that train, where they are constants.
	Weights []int
	// Build emits an operator's nodes, and returns its outputs. It may apply an [ir.Custom], an [ir.Stateful], or
	// any other ops. An absent input is [ir.None]. It reports an error with [ir.Builder.Fail].
	Build func(b *ir.Builder, in []ir.OperandID, options CustomOptions) []ir.OperandID
}

// CustomOpOf registers an op that takes the operator's inputs and no options. Those at the given places train.
func CustomOpOf(op ir.Op, weights ...int) CustomOp {
	return CustomOp{weights, func(b *ir.Builder, in []ir.OperandID, _ CustomOptions) []ir.OperandID {
		return []ir.OperandID{b.Apply(op, in...)}
	}}
}

// CustomOptions is the bytes that the file holds for one operator.
type CustomOptions []byte

// Numbers reads them as the converter writes an op's attributes, a FlexBuffers map, and returns its numbers and truth values.
func (o CustomOptions) Numbers() (map[string]float64, error) { return flat.FlexNumbers(o) }

// rowOf returns how an operator is imported, if it can be. The user's come before hone's own custom operators.
func (im *importer) rowOf(op *operator) (r opRow, supported bool) {
	code, isCustom := strings.CutPrefix(op.name, schema.CustomPrefix)
	if custom, ok := im.options.CustomOps[code]; isCustom && ok {
		return row(0, many, pins, custom.convert).weighted(custom.Weights...), true
	}
	r, supported = opTable[op.name]
	return r, supported
}

func (custom CustomOp) convert(c *call) id {
	require(custom.Build != nil, "it is registered without a Build")
	in := make([]id, len(c.in))
	for i := range in {
		in[i] = c.optional(i)
	}
	first := len(c.Nodes)
	out := custom.Build(c.Builder, in, bytes.Clone(c.op.custom))
	c.ExpandStateful(first, customMemory{c})
	check(c.Err())
	require(!slices.ContainsFunc(out, func(x id) bool { return x < 0 || int(x) >= len(c.Operands) }), "its Build returns something that is not an operand")
	return c.give(out...)
}

// customMemory keeps the state of a custom operator among the model's variables.
type customMemory struct{ c *call }

type customSlot struct {
	op   *operator
	slot int
}

func (m customMemory) Recall(slot int, start id) id {
	key := customSlot{m.c.op, slot}
	if current, ok := m.c.state[key]; ok {
		return current.id
	}
	return m.c.firstValue(key, start, nil)
}

func (m customMemory) Store(slot int, next id) {
	m.c.state[customSlot{m.c.op, slot}] = held{value: valueOf(next)}
}
