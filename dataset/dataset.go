// Package dataset supplies samples for training: from folders of images or audio, from CSV, numpy
// and raw files, from slices in memory, or from any type that implements [Dataset]. It also writes
// .npz files.
package dataset

import (
	"io"
)

// Field describes one named part of every sample, such as an input or a target.
type Field struct {
	Name    string
	Shape   []int // of one sample; empty for a single number
	Integer bool  // stored as integers or booleans, so it may hold class indices

	// Type is numpy's name for the type that the values are stored in, such as "uint8" or "float32".
	Type string

	// Classes, if set, are names, and the field holds indices into them. They are byte-sorted, unless annotations
	// have an order of their own.
	Classes []string

	// Annotation, if not zero, says that the field holds boxes or masks.
	Annotation Annotation

	// Levels has what stands for each of Classes in the files of masks, in ascending order.
	Levels []Level

	// Columns, if set, names each value of a sample, as a table's header does. A model that was trained on named
	// columns takes them by name, in any order.
	Columns []string

	// Rows, if not zero, says that [Table.Windows] has made each sample of that many rows, as a model takes them.
	// Columns then names the values of one row, and for the targets their column.
	Rows int

	// MultiLabel says that a name among Classes may list several labels, as "cat;dog" does.
	MultiLabel bool

	// Decoded says that [Media.Decode] has made the values from images or audio, so they need no more scaling.
	Decoded bool

	// Err, if not nil, says why the field cannot be used: it holds strings, say, or another number
	// of samples. Such a field has only a Name. It does no harm until it is read, and then Read
	// returns Err.
	Err error
}

// Dataset is a fixed number of samples, each with the same fields.
type Dataset interface {
	// Len returns the number of samples.
	Len() int

	// Fields describes the parts of a sample. The caller must not change the result.
	Fields() []Field

	// Read fills dst, whose length is the product of the field's Shape, with one field of one
	// sample in row-major order. It is called from many goroutines at once, in any order of
	// samples. The data sets of this package allocate nothing here, and report NaN and infinity.
	Read(field, sample int, dst []float32) error
}

// Fixed is a Dataset that can promise to give the same values each time that a sample is read. Only then does
// training cache samples, or what frozen layers make of them, so a Dataset that augments in Read needs nothing.
// The data sets of this package are fixed.
type Fixed interface {
	Dataset
	Fixed() bool
}

// Source is a Dataset that holds files open until it is closed.
type Source interface {
	Dataset
	io.Closer
}

// Named is a Dataset that can say where a sample came from.
type Named interface {
	// Name returns a file's path within its folder, with the time of a window, or a table's line.
	Name(sample int) string
}

// Grouped is a Dataset with samples so alike that a validation split must keep them together.
type Grouped interface {
	// Group returns the same number for the windows of one recording.
	Group(sample int) int
}

// Overlapping is a [Grouped] Dataset whose samples may share values with their neighbours, even in other groups.
// Training leaves out those that share any with a validation sample.
type Overlapping interface {
	// Overlap reports whether two samples share values. If they do, so do all between them.
	Overlap(a, b int) bool
}

// Noted is a Dataset with something to tell its user, such as which files or lines it skipped.
type Noted interface {
	Notes() []string
}

// Augmenter is a Dataset that can transform its samples at random, for data augmentation.
type Augmenter interface {
	// ReadAugmented is like Read, for the transformed sample. Training reads all fields of a sample, its targets too,
	// with the same Augmentation, so a transform that moves an image must move its mask or its boxes with it.
	ReadAugmented(field, sample int, augmentation Augmentation, dst []float32) error
}

// Aliaser is a Dataset of images that it can also shrink without antialiasing, as OpenCV and MediaPipe do.
// Training without augmentation reads every other sample so, for a model that works with either filter.
type Aliaser interface {
	// ReadAliased is like Read.
	ReadAliased(field, sample int, dst []float32) error
}

// Augmentation picks one transform of a sample. Equal values give equal results.
type Augmentation struct {
	// Seed picks the random parts, such as an image's crop, brightness and contrast.
	Seed uint64
	// Mirror flips the sample from left to right. Training leaves it off where a flip changes the class.
	Mirror bool
}
