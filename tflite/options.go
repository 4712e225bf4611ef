package tflite

import (
	"slices"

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
			values[slot] = table.Byte(slot) != 0 || field.Default != 0 && table.Field(slot, 1).Len() == 0
		case schema.Choice:
			values[slot] = field.Enum.Name(int(table.Byte(slot)))
		case schema.Ints:
			list := table.Ints(slot)
			values[slot] = list[:min(len(list), maxStoredRank)] // they are dimensions or axes, and that many are refused
		case schema.Floats:
			data := table.Elements(slot, 4)
			values[slot] = asFloats(data)
		case schema.Text:
			values[slot] = table.String(slot)
		}
	}
	return values
}

// optionValue lists the Go types of the kinds of option. A choice is its name.
type optionValue interface {
	int | float32 | bool | string | []int | []float32
}

// option returns an option that the operator's schema has.
func option[T optionValue](op *operator, name string) T { return op.options[op.optionSlot(name)].(T) }

// optionOr returns an option, or fallback for an operator whose schema lacks it.
func optionOr[T optionValue](op *operator, name string, fallback T) T {
	if op.optionSlot(name) < 0 {
		return fallback
	}
	return option[T](op, name)
}

func (op *operator) optionSlot(name string) int {
	return slices.IndexFunc(schema.Options[op.name].Fields, func(field schema.Option) bool { return field.Name == name })
}
