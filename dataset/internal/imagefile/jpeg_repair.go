package imagefile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/jpeg"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
)

// This file supplies what cameras leave out of a JPEG: the Huffman tables, and the end marker.

// startSize is that of the marker at the start of an image.
const startSize = 2

// standardTables returns the start of an image, and a segment with the Huffman tables that the standard suggests and
// that Motion JPEG takes for granted. They are the ones that image/jpeg writes.
var standardTables = sync.OnceValue(func() []byte {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) // a buffer takes all
	content := io.NewSectionReader(bytes.NewReader(file.Bytes()), 0, int64(file.Len()))
	start := slices.Clone(file.Bytes()[:startSize])
	for marker, offset := range jpegSegments(content) {
		if marker == tablesMarker {
			length := binary.BigEndian.Uint16(bytesAt(content, offset-2, 2))
			start = append(start, bytesAt(content, offset-4, 2+int(length))...)
		}
	}
	return start
})

// decodeJPEG decodes a JPEG. Its own tables, if it has any, follow the standard ones and so replace them.
func decodeJPEG(content *io.SectionReader) (image.Image, error) {
	end, next := endOfScans(content)
	scans := io.NewSectionReader(content, startSize, end-startSize)
	whole := io.MultiReader(bytes.NewReader(standardTables()), scans, strings.NewReader(next))
	decoded, err := jpeg.Decode(bufio.NewReaderSize(whole, bufferSize))
	if _, malformed := errors.AsType[jpeg.FormatError](err); malformed && !hasEndMarker(content) {
		return nil, io.ErrUnexpectedEOF
	}
	return decoded, err
}

// hasEndMarker reports whether a JPEG has an end marker of its own, and not only a thumbnail's.
func hasEndMarker(content *io.SectionReader) bool {
	w := newMarkerWalk(content)
	for w.next() {
		if w.marker == endMarker {
			return true
		}
	}
	return false
}

// endOfScans returns how much of a JPEG to decode, and what to put after that. Once the scans have given every
// coefficient, that is an end marker, whatever the file has there. A progressive file that stops earlier gets none, so
// that it does not pass for a blurred image.
func endOfScans(content *io.SectionReader) (end int64, next string) {
	var missing coefficients
	w := newMarkerWalk(content)
	for w.next() && w.marker != endMarker {
		switch w.marker {
		case baselineFrame, extendedFrame, progressiveFrame:
			missing = coefficientsOf(w.segment(), w.marker == progressiveFrame)
		case scanMarker:
			if missing.remove(w.segment()) {
				return w.endOfData(), string([]byte{0xff, endMarker})
			}
		}
	}
	return content.Size(), ""
}

// coefficients is the part of a frame that no scan has given in full yet.
type coefficients struct {
	// byComponent has a bit for each of a block's 64 coefficients.
	byComponent map[byte]uint64
	progressive bool
}

// coefficientsOf returns all those of a frame, whose header has 6 bytes and then 3 for each component.
func coefficientsOf(frame []byte, progressive bool) coefficients {
	c := coefficients{byComponent: map[byte]uint64{}, progressive: progressive}
	for at := 6; at < len(frame); at += 3 {
		c.byComponent[frame[at]] = math.MaxUint64
	}
	return c
}

// remove takes out what a scan completes, and reports whether that was the last. Its header has a count, 2 bytes for
// each component, the first and the last coefficient, and in the low half of a byte the lowest bit that it gives.
func (c coefficients) remove(scan []byte) (last bool) {
	if len(scan) < 6 || len(c.byComponent) == 0 {
		return false
	}
	components, selection := scan[1:len(scan)-3], scan[len(scan)-3:]
	given := uint64(math.MaxUint64)
	if c.progressive {
		if selection[2]&0xf != 0 {
			return false
		}
		given = given << selection[0] &^ (given << selection[1] << 1)
	}
	for component := range slices.Chunk(components, 2) {
		id := component[0]
		c.byComponent[id] &^= given
		if c.byComponent[id] == 0 {
			delete(c.byComponent, id)
		}
	}
	return len(c.byComponent) == 0
}

// markerWalk goes through the markers of a whole JPEG, past the coded data between them.
type markerWalk struct {
	content *io.SectionReader
	reader  *bufio.Reader
	// marker is the current one, and start is its offset. offset is the reader's.
	marker        byte
	start, offset int64
	// length is how much is left of the marker and its segment.
	length int
}

func newMarkerWalk(content *io.SectionReader) *markerWalk {
	return &markerWalk{content: content, reader: bufio.NewReader(fromStart(content)), length: startSize}
}

// next moves to the next marker that is not part of coded data, and reports whether there is one. It stops at a
// failure to read, which decoding will report.
func (w *markerWalk) next() bool {
	const firstRestart, lastRestart = 0xd0, 0xd7
	skipped, _ := w.reader.Discard(w.length)
	w.offset += int64(skipped)
	w.length = 0
	for {
		data, err := w.reader.ReadSlice(0xff)
		w.offset += int64(len(data))
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		ahead, _ := w.reader.Peek(3) // a marker and a length
		if err != nil || len(ahead) == 0 {
			return false
		}
		w.marker, w.start = ahead[0], w.offset-1
		isData := w.marker == 0 || w.marker == 0xff || w.marker >= firstRestart && w.marker <= lastRestart
		if isData {
			continue
		}
		if len(ahead) == 3 {
			w.length = 1 + int(binary.BigEndian.Uint16(ahead[1:]))
		}
		return true
	}
}

// segment returns the content of the current marker's segment.
func (w *markerWalk) segment() []byte { return bytesAt(w.content, w.start+4, max(w.length-3, 0)) }

// endOfData returns where the coded data of the current scan ends. Zeros that fill the rest of the file are left out,
// but for a few: they would decode as pixels, and hide that the image is cut short.
func (w *markerWalk) endOfData() int64 {
	const keptZeros = 4
	if w.next() {
		return w.start
	}
	end := w.content.Size()
	for end > w.start {
		size := min(end-w.start, bufferSize)
		data := bytes.TrimRight(bytesAt(w.content, end-size, int(size)), "\x00")
		end -= size - int64(len(data))
		if len(data) > 0 {
			break
		}
	}
	return min(end+keptZeros, w.content.Size())
}
