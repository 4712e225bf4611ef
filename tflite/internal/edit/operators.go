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

// SetOutput makes a tensor, or -1 for none, an output of an operator. A short list is lengthened with -1.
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
	m.graphChanged = m.graphChanged || !slices.Equal(tensors, table.Ints(slot))
	table.SetInts(slot, tensors)
}

// drop notes that tensors have lost a user.
func (m *Model) drop(subgraph int, tensors []int) {
	for _, index := range tensors {
		if index != absent {
			m.dropped[Tensor{subgraph, index}] = true
		}
	}
}

// SetCustomOptions replaces the options of a custom operator. It keeps data.
func (m *Model) SetCustomOptions(subgraph, operator int, data []byte) {
	m.operator(subgraph, operator).SetBytes(schema.OperatorCustomOptions, data)
}

// RemoveOperator takes an operator out. Its tensors stay, but a constant that is left with no user loses its data.
func (m *Model) RemoveOperator(subgraph, at int) {
	op := m.operator(subgraph, at)
	m.graphChanged = true
	m.drop(subgraph, op.Ints(schema.OperatorInputs))
	m.subgraph(subgraph).Delete(schema.SubgraphOperators, func(other *flat.Node) bool { return other == op })
}

// Operator describes a new operator.
type Operator struct {
	// Name is one of [schema.Operators], or starts with [schema.CustomPrefix].
	Name string
	// Version is the version of the operator that its types and options need. Zero stands for 1.
	Version int
	Options Options
	// Inputs and Outputs are indices of tensors. An optional one that is left out is -1.
	Inputs, Outputs []int
}

// Options has an operator's options, under the names of [schema.Options]. Each is an int, a float32, a bool,
// a string (a text, or the name of a choice), a []int or a []float32. An int also serves for a float.
type Options map[string]any

// InsertOperator adds an operator before the one at an index, or at the end.
func (m *Model) InsertOperator(subgraph, at int, op Operator) {
	graph := m.subgraph(subgraph)
	list := graph.Nodes(schema.SubgraphOperators)
	if at < 0 || at > len(list) {
		m.fail("%s cannot go at %d among %d operators", op.Name, at, len(list))
		return
	}
	table := graph.Append(schema.SubgraphOperators)
	if at < len(list) {
		graph.SetNodes(schema.SubgraphOperators, slices.Concat(list[:at], []*flat.Node{table}, list[at:]))
	}
	table.SetInt(schema.OperatorCodeIndex, m.operatorCode(op.Name, max(op.Version, 1)))
	m.setTensors(subgraph, table, schema.OperatorInputs, op.Inputs)
	m.setTensors(subgraph, table, schema.OperatorOutputs, op.Outputs)
	layout := schema.Options[op.Name]
	if layout.Tag != 0 {
		table.EnsureMember(layout.Slot(), layout.Tag)
	}
	for _, name := range slices.Sorted(maps.Keys(op.Options)) {
		slot := layout.FieldSlot(name)
		suits := slot >= 0 && setOption(table.Node(layout.Slot()), slot, layout.Fields[slot], op.Options[name])
		if !suits {
			m.fail("%s has no option %q that can be %v", op.Name, name, op.Options[name])
		}
	}
}

// setOption sets an option, and reports whether the value suits it.
func setOption(table *flat.Node, slot int, option schema.Field, value any) bool {
	switch value := value.(type) {
	case int:
		if option.Kind != schema.Int {
			return setOption(table, slot, option, float32(value))
		}
		table.SetInt(slot, value)
		return value == int(int32(value))
	case float32:
		flat.SetValues(table, slot, value)
		return option.Kind == schema.Float
	case bool:
		var stored byte
		if value {
			stored = 1
		}
		table.SetBytes(slot, []byte{stored})
		return option.Kind == schema.Bool
	case string:
		if choice := slices.Index(option.Enum, value); choice >= 0 {
			table.SetInt(slot, choice)
			return true
		}
		table.SetText(slot, value)
		return option.Kind == schema.Text
	case []int:
		table.SetInts(slot, value)
		return option.Kind == schema.Ints
	case []float32:
		flat.SetValues(table, slot, value...)
		return option.Kind == schema.Floats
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
		sameName := builtinCode(code) == number && (!isCustom || code.Text(schema.CodeCustom) == custom)
		if sameName && max(code.Int(schema.CodeVersion), 1) == version {
			return i
		}
	}
	code := m.doc.Root.Append(schema.ModelOperatorCodes)
	setBuiltinCode(code, number)
	code.SetInt(schema.CodeVersion, version)
	if isCustom {
		code.SetText(schema.CodeCustom, custom)
	}
	return len(codes)
}

func builtinCode(code *flat.Node) int {
	return schema.Code(int8(code.Int(schema.CodeDeprecated)), int32(code.Int(schema.CodeBuiltin)))
}

func setBuiltinCode(code *flat.Node, number int) {
	code.SetInt(schema.CodeDeprecated, min(number, math.MaxInt8))
	code.SetInt(schema.CodeBuiltin, number)
}
