package edit

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// absent is the index of an optional input that is left out.
const absent = -1

// maxOperands bounds how far a list of operands can be lengthened.
const maxOperands = 1 << 16

// SetInput makes a tensor, or -1 for none, an input of an operator. A short list is lengthened with -1.
// A constant that is left with no user loses its data.
func (m *Model) SetInput(subgraph, operator, input, tensor int) {
	op := m.setOperand(subgraph, operator, schema.OperatorInputs, input, tensor)
	flags := op.Bytes(schema.OperatorMutatingInputs) // none, or one for each input
	if missing := len(op.Ints(schema.OperatorInputs)) - len(flags); len(flags) > 0 && missing > 0 {
		op.SetBytes(schema.OperatorMutatingInputs, slices.Concat(flags, make([]byte, missing)))
	}
}

// SetOutput is [Model.SetInput] for an output.
func (m *Model) SetOutput(subgraph, operator, output, tensor int) {
	m.setOperand(subgraph, operator, schema.OperatorOutputs, output, tensor)
}

func (m *Model) setOperand(subgraph, operator, slot, position, tensor int) *flat.Node {
	op := m.operator(subgraph, operator)
	list := op.Ints(slot)
	if position < 0 || position >= max(len(list), maxOperands) {
		m.fail("operator %d cannot have an operand %d", operator, position)
		return op
	}
	list = append(list, slices.Repeat([]int{absent}, max(0, position+1-len(list)))...)
	m.drop(subgraph, list[position:position+1])
	list[position] = tensor
	m.setTensors(subgraph, op, slot, list)
	return op
}

// setTensors sets a list of tensors, after checking that they exist.
func (m *Model) setTensors(subgraph int, table *flat.Node, slot int, tensors []int) {
	for _, index := range tensors {
		if index != absent {
			m.tensor(Tensor{subgraph, index})
		}
	}
	table.SetInts(slot, tensors)
}

func (m *Model) drop(subgraph int, tensors []int) {
	for _, index := range tensors {
		if index != absent {
			m.dropped[Tensor{subgraph, index}] = true
		}
	}
}

// RemoveOperator takes an operator out. Its tensors stay, but a constant that is left with no user loses its data.
func (m *Model) RemoveOperator(subgraph, at int) {
	op := m.operator(subgraph, at)
	m.drop(subgraph, op.Ints(schema.OperatorInputs))
	m.subgraph(subgraph).Delete(schema.SubgraphOperators, func(other *flat.Node) bool { return other == op })
}

// InsertOperator adds an operator before the one at an index, or at the end. Its name is one of
// [schema.Operators], or starts with [schema.CustomPrefix]. Its options have the names of [schema.Options],
// and each is an int, float32, float64, bool, string (a text, or the name of a choice), []int or []float32.
func (m *Model) InsertOperator(subgraph, at int, name string, version int, options map[string]any, inputs, outputs []int) {
	graph := m.subgraph(subgraph)
	list := graph.Nodes(schema.SubgraphOperators)
	if at < 0 || at > len(list) {
		m.fail("%s cannot go at %d among %d operators", name, at, len(list))
		return
	}
	op := graph.Append(schema.SubgraphOperators)
	if at < len(list) {
		graph.SetNodes(schema.SubgraphOperators, slices.Concat(list[:at], []*flat.Node{op}, list[at:]))
	}
	op.SetInt(schema.OperatorCodeIndex, m.operatorCode(name, max(version, 1)))
	m.setTensors(subgraph, op, schema.OperatorInputs, inputs)
	m.setTensors(subgraph, op, schema.OperatorOutputs, outputs)
	layout := schema.Options[name]
	union := layout.Slot()
	if layout.Tag != 0 {
		op.EnsureMember(union, layout.Tag)
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		slot := slices.IndexFunc(layout.Fields, func(option schema.Option) bool { return option.Name == key })
		if slot < 0 || !setOption(op.Ensure(union), slot, layout.Fields[slot], options[key]) {
			m.fail("%s has no option %q that can be %v", name, key, options[key])
		}
	}
}

// setOption reports whether the value suits the option.
func setOption(table *flat.Node, slot int, option schema.Option, value any) bool {
	isInt := option.Kind == schema.Int && table.Holds(slot, "il")
	switch value := value.(type) {
	case int:
		if !isInt {
			return setOption(table, slot, option, float32(value))
		}
		table.SetInt(slot, value)
		return value == int(int32(value))
	case float64:
		return setOption(table, slot, option, float32(value))
	case float32:
		flat.SetValues(table, slot, value)
		return option.Kind == schema.Float
	case bool:
		table.SetBytes(slot, map[bool][]byte{false: {0}, true: {1}}[value])
		return option.Kind == schema.Bool
	case string:
		if choice := slices.Index(option.Enum, value); choice >= 0 && table.Holds(slot, "bi") {
			table.SetInt(slot, choice)
			return true
		}
		table.SetText(slot, value)
		return table.Holds(slot, "s")
	case []int:
		table.SetInts(slot, value)
		return option.Kind == schema.Ints && table.Holds(slot, "I")
	case []float32:
		flat.SetValues(table, slot, value...)
		return option.Kind != schema.Ints && table.Holds(slot, "I")
	}
	return false
}

// operatorCode returns the index of an operator's code, which it adds if that is new.
func (m *Model) operatorCode(name string, version int) int {
	custom, isCustom := strings.CutPrefix(name, schema.CustomPrefix)
	if isCustom {
		name = "CUSTOM"
	}
	number := slices.Index(schema.Operators, name)
	if number < 0 {
		m.fail("there is no operator %s", name)
	}
	codes := m.doc.Root.Nodes(schema.ModelOperatorCodes)
	for i, code := range codes {
		if builtin(code) == number && max(code.Int(schema.CodeVersion), 1) == version &&
			(!isCustom || code.Text(schema.CodeCustom) == custom) {
			return i
		}
	}
	code := m.doc.Root.Append(schema.ModelOperatorCodes)
	setBuiltin(code, number)
	code.SetInt(schema.CodeVersion, version)
	if isCustom {
		code.SetText(schema.CodeCustom, custom)
	}
	return len(codes)
}

func builtin(code *flat.Node) int {
	return schema.Code(int8(code.Int(schema.CodeDeprecated)), int32(code.Int(schema.CodeBuiltin)))
}

func setBuiltin(code *flat.Node, number int) {
	code.SetInt(schema.CodeDeprecated, min(number, math.MaxInt8))
	code.SetInt(schema.CodeBuiltin, number)
}
