// Package tflite reads .tflite and .circle models into an [ir.Graph] and writes trained weights back.
//
// Files are untrusted: a bad one gives an error, in time and memory that are bounded by its size and the stated limits.
// [Parse] checks the file's structure, and [File.Import] its meaning.
package tflite

import (
	"fmt"
	"sync"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
)

// File is a parsed model. It is safe for concurrent use.
type File struct {
	data       []byte
	subgraphs  []*subgraph
	signatures []signature
	format     Format
	training   *Training
	// roles says, of the constants that were exported, whether each is a weight.
	roles map[string]bool

	// constants has each tensor with data, and each separated copy of one, by its unique name.
	constants map[string]*constant
	ranges    []*rangeGroup

	// mutex guards what decoding the constants changes.
	mutex  sync.Mutex
	budget int64
}

// subgraph holds tensors and operators whose indices are all in range.
type subgraph struct {
	tensors         []*tensor
	operators       []*operator
	inputs, outputs []*tensor
}

// signature is an entry point, with its own names for the tensors of its subgraph.
type signature struct {
	key      string
	subgraph *subgraph
	names    map[*tensor]string
}

type tensor struct {
	subgraph, index  int
	name, typeName   string
	shape, signature ir.Shape // unchecked
	data             flat.Span
	variable         bool
	sparsity         *sparsity
	quantization     quantization

	// The rest follows from the tensor's uses. See [File.link].
	producer *operator
	readers  int
	// scaled says that the stored integers stand for real numbers.
	scaled bool
	// filterAxis is a layer's filter's axis of output channels, or notFilter. hybrid says that the layer takes floats.
	filterAxis int
	hybrid     bool
	group      *rangeGroup
	constant   *constant
}

const notFilter = -1

type operator struct {
	subgraph, index int
	// name is a builtin operator's name, or a custom one's after schema.CustomPrefix.
	name            string
	inputs, outputs []*tensor // nil where an optional one is absent
	options         []any     // by slot of the operator's schema.Options
	custom          []byte
	// separated has, by input, the operator's own copies of constants that the converter de-duplicated.
	separated map[int]*constant
}

func (t *tensor) String() string {
	if t.name == "" {
		return fmt.Sprintf("tensor %d", t.index)
	}
	return fmt.Sprintf("tensor %d %.200q", t.index, t.name)
}

// real reports whether the tensor holds real numbers, as opposed to counts, indices or truth values.
func (t *tensor) real() bool { return t.scaled || elementTypes[t.typeName].float }

// input returns the i-th input, or nil where there is none.
func (op *operator) input(i int) *tensor {
	if i >= 0 && i < len(op.inputs) {
		return op.inputs[i]
	}
	return nil
}
