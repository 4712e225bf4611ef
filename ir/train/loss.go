package train

import (
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
)

// Loss names a loss function. Each is a mean over one sample's elements, or for CCE over its rows, as in Keras.
// The empty Loss leaves an output out.
type Loss string

// The losses.
const (
	// MSE and MAE are the mean squared and the mean absolute error.
	MSE Loss = "mse"
	MAE Loss = "mae"
	// Huber is quadratic up to an error of 1 and linear beyond.
	Huber Loss = "huber"
	// CCE is categorical cross-entropy, with targets that are probabilities along the class axis.
	CCE Loss = "cce"
	// BCE is binary cross-entropy.
	BCE Loss = "bce"
	// Custom is the loss that a [LossGraph] gives.
	Custom Loss = "custom"
)

// LossGraph builds a custom loss for an output of the given shape. The graph's inputs are that output and its target,
// and its one output is a scalar.
type LossGraph func(output ir.Shape) (*ir.Graph, error)

// Losses lists the built-in loss functions whose targets are shaped like their outputs.
func Losses() []Loss { return []Loss{MSE, MAE, Huber, CCE, BCE} }

// IsCrossEntropy reports whether the loss is one of those that work from logits.
func (l Loss) IsCrossEntropy() bool { return l.Activation() != nil }

// Activation returns the op that turns logits into the probabilities which the loss works from, or nil.
func (l Loss) Activation() ir.Op {
	switch l {
	case CCE:
		return ir.Softmax{Beta: 1}
	case BCE:
		return ir.Logistic
	}
	return nil
}

// FinalActivation is the activation function that a model's output ends in, with that function's input.
// Cross-entropies are computed from the input, which is more accurate than taking the output's logarithm.
type FinalActivation struct {
	// Activation is an [ir.Softmax] or [ir.Logistic], or nil if the output ends in neither.
	Activation ir.Op
	// Logits is the activation's input, or the output itself if there is none. Its last axis is the class axis.
	Logits ir.OperandID
	// Inner is nil unless other ops follow one or more activations, and leave probabilities. It then has those
	// activations' inputs. Logits is the output itself, and [FinalActivation.EmitLogits] works the real ones out.
	Inner []ir.OperandID
}

// FinalActivationOf finds the activation that one of g's outputs ends in, looking through reshapes and fake
// quantization.
func FinalActivationOf(g *ir.Graph, output ir.OperandID) FinalActivation {
	_, node := g.TraceBack(g.Producers(), output, func(node ir.Node) bool { return ir.KeepsElements(node.Op) })
	if node != nil && isActivation(node.Op) {
		return FinalActivation{Activation: node.Op, Logits: node.In[0]}
	}
	activation, inner := activationBehind(g, output)
	return FinalActivation{Activation: activation, Logits: output, Inner: inner}
}

// EmitLogits returns the values that the activation turns into the output.
func (f FinalActivation) EmitLogits(b *ir.Builder) ir.OperandID {
	switch {
	case f.Inner == nil:
		return f.Logits
	case f.Activation == ir.Op(ir.Logistic):
		return logOdds(b, f.Logits)
	}
	return b.Apply(ir.Log, b.Apply(ir.Clamp{Min: probabilityMargin, Max: 2}, f.Logits))
}

// probabilityMargin keeps a probability from 0 and 1 before its logarithm is taken. It is Keras's.
const probabilityMargin = 1e-7

// logOdds is log(p / (1 - p)).
func logOdds(b *ir.Builder, probability ir.OperandID) ir.OperandID {
	p := b.Apply(ir.Clamp{Min: probabilityMargin, Max: 1 - probabilityMargin}, probability)
	return b.Apply(ir.Log, b.Apply(ir.Div, p, b.Apply(ir.Sub, b.Scalar(1), p)))
}

