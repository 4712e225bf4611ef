package flat

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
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

// FlexNumbers returns the numbers and truth values of a FlexBuffers map, by key.
func FlexNumbers(data []byte) (map[string]float64, error) {
	numbers := map[string]float64{}
	err := eachFlexValue(data, func(key string, kind, value int64, at Span) {
		switch size := at.Len(); {
		case kind == flexInt:
			numbers[key] = float64(value << (64 - 8*size) >> (64 - 8*size))
		case kind == flexUint || kind == flexBool:
			numbers[key] = float64(uint64(value))
		case kind == flexFloat && size == 4:
			numbers[key] = float64(math.Float32frombits(uint32(value)))
		case kind == flexFloat:
			numbers[key] = math.Float64frombits(uint64(value))
		}
	})
	if err != nil {
		return nil, err
	}
	return numbers, nil
}

// WithFlexCounts returns a copy of a FlexBuffers map in which some integers have other values, which are not negative.
// All values of a map are as wide as its widest, so there is room for 31 bits wherever it has a float.
func WithFlexCounts(data []byte, counts map[string]int) ([]byte, error) {
	changed := bytes.Clone(data)
	written := map[string]bool{}
	err := eachFlexValue(data, func(key string, kind, _ int64, at Span) {
		count, changes := counts[key]
		fits := bits.Len(uint(count)) < 8*at.Len()
		if changes && fits && (kind == flexInt || kind == flexUint) {
			copy(at.Of(changed), binary.LittleEndian.AppendUint64(nil, uint64(count)))
			written[key] = true
		}
	})
	if err == nil && len(written) < len(counts) {
		return nil, fmt.Errorf("its options have no room for %v", counts)
	}
	return changed, err
}

// eachFlexValue visits the type, the bits and the place of each value of a map. The format is read from its end, and
// its offsets point backwards.
func eachFlexValue(data []byte, visit func(key string, kind, value int64, at Span)) error {
	r := flexReader{NewReader(data)}
	end := int64(len(data))
	rootSize, rootType := r.word(end-1, 1), r.word(end-2, 1)
	size := int64(1) << (rootType & 3) // of each value
	values := r.target(end-2-rootSize, rootSize)
	count := r.word(values-size, size)
	keySize := r.word(values-2*size, size)
	keys := r.target(values-3*size, size)
	types := values + count*size

	for i := int64(0); i < count && r.Err() == nil; i++ {
		key := r.key(r.target(keys+i*keySize, keySize))
		kind, value := r.word(types+i, 1)>>2, r.word(values+i*size, size)
		if r.Err() == nil {
			visit(key, kind, value, r.Locate(values+i*size, size))
		}
	}
	if r.Err() != nil || rootType>>2 != flexMap {
		return errFlex
	}
	return nil
}

// flexReader reads the parts of a FlexBuffer, with a Reader's checks.
type flexReader struct{ *Reader }

// word reads an unsigned integer of up to 8 bytes.
func (r flexReader) word(at, size int64) int64 {
	if size > 8 {
		r.Fail(errFlex)
	}
	return int64(r.number(r.Locate(at, size)))
}

// target returns the position that an offset points to.
func (r flexReader) target(at, size int64) int64 { return at - r.word(at, size) }

// key reads a text that ends in a zero byte.
func (r flexReader) key(at int64) string {
	rest := r.data[r.Locate(at, 0).Start:]
	key, _, _ := bytes.Cut(rest[:min(len(rest), maxFlexKey)], []byte{0})
	return string(key)
}
