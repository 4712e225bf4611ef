package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// elementwise is an op that is one map kernel over its broadcast inputs.
type elementwise struct {
	op     simd.MapOp
	params simd.Params
	// repeatsInput hands the kernel the op's one input as both of its own.
	repeatsInput bool
}

// mapOps has the kernel of each elementwise op that takes no parameters.
var mapOps = map[ir.Op]simd.MapOp{
	ir.Add: simd.Add, ir.Sub: simd.Sub, ir.Mul: simd.Mul, ir.Div: simd.Div,
	ir.Maximum: simd.Max, ir.Minimum: simd.Min, ir.Less: simd.Less, ir.Equal: simd.Equal, ir.Mask: simd.Mask,
	ir.Exp: simd.Exp, ir.Log: simd.Log, ir.Abs: simd.Abs, ir.Sign: simd.Sign, ir.Flush: simd.Flush,
	ir.Sqrt: simd.Sqrt, ir.Floor: simd.Floor, ir.Round: simd.Round, ir.Softplus: simd.Softplus,
	ir.Sin: simd.Sin, ir.Cos: simd.Cos, ir.Atan: simd.Atan,
	ir.Logistic: simd.Logistic, ir.UnaryGrad(ir.Logistic): simd.LogisticGrad,
	ir.Tanh: simd.Tanh, ir.UnaryGrad(ir.Tanh): simd.TanhGrad,
	ir.Elu: simd.Elu, ir.UnaryGrad(ir.Elu): simd.EluGrad,
	ir.Swish: simd.Swish, ir.UnaryGrad(ir.Swish): simd.SwishGrad,
	ir.HardSwish: simd.HardSwish, ir.UnaryGrad(ir.HardSwish): simd.HardSwishGrad,
	ir.Gelu: simd.Gelu, ir.UnaryGrad(ir.Gelu): simd.GeluGrad,
	ir.GeluTanh: simd.GeluTanh, ir.UnaryGrad(ir.GeluTanh): simd.GeluTanhGrad,
}

// elementwiseOf returns nil for an op that is not elementwise.
func elementwiseOf(op ir.Op) implementation {
	switch op := op.(type) {
	case ir.Binary, ir.Unary, ir.UnaryGrad:
		if mapOp, ok := mapOps[op]; ok {
			return elementwise{op: mapOp}
		}
	case ir.Broadcast:
		return elementwise{op: simd.Copy}
	case ir.Clamp:
		return elementwise{op: simd.Clamp, params: simd.Params{op.Min, op.Max}}
	case ir.Quantize:
		params := simd.Params{1 / op.Step, op.Bounds.Min / op.Step, op.Bounds.Max / op.Step, op.Step}
		return elementwise{op: simd.Quantize, params: params}
	case ir.ClampGrad:
		return elementwise{op: simd.ActivationMask, params: simd.Params{op.Range.Min, op.Range.Max}}
	case ir.LeakyRelu:
		return elementwise{op: simd.Leak, params: simd.Params{op.Slope}, repeatsInput: true}
	case ir.LeakyReluGrad:
		return elementwise{op: simd.Leak, params: simd.Params{op.Slope}}
	}
	return nil
}

func (elementwise) needs(_ *simd.ISA, _ *ir.Graph, node ir.Node) backend.Needs {
	return backend.Needs{InPlace: []int{0, 1}[:len(node.In)], Scratch: floatBytes(repeatScratch)}
}

func (e elementwise) bind(b *binding) []backend.Kernel {
	shape := b.Out[0].Shape
	views := []stridedView{broadcastView(b.Out[0], shape)}
	for _, in := range b.In {
		views = append(views, broadcastView(in, shape))
	}
	if e.repeatsInput {
		views = append(views, views[1])
	}
	return []backend.Kernel{b.stridedKernel(e.op, e.params, shape, views...)}
}

// splatOf returns an operand that has one value everywhere.
func splatOf(value float32) simd.Operand { return simd.Operand{Data: []float32{value}, Splat: true} }

// copyOrAdd sets dst to src, or with adds to their sum.
func copyOrAdd(isa *simd.ISA, dst, src []float32, adds bool) {
	if adds {
		isa.Map(simd.Add, nil, 1, len(dst), simd.Operand{Data: dst}, simd.Operand{Data: dst}, simd.Operand{Data: src})
	} else {
		copy(dst, src)
	}
}
