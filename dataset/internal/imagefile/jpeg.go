package imagefile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"image/color"
	"image/jpeg"
	"io"
	"iter"
	"strings"
)

// maxScanned bounds a progressive JPEG's pixels times its scans. A scan can take a few bytes, and visits every pixel.
const maxScanned = 1 << 33

// The markers, each of which follows 0xff.
const (
	baselineFrame    = 0xc0
	extendedFrame    = 0xc1
	progressiveFrame = 0xc2
	losslessFrame    = 0xc3
	tablesMarker     = 0xc4
	arithmeticFrame  = 0xc9 // sequential; the next is progressive
	endMarker        = 0xd9
	scanMarker       = 0xda
	restartsMarker   = 0xdd
)

// jpegSegments gives the marker and the offset of the content of each segment before the first scan.
func jpegSegments(r *io.SectionReader) iter.Seq2[byte, int64] {
	return func(yield func(byte, int64) bool) {
		offset := int64(2)
		for {
			segment := bytesAt(r, offset, 4) // 0xff, a marker and a length
			marker := segment[1]
			if segment[0] != 0xff || marker == scanMarker {
				return
			}
			if marker == 0xff { // padding
				offset++
				continue
			}
			if !yield(marker, offset+4) {
				return
			}
			offset += 2 + int64(binary.BigEndian.Uint16(segment[2:]))
		}
	}
}

// progressive reports whether a JPEG's segments lead to anything but a sequential frame.
func (f *File) progressive() bool {
	for marker := range jpegSegments(f.content) {
		if marker == baselineFrame || marker == extendedFrame {
			return false
		}
	}
	return true
}

// rareForm names the feature of a valid JPEG that has made image/jpeg fail, or returns "".
func (f *File) rareForm(err error) string {
	feature, unsupported := errors.AsType[jpeg.UnsupportedError](err)
	_, malformed := errors.AsType[jpeg.FormatError](err)
	if !unsupported && !malformed {
		return ""
	}
	has := map[byte]bool{}
	for w := newMarkerWalk(f.content); w.next() && w.marker != endMarker; {
		has[w.marker] = true
	}
	switch {
	case has[arithmeticFrame] || has[arithmeticFrame+1]:
		return "arithmetic coding"
	case has[losslessFrame]:
		return "lossless coding"
	case strings.Contains(string(feature), "subsampling"):
		return "unusual chroma subsampling"
	case feature == "precision":
		return "more than 8 bits a value"
	case has[progressiveFrame] && has[restartsMarker]: // image/jpeg miscounts their intervals
		return "both progressive scans and restart markers"
	}
	return ""
}

// countScans returns an upper bound on a JPEG's scans: metadata may hold their marker by chance. It stops at a
// failure to read, which decoding will report.
func (f *File) countScans() int64 {
	r := bufio.NewReader(fromStart(f.content))
	var count int64
	for {
		_, err := r.ReadSlice(0xff)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil {
			return count
		}
		if next, err := r.Peek(1); err == nil && next[0] == scanMarker {
			count++
		}
	}
}

// jpegBytes is the memory of a JPEG's planes while it is decoded.
func (f *File) jpegBytes() int64 {
	var decoded, values int64
	switch f.header.ColorModel {
	case color.GrayModel:
		decoded, values = f.pixels(), f.pixels()
	case color.YCbCrModel:
		values = f.pixels() + 2*f.pixels()/f.chromaCell()
		decoded = values
	default:
		decoded, values = 12*f.pixels(), 4*f.pixels()
	}
	if f.progressive() {
		return decoded + 4*values // every coefficient is kept, as an int32
	}
	return decoded
}

// chromaCell is the number of a colour JPEG's pixels that share one Cb and Cr, or 1 if that is in doubt.
func (f *File) chromaCell() int64 {
	for marker, offset := range jpegSegments(f.content) {
		if marker < baselineFrame || marker > progressiveFrame {
			continue
		}
		// After 6 bytes, each component has an ID, its sampling factors across and down, and a table's number.
		components := bytesAt(f.content, offset+6, 9)
		blocks := func(component int) int64 {
			factors := components[3*component+1]
			return int64(factors>>4) * int64(factors&0xf)
		}
		return max(blocks(0)/max(blocks(1), blocks(2), 1), 1)
	}
	return 1
}
