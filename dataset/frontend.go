package dataset

import (
	"io"
	"math/rand/v2"
)

// Frontend turns windows of sound into the features that a model takes, such as MFCCs. Decoding keeps the features,
// and not the sound.
type Frontend struct {
	// Shape is that of one sample's features. For a streaming model it is a sequence of inputs.
	Shape []int
	// Window is the sound that makes a sample, and Hop the distance between the windows of a long recording. Both
	// are in frames at [Format.SampleRate]. With a Hop of zero, windows do not overlap.
	Window, Hop int
	// WordAtEnd says that the model answers as a word ends, so that a word belongs at the end of its window.
	WordAtEnd bool

	// Vary, if not nil, changes one sample's features at random, for augmentation. It is called from many goroutines at
	// once.
	Vary func(features []float32, random *rand.Rand)
	// Open returns what computes the features. The decoded samples close it.
	Open func() (Extractor, error)
	// Memory bounds the bytes that it then takes, and MemoryPerThread what each goroutine in it adds.
	Memory, MemoryPerThread int64
}

// Extractor computes features.
type Extractor interface {
	// Extract fills one sample's features from a window of one channel, which runs from -1 to 1. It is called from
	// many goroutines at once.
	Extract(features, sound []float32) error
	io.Closer
}

// Timed is a Dataset of windows of recordings. It is also [Grouped].
type Timed interface {
	Grouped
	// Seconds returns the length of a sample's whole recording.
	Seconds(sample int) float64
}
