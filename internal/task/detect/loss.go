package detect

import (
	"math"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Loss names the loss of detectors: binary cross-entropy on the scores, and generalized IoU on the boxes.
const Loss train.Loss = "bce+giou"

const (
	// boxWeight is the factor on a box's loss, beside its score's.
	boxWeight = 5
	// centreWeight is the factor on the loss of a cell that holds a centre. Such cells are few.
	centreWeight = 4
	// A teacher's box counts from a score of minTeacherScore.
	minTeacherScore = 0.01
	// On a true box, a teacher's scores count as at most maxRivalScore, so that the annotated class can come first.
	// Zero would unteach an old class wherever it looks like a new one, as cats look like raccoons.
	maxRivalScore = 0.5
)

// The inputs of an [objective].
const (
	boxesInput = iota
	logitsInput
	outputsInput
	teacherBoxesInput
	teacherScoresInput
)

// objective is a [train.Objective]. It takes the decoded boxes [N, 4] and logits [N, C], and the model's own outputs in
// one row, which it passes on to be scored. A teacher's boxes and scores may follow. Those scores are zero for the
// classes that are not distilled.
type objective struct {
	// centres says that the boxes are the cells of a grid.
	centres bool
}

func (objective) Name() string { return "Detections" }

func (objective) Infer(in []ir.Shape) ([]ir.Shape, error) { return in[outputsInput:][:1], nil }

func (objective) Expand(_ *ir.Builder, in []ir.OperandID) ir.OperandID { return in[outputsInput] }

func (objective) Loss() train.Loss { return Loss }

func (objective) TargetShape() ir.Shape { return ir.Shape{MaxBoxes, dataset.BoxValues} }

// EmitLoss splits the cross-entropy of a logit x and its target t into softplus(x) - t x. The first term is one kernel
// for all logits, and only a few have the second.
//
// The sum is divided by a constant, and not by the batch's sum of targets. A sample's loss then depends on no other, so
// the batch can run in any parts. Adam is indifferent to the scale.
func (op objective) EmitLoss(b *ir.Builder, in []ir.OperandID, target ir.OperandID) ir.OperandID {
	boxes, logits := in[boxesInput], b.Apply(ir.FlushGradient{}, in[logitsInput])
	assignment := b.Apply(assign(op), boxes, logits, target)
	assigned := assignedBoxes
	if op.centres {
		assigned = assignedCentres
	}
	loss := b.Apply(ir.Add, sum(b, b.Apply(ir.Softplus, logits)), b.Apply(assigned, boxes, logits, target, assignment))
	if len(in) > teacherScoresInput {
		ceilings := b.Apply(ir.Maximum, b.Slice(assignment, 1, unannotated, unannotated+1), b.Scalar(maxRivalScore))
		scores := b.Apply(ir.Detach{}, b.Apply(ir.Minimum, in[teacherScoresInput], ceilings))
		loss = b.Apply(ir.Sub, loss, sum(b, b.Apply(ir.Mul, scores, logits)))
		if !op.centres {
			weights := b.Apply(ir.Max{From: 1, To: 2}, scores)
			loss = b.Apply(ir.Add, loss, b.Apply(distilledBoxes, boxes, in[teacherBoxesInput], weights))
		}
	}
	return b.Scale(loss, 1.0/candidates)
}

func sum(b *ir.Builder, x ir.OperandID) ir.OperandID {
	return b.Reshape(b.Apply(ir.Sum{To: len(b.Shape(x))}, x), ir.Shape{})
}

// sparseTerms sums the terms of a loss that only a few predictions have. It takes the boxes, and the logits if it has
// any. It adds their gradients, times a factor, to those that are not nil.
type sparseTerms func(c *ir.Call, factor float32, boxGradient, logitGradient []float32) float64

// op returns the op that gives the sum.
func (terms sparseTerms) op(name string) *ir.Custom {
	return &ir.Custom{
		Code:  name,
		Shape: func([]ir.Shape) (ir.Shape, error) { return ir.Shape{}, nil },
		Kernel: func(c *ir.Call) error {
			c.Out[0] = float32(terms(c, 0, nil, nil))
			return nil
		},
		Gradient: func(c *ir.Call, input int, dst []float32) error {
			switch input {
			case boxesInput:
				terms(c, c.Grad[0], dst, nil)
			case logitsInput:
				terms(c, c.Grad[0], nil, dst)
			}
			return nil
		},
	}
}

var (
	// assignedBoxes and assignedCentres take boxes, logits, truths and an assignment.
	assignedBoxes   = sparseTerms(assignedBoxTerms).op("BoxLoss")
	assignedCentres = sparseTerms(assignedCentreTerms).op("CentreLoss")
	// distilledBoxes takes boxes, a teacher's boxes, and a weight for each.
	distilledBoxes = sparseTerms(distilledBoxTerms).op("DistilledBoxLoss")
)

// eachAssigned visits the predictions that have a target, with the place of the logit of their true box's class.
func eachAssigned(c *ir.Call, visit func(prediction, logit int, wanted box, row []float32)) {
	truths, assignment := truths(c.In[2]), c.In[3]
	classes := c.Shapes[logitsInput].Last()
	for prediction := range len(assignment) / assignmentColumns {
		row := assignment[prediction*assignmentColumns:]
		if row[assignedTarget] > 0 {
			truth := int(row[assignedTruth])
			visit(prediction, prediction*classes+truths.class(truth), truths.box(truth), row)
		}
	}
}

func assignedBoxTerms(c *ir.Call, factor float32, boxGradient, logitGradient []float32) (total float64) {
	eachAssigned(c, func(prediction, logit int, wanted box, row []float32) {
		target := row[assignedTarget]
		total += boxTerm(c.In[boxesInput], prediction, wanted, row[assignedWeight], factor, boxGradient)
		total -= float64(target * c.In[logitsInput][logit])
		if logitGradient != nil {
			logitGradient[logit] -= factor * target
		}
	})
	return total
}

// assignedCentreTerms makes the loss of an assigned cell centreWeight times its cross-entropy.
func assignedCentreTerms(c *ir.Call, factor float32, _, logitGradient []float32) (total float64) {
	eachAssigned(c, func(_, logit int, _ box, _ []float32) {
		x := c.In[logitsInput][logit]
		softplus := max(float64(x), 0) + math.Log1p(math.Exp(-math.Abs(float64(x))))
		total += (centreWeight-1)*softplus - centreWeight*float64(x)
		if logitGradient != nil {
			logitGradient[logit] += factor * float32((centreWeight-1)*sigmoid(x)-centreWeight)
		}
	})
	return total
}

func distilledBoxTerms(c *ir.Call, factor float32, boxGradient, _ []float32) (total float64) {
	teacherBoxes, weights := c.In[1], c.In[2]
	for prediction, weight := range weights {
		if weight >= minTeacherScore {
			total += boxTerm(c.In[boxesInput], prediction, boxAt(teacherBoxes, prediction), weight, factor, boxGradient)
		}
	}
	return total
}

// boxTerm is the weighted loss of one of the boxes. It adds the gradient of that, times a factor, unless that is nil.
func boxTerm(boxes []float32, prediction int, wanted box, weight, factor float32, gradient []float32) float64 {
	giou, slopes := boxAt(boxes, prediction).giou(wanted)
	if gradient != nil {
		for corner, slope := range slopes {
			gradient[4*prediction+corner] -= factor * boxWeight * weight * slope
		}
	}
	return float64(boxWeight * weight * (1 - giou))
}
