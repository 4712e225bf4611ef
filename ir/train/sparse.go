package train

import (
	"slices"

	"github.com/hone/hone/ir"
)

// The sparse losses. Their target is one class index for each row of an output's [Scores], or [Ignored]. Each is a mean
// over a sample's rows that are not ignored, and 0 if there are none.
const (
	// SparseCCE is categorical cross-entropy.
	SparseCCE Loss = "sparse_cce"
	// SparseBCE is the binary cross-entropy of each class against the others. A single score stands for class 1.
	SparseBCE Loss = "sparse_bce"
	// SparseCCEChannelsFirst and SparseBCEChannelsFirst are for scores of shape [batch, classes, height, width].
	SparseCCEChannelsFirst Loss = "sparse_cce_nchw"
	SparseBCEChannelsFirst Loss = "sparse_bce_nchw"
)

// Ignored is the target of a row that takes no part in a sparse loss.
const Ignored = -1

// IsSparse reports whether the loss takes class indices.
func (l Loss) IsSparse() bool { return l.Dense() != l }

// Dense returns the loss that equals a sparse one on one-hot targets. For any other it returns the same loss.
func (l Loss) Dense() Loss {
	switch l {
	case SparseCCE, SparseCCEChannelsFirst:
		return CCE
	case SparseBCE, SparseBCEChannelsFirst:
		return BCE
	}
	return l
}

// Sparse is the inverse of [Loss.Dense], for CCE and BCE.
func (l Loss) Sparse(channelsFirst bool) Loss {
	switch {
	case l == CCE && channelsFirst:
		return SparseCCEChannelsFirst
	case l == CCE:
		return SparseCCE
	case channelsFirst:
		return SparseBCEChannelsFirst
	}
	return SparseBCE
}

func (l Loss) channelsFirst() bool { return l == SparseCCEChannelsFirst || l == SparseBCEChannelsFirst }

// SparseTargetSize is the number of class indices that a sparse loss takes for a sample of one of g's outputs.
func (l Loss) SparseTargetSize(g *ir.Graph, output ir.OperandID) int {
	shape := ScoresOf(g, output).Shape
	if l.channelsFirst() && len(shape) > 1 {
		return shape.Size() / shape[1]
	}
	return shape.Size() / shape.Last()
}

// Scores is the class scores that an output holds, or of which it holds the best one's index.
type Scores struct {
	// Operand is the output, or what goes into its arg max. ArgMax says which.
	Operand ir.OperandID
	ArgMax  bool
	// Shape is that of the scores before any flattening: the last one of rank 4 that they have, if they have one.
	Shape ir.Shape
	// Final is the activation that gives the scores.
	Final FinalActivation
	// moves are the reshapes and transposes between that activation and the operand, the last first.
	moves []ir.Op
}

// ScoresOf finds the scores behind one of g's outputs.
func ScoresOf(g *ir.Graph, output ir.OperandID) Scores {
	producers := g.Producers()
	s := Scores{Operand: output}
	_, last := g.TraceBack(producers, output, func(node ir.Node) bool { return ir.KeepsElements(node.Op) })
	if last != nil && last.Op == ir.Op(ir.TopK{K: 1}) {
		s.Operand, s.ArgMax = last.In[0], true
	}
	s.Shape = unflattenedShape(g, producers, s.Operand)
	source, _ := g.TraceBack(producers, s.Operand, func(node ir.Node) bool {
		switch node.Op.(type) {
		case ir.Reshape, ir.Transpose:
			s.moves = append(s.moves, node.Op)
			return true
		}
		return ir.KeepsElements(node.Op)
	})
	s.Final = FinalActivationOf(g, source)
	if s.Final.Activation == nil {
		s.Final.Logits = s.Operand
		s.moves = nil
	}
	return s
}

func unflattenedShape(g *ir.Graph, producers []int, scores ir.OperandID) ir.Shape {
	const imageRank = 4
	source, _ := g.TraceBack(producers, scores, func(node ir.Node) bool {
		keepsOrder := ir.KeepsElements(node.Op) || isActivation(node.Op)
		return keepsOrder && len(g.Shape(node.Out[0])) != imageRank
	})
	if shape := g.Shape(source); len(shape) == imageRank {
		return shape
	}
	return g.Shape(scores)
}

// emitRows returns the logits as [rows, classes].
func (s Scores) emitRows(b *ir.Builder, channelsFirst bool) ir.OperandID {
	logits := s.Final.EmitLogits(b)
	if softmax, ok := s.Final.Activation.(ir.Softmax); ok {
		logits = b.Scale(logits, softmax.Beta)
	}
	for _, move := range slices.Backward(s.moves) {
		logits = b.Apply(move, logits)
	}
	logits = b.Reshape(logits, s.Shape)
	if channelsFirst {
		logits = b.MoveAxis(logits, 1, len(s.Shape)-1)
	}
	classes := b.Shape(logits).Last()
	return b.Reshape(logits, ir.Shape{s.Shape.Size() / classes, classes})
}

// emitSparse returns a sparse loss of one sample, and the target that it adds for that.
func (l Loss) emitSparse(b *ir.Builder, output ir.OperandID) (loss, target ir.OperandID) {
	logits := ScoresOf(b.Graph, output).emitRows(b, l.channelsFirst())
	if b.Err() != nil {
		return ir.None, ir.None
	}
	target = addTarget(b, ir.Shape{b.Dim(logits, 0), 1})
	counted := b.Apply(ir.Less, b.Scalar(Ignored), target)
	var terms ir.OperandID
	if l.Dense() == CCE {
		terms = b.ApplyMulti(2, ir.SparseCrossEntropy{}, logits, target)[0]
	} else {
		terms = b.Apply(ir.Mask, binaryTerms(b, logits, target), counted)
	}
	count := b.Apply(ir.Maximum, b.Apply(ir.Sum{To: 2}, counted), b.Scalar(1))
	mean := b.Apply(ir.Div, b.Apply(ir.Sum{To: 2}, terms), b.Scale(count, float32(b.Dim(terms, 1))))
	return b.Reshape(mean, ir.Shape{}), target
}

// binaryTerms returns the binary cross-entropy of each of the logits [rows, classes], for indices [rows, 1].
func binaryTerms(b *ir.Builder, logits, indices ir.OperandID) ir.OperandID {
	wanted := indices
	if classes := b.Dim(logits, 1); classes > 1 {
		numbers := make([]int, classes)
		for class := range numbers {
			numbers[class] = class
		}
		wanted = b.Apply(ir.Equal, indices, b.Numbers(ir.Shape{classes}, numbers))
	}
	logits = b.Apply(ir.FlushGradient{}, logits)
	return b.Apply(ir.Sub, b.Apply(ir.Softplus, logits), b.Apply(ir.Mul, logits, wanted))
}
