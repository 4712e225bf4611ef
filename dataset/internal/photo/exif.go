package photo

import (
	"encoding/binary"
	"io"
	"iter"
	"slices"
)

// One EXIF tag is all that is needed. A library for all of them adds half a megabyte to every program.

// exifPrefix starts a JPEG's segment of EXIF data. Some writers put it in the other formats too.
const exifPrefix = "Exif\x00\x00"

// bytesAt returns zeros for what lies past the end.
func bytesAt(r io.ReaderAt, offset int64, count int) []byte {
	data := make([]byte, count)
	_, _ = r.ReadAt(data, offset)
	return data
}

// jpegSegments gives the marker and the offset of the content of each segment before the first scan.
func jpegSegments(r *io.SectionReader) iter.Seq2[byte, int64] {
	return func(yield func(byte, int64) bool) {
		for offset := int64(2); ; {
			switch head := bytesAt(r, offset, 4); { // 0xff, a marker and a length
			case head[0] != 0xff || head[1] == scanMarker:
				return
			case head[1] == 0xff: // padding
				offset++
			case yield(head[1], offset+4):
				offset += 2 + int64(binary.BigEndian.Uint16(head[2:]))
			default:
				return
			}
		}
	}
}

// jpegExif, pngExif and webpExif return the offset of a file's EXIF data, or zero.
func jpegExif(r *io.SectionReader) int64 {
	const app1 = 0xe1
	for marker, offset := range jpegSegments(r) {
		if marker == app1 && string(bytesAt(r, offset, len(exifPrefix))) == exifPrefix {
			return offset
		}
	}
	return 0
}

func pngExif(r *io.SectionReader) int64 {
	for offset := int64(8); offset < r.Size(); {
		head := bytesAt(r, offset, 8) // a length and a type; a checksum follows the content
		if string(head[4:]) == "eXIf" {
			return offset + 8
		}
		offset += 12 + int64(binary.BigEndian.Uint32(head))
	}
	return 0
}

func webpExif(r *io.SectionReader) int64 {
	for offset := int64(12); offset < r.Size(); {
		head := bytesAt(r, offset, 8) // a type and a length, which is padded to an even one
		if string(head[:4]) == "EXIF" {
			return offset + 8
		}
		offset += 8 + (int64(binary.LittleEndian.Uint32(head[4:]))+1)&^1
	}
	return 0
}

// orientation returns the one in the EXIF data's first directory. Like a viewer, it takes damaged metadata for none.
func (f *File) orientation() orientation {
	const orientationTag, shortType, entryBytes = 0x112, 3, 12
	if f.exif == nil {
		return upright
	}
	start := f.exif(f.content)
	if string(bytesAt(f.content, start, len(exifPrefix))) == exifPrefix {
		start += int64(len(exifPrefix))
	}
	header := bytesAt(f.content, start, 8)
	order, found := map[string]binary.ByteOrder{"II*\x00": binary.LittleEndian, "MM\x00*": binary.BigEndian}[string(header[:4])]
	if !found {
		return upright
	}
	directory := start + int64(order.Uint32(header[4:]))
	count := int(order.Uint16(bytesAt(f.content, directory, 2)))
	for entry := range slices.Chunk(bytesAt(f.content, directory+2, count*entryBytes), entryBytes) {
		if value := int(order.Uint16(entry[8:])); order.Uint16(entry) == orientationTag && order.Uint16(entry[2:]) == shortType && value < len(orientations) {
			return orientations[value]
		}
	}
	return upright
}
