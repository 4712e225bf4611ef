package tflite

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/hone/hone/tflite/internal/flat"
)

// constant is data in the file that can be given new values.
type constant struct {
	name   string
	tensor *tensor
	// separatedAt is set for a copy of a de-duplicated tensor. It lists the inputs that are to name
	// a new tensor once the copy changes.
	separatedAt []inputSlot
	// uniform says that all elements are equal.
	uniform bool

	// Set by [File.decode], except for a copy.
	*storage
	values []float32
	err    error
}

// inputSlot is one input of one operator.
type inputSlot struct {
	op    *operator
	input int
}

// link works out what follows from each tensor's uses. It needs no operator to be supported or valid.
func (f *File) link() {
	for op := range f.operators() {
		op.linkTensors()
	}
	f.constants = map[string]*constant{}
	uniform := map[flat.Span]bool{}
	for t := range f.tensors() {
		t.scaled = (t.scaled || elementTypes[t.typeName].narrow()) && !allZero(t.quantization.scales) || t.filterAxis != notFilter && elementTypes[t.typeName].narrow()
		if t.data.Len() == 0 {
			continue
		}
		if _, known := uniform[t.data]; !known && f.spend(t.data.Len()) == nil {
			data, size := t.data.Of(f.data), min(max(elementTypes[t.typeName].bits/8, 1), t.data.Len())
			uniform[t.data] = bytes.Equal(data[size:], data[:len(data)-size])
		}
		t.constant = f.addConstant(cmp.Or(t.name, fmt.Sprintf("tensor_%d", t.index)), t)
		t.constant.uniform = uniform[t.data]
	}
	f.separate()
	f.groupRanges()
}

func (op *operator) linkTensors() {
	row := opTable[op.name]
	for _, t := range op.outputs {
		if t != nil {
			t.producer, t.scaled = op, t.scaled || op.name == "QUANTIZE" || row.layer != nil
		}
	}
	for i, t := range op.inputs {
		if t == nil {
			continue
		}
		// Wide integers may carry scales that mean nothing.
		t.readers, t.scaled = t.readers+1, t.scaled || op.name == "DEQUANTIZE" || slices.Contains(row.weights, i) && row.ranges != moves
		if layer := row.layer; layer != nil && i == layer.filter && t.data.Len() > 0 {
			t.filterAxis, t.hybrid = layer.channelAxis, op.input(layer.input) != nil && op.input(layer.input).typeName == "float32"
		}
	}
}

func (f *File) operators() iter.Seq[*operator] {
	return func(yield func(*operator) bool) {
		for _, g := range f.subgraphs {
			if slices.ContainsFunc(g.operators, func(op *operator) bool { return !yield(op) }) {
				return
			}
		}
	}
}

func (f *File) tensors() iter.Seq[*tensor] {
	return func(yield func(*tensor) bool) {
		for _, g := range f.subgraphs {
			if slices.ContainsFunc(g.tensors, func(t *tensor) bool { return !yield(t) }) {
				return
			}
		}
	}
}

func (f *File) addConstant(name string, t *tensor) *constant {
	for unique := 0; f.constants[name] != nil; unique = len(f.constants) {
		name = fmt.Sprintf("%.200s#%d", name, cmp.Or(unique, t.index))
	}
	f.constants[name] = &constant{name: name, tensor: t}
	return f.constants[name]
}

// stored returns the constant behind a tensor, which may be stored in a smaller type, or nil.
func (t *tensor) stored() *constant {
	if op := t.producer; t.constant == nil && op != nil && op.name == "DEQUANTIZE" && op.input(0) != nil {
		return op.input(0).constant
	}
	return t.constant
}

// separate gives layers their own copies of a uniform bias, scale or offset that they share. The converter
// merged those because they were equal, not because the model ties them. Layers that share the filter too
// are one layer applied twice, and share one copy.
func (f *File) separate() {
	type use struct {
		of    *constant
		owner any
	}
	var order []use
	slots, readers := map[use][]inputSlot{}, map[*constant]int{}
	for op := range f.operators() {
		row := opTable[op.name]
		for i, t := range op.inputs {
			if t == nil || t.stored() == nil || !t.stored().uniform || !t.real() || op.name == "DEQUANTIZE" {
				continue
			}
			u := use{t.stored(), op}
			switch readers[u.of]++; {
			case row.layer != nil && i == row.layer.bias && op.input(row.layer.filter) != nil:
				u.owner = op.input(row.layer.filter)
			case row.layer == nil && slices.Contains(row.weights, i) && row.ranges != moves:
				u.owner = inputSlot{op, i}
			case !row.affine || t.shape.Size() == 1:
				continue
			}
			if slots[u] == nil {
				order = append(order, u)
			}
			slots[u] = append(slots[u], inputSlot{op, i})
		}
	}
	for _, u := range order {
		if _, exported := f.roles[u.of.name]; exported || len(slots[u]) == readers[u.of] || u.of.tensor.sparsity != nil {
			continue
		}
		c := f.addConstant(fmt.Sprintf("%.200s@%d", u.of.name, slots[u][0].op.index), u.of.tensor)
		c.separatedAt, c.uniform = slots[u], true
		for _, slot := range c.separatedAt {
			if slot.op.separated == nil {
				slot.op.separated = map[int]*constant{}
			}
			slot.op.separated[slot.input] = c
		}
	}
}

func allZero[T comparable](values []T) bool {
	var zero T
	return !slices.ContainsFunc(values, func(x T) bool { return x != zero })
}
