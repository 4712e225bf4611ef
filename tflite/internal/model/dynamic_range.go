package model

import "github.com/hone/hone/ir"

// findInputRoundings notes in each constant of integers how the operators that multiply by it round their inputs.
// Where they disagree, none does.
func (f *File) findInputRoundings() {
	for op := range f.Operators() {
		for i, t := range op.Inputs {
			if t == nil || t.Constant == nil || !t.isNarrowInteger() {
				continue
			}
			if op.Name != "DEQUANTIZE" && !op.Traits.computesWith(i) {
				continue
			}
			rounding := op.inputRounding(t)
			if t.inputs != nil && *t.inputs != rounding {
				rounding = ir.Unrounded
			}
			t.inputs = &rounding
		}
	}
}

// inputRounding is how LiteRT's reference kernel rounds an input of floats that it multiplies by a filter of integers.
func (op *Operator) inputRounding(filter *Tensor) ir.InputRounding {
	input := op.Input(0)
	if layer := op.Traits.Layer; layer != nil {
		input = op.Input(layer.Input)
	}
	switch {
	case input == nil || input.Type != "float32":
		return ir.Unrounded
	case op.roundsAsymmetrically(input, filter):
		return ir.Asymmetric
	}
	return ir.Symmetric
}

// roundsAsymmetrically reports whether a dynamic-range layer gives its input a zero point.
func (op *Operator) roundsAsymmetrically(input, filter *Tensor) bool {
	switch op.Name {
	case "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV":
		return true
	case "CONV_2D":
		grouped := len(input.Shape) > 0 && input.Shape.Last() != filter.Shape.Last()
		return grouped || filter.quantization.scalesDiffer
	}
	return filter.quantization.blocks != nil || OptionOr(op, "asymmetric_quantize_inputs", false)
}
