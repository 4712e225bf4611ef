package wav

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// conversion is a command that makes a plain WAV file of any other recording.
const conversion = "ffmpeg -i IN OUT.wav"

// Is reports whether a file starts like a WAV file. RF64 and BW64 are its forms with sizes of 64 bits.
func Is(start []byte) bool {
	if len(start) < 12 {
		return false
	}
	return slices.Contains([]string{"RIFF", "RF64", "BW64"}, string(start[:4])) && string(start[8:12]) == "WAVE"
}

// otherFormats has the starts of the recordings that apps also save under the name .wav.
var otherFormats = []struct {
	offset      int
	magic, name string
}{
	{0, "ID3", "MP3"}, {0, "\xff\xfb", "MP3"}, {0, "\xff\xf3", "MP3"}, {0, "fLaC", "FLAC"}, {0, "OggS", "Ogg"},
	{0, "\x1a\x45\xdf\xa3", "WebM"}, {4, "ftyp", "MP4"}, {0, "FORM", "AIFF"}, {0, "caff", "CAF"}, {0, "#!AMR", "AMR"},
	{0, "RIFX", "big-endian RIFX"}, {0, "riff", "Wave64"}, {0, "NIST_1A", "NIST SPHERE"},
}

// notWAV is the error for a file that starts otherwise.
func notWAV(start [12]byte) error {
	content := ""
	for _, other := range otherFormats {
		if strings.HasPrefix(string(start[other.offset:]), other.magic) {
			content = ", but " + other.name
		}
	}
	return fmt.Errorf("it is not a RIFF WAV file%s; convert it to one, as with: %s", content, conversion)
}

// unknownSize stands for any size of 64 bits that no file could have.
const unknownSize = 1 << 62

// header is what the chunks before the audio say.
type header struct {
	content *io.SectionReader
	// end is where the file says that it ends.
	end int64
	// longSize is the size of the audio in an RF64 file. It is negative in any other.
	longSize int64

	sampleRate, channels int
	encoding             encoding
	// padded says that each value has 24 bits, and a spare byte.
	padded bool
}

// Open reads a recording's header.
func Open(content *io.SectionReader) (*File, error) {
	var riff [12]byte
	n, err := content.ReadAt(riff[:], 0)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case n == 0:
		return nil, errors.New("the file is empty")
	case !Is(riff[:n]):
		return nil, notWAV(riff)
	}
	h := header{content: content, end: int64(le.Uint32(riff[4:])) + 8, longSize: -1}
	offset := int64(len(riff))
	for range maxChunks {
		var chunk [8]byte // a type and a size
		if _, err := content.ReadAt(chunk[:], offset); err != nil {
			return nil, err
		}
		size := int64(le.Uint32(chunk[4:]))
		offset += int64(len(chunk))
		var err error
		switch string(chunk[:4]) {
		case "ds64":
			err = h.readLongSizes(offset)
		case "fmt ":
			err = h.readFormat(offset, size)
		case "data":
			return h.open(offset, size)
		}
		if err != nil {
			return nil, err
		}
		offset += size + size&1 // chunks are padded to an even size
	}
	return nil, fmt.Errorf("it has no audio in its first %d chunks", maxChunks)
}

// readLongSizes reads the chunk that has an RF64 file's sizes: the whole file's, and then the audio's.
func (h *header) readLongSizes(offset int64) error {
	var sizes [16]byte
	if _, err := h.content.ReadAt(sizes[:], offset); err != nil {
		return err
	}
	h.end = int64(min(le.Uint64(sizes[0:]), unknownSize)) + 8
	h.longSize = int64(min(le.Uint64(sizes[8:]), unknownSize))
	return nil
}

// readFormat reads and checks the format chunk, whose content has the given offset and size.
func (h *header) readFormat(offset, size int64) error {
	var format [26]byte
	if _, err := h.content.ReadAt(format[:min(size, int64(len(format)))], offset); err != nil {
		return err
	}
	tag := le.Uint16(format[0:])
	channels := int(le.Uint16(format[2:]))
	sampleRate := le.Uint32(format[4:])
	frameSize := int(le.Uint16(format[12:]))
	bits := int(le.Uint16(format[14:]))
	if tag == extensible {
		tag = le.Uint16(format[24:])
	}
	h.encoding = encoding{tag, (bits + 7) / 8}
	h.padded = h.encoding == encoding{pcm, 3} && frameSize == 4*channels
	if h.padded {
		h.encoding.valueSize = 4
	}
	switch {
	case channels < 1 || channels > maxChannels:
		return fmt.Errorf("it has %d channels, not from 1 to %d", channels, maxChannels)
	case sampleRate < MinSampleRate || sampleRate > MaxSampleRate:
		return fmt.Errorf("its sample rate is %d Hz, not from %d to %d", sampleRate, MinSampleRate, MaxSampleRate)
	case decoders[h.encoding] == nil:
		return unsupported(tag, bits)
	case frameSize != channels*h.encoding.valueSize:
		return fmt.Errorf("its header is damaged: %d channels of %d bits do not take %d bytes",
			channels, bits, frameSize)
	}
	h.sampleRate, h.channels = int(sampleRate), channels
	return nil
}

func (h *header) frameSize() int64 { return int64(h.channels * h.encoding.valueSize) }

// open returns the recording whose data chunk has the given offset and stated size.
func (h *header) open(offset, stated int64) (*File, error) {
	if h.channels == 0 {
		return nil, errors.New("its header is damaged: no format comes before the audio")
	}
	size, err := h.audioSize(offset, stated)
	if err != nil {
		return nil, err
	}
	f := &File{
		sampleRate: h.sampleRate,
		channels:   h.channels,
		frames:     size / h.frameSize(),
		valueSize:  h.encoding.valueSize,
		decode:     decoders[h.encoding],
		data:       io.NewSectionReader(h.content, offset, size),
	}
	switch {
	case f.frames == 0:
		return nil, errors.New("it holds no audio")
	case f.frames > maxHours*3600*int64(f.sampleRate):
		return nil, fmt.Errorf("it is longer than the limit of %d hours; split it", maxHours)
	case h.padded:
		f.decode, err = paddedDecoder(f.data)
	}
	return f, err
}

// audioSize returns the true size of the data chunk. It tells a header that is wrong from a file that is cut short.
func (h *header) audioSize(offset, stated int64) (int64, error) {
	const plainHeader = 44
	// A recorder that cannot go back to its header leaves a huge size there, or an empty file's.
	leftHuge := stated >= 0x7fff0000
	if stated == math.MaxUint32 && h.longSize >= 0 {
		stated = h.longSize
		leftHuge = stated == unknownSize
	}
	leftEmpty := stated == 0 && h.end <= offset
	rest := h.content.Size() - offset
	if stated <= rest && !leftEmpty {
		return stated, nil
	}
	// Others count the header, or a part of it, as audio. Or they get only the size of the whole file right.
	excess := stated - rest
	excessIsHeader := excess <= plainHeader || excess == offset || excess == offset-8
	countsHeader := excessIsHeader && rest%h.frameSize() == 0
	endsAsStated := h.end == h.content.Size()
	neverWritten := leftHuge || leftEmpty
	if neverWritten || endsAsStated || countsHeader {
		return rest, nil
	}
	return 0, fmt.Errorf("the file is cut short: it holds %d of its %d bytes of audio. To keep that part, convert it, "+
		"as with: %s", rest, stated, conversion)
}
