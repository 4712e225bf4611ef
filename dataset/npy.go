package dataset

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// An .npy file is a magic string, a version, a length, a Python dictionary of that length, and the
// values. We parse it here because npyio's reader panics on a damaged header, allocates whatever
// length a file claims, and lacks version 3.
const (
	npyMagic      = "\x93NUMPY"
	maxHeaderText = 1<<16 - 1
	maxRank       = 64 // as in numpy
)

// header is what an .npy file says of its array.
type header struct {
	descr      string // the type, such as "<f4"; "[" for any type of records
	fortran    bool   // the first axis varies fastest
	shape      []int64
	headerSize int64 // bytes before the values
}

// readHeader reads r up to the first value.
func readHeader(r io.Reader) (header, error) {
	var start [len(npyMagic) + 2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return header{}, err
	}
	if string(start[:len(npyMagic)]) != npyMagic {
		return header{}, errors.New("not in numpy's .npy format")
	}
	lengthSize := 4
	if version := start[len(npyMagic)]; version == 1 {
		lengthSize = 2
	} else if version != 2 && version != 3 {
		return header{}, fmt.Errorf("unknown .npy version %d", version)
	}
	var lengthBytes [4]byte
	if _, err := io.ReadFull(r, lengthBytes[:lengthSize]); err != nil {
		return header{}, err
	}
	length := binary.LittleEndian.Uint32(lengthBytes[:])
	if length > maxHeaderText {
		return header{}, fmt.Errorf("its header has %d bytes, over the limit of %d", length, maxHeaderText)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return header{}, err
	}
	h, ok := parseHeader(string(text))
	if !ok {
		return header{}, fmt.Errorf("its header is damaged: %.100q", strings.TrimSpace(string(text)))
	}
	h.headerSize = int64(len(start) + lengthSize + len(text))
	return h, nil
}

// parseHeader reads text such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }.
// Writers other than numpy vary the quotes, the spaces and the order of the keys.
func parseHeader(text string) (h header, ok bool) {
	text = strings.ReplaceAll(strings.Join(strings.Fields(text), ""), `"`, "'")
	between := func(before, after string) (string, bool) {
		_, rest, _ := strings.Cut(text, before)
		value, _, found := strings.Cut(rest, after)
		return value, found
	}

	if strings.Contains(text, "'descr':[") {
		h.descr = "["
	} else if h.descr, ok = between("'descr':'", "'"); !ok {
		return h, false
	}

	h.fortran = strings.Contains(text, "'fortran_order':True")
	if !h.fortran && !strings.Contains(text, "'fortran_order':False") {
		return h, false
	}

	sizes, ok := between("'shape':(", ")")
	for size := range strings.FieldsFuncSeq(sizes, func(r rune) bool { return r == ',' }) {
		n, err := strconv.ParseUint(strings.TrimSuffix(size, "L"), 10, 63) // Python 2 wrote 3L
		if err != nil || len(h.shape) == maxRank {
			return h, false
		}
		h.shape = append(h.shape, int64(n))
	}
	return h, ok
}

// float32Header returns the header of a row-major float32 array in this machine's byte order.
func float32Header(shape []int) []byte {
	var sizes []byte
	for _, size := range shape {
		sizes = fmt.Appendf(sizes, "%d,", size)
	}
	text := fmt.Sprintf("{'descr': '%sf4', 'fortran_order': False, 'shape': (%s), }", nativeOrder, sizes)

	// The text ends in a newline, and is padded so that the values start at a multiple of 64.
	const start = npyMagic + "\x01\x00"
	text += strings.Repeat(" ", -(len(start)+2+len(text)+1)&63) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(start), uint16(len(text))), text...)
}
