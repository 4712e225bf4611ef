package model

import (
	"bytes"
	"fmt"

	"github.com/hone/hone/tflite/internal/flat"
)

// link works out what follows from each tensor's uses.
func (f *File) link() {
	for _, g := range f.Subgraphs {
		g.linkBlockScales()
	}
	for op := range f.Operators() {
		op.linkTensors()
	}
	for t := range f.Tensors() {
		// So far Quantized says that an operator takes the tensor for quantized. Without that, the scales of wide
		// integers mean nothing.
		narrow := t.isNarrowInteger()
		hasScales := !allZero(t.quantization.scales) || t.quantization.blocks != nil
		scalesApply := (t.Quantized || narrow) && hasScales
		t.Quantized = scalesApply || narrow && t.IsFilter()
	}
	f.findConstants()
	f.findInputRoundings()
	f.copySharedConstants()
	f.groupRanges()
}

// linkTensors records in an operator's tensors how it uses them.
func (op *Operator) linkTensors() {
	layer := op.Traits.Layer
	for _, t := range op.Outputs {
		if t == nil {
			continue
		}
		t.Producer = op
		if op.Name == "QUANTIZE" || layer != nil {
			t.Quantized = true
		}
	}
	for i, t := range op.Inputs {
		if t == nil {
			continue
		}
		t.Readers++
		if op.Name == "DEQUANTIZE" || op.Traits.computesWith(i) {
			t.Quantized = true
		}
		if layer != nil && i == layer.Filter && t.Data.Len() > 0 {
			input := op.Input(layer.Input)
			t.filterAxis = layer.ChannelAxis
			t.DynamicRange = input != nil && input.Type == "float32"
		}
	}
}

// findConstants gives each tensor with data its Constant.
func (f *File) findConstants() {
	f.Constants = map[string]*Constant{}
	uniform := map[flat.Span]bool{}
	for t := range f.Tensors() {
		if t.Data.Len() == 0 {
			continue
		}
		if _, scanned := uniform[t.Data]; !scanned {
			f.scanUniform(t, uniform)
		}
		t.Constant = f.addConstant(t.nameOrIndex(), t)
		t.Constant.Uniform = uniform[t.Data]
	}
}

// scanUniform records whether all of a tensor's elements are equal, if the file's budget allows a scan.
func (f *File) scanUniform(t *Tensor, uniform map[flat.Span]bool) {
	data := t.Data.Of(f.Data)
	if err := f.charge(len(data)); err != nil {
		return
	}
	element, _ := t.ElementType()
	size := min(int(element.Bytes(1)), len(data))
	uniform[t.Data] = bytes.Equal(data[size:], data[:len(data)-size])
}

// addConstant adds a constant. If its name is taken, it gets a number after it: first the tensor's index.
func (f *File) addConstant(name string, t *Tensor) *Constant {
	for number := t.Index; f.Constants[name] != nil; number = len(f.Constants) {
		name = fmt.Sprintf("%.200s#%d", name, number)
	}
	f.Constants[name] = &Constant{Name: name, Tensor: t}
	return f.Constants[name]
}

// copySharedConstants gives layers their own copies of a uniform bias, scale or offset that they share. The converter
// merged those because they were equal, not because the model ties them.
func (f *File) copySharedConstants() {
	type use struct {
		of    *Constant
		owner any
	}
	var order []use
	slots := map[use][]InputSlot{}
	readers := map[*Constant]int{}
	for op := range f.Operators() {
		for i := range op.Inputs {
			c := op.uniformInput(i)
			if c == nil {
				continue
			}
			readers[c]++
			u := use{c, op.ownerOfInput(i)}
			if u.owner == nil {
				continue
			}
			if slots[u] == nil {
				order = append(order, u)
			}
			slots[u] = append(slots[u], InputSlot{op, i})
		}
	}
	for _, u := range order {
		_, exported := f.ExportedWeights[u.of.Name]
		shared := len(slots[u]) < readers[u.of]
		if shared && !exported && !u.of.Tensor.IsSparse() {
			f.addCopy(u.of, slots[u])
		}
	}
}

// uniformInput returns the constant of equal real numbers behind an input, or nil. It may be stored in a smaller type.
func (op *Operator) uniformInput(i int) *Constant {
	t := op.Inputs[i]
	if t == nil || !t.IsReal() || op.Name == "DEQUANTIZE" {
		return nil
	}
	stored, _ := t.TraceBack(1, "DEQUANTIZE")
	if stored.Constant == nil || !stored.Constant.Uniform {
		return nil
	}
	return stored.Constant
}

// ownerOfInput returns a key that the uses of a uniform constant have in common if they are one weight. It is nil for
// an input that needs no copy.
func (op *Operator) ownerOfInput(i int) any {
	layer := op.Traits.Layer
	switch {
	case layer != nil && i == layer.Bias && op.Input(layer.Filter) != nil:
		return op.Input(layer.Filter) // layers that share the filter too are one layer applied twice
	case layer == nil && op.Traits.computesWith(i):
		return InputSlot{op, i}
	case op.Traits.Affine && op.Inputs[i].Shape.Size() != 1:
		return op
	}
	return nil
}

// addCopy gives some inputs a copy of a uniform constant.
func (f *File) addCopy(original *Constant, slots []InputSlot) {
	c := f.addConstant(fmt.Sprintf("%.200s@%d", original.Name, slots[0].Op.Index), original.Tensor)
	c.CopyFor = slots
	c.Uniform = true
	for _, slot := range slots {
		if slot.Op.OwnCopies == nil {
			slot.Op.OwnCopies = map[int]*Constant{}
		}
		slot.Op.OwnCopies[slot.Input] = c
	}
}
