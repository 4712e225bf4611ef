package modeltest

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
)

// FlexMap writes a custom operator's options, each an int or a float64, as a FlexBuffers map: its keys, their offsets,
// the values and their types, and the root. All take four bytes.
func FlexMap(options map[string]any) (data []byte) {
	const width, intType, floatType, mapType = 4, 1<<2 | 2, 3<<2 | 2, 9<<2 | 2
	add := func(word int) { data = binary.LittleEndian.AppendUint32(data, uint32(word)) }
	keys := slices.Sorted(maps.Keys(options))
	var places []int
	for _, key := range keys {
		places = append(places, len(data))
		data = append(append(data, key...), 0)
	}
	data = append(data, make([]byte, -len(data)&(width-1))...)
	add(len(keys))
	keyList := len(data)
	for _, place := range places {
		add(len(data) - place)
	}
	add(len(data) - keyList)
	add(width)
	add(len(keys))
	values := len(data)
	var types []byte
	for _, key := range keys {
		if number, isFloat := options[key].(float64); isFloat {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(number)))
			types = append(types, floatType)
		} else {
			add(options[key].(int))
			types = append(types, intType)
		}
	}
	data = append(data, types...)
	data = append(data, make([]byte, -len(data)&(width-1))...)
	add(len(data) - values)
	return append(data, mapType, width)
}
