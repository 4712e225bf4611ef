package train

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir"
)

// lowered is what the backend's own layer ops have in common.
//
// A forward op has the four input slots of an [ir.FusedLayer], and a gradient the slots of an [ir.LayerGrad]. The
// filter is in the form that the op's algorithm reads. A gradient has no filter unless dx is wanted, and needs no x
// unless the filter's gradient or the activation mask reads it.
type lowered struct {
	// name is that of the op which was lowered. Profiles show it.
	name  string
	isa   *simd.ISA
	cache cache
	geometry
	// clamp is the forward pass's activation, or the bounds of the backward pass's activation mask. It may be nil.
	clamp *simd.Range
	// partials is the number of partial sums of the weights' gradients if each partition has its own, or else zero.
	partials int
	// outputs has the shape of each output, before any split into partial sums, or nil for one that is not wanted.
	// The geometry fixes their sizes, but not their ranks.
	outputs []ir.Shape
}

func (l lowered) Name() string { return l.name }

// describe returns the op as a printed graph shows it, as in "Conv2D/winograd{clamp:[0,6]}".
func (l lowered) describe(algorithm string) string {
	text := l.name + "/" + algorithm
	if l.clamp != nil {
		text += fmt.Sprintf("{clamp:[%v,%v]}", l.clamp.Min, l.clamp.Max)
	}
	return text
}

// layerSizes is the floats in one sample of each of a layer's operands.
type layerSizes struct{ x, filter, bias, y int }

//go:noinline
func (g geometry) sizes() layerSizes {
	return layerSizes{
		x:      g.images * g.inPixels() * g.in,
		filter: g.taps() * g.fanIn() * g.out,
		bias:   g.out,
		y:      g.images * g.outPixels() * g.out,
	}
}

// inferForward is the shape rule of a forward op whose operands have those sizes.
func (l lowered) inferForward(in []ir.Shape, sizes layerSizes) ([]ir.Shape, error) {
	if err := checkSizes("input", in, sizes.x, sizes.filter, sizes.bias, sizes.y); err != nil {
		return nil, err
	}
	if in[ir.LayerInput] == nil || in[ir.LayerFilter] == nil {
		return nil, errors.New("the input or the filter is missing")
	}
	return l.outputs, checkSizes("output", l.outputs, sizes.y)
}

// inferGrad is the shape rule of the gradient of a layer whose operands have those sizes.
func (l lowered) inferGrad(in []ir.Shape, sizes layerSizes) ([]ir.Shape, error) {
	if err := checkSizes("input", in, sizes.x, sizes.filter, sizes.y, sizes.x); err != nil {
		return nil, err
	}
	if err := checkSizes("output", l.outputs, sizes.x, sizes.filter, sizes.bias); err != nil {
		return nil, err
	}
	readsInput := l.outputs[ir.FilterGradient] != nil || l.clamp != nil
	switch {
	case in[ir.LayerGradUpstream] == nil:
		return nil, errors.New("the output's gradient is missing")
	case in[ir.LayerGradInput] == nil && readsInput:
		return nil, errors.New("the input is missing")
	case in[ir.LayerGradFilter] == nil && l.outputs[ir.InputGradient] != nil:
		return nil, errors.New("the filter is missing")
	}
	out := slices.Clone(l.outputs)
	for slot := ir.FilterGradient; slot <= ir.BiasGradient; slot++ {
		if l.partials > 0 && out[slot] != nil {
			out[slot] = partialsShape(l.partials, out[slot])
		}
	}
	return out, nil
}

// checkSizes checks that there is a shape for each size, and that those which are not nil have that many floats.
// kind names the shapes in errors.
func checkSizes(kind string, shapes []ir.Shape, sizes ...int) error {
	if len(shapes) != len(sizes) {
		return fmt.Errorf("there are %d %ss, and there must be %d", len(shapes), kind, len(sizes))
	}
	for i, shape := range shapes {
		if shape != nil && shape.Size() != sizes[i] {
			return fmt.Errorf("%s %d has shape %v, and must have %d elements", kind, i, shape, sizes[i])
		}
	}
	return nil
}

// checkOnlyInput checks that an op has one input, of that many floats.
func checkOnlyInput(in []ir.Shape, size int) error {
	if len(in) == 1 && in[0] == nil {
		return errors.New("the input is missing")
	}
	return checkSizes("input", in, size)
}

// inferReshaped is the shape rule of an op that takes one input of inSize floats, and has the shape of its output
// of outSize floats as an attribute.
func inferReshaped(in []ir.Shape, inSize int, shape ir.Shape, outSize int) ([]ir.Shape, error) {
	if err := checkOnlyInput(in, inSize); err != nil {
		return nil, err
	}
	out := []ir.Shape{shape}
	return out, checkSizes("output", out, outSize)
}

// forwardEpilogue adds the residual, and applies the activation.
func (l lowered) forwardEpilogue(b *binding, r *backend.Run) simd.Epilogue {
	return simd.Epilogue{Residual: b.In[ir.LayerResidual].At(r), Clamp: l.clamp}
}

// backwardEpilogue adds the residual's gradient, and applies the mask of the activation that made the layer's input.
func (l lowered) backwardEpilogue(b *binding, r *backend.Run) simd.Epilogue {
	epilogue := simd.Epilogue{Residual: b.In[ir.LayerGradResidual].At(r)}
	if l.clamp != nil {
		epilogue.Mask = b.In[ir.LayerGradInput].At(r)
		epilogue.MaskBounds = *l.clamp
	}
	return epilogue
}

// layerKernel makes a kernel that takes a micro-batch as more images of the layer. If the samples differ in one of
// the parameters, or share the input, it takes them one by one instead.
func (b *binding) layerKernel(work float64, run func(r *backend.Run), parameters ...*backend.Tensor) backend.Kernel {
	perSample := func(t *backend.Tensor) bool { return t != nil && t.Scope == ir.PerSample }
	x := b.In[ir.LayerInput]
	if slices.ContainsFunc(parameters, perSample) || x != nil && !perSample(x) {
		run = eachSample(run)
	}
	return b.kernel(work, run)
}

// wantsWeightGrads reports whether a gradient's node gives that of the filter or of the bias.
func (b *binding) wantsWeightGrads() bool {
	return b.Out[ir.FilterGradient] != nil || b.Out[ir.BiasGradient] != nil
}
