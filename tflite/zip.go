package tflite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
)

// The records of a zip file that hold positions, and where their fields lie.
const (
	zipEndSignature       = "PK\x05\x06"
	zipEndDirectorySize   = 12
	zipEndDirectoryOffset = 16
	zipEndSize            = 22

	zipEntrySignature = "PK\x01\x02"
	zipEntryLengths   = 28 // of the name, the extra field and the comment, which follow the entry
	zipEntryOffset    = 42
	zipEntrySize      = 46
)

var errZip = errors.New("the zip appended to the model is damaged or in the zip64 format, and cannot be moved")

// appendedZip is the archive of labels and other files that may end a model.
type appendedZip struct {
	size int
	// positions locates the 32-bit fields that count from the start of the model, as the metadata
	// writer has them. An archive that was simply concatenated counts from its own start and has none.
	positions []int
}

// findZip looks for an archive in the bytes after extent. Without one, the result is empty.
func findZip(data []byte, extent int) (appendedZip, error) {
	from := max(extent, len(data)-zipEndSize-math.MaxUint16) // a comment may follow the end record
	found := bytes.LastIndex(data[from:], []byte(zipEndSignature))
	end := from + found
	if found < 0 || len(data)-end < zipEndSize {
		return appendedZip{}, nil
	}
	word := func(at int) int64 { return int64(binary.LittleEndian.Uint32(data[at:])) }
	directory := int64(end) - word(end+zipEndDirectorySize)
	origin := directory - word(end+zipEndDirectoryOffset)
	if directory < int64(extent) || origin < 0 {
		return appendedZip{}, errZip
	}
	start, positions := directory, []int{end + zipEndDirectoryOffset}
	for next := directory; next < int64(end); {
		entry := int(next)
		if end-entry < zipEntrySize || !bytes.HasPrefix(data[entry:], []byte(zipEntrySignature)) {
			return appendedZip{}, errZip
		}
		file := origin + word(entry+zipEntryOffset)
		if file < int64(extent) || file >= directory {
			return appendedZip{}, errZip
		}
		start, positions = min(start, file), append(positions, entry+zipEntryOffset)
		next += zipEntrySize
		for i := range 3 {
			next += int64(binary.LittleEndian.Uint16(data[entry+zipEntryLengths+2*i:]))
		}
	}
	if origin != 0 {
		positions = nil
	}
	return appendedZip{len(data) - int(start), positions}, nil
}

// relocate corrects the archive in out, where it lies shift bytes later than it did.
func (z appendedZip) relocate(out []byte, shift int) {
	for _, at := range z.positions {
		field := out[at+shift:]
		binary.LittleEndian.PutUint32(field, binary.LittleEndian.Uint32(field)+uint32(shift))
	}
}
