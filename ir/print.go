package ir

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hone/hone/dtype"
)

// maxPrinted is the most elements of a constant or of an attribute that are printed.
const maxPrinted = 8

// String returns the scope in words, such as "per-sample".
func (s Scope) String() string {
	switch s {
	case Shared:
		return "shared"
	case Summed:
		return "summed"
	case PerSample:
		return "per-sample"
	}
	return fmt.Sprintf("scope %d", uint8(s))
}

// String returns the graph as text, a line for each input, used constant and node. It holds no address, so equal
// graphs give equal text:
//
//	input %0 "x" [1,4]
//	weight %1 "w" [3,4]
//	const %3 [] = [0.5]
//	%2 [1,3] = FullyConnected(%0, %1, _)
//	%4 [1,3] = Mul(%2, %3)
//	output %4
//
// %n is the operand with ID n, and _ is None. After its shape, a node's output has its scope unless that is
// PerSample, and its type, place and layout if it has any. The lines "loss:" and "backward:" mark a change of [Pass].
// An op is printed as its type and its exported fields that are not zero, or by its own String method.
func (g *Graph) String() string {
	var text strings.Builder
	for _, id := range g.Inputs {
		fmt.Fprintf(&text, "input %s\n", g.formatDefinition(id))
	}
	for _, id := range g.usedOperands() {
		switch operand := g.Operands[id]; {
		case operand.Weight:
			fmt.Fprintf(&text, "weight %s\n", g.formatDefinition(id))
		case len(operand.Data) > maxPrinted || operand.Stored != nil:
			fmt.Fprintf(&text, "const %s\n", g.formatDefinition(id))
		case operand.Data != nil:
			fmt.Fprintf(&text, "const %s = %v\n", g.formatDefinition(id), operand.Data)
		case operand.Fed && !slices.Contains(g.Inputs, id):
			fmt.Fprintf(&text, "fed %s\n", g.formatDefinition(id))
		}
	}
	pass := Forward
	for _, node := range g.Nodes {
		if node.Pass != pass {
			pass = node.Pass
			fmt.Fprintf(&text, "%v:\n", pass)
		}
		fmt.Fprintln(&text, g.formatNode(node))
	}
	fmt.Fprintf(&text, "output %s\n", formatList(g.Outputs, formatID))
	return text.String()
}

// String returns "forward", "loss" or "backward".
func (p Pass) String() string {
	switch p {
	case Forward:
		return "forward"
	case Loss:
		return "loss"
	case Backward:
		return "backward"
	}
	return fmt.Sprintf("pass %d", uint8(p))
}

// has reports whether id is an operand. A graph must print even if [Verify] refuses it.
func (g *Graph) has(id OperandID) bool { return id >= 0 && int(id) < len(g.Operands) }

// usedOperands lists, in order, the operands that a node reads or the graph gives.
func (g *Graph) usedOperands() []OperandID {
	used := slices.Clone(g.Outputs)
	for _, node := range g.Nodes {
		used = append(used, node.In...)
	}
	used = slices.DeleteFunc(used, func(id OperandID) bool { return !g.has(id) })
	slices.Sort(used)
	return slices.Compact(used)
}

func (g *Graph) formatNode(node Node) string {
	outputs := formatList(node.Out, g.formatDefinition)
	return fmt.Sprintf("%s = %s(%s)", outputs, formatOp(node.Op), formatList(node.In, formatID))
}

func formatID(id OperandID) string {
	if id == None {
		return "_"
	}
	return fmt.Sprintf("%%%d", id)
}

// formatDefinition gives an operand's ID and all that describes it.
func (g *Graph) formatDefinition(id OperandID) string {
	if !g.has(id) {
		return formatID(id)
	}
	operand := g.Operands[id]
	words := []string{formatID(id)}
	if operand.Name != "" {
		words = append(words, fmt.Sprintf("%q", operand.Name))
	}
	words = append(words, operand.Shape.String())
	if operand.Scope != PerSample && !operand.IsConstant() {
		words = append(words, operand.Scope.String())
	}
	if operand.Type != dtype.Float32 {
		words = append(words, operand.Type.String())
	}
	if operand.Place != Host {
		words = append(words, "on", string(operand.Place))
	}
	if operand.Layout != nil {
		words = append(words, "as", formatTyped(operand.Layout))
	}
	return strings.Join(words, " ")
}

func formatList[T any](items []T, format func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = format(item)
	}
	return strings.Join(texts, ", ")
}

func formatOp(op Op) string {
	if op == nil {
		return "<nil>"
	}
	if reflect.TypeOf(op).Kind() == reflect.String {
		return op.Name()
	}
	return formatTyped(op)
}

// formatTyped gives a value's own text, or else the name of its type and its attributes.
func formatTyped(value any) string {
	if stringer, ok := value.(fmt.Stringer); ok {
		return stringer.String()
	}
	v := reflect.Indirect(reflect.ValueOf(value))
	if !v.IsValid() {
		return "<nil>"
	}
	return v.Type().Name() + strings.TrimSuffix(formatAttribute(v), "{}")
}

// formatAttribute is like fmt's %+v, but follows pointers, and leaves out functions, zero and unexported fields, and
// the ends of long lists.
func formatAttribute(v reflect.Value) string {
	switch v.Kind() {
	case reflect.Interface:
		return formatTyped(v.Interface())
	case reflect.Pointer:
		if v.IsNil() {
			return "<nil>"
		}
		return formatAttribute(v.Elem())
	case reflect.Struct:
		var fields []string
		for i := range v.NumField() {
			field, value := v.Type().Field(i), v.Field(i)
			if field.IsExported() && !value.IsZero() && value.Kind() != reflect.Func {
				fields = append(fields, field.Name+":"+formatAttribute(value))
			}
		}
		return "{" + strings.Join(fields, " ") + "}"
	case reflect.Slice, reflect.Array:
		var elements []string
		for i := range min(v.Len(), maxPrinted) {
			elements = append(elements, formatAttribute(v.Index(i)))
		}
		if v.Len() > maxPrinted {
			elements = append(elements, fmt.Sprintf("+%d more", v.Len()-maxPrinted))
		}
		return "[" + strings.Join(elements, ",") + "]"
	}
	return fmt.Sprint(v)
}
