package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/hone/hone/ir"
)

// id keeps the signatures of the ops short.
type id = ir.OperandID

// op is one call of an op. Eager execution and tracing both go through its emit.
type op struct {
	name string
	// ints and floats are the attributes. With the inputs' types and shapes, they decide all that emit does.
	ints   []int
	floats []float32
	types  typeRule
	// custom is set for a user's op, and then takes the place of the attributes.
	custom *ir.Custom
	emit   emitter
}

// emitter writes an op with those of package ir and returns its result, or fails the builder.
type emitter func(b *ir.Builder, in []id) id

// typeRule says what an op makes of integers.
type typeRule uint8

const (
	// floatsOnly marks an op that refuses integers, and anyType one whose result has its inputs' type.
	floatsOnly typeRule = iota
	anyType
	// accumulates marks an op of any type that sums, so that its result's range says nothing of its steps'.
	accumulates
	// converts marks the op whose first attribute is its result's type.
	converts
)

// need fails the builder unless a condition holds, and reports whether the builder is still free of errors.
func need(b *ir.Builder, holds bool, format string, args ...any) bool {
	if !holds {
		b.Fail(fmt.Errorf(format, args...))
	}
	return b.Err() == nil
}

// succeeded fails the builder with err unless that is nil, and reports whether the builder is still free of errors.
// Unlike a wrapped error, the text of err reaches the user whole.
func succeeded(b *ir.Builder, err error) bool { return need(b, err == nil, "%v", err) }

// axisOf resolves one of x's axes. It returns 0 for one that x lacks, and fails the builder.
func axisOf(b *ir.Builder, x id, axis int) int {
	axis, err := b.Shape(x).Axis(axis)
	if err != nil {
		b.Fail(err)
	}
	return axis
}

// takeError clears the builder's error and returns it, without the ir op and the shapes that the user never saw.
func takeError(b *ir.Builder) error {
	err := b.Recover()
	return cmp.Or(errors.Unwrap(err), err)
}

// scalar makes an op's numeric argument an input, so that one plan serves all its values. It allocates once.
func scalar(value float32) *Tensor {
	s := &struct {
		Tensor
		Data
		value float32
	}{value: value}
	s.first = unsafe.Pointer(&s.value)
	s.count = 1
	s.Tensor = Tensor{shape: ir.Shape{}, dtype: number, data: &s.Data}
	return &s.Tensor
}

// resultType checks the inputs' types, and returns that of the result.
func (o *op) resultType(in []*Tensor) (DType, error) {
	dtype := number
	for _, t := range in {
		switch {
		case dtype == number:
			dtype = t.dtype
		case t.dtype != number && t.dtype != dtype:
			return 0, fmt.Errorf("the types %v and %v differ: use Convert", dtype, t.dtype)
		}
	}
	switch {
	case len(in) == 0:
		return 0, errMissing
	case o.types == converts:
		return DType(o.ints[0]), checkType(DType(o.ints[0]))
	case o.types == floatsOnly && dtype != Float32:
		return 0, fmt.Errorf("it takes float32, not %v: use Convert", dtype)
	}
	return dtype, nil
}

// Record is one op as a [Sink] sees it.
type Record struct {
	Op, Layer string
	// Ints and Floats are the attributes, in the order of the method's arguments. A scalar operand is among In.
	Ints   []int
	Floats []float32
	In     []*Tensor
	Out    *Tensor
}

// Sink is given each op that succeeds, eager or traced.
type Sink func(Record)

// WithSink returns a context like c that also sends its ops to sink.
func (c *Context) WithSink(sink Sink) *Context {
	derived := *c
	if sink != nil {
		derived.sinks = append(slices.Clip(c.sinks), sink)
	}
	return &derived
}

// apply runs an op, or adds it to the trace if it depends on an input or a parameter.
func (c *Context) apply(o op, in ...*Tensor) *Tensor {
	for _, t := range in {
		if t.isMissing() {
			return failed(fmt.Errorf("%s: %w", o.name, errMissing))
		}
		if t.err != nil {
			return failed(t.err)
		}
	}
	var out *Tensor
	switch {
	case c.trace != nil && slices.ContainsFunc(in, (*Tensor).isVariable):
		out = c.trace.record(c.layer, &o, in)
	case c.Monitor.Observed():
		out = c.runObserved(&o, in)
	default:
		out, _ = c.run(&o, in)
	}
	if out.err != nil {
		return out
	}
	for _, sink := range c.sinks {
		sink(Record{
			Op:     o.name,
			Layer:  c.layer,
			Ints:   slices.Clone(o.ints),
			Floats: slices.Clone(o.floats),
			In:     slices.Clone(in),
			Out:    out,
		})
	}
	return out
}

// failure returns a tensor that holds err, after the layer, the op's name and the shapes of its inputs.
func (o *op) failure(layer string, in []*Tensor, err error) *Tensor {
	var shapes []string
	for _, t := range in {
		shapes = append(shapes, t.shape.String())
	}
	err = fmt.Errorf("%s of %s: %w", o.name, cmp.Or(strings.Join(shapes, ", "), "nothing"), err)
	if layer != "" {
		err = fmt.Errorf("layer %q: %w", layer, err)
	}
	return failed(err)
}
