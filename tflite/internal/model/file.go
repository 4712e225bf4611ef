// Package model is a parsed .tflite or .circle file: its tensors and operators, how their values are stored, and
// what follows from their uses. The importer and the writer both work from it, and change nothing in it.
package model

import (
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
)

// File is a parsed model. It is safe for concurrent use.
type File struct {
	// Data is the file's content.
	Data   []byte
	Format Format
	// Subgraphs has at least one element.
	Subgraphs  []*Subgraph
	Signatures []Signature
	// Training is nil unless the file is circle+.
	Training *Training
	// ExportedWeights says, of each constant that hone exported, whether it is a weight.
	ExportedWeights map[string]bool

	// Constants has each tensor with data, and each copy of one, by its unique name.
	Constants   map[string]*Constant
	RangeGroups []*RangeGroup

	// mutex guards what decoding the constants changes.
	mutex sync.Mutex
	// budget is the number of bytes of constants that may still be scanned or held.
	budget int64
}

// Handle is the underlying type of the public tflite.File. Packages below tflite can convert that type to a Handle
// and reach the File, while the public type shows neither a field nor a method for it.
type Handle struct{ file *File }

// NewHandle returns a handle of f.
func NewHandle(f *File) *Handle { return &Handle{f} }

// File returns the parsed model.
func (h *Handle) File() *File { return h.file }

// Subgraph holds tensors and operators whose indices are all in range.
type Subgraph struct {
	Tensors         []*Tensor
	Operators       []*Operator
	Inputs, Outputs []*Tensor
}

// Tensor is a tensor of a subgraph.
type Tensor struct {
	Subgraph, Index int
	Name            string
	// Type is in lower case, such as "float32".
	Type string
	// Shape and ShapeSignature are unchecked. The signature has -1 for each dynamic dimension.
	Shape, ShapeSignature ir.Shape
	// Data locates a constant's bytes in the file.
	Data     flat.Span
	Variable bool

	sparsity     *sparsity
	quantization quantizationTable

	// The rest follows from the tensor's uses.

	// Producer is the operator that writes the tensor, if any. Readers counts the operators' inputs that name it, and
	// the tensors whose scales it has.
	Producer *Operator
	Readers  int
	// Quantized says that the stored integers stand for real numbers.
	Quantized bool
	// DynamicRange marks the filter of a layer that takes floats. If it holds integers, the layer is
	// dynamic-range quantized.
	DynamicRange bool
	// filterAxis is the axis of output channels of a layer's filter, or notFilter.
	filterAxis int
	// inputs is how the operators that have the tensor as a filter round their inputs, or nil if there are none.
	inputs *ir.InputRounding
	// RangeGroup is nil for floats, filters and biases.
	RangeGroup *RangeGroup
	// Constant is nil for a tensor without data.
	Constant *Constant
}

const notFilter = -1

// String describes the tensor for an error message.
func (t *Tensor) String() string {
	if t.Name == "" {
		return fmt.Sprintf("tensor %d", t.Index)
	}
	return fmt.Sprintf("tensor %d %.200q", t.Index, t.Name)
}

// nameOrIndex is the tensor's name, or one made from its index if it has none.
func (t *Tensor) nameOrIndex() string {
	if t.Name == "" {
		return fmt.Sprintf("tensor_%d", t.Index)
	}
	return t.Name
}

// IsReal reports whether the tensor holds real numbers, as opposed to counts, indices or truth values.
func (t *Tensor) IsReal() bool { return t.Quantized || t.isFloat() }

// IsFilter reports whether the tensor is a layer's constant filter.
func (t *Tensor) IsFilter() bool { return t.filterAxis != notFilter }

// IsSparse reports whether the file stores only some of the tensor's elements.
func (t *Tensor) IsSparse() bool { return t.sparsity != nil }

// StatedScales returns the quantization scales as the file states them, unchecked.
func (t *Tensor) StatedScales() []float32 { return t.quantization.scales }

// TraceBack follows a computed tensor back along first inputs, through operators that have one of the given names.
// It returns the tensor where it stops and the operators that it passed, the last to run first. It passes at most
// limit of them, since a damaged file may have a cycle.
func (t *Tensor) TraceBack(limit int, through ...string) (source *Tensor, passed []*Operator) {
	for len(passed) < limit && t.Constant == nil {
		op := t.Producer
		if op == nil || op.Input(0) == nil || !slices.Contains(through, op.Name) {
			break
		}
		passed = append(passed, op)
		t = op.Input(0)
	}
	return t, passed
}

// Operator is an operator of a subgraph.
type Operator struct {
	Subgraph, Index int
	// Name is a builtin operator's name, or a custom one's after schema.CustomPrefix.
	Name   string
	Traits *OpTraits
	// Inputs and Outputs have nil where an optional one is absent.
	Inputs, Outputs []*Tensor
	CustomOptions   []byte
	// OwnCopies has, by input, the operator's own copies of constants that the converter de-duplicated.
	OwnCopies map[int]*Constant

	options []any // by slot of the operator's schema.Options
}

// Input returns the i-th input, or nil where there is none.
func (op *Operator) Input(i int) *Tensor {
	if i >= 0 && i < len(op.Inputs) {
		return op.Inputs[i]
	}
	return nil
}

// Operators yields the operators of all subgraphs.
func (f *File) Operators() iter.Seq[*Operator] {
	return func(yield func(*Operator) bool) {
		for _, g := range f.Subgraphs {
			for _, op := range g.Operators {
				if !yield(op) {
					return
				}
			}
		}
	}
}

// Tensors yields the tensors of all subgraphs.
func (f *File) Tensors() iter.Seq[*Tensor] {
	return func(yield func(*Tensor) bool) {
		for _, g := range f.Subgraphs {
			for _, t := range g.Tensors {
				if !yield(t) {
					return
				}
			}
		}
	}
}
