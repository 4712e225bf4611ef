package tensor

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// run computes an op, and also returns its plan, which is nil if the result is an error.
func (c *Context) run(o *op, in []*Tensor) (*Tensor, *plan) {
	p, data, err := c.core.run(o, in)
	switch {
	case err != nil:
		return o.failure(c.layer, in, err), nil
	case data == in[0].data: // it has taken no memory
		return c.newTensor(o.name, p.shape, data, 0), p
	}
	return c.newTensor(o.name, p.shape, data, data.bytes()), p
}

// run is [Context.run] up to the result's data.
func (k *core) run(o *op, in []*Tensor) (*plan, *Data, error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	defer runtime.KeepAlive(in)
	if k.closed {
		return nil, nil, ErrClosed
	}
	p, err := k.planFor(o, in)
	if err != nil {
		return nil, nil, err
	}
	if p.function == nil && p.dtype == in[0].dtype {
		in[0].data.holders.Add(1)
		return p, in[0].data, nil
	}
	out, err := k.store.take(p.dtype, p.shape.Size())
	if err != nil {
		return nil, nil, err
	}
	switch {
	case p.function == nil:
		src := in[0].data
		k.cache.eager.Split(out.count, func(from, to int) { convert(k.isa, out.part(from, to), src.part(from, to)) })
	case p.dtype == Float32:
		err = k.runFloats(p.function, out, in)
	default:
		err = runIntegers(p.function, o.types, out, in)
	}
	return p, out, err
}

// runFloats calls a function straight on the tensors' memory.
func (k *core) runFloats(function *exec.Function, out *Data, in []*Tensor) error {
	k.arguments = k.arguments[:0]
	for _, t := range in {
		k.arguments = append(k.arguments, elements[float32](t.data))
	}
	k.arguments = append(k.arguments, elements[float32](out))
	err := function.Call(k.arguments)
	clear(k.arguments) // so that the tensors can be collected
	return err
}

// convert fills dst with the elements of src, which has another type.
func convert(isa *simd.ISA, dst, src *Data) {
	switch {
	case src.dtype == Float32 && dst.dtype == Int32:
		to, from := simd.Operand{Data: elements[float32](dst)}, simd.Operand{Data: elements[float32](src)}
		isa.Map(simd.ToInt32, nil, 1, dst.count, to, from)
	case dst.dtype == Float32:
		conversions[src.dtype].load(elements[float32](dst), src)
	case src.dtype == Float32:
		conversions[dst.dtype].store(dst, elements[float32](src))
	default:
		values, _ := src.floats() // what float32 rounds is saturated in a narrower type anyway
		conversions[dst.dtype].store(dst, values)
	}
}

// runIntegers calls a function on float32 copies of integer tensors, and checks that the result is exact.
func runIntegers(function *exec.Function, rule typeRule, out *Data, in []*Tensor) error {
	arguments := make([][]float32, len(in), len(in)+1)
	for i, t := range in {
		values, err := t.data.floats()
		if err != nil {
			return err
		}
		arguments[i] = values
	}
	result := make([]float32, out.count)
	arguments = append(arguments, result)
	if err := function.Call(arguments); err != nil {
		return err
	}
	conversions[out.dtype].store(out, result)
	rangeErr := checkExact(out.dtype, result)
	if rule == accumulates {
		if err := checkPartialSums(function, arguments); err != nil {
			return err
		}
	}
	return rangeErr
}

// checkPartialSums checks that float32 holds every partial sum of an op exactly, by running the op on the magnitudes of
// its inputs. It overwrites the arguments, the last of which is the result.
func checkPartialSums(function *exec.Function, arguments [][]float32) error {
	last := len(arguments) - 1
	for _, values := range arguments[:last] {
		for i, x := range values {
			values[i] = max(x, -x)
		}
	}
	if err := function.Call(arguments); err != nil {
		return err
	}
	if slices.Max(arguments[last]) >= ir.MaxInteger {
		return fmt.Errorf("the magnitudes in a sum of integers must add up to less than %d", ir.MaxInteger)
	}
	return nil
}
