package ir

import "fmt"

// SparseCrossEntropy takes logits [..., classes] and one class index for each of their rows, [..., 1]. It gives each
// row's softmax cross-entropy, and then its log-sum-exp, which has no gradient. Both are shaped like the indices.
// A row whose index is no class, such as -1, is ignored: it has a loss of 0, and no gradient.
//
// Nothing else of the logits' size is stored, and their gradient takes their place.
type SparseCrossEntropy struct{}

// Name implements [Op].
func (SparseCrossEntropy) Name() string { return "SparseCrossEntropy" }

// Infer implements [Op].
func (SparseCrossEntropy) Infer(in []Shape) ([]Shape, error) {
	if err := rowsWithValues(in, 1); err != nil {
		return nil, err
	}
	return []Shape{in[1], in[1]}, nil
}

// Grad implements [Differentiable].
func (SparseCrossEntropy) Grad(c *GradContext) {
	c.Set(0, func() OperandID { return c.Apply(SparseCrossEntropyGrad{}, c.In[0], c.In[1], c.Outs[1], c.Grad) })
}

// SparseCrossEntropyGrad takes the logits, their class indices, their log-sum-exps and the losses' gradient g. It gives
// g * (softmax - one-hot), with zeros for ignored rows and for values so small that their squares could be denormal.
type SparseCrossEntropyGrad struct{}

// Name implements [Op].
func (SparseCrossEntropyGrad) Name() string { return "SparseCrossEntropyGrad" }

// Infer implements [Op].
func (SparseCrossEntropyGrad) Infer(in []Shape) ([]Shape, error) {
	if err := rowsWithValues(in, 3); err != nil {
		return nil, err
	}
	return in[:1], nil
}

// rowsWithValues checks that count inputs follow the first, each with one value for each of its rows.
func rowsWithValues(in []Shape, count int) error {
	if err := arity(in, 1+count, 0); err != nil {
		return err
	}
	if err := rowsOf(in[:1]); err != nil {
		return err
	}
	wanted := in[0].With(len(in[0])-1, 1)
	for _, shape := range in[1:] {
		if !shape.Equal(wanted) {
			return fmt.Errorf("rows of shape %v need values of shape %v, not %v", in[0], wanted, shape)
		}
	}
	return nil
}
