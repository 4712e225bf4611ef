// Package boxfile parses the files in which labelling tools keep boxes: Pascal VOC, YOLO and COCO.
package boxfile

import (
	"errors"
	"fmt"
	"io"
	"math"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits.
const (
	// MaxBoxes bounds the boxes of one photo.
	MaxBoxes = 4096
	// MaxClasses bounds the classes of a data set.
	MaxClasses = 10_000
	// maxFileBytes bounds the annotations of one photo, and a data.yaml.
	maxFileBytes = 16 << 20
)

// ErrOtherFormat is the error for a file that is not of the format at all, as opposed to a damaged one.
var ErrOtherFormat = errors.New("it is in another format")

// Photo is the annotations of one photo.
type Photo struct {
	// File is the photo's name or path, with slashes. Width and Height are the size that the boxes were drawn on.
	// Each is zero if it is not stated.
	File          string
	Width, Height float64
	// Relative says that the corners are fractions of the photo's sides, and not pixels.
	Relative bool
	Objects  []Object
	// Err says what is wrong with this photo's part of a file that has many.
	Err error
}

// Object is a box with its class.
type Object struct {
	Class          string
	X1, Y1, X2, Y2 float64
	Crowd          bool
}

// Add appends an object that has finite corners.
func (p *Photo) Add(o Object) error {
	if sum := o.X1 + o.Y1 + o.X2 + o.Y2; math.IsNaN(sum) || math.IsInf(sum, 0) {
		return fmt.Errorf("a box of %.60q has a corner that is not a finite number", o.Class)
	}
	if len(p.Objects) == MaxBoxes {
		return fmt.Errorf("it has over the limit of %d boxes for one photo", MaxBoxes)
	}
	p.Objects = append(p.Objects, o)
	return nil
}

// Bounding returns the box around a polygon, which is x, y, x, y and so on.
func Bounding(class string, points []float64) Object {
	o := Object{Class: class, X1: math.Inf(1), Y1: math.Inf(1), X2: math.Inf(-1), Y2: math.Inf(-1)}
	for i := 0; i+1 < len(points); i += 2 {
		o.X1, o.X2 = min(o.X1, points[i]), max(o.X2, points[i])
		o.Y1, o.Y2 = min(o.Y1, points[i+1]), max(o.Y2, points[i+1])
	}
	return o
}

// withoutBOM turns text that starts with a byte order mark into UTF-8. It leaves any other as it is.
func withoutBOM(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// readSmall returns the text of a file that is within maxFileBytes.
func readSmall(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(withoutBOM(r), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxFileBytes>>20)
	}
	return text, err
}
