package importer

import (
	"fmt"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/model"
)

// importer runs a model's operators on operands in place of numbers.
type importer struct {
	*ir.Builder
	file    *model.File
	options Options
	// bakedBatch is the size of a leading axis that the file bakes in, and that the inputs are given without.
	bakedBatch int

	// operandOf has each constant's value, and constantOf the constant of each operand that holds one's data.
	operandOf  map[*model.Constant]id
	constantOf map[id]*model.Constant
	// uses records what the operators do with their constants.
	uses []constantUse
	// fourier has the real and imaginary Fourier matrices, which each time step needs again.
	fourier map[fourierSize][2]id

	variables
	foldCache
	budget

	// depth is the number of subgraphs that are being run.
	depth int
	// staticCondition says that the last loop condition had a part that is known at import.
	staticCondition bool
}

func newImporter(file *model.File, options Options) *importer {
	return &importer{
		Builder:    ir.NewBuilder(&ir.Graph{}),
		file:       file,
		options:    options,
		bakedBatch: 1,
		operandOf:  map[*model.Constant]id{},
		constantOf: map[id]*model.Constant{},
		fourier:    map[fourierSize][2]id{},
		variables:  newVariables(),
		foldCache:  foldCache{folded: map[id][]float32{}},
	}
}

// runSubgraph imports g's operators, for the given inputs. An operator that fails leaves its error in its outputs.
func (im *importer) runSubgraph(g *model.Subgraph, args []value) tensorValues {
	abortUnless(len(args) == len(g.Inputs), "a subgraph that takes %d inputs is given %d", len(g.Inputs), len(args))
	abortUnless(im.depth < maxNesting, "subgraphs call each other past the limit of %d deep", maxNesting)
	im.depth++
	defer func() { im.depth-- }()
	values := tensorValues{}
	for i, t := range g.Inputs {
		values[t] = args[i]
	}
	im.chargeOperations(1 + len(args))
	for _, op := range g.Operators {
		im.chargeOperations(1 + (len(op.Inputs)+len(op.Outputs))/8 + len(op.CustomOptions)/256)
		im.runOperator(op, values)
	}
	return values
}

// read returns a tensor's value. Constants join the graph at their first use.
func (im *importer) read(values tensorValues, t *model.Tensor) value {
	if v, written := values[t]; written {
		return v
	}
	switch {
	case t.Constant != nil:
		return im.readConstant(t.Constant)
	case isEmpty(t.Shape):
		return emptyValue(t.Shape)
	}
	return failedValue(fmt.Errorf("%v is read before anything gives it a value", t))
}

func (im *importer) readConstant(c *model.Constant) value {
	if x, added := im.operandOf[c]; added {
		return valueOf(x)
	}
	stored, err := im.file.Decode(c)
	if err != nil {
		return failedValue(err)
	}
	x := im.Operand(c.Operand())
	im.constantOf[x] = c
	if stored.Positions != nil { // pruned weights stay zero
		x = im.Apply(ir.Mask, x, im.Constant(c.Tensor.Shape, stored.Values()))
	}
	im.operandOf[c] = x
	return valueOf(x)
}

// operand returns the operand of t's value. It aborts unless that is real numbers, at least one.
func (im *importer) operand(t *model.Tensor, v value) id {
	abortOn(v.err)
	abortUnless(v.empty == nil, "%v has no elements", t)
	abortUnless(v.id != ir.None && v.imaginary == ir.None, "%v is %s, which is not supported here", t, t.Type)
	return v.id
}

// fakeQuantize rounds x as storing it in t would.
func (im *importer) fakeQuantize(x id, t *model.Tensor) id {
	if t.Type == "complex64" {
		return x
	}
	_, err := t.Storage()
	abortOn(err)
	group := t.RangeGroup
	if group == nil {
		return x
	}
	return im.Apply(ir.Quantize{Step: group.Scale, Bounds: group.Bounds, Range: group.Index}, x)
}

// reinterpret takes the integers that x is stored as in one tensor, and returns the real numbers that they stand for
// in another. A nil tensor holds plain numbers.
func (im *importer) reinterpret(x id, from, to *model.Tensor) id {
	fromScale, fromZero := scaleAndZeroPoint(from)
	toScale, toZero := scaleAndZeroPoint(to)
	scaled := im.Scale(x, toScale/fromScale)
	return im.Offset(scaled, float32(fromZero-toZero)*toScale)
}

// scaleAndZeroPoint returns 1 and 0 for a tensor that is nil or not quantized.
func scaleAndZeroPoint(t *model.Tensor) (scale float32, zeroPoint int) {
	if t != nil {
		scale, zeroPoint = t.ScaleAndZeroPoint()
	}
	if scale == 0 {
		scale = 1
	}
	return scale, zeroPoint
}