// addLosses gives each output that has a loss a target, and sums those losses into t.Loss.
func (t *TrainableGraph) addLosses(losses []Loss, custom LossGraph) error {
	b := ir.NewBuilder(t.Graph)
	b.Source.Name = "loss"
	b.Pass = ir.Loss
	t.Targets = slices.Repeat([]ir.OperandID{ir.None}, len(t.Outputs))
	for i, loss := range losses {
		if loss == "" {
			continue
		}
		output := t.Outputs[i]
		var value ir.OperandID
		switch objective, in := objectiveOf(t.Graph, output); {
		case objective != nil && objective.Loss() == loss:
			t.Targets[i] = addTarget(b, objective.TargetShape())
			value = objective.EmitLoss(b, in, t.Targets[i])
		case loss == Custom && custom != nil:
			g, err := custom(t.Shape(output))
			if err != nil {
				return err
			}
			t.Targets[i] = addTarget(b, g.Shape(g.Inputs[1]))
			value = b.Inline(g, output, t.Targets[i])[0]
		case loss.IsSparse():
			value, t.Targets[i] = loss.emitSparse(b, output)
		default:
			t.Targets[i] = addTarget(b, t.Shape(output))
			value = loss.emit(b, output, t.Targets[i])
		}
		if t.Loss != ir.None {
			value = b.Apply(ir.Add, t.Loss, value)
		}
		t.Loss = value
	}
	return b.Err()
}

func addTarget(b *ir.Builder, shape ir.Shape) ir.OperandID {
	return b.Operand(ir.Operand{Name: "target", Shape: shape, Scope: ir.PerSample, Fed: true})
}

// emit computes a built-in loss of one sample. A new loss needs a constant, a place in [Losses] and a case here.
func (l Loss) emit(b *ir.Builder, output, target ir.OperandID) ir.OperandID {
	switch l {
	case MSE:
		diff := b.Apply(ir.Sub, output, target)
		return scaledMean(b, b.Apply(ir.Mul, diff, diff), 1)
	case MAE:
		return scaledMean(b, b.Apply(ir.Abs, b.Apply(ir.Sub, output, target)), 1)
	case Huber:
		diff := b.Apply(ir.Sub, output, target)
		clipped := b.Apply(ir.Clamp{Min: -1, Max: 1}, diff)
		return scaledMean(b, b.Apply(ir.Mul, clipped, b.Apply(ir.Sub, diff, b.Scale(clipped, 0.5))), 1)
	case CCE:
		logits := classLogits(b, output)
		shape := b.Shape(logits)
		terms := b.Apply(ir.Mul, b.Apply(ir.LogSoftmax{}, logits), b.Reshape(target, shape))
		return scaledMean(b, terms, -float32(shape.Last()))
	case BCE:
		logits := binaryLogits(b, output)
		product := b.Apply(ir.Mul, logits, b.Reshape(target, b.Shape(logits)))
		return scaledMean(b, b.Apply(ir.Sub, b.Apply(ir.Softplus, logits), product), 1)
	}
	b.Fail(fmt.Errorf("unknown loss %q", string(l)))
	return ir.None
}

// scaledMean is factor times the mean of x, as a scalar.
func scaledMean(b *ir.Builder, x ir.OperandID, factor float32) ir.OperandID {
	shape := b.Shape(x)
	sum := b.Apply(ir.Sum{To: len(shape)}, x)
	return b.Reshape(b.Scale(sum, factor/float32(shape.Size())), ir.Shape{})
}

// classLogits returns the values whose softmax, along their last axis, gives an output's class probabilities.
func classLogits(b *ir.Builder, output ir.OperandID) ir.OperandID {
	final := FinalActivationOf(b.Graph, output)
	logits := b.Apply(ir.FlushGradient{}, final.EmitLogits(b))
	if softmax, ok := final.Activation.(ir.Softmax); ok {
		return b.Scale(logits, softmax.Beta)
	}
	return logits
}

// binaryLogits returns the values whose logistic gives an output's probabilities, each on its own.
func binaryLogits(b *ir.Builder, output ir.OperandID) ir.OperandID {
	final := FinalActivationOf(b.Graph, output)
	if _, ok := final.Activation.(ir.Softmax); !ok {
		return b.Apply(ir.FlushGradient{}, final.EmitLogits(b))
	}
	return logOdds(b, output) // a softmax's logits are not those of its classes taken one by one
}
