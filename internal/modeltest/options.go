package modeltest

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/tflite/schema"
)

func (w *writer) options(layout schema.OptionsTable, op Operator) offset {
	table := make(fields, len(layout.Fields))
	for _, name := range slices.Sorted(maps.Keys(op.Options)) {
		slot := slices.IndexFunc(layout.Fields, func(field schema.Option) bool { return field.Name == name })
		require.GreaterOrEqual(w.t, slot, 0, "%s has no option %q", op.Op, name)
		switch field, value := layout.Fields[slot], op.Options[name]; field.Kind {
		case schema.Int:
			table[slot] = convert[int32](w, value)
		case schema.Float:
			table[slot] = convert[float32](w, value)
		case schema.Bool:
			table[slot] = convert[bool](w, value)
		case schema.Choice:
			table[slot] = uint8(w.valueOf(field.Enum, convert[string](w, value)))
		case schema.Ints:
			table[slot] = w.ints(convert[[]int](w, value))
		case schema.Floats:
			table[slot] = w.vector(encode("float32", convert[[]float32](w, value)), 4)
		case schema.Text:
			table[slot] = w.CreateString(convert[string](w, value))
		}
	}
	return w.table(table)
}

// convert goes by way of JSON, so that an option is the same whether a test wrote it or read it from a file.
func convert[T any](w *writer, value any) (converted T) {
	text, err := json.Marshal(value)
	require.NoError(w.t, err)
	require.NoError(w.t, json.Unmarshal(text, &converted))
	return converted
}
