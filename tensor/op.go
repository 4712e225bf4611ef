package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
)

type id = ir.OperandID

// op is one call of an op. Eager execution and tracing both go through its emit.
type op struct {
	name string
	// ints and floats are the attributes. With the inputs' types and shapes, they decide all that emit does.
	ints   []int
	floats []float32
	types  typeRule
	// custom is set for the user's op, and decides the rest.
	custom *ir.Custom
	// emit writes the op in ir's, or fails the builder.
	emit func(b *ir.Builder, in []id) id
}

// typeRule says what an op makes of integers.
type typeRule uint8

const (
	floatsOnly typeRule = iota
	anyType
	// accumulates marks an op of any type that sums, so that its result's range says nothing of its steps'.
	accumulates
	// converts marks the op whose first attribute is its result's type.
	converts
)

// need fails the builder unless a condition holds, and reports whether it is still sound.
func need(b *ir.Builder, holds bool, format string, args ...any) bool {
	if !holds {
		b.Fail(fmt.Errorf(format, args...))
	}
	return b.Err() == nil
}

// axisOf resolves one of x's axes. It returns 0 for one that x lacks, and fails the builder.
func axisOf(b *ir.Builder, x id, axis int) int {
	axis, err := b.Shape(x).Axis(axis)
	if err != nil {
		b.Fail(err)
	}
	return axis
}

// cause leaves out the ir op and its shapes, which are not the caller's.
func cause(b *ir.Builder) error {
	err := b.Recover()
	return cmp.Or(errors.Unwrap(err), err)
}

// scalar is an op's argument as an input, so that one plan serves all its values.
func scalar(value float32) *Tensor {
	s := &struct {
		Tensor
		Data
		value float32
	}{value: value}
	s.first, s.count = unsafe.Pointer(&s.value), 1
	s.Tensor = Tensor{shape: ir.Shape{}, dtype: number, data: &s.Data}
	return &s.Tensor
}

// resultType checks the inputs' types.
func (o *op) resultType(in []*Tensor) (DType, error) {
	dtype := number
	for _, t := range in {
		if t.dtype != number && t.dtype != dtype && dtype != number {
			return 0, fmt.Errorf("the types %v and %v differ: use Convert", dtype, t.dtype)
		}
		dtype = min(dtype, t.dtype)
	}
	switch {
	case len(in) == 0:
		return 0, errMissing
	case o.types == converts:
		return DType(o.ints[0]), DType(o.ints[0]).check()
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
	traced := false
	for _, t := range in {
		if err := t.Err(); errors.Is(err, errMissing) && t.orEmpty().err == nil {
			return failed(fmt.Errorf("%s: %w", o.name, err))
		} else if err != nil {
			return failed(err)
		}
		traced = traced || c.trace != nil && (t.trace != nil || t.parameter != "")
	}
	var out *Tensor
	switch {
	case traced:
		out = c.trace.record(c.layer, &o, in)
	case c.Observed():
		out = c.observe(&o, in)
	default:
		out, _ = c.run(&o, in)
	}
	if out.err != nil {
		return out
	}
	for _, sink := range c.sinks {
		sink(Record{o.name, c.layer, slices.Clone(o.ints), slices.Clone(o.floats), slices.Clone(in), out})
	}
	return out
}

func (c *Context) observe(o *op, in []*Tensor) *Tensor {
	event := c.event(exec.OpBegan, o.name, in...)
	c.Raise(event)
	start := time.Now()
	out, p := c.run(o, in)
	event.Kind, event.Elapsed = exec.OpEnded, time.Since(start)
	if out.err == nil && p.function != nil {
		event.Backend = p.function.Backend().Name()
		for _, bytes := range p.function.Transfers() {
			c.copied(ir.Copy{}.Name(), bytes)
		}
	}
	c.raise(event, out)
	return out
}

// failure names the op and the shapes.
func (o *op) failure(layer string, in []*Tensor, err error) *Tensor {
	var shapes []string
	for _, t := range in {
		shapes = append(shapes, t.shape.String())
	}
	if err = fmt.Errorf("%s of %s: %w", o.name, cmp.Or(strings.Join(shapes, ", "), "nothing"), err); layer != "" {
		err = fmt.Errorf("layer %q: %w", layer, err)
	}
	return failed(err)
}
