package ir

import (
	"errors"
	"math"
)

// Levels is the number of values that an operand with [QuantParams] can take.
const Levels = 256

// QuantParams are the scale and the zero point of an operand whose values are all (level - ZeroPoint) * Scale, for
// levels from 0 to 255. Such an operand can lie in memory as uint8. Those of an int8 tensor have 128 added.
type QuantParams struct {
	Scale     float32
	ZeroPoint uint8
}

// IsSet reports whether p is anything but the zero value, which says nothing of an operand.
func (p QuantParams) IsSet() bool { return p.Scale > 0 }

// Real returns the value of a level.
func (p QuantParams) Real(level int) float32 { return float32(level-int(p.ZeroPoint)) * p.Scale }

// Params describes the op's results. They are not set unless those fit in 8 bits.
func (op Quantize) Params() QuantParams {
	// Bounds are products in float32, so they lie only near their levels.
	const tolerance = 1e-3
	low, high := float64(op.Bounds.Min/op.Step), float64(op.Bounds.Max/op.Step)
	onLevels := math.Abs(low-math.Round(low)) < tolerance && math.Abs(high-math.Round(high)) < tolerance
	fits := low <= 0 && high >= 0 && math.Round(high-low) < Levels
	invertible := 1/op.Step <= math.MaxFloat32
	if !onLevels || !fits || !invertible {
		return QuantParams{}
	}
	return QuantParams{Scale: op.Step, ZeroPoint: uint8(-math.Round(low))}
}

// Quantized is an op fused with the fake quantization after it: its result is limited to Bounds, and rounded to the
// [QuantParams] of its output. The compiler makes it only for a backend that takes it.
type Quantized struct {
	Op     Op
	Bounds Clamp
}

// Name implements [Op].
func (op Quantized) Name() string { return op.Op.Name() }

// Infer implements [Op].
func (op Quantized) Infer(in []Shape) ([]Shape, error) { return op.Op.Infer(in) }

// Lookup is any elementwise function of an operand that has [QuantParams]. Its second input has the result for each
// of the [Levels]. The compiler makes it only for a backend that takes it.
type Lookup struct{}

// Name implements [Op].
func (Lookup) Name() string { return "Lookup" }

// Infer implements [Op].
func (Lookup) Infer(in []Shape) ([]Shape, error) {
	if err := arity(in, 2, 0); err != nil {
		return nil, err
	}
	if in[1].Size() != Levels {
		return nil, errors.New("the table does not have an entry for each level")
	}
	return in[:1], nil
}

// Convert carries an operand that has [QuantParams] from float32 to uint8, or back. Its values stay as they are.
type Convert struct{}

// Name implements [Op].
func (Convert) Name() string { return "Convert" }

// Infer implements [Op].
func (Convert) Infer(in []Shape) ([]Shape, error) { return sameShape(in, 1) }
