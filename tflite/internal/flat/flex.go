package flat

import (
	"bytes"
	"errors"
	"math"
)

// The FlexBuffers types that a custom operator's options are made of.
const (
	flexInt   = 1
	flexUint  = 2
	flexFloat = 3
	flexMap   = 9
	flexBool  = 26
)

// maxFlexKey bounds the search for the end of a key.
const maxFlexKey = 256

var errFlex = errors.New("its options are not a FlexBuffers map")

// FlexNumbers returns the numbers and truth values of a FlexBuffers map, by key. The format is read from its end,
// and its offsets point backwards.
func FlexNumbers(data []byte) (map[string]float64, error) {
	r := NewReader(data)
	word := func(at, size int64) int64 {
		if size > 8 {
			r.Fail(errFlex)
		}
		return int64(r.number(r.Locate(at, size)))
	}
	end := int64(len(data))
	rootSize, root := word(end-1, 1), word(end-2, 1)
	size, values := int64(1)<<(root&3), end-2-rootSize-word(end-2-rootSize, rootSize)
	count, keySize, keys := word(values-size, size), word(values-2*size, size), values-3*size-word(values-3*size, size)
	numbers := map[string]float64{}
	for i := int64(0); i < count && r.Err() == nil; i++ {
		key := data[r.Locate(keys+i*keySize-word(keys+i*keySize, keySize), 0).Start:]
		key, _, _ = bytes.Cut(key[:min(len(key), maxFlexKey)], []byte{0})
		switch value, kind := word(values+i*size, size), word(values+count*size+i, 1)>>2; {
		case kind == flexInt:
			numbers[string(key)] = float64(value << (64 - 8*size) >> (64 - 8*size))
		case kind == flexUint || kind == flexBool:
			numbers[string(key)] = float64(uint64(value))
		case kind == flexFloat && size == 4:
			numbers[string(key)] = float64(math.Float32frombits(uint32(value)))
		case kind == flexFloat:
			numbers[string(key)] = math.Float64frombits(uint64(value))
		}
	}
	if r.Err() != nil || root>>2 != flexMap {
		return nil, errFlex
	}
	return numbers, nil
}
