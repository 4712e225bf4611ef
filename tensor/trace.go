package tensor

import (
	"errors"
	"fmt"
	"path"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/rewrite"
)

// Trace is a session that collects ops into a graph. Ops that depend on its inputs or on parameters are only checked
// and noted, and the rest run at once and become constants. So shapes and Go's control flow are fixed as they
// were traced. One goroutine at a time may use it.
type Trace struct {
	context *Context
	builder *ir.Builder
	// captured has the operand of each tensor with values, and parameters the first tensor of each name.
	captured   map[*Tensor]id
	parameters map[string]*Tensor
	// ops counts those recorded so far.
	ops int
	// err is the first misuse of the trace that no tensor could hold.
	err error
}

// NewTrace starts a trace. Its graph serves for both phases: Dropout acts in the steps of training alone.
func (c *Context) NewTrace() *Trace {
	derived := *c
	t := &Trace{
		context:    &derived,
		builder:    ir.NewBuilder(&ir.Graph{}),
		captured:   map[*Tensor]id{},
		parameters: map[string]*Tensor{},
	}
	derived.trace = t
	derived.phase = bothPhases
	return t
}

// Context returns the context whose ops go to the trace.
func (t *Trace) Context() *Context { return t.context }

// Input declares an input of floats. Its shape is that of one sample.
func (t *Trace) Input(name string, shape ...int) *Tensor {
	if err := ir.Shape(shape).Check(); err != nil {
		return failed(fmt.Errorf("input %q: %w", name, err))
	}
	return t.tensor(t.builder.Input(name, shape), Float32)
}

// tensor returns the tensor that stands for an operand of the trace.
func (t *Trace) tensor(operand id, dtype DType) *Tensor {
	return &Tensor{
		id:      t.context.core.lastID.Add(1),
		shape:   t.builder.Shape(operand),
		dtype:   dtype,
		trace:   t,
		operand: operand,
	}
}

// dependsOnInput reports whether x is computed from one of the trace's inputs.
func (t *Trace) dependsOnInput(x *Tensor) bool {
	return x.trace == t && t.builder.Scope(x.operand) == ir.PerSample
}

// fail records err unless there is an earlier one.
func (t *Trace) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// operands returns the operand of each tensor.
func (t *Trace) operands(tensors []*Tensor) ([]id, error) {
	operands := make([]id, len(tensors))
	for i, x := range tensors {
		operand, err := t.operand(x)
		if err != nil {
			return nil, err
		}
		operands[i] = operand
	}
	return operands, nil
}

// operand returns a tensor's operand. One that has values is copied into the graph at its first use.
func (t *Trace) operand(x *Tensor) (id, error) {
	if err := x.Err(); err != nil {
		return ir.None, err
	}
	if x.trace == t {
		return x.operand, nil
	}
	if x.trace != nil {
		return ir.None, errTraced
	}
	if first := t.parameters[x.parameter]; first != nil {
		if first.data != x.data || !first.shape.Equal(x.shape) {
			return ir.None, fmt.Errorf("two parameters are named %q", x.parameter)
		}
		x = first
	}
	if operand, ok := t.captured[x]; ok {
		return operand, nil
	}
	values, err := x.data.floats()
	if err != nil {
		return ir.None, err
	}
	t.context.raiseCopied("Trace", Float32.Bytes(len(values)))
	trains := x.parameter != ""
	t.captured[x] = t.builder.Operand(ir.Operand{Name: x.parameter, Shape: x.shape, Data: values, Weight: trains})
	if trains {
		t.parameters[x.parameter] = x
	}
	return t.captured[x], nil
}

// record adds an op to the graph, and returns the tensor that stands for its result.
func (t *Trace) record(layer string, o *op, in []*Tensor) *Tensor {
	dtype, err := o.resultType(in)
	if err != nil {
		return o.failure(layer, in, err)
	}
	operands, err := t.operands(in)
	if err != nil {
		return o.failure(layer, in, err)
	}
	t.builder.Source = ir.Source{Index: t.ops, Name: path.Join(layer, o.name)}
	t.ops++
	out := o.emit(t.builder, operands)
	if t.builder.Err() != nil {
		return o.failure(layer, in, takeError(t.builder))
	}
	return t.tensor(out, dtype)
}

// Graph returns the graph of the outputs. Its weights are the parameters, each with its axes in the order that
// its op reads: a convolution's filter is [out, height, width, in], and a dense layer's [out, in].
func (t *Trace) Graph(outputs ...*Tensor) (*ir.Graph, error) {
	operands, err := t.operands(outputs)
	if err != nil {
		return nil, err
	}
	if len(outputs) == 0 {
		return nil, errors.New("a graph needs an output")
	}
	if t.err != nil {
		return nil, t.err
	}
	g := t.builder.Clone()
	g.Outputs = operands
	if err := rewrite.SinkTransposes(g); err != nil {
		return nil, err
	}
	return g, nil
}

// Trace returns the graph of a function of one input, whose shape is that of one sample.
func (c *Context) Trace(f Func, shape ...int) (*ir.Graph, error) {
	if f == nil {
		return nil, errors.New("there is no function to trace")
	}
	t := c.NewTrace()
	return t.Graph(f(t.Context(), t.Input("input", shape...)))
}
