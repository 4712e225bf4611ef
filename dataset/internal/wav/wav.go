// Package wav reads any part of a WAV file, at any rate.
package wav

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// The rates, in Hz, of a file and of what is read from it.
const (
	MinRate = 100
	MaxRate = 768_000
)

const (
	maxChannels = 64
	maxHours    = 12
	maxChunks   = 1024 // before the samples
)

var le = binary.LittleEndian

// Is reports whether a file starts like a WAV file.
func Is(start []byte) bool {
	return len(start) >= 12 && string(start[:4]) == "RIFF" && string(start[8:12]) == "WAVE"
}

// File is a recording whose header has been checked.
type File struct {
	rate, channels int
	frames         int64
	valueSize      int
	decode         func([]byte) float32
	data           *io.SectionReader
}

// Open reads a recording's header.
func Open(content *io.SectionReader) (*File, error) {
	var riff [12]byte
	if n, err := content.ReadAt(riff[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if !Is(riff[:n]) {
		return nil, errors.New("it is not a RIFF WAV file; convert it to one")
	}
	f := &File{}
	offset := int64(len(riff))
	for range maxChunks {
		var chunk [8]byte
		if _, err := content.ReadAt(chunk[:], offset); err != nil {
			return nil, err
		}
		size := int64(le.Uint32(chunk[4:]))
		offset += int64(len(chunk))
		switch string(chunk[:4]) {
		case "fmt ":
			var format [26]byte
			if _, err := content.ReadAt(format[:min(size, int64(len(format)))], offset); err != nil {
				return nil, err
			}
			if err := f.setFormat(format); err != nil {
				return nil, err
			}
		case "data":
			// A recorder that cannot go back to its header leaves a huge size there, or an empty file's.
			rest := content.Size() - offset
			if size >= 0x7fff0000 && size > rest || size == 0 && int64(le.Uint32(riff[4:]))+8 <= offset {
				size = rest
			}
			if size > rest {
				return nil, fmt.Errorf("the file is cut short: it holds %d of its %d bytes of sound", rest, size)
			}
			return f, f.setData(io.NewSectionReader(content, offset, size))
		}
		offset += size + size&1
	}
	return nil, fmt.Errorf("it has no sound in its first %d chunks", maxChunks)
}

func (f *File) setFormat(format [26]byte) error {
	const extensible = 0xfffe
	tag, channels, rate := le.Uint16(format[0:]), int(le.Uint16(format[2:])), le.Uint32(format[4:])
	frameSize, bits := int(le.Uint16(format[12:])), int(le.Uint16(format[14:]))
	if tag == extensible {
		tag = le.Uint16(format[24:])
	}
	if channels < 1 || channels > maxChannels {
		return fmt.Errorf("it has %d channels, not from 1 to %d", channels, maxChannels)
	}
	if rate < MinRate || rate > MaxRate {
		return fmt.Errorf("its rate is %d Hz, not from %d to %d", rate, MinRate, MaxRate)
	}
	f.rate, f.channels, f.valueSize = int(rate), channels, (bits+7)/8
	if f.decode = decoders[encoding{tag, f.valueSize}]; f.decode == nil {
		return fmt.Errorf("its encoding (format %#x, %d bits) is not supported; convert it to PCM", tag, bits)
	}
	if frameSize != channels*f.valueSize {
		return fmt.Errorf("its header is damaged: %d channels of %d bits do not take %d bytes", channels, bits, frameSize)
	}
	return nil
}

func (f *File) setData(data *io.SectionReader) error {
	if f.decode == nil {
		return errors.New("its header is damaged: no format comes before the sound")
	}
	f.data, f.frames = data, data.Size()/int64(f.channels*f.valueSize)
	if f.frames == 0 {
		return errors.New("it holds no sound")
	}
	if f.frames > maxHours*3600*int64(f.rate) {
		return fmt.Errorf("it is longer than the limit of %d hours; split it", maxHours)
	}
	return nil
}

// Frames returns the length of the recording at the given rate.
func (f *File) Frames(rate int) int64 {
	return (f.frames*int64(rate) + int64(f.rate) - 1) / int64(f.rate)
}

// Channels returns the number of channels.
func (f *File) Channels() int { return f.channels }

// Mix stands for the mean of all channels.
const Mix = -1

// read fills dst with one channel from frame first on. Outside the recording there is silence.
func (f *File) read(dst []float32, channel int, first int64, buffer []byte) error {
	clear(dst)
	low, high := channel, channel+1
	if channel == Mix {
		low, high = 0, f.channels
	}
	frameSize, share := f.channels*f.valueSize, 1/float32(high-low)
	for at, end := max(first, 0), min(first+int64(len(dst)), f.frames); at < end; {
		n := int(min(end-at, int64(len(buffer)/frameSize)))
		if _, err := f.data.ReadAt(buffer[:n*frameSize], at*int64(frameSize)); err != nil {
			return err
		}
		for i := range n {
			var sum float32
			for c := low; c < high; c++ {
				sum += f.decode(buffer[i*frameSize+c*f.valueSize:])
			}
			const loudest = 1 << 40 // far from overflow in any later sum
			if !(math.Abs(float64(sum)) < loudest) {
				return fmt.Errorf("it holds the value %v at %.3f s", sum, float64(at+int64(i))/float64(f.rate))
			}
			dst[int(at-first)+i] = sum * share
		}
		at += int64(n)
	}
	return nil
}
