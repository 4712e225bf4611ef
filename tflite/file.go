// Package tflite reads .tflite models into an [ir.Graph] and writes trained weights back.
//
// Files are untrusted: a bad one gives an error, in time and memory that are linear in its size.
// [Parse] checks the file's structure, and [File.Graph] its meaning.
package tflite

import (
	"fmt"
	"sync"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
)

// File is a parsed model. It is safe for concurrent use.
type File struct {
	data  []byte
	usage flat.Usage

	// main is subgraph 0, the one that is trained.
	main     subgraph
	opCounts map[string]int // over all subgraphs

	// What Save needs to write a new root table.
	root               flat.Fields
	subgraphs, buffers flat.List
	absolute           []flat.Span // the fields that hold a position in the file

	once     sync.Once
	imported *imported
	err      error
}

// subgraph holds tensors and operators whose indices are all in range.
type subgraph struct {
	fields          flat.Fields
	tensors         []*tensor
	operators       []*operator
	inputs, outputs []*tensor
}

type tensor struct {
	index            int
	name, typeName   string
	shape, signature ir.Shape // unchecked
	data             flat.Span
	variable, sparse bool
	quantization     quantization

	table                          flat.Ref
	bufferField, quantizationField flat.Span
}

type operator struct {
	index int
	// name is a builtin operator's name, or a custom one's after schema.CustomPrefix.
	name            string
	inputs, outputs []*tensor // nil where an optional one is absent
	inputsAt        flat.Span
	options         []any // by slot of the operator's schema.Options
}

func (t *tensor) String() string {
	if t.name == "" {
		return fmt.Sprintf("tensor %d", t.index)
	}
	return fmt.Sprintf("tensor %d %.200q", t.index, t.name)
}

func (t *tensor) constant() bool { return t.data.Len() > 0 }

// input returns the i-th input, or nil where there is none.
func (op *operator) input(i int) *tensor {
	if i < len(op.inputs) {
		return op.inputs[i]
	}
	return nil
}

// inputField locates the index of the i-th input in the file.
func (op *operator) inputField(i int) flat.Span {
	start := op.inputsAt.Start + 4*i
	return flat.Span{Start: start, End: start + 4}
}
