package irtest

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// id keeps the rows of the tables short.
type id = ir.OperandID

// Case is a small model with one output.
type Case struct {
	Name string
	// Build adds the model's nodes, and returns its output.
	Build func(n *Net) ir.OperandID
	// Loss is the mean squared error by default.
	Loss train.Loss
	// Uses names an op that some plan for the CPU must contain, to show that the case reaches the code that it is for.
	// In [QuantizedCases] it is an op of the integer backend.
	Uses string
	// GradientTolerance, if set, is how far two backends' gradients may differ, as a fraction of the largest element.
	GradientTolerance float64
}

// Net builds the case. Its weights and samples follow from its name, so a new case changes no other.
func (c Case) Net() *Net {
	n := NewNet(uint64(crc32.ChecksumIEEE([]byte(c.Name))))
	n.Outputs = []id{c.Build(n)}
	return n
}

// LossOrDefault returns the loss that the case trains with.
func (c Case) LossOrDefault() train.Loss { return cmp.Or(c.Loss, train.MSE) }

// Cases returns the models that cover the ops, the losses and the patterns that get fused.
//
// To test a new op, add a row to the file of its family, and its loops to apply in reference.go. The tests of
// backend/train check each row's values against those loops, and its gradients against their finite differences,
// on every instruction set and under every strategy.
func Cases() []Case {
	return slices.Concat(
		elementwiseCases(), binaryCases(), reductionCases(), lossCases(),
		layoutCases(), gatherCases(),
		matMulCases(), denseCases(),
		convCases(), narrowConvCases(), winogradCases(), transposedConvCases(), depthwiseCases(), poolCases(),
		paddingCases(),
		simplificationCases(), lstmCases(), normalizationCases(), attentionCases(),
	)
}

// on builds op on an activation of that shape.
func on(op ir.Op, shape ...int) func(*Net) id {
	return func(n *Net) id { return n.Apply(op, n.Activation(shape...)) }
}

// unary builds op on rows whose length is no multiple of a vector's.
func unary(op ir.Op) func(*Net) id { return on(op, 3, 37) }
