// Package wav reads any part of a WAV file, at any sample rate.
package wav

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
)

// The bounds on the sample rate, in Hz, of a file and of what is read from it.
const (
	MinSampleRate = 100
	MaxSampleRate = 768_000
)

const (
	maxChannels = 64
	maxHours    = 12
	maxChunks   = 1024 // before the audio
)

var le = binary.LittleEndian

// File is a recording whose header has been checked.
type File struct {
	sampleRate, channels int
	frames               int64
	valueSize            int
	decode               func([]byte) float32
	data                 *io.SectionReader
}

// Frames returns the length of the recording at a sample rate, in frames: one frame is a value for each channel.
func (f *File) Frames(sampleRate int) int64 {
	return (f.frames*int64(sampleRate) + int64(f.sampleRate) - 1) / int64(f.sampleRate)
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
	gain := 1 / float32(high-low)
	frameSize := f.channels * f.valueSize
	end := min(first+int64(len(dst)), f.frames)
	for at := max(first, 0); at < end; {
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
				return fmt.Errorf("it holds the value %v at %.3f s", sum, float64(at+int64(i))/float64(f.sampleRate))
			}
			dst[int(at-first)+i] = sum * gain
		}
		at += int64(n)
	}
	return nil
}
