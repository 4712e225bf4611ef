package model

import (
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// options decodes an operator's options. As in LiteRT, a table of another operator's type counts as absent.
func (p *parser) options(op flat.Table, layout schema.OptionsTable) []any {
	table := p.Absent()
	if op.Byte(layout.Slot()-1) == layout.Tag {
		table = op.Table(layout.Slot())
	}
	values := make([]any, len(layout.Fields))
	for slot, field := range layout.Fields {
		switch field.Kind {
		case schema.Int:
			values[slot] = int(table.Int32(slot, field.Default))
		case schema.Float:
			values[slot] = table.Float32(slot)
		case schema.Bool:
			trueByDefault := field.Default != 0 && table.Field(slot, 1).Len() == 0
			values[slot] = trueByDefault || table.Byte(slot) != 0
		case schema.Choice:
			values[slot] = field.Enum.Name(int(table.Byte(slot)))
		case schema.Ints:
			// These are dimensions or axes, and maxStoredRank of them are already refused.
			list := table.Ints(slot)
			values[slot] = list[:min(len(list), maxStoredRank)]
		case schema.Floats:
			values[slot] = asFloats(table.Elements(slot, 4))
		case schema.Text:
			values[slot] = table.String(slot)
		}
	}
	return values
}

// OptionValue lists the Go types of the kinds of option. A choice is its name.
type OptionValue interface {
	int | float32 | bool | string | []int | []float32
}

// Option returns an option that the operator's schema has.
//
//go:noinline
func Option[T OptionValue](op *Operator, name string) T {
	return op.options[schema.Options[op.Name].FieldSlot(name)].(T)
}

// OptionOr returns an option, or fallback for an operator whose schema lacks it.
func OptionOr[T OptionValue](op *Operator, name string, fallback T) T {
	slot := schema.Options[op.Name].FieldSlot(name)
	if slot < 0 {
		return fallback
	}
	return op.options[slot].(T)
}

// Activations has the functions that an operator can have fused, by name. Each name is also that of an operator.
var Activations = map[string]ir.Op{
	"RELU":         ir.Relu(),
	"RELU6":        ir.Clamp{Min: 0, Max: 6},
	"RELU_N1_TO_1": ir.Clamp{Min: -1, Max: 1},
	"TANH":         ir.Tanh,
}

// SamePadding returns the window of one axis with the padding that the option "SAME" gives it, where that many taps
// go over size pixels.
func SamePadding(axis ir.AxisWindow, size, taps int) ir.AxisWindow {
	return ir.Window{axis, axis}.Same(ir.Shape{1, size, size, 1}, taps, taps)[0]
}
