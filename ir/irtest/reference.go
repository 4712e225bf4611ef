package irtest

import (
	"fmt"
	"math"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// The files reference*.go define each forward op and each loss, as naive float64 loops. They share no arithmetic
// with the kernels.

type operandValues map[ir.OperandID][]float64

// evaluate returns a graph's outputs for one sample. overrides replaces the values of some constants.
func evaluate(g *ir.Graph, inputs [][]float32, overrides operandValues) []array {
	arrays := make([]array, len(g.Operands))
	for i, operand := range g.Operands {
		arrays[i] = array{operand.Shape, Widen(operand.Values())}
	}
	for operand, values := range overrides {
		arrays[operand].values = values
	}
	for i, values := range inputs {
		arrays[g.Inputs[i]].values = Widen(values)
	}
	pick := func(operands []ir.OperandID) (picked []array) {
		for operand := range ir.Present(operands) {
			picked = append(picked, arrays[operand])
		}
		return picked
	}
	for _, node := range g.Nodes {
		arrays[node.Out[0]] = apply(node.Op, pick(node.In), g.Shape(node.Out[0]))
	}
	return pick(g.Outputs)
}

// evaluateBatch returns the mean over the samples of the sum of the outputs' losses, and each sample's outputs.
func evaluateBatch(g *ir.Graph, loss train.Loss, batch *Batch, overrides operandValues) (float64, [][]array) {
	sum := 0.0
	outputs := make([][]array, batch.Len())
	for sample, inputs := range batch.Inputs {
		outputs[sample] = evaluate(g, inputs, overrides)
		for i, output := range outputs[sample] {
			final := train.FinalActivationOf(g, g.Outputs[i])
			if final.Activation == nil {
				output = activated(loss, output)
			}
			sum += lossOf(loss, output.values, Widen(batch.Targets[sample][i]), g.Shape(final.Logits).Last())
		}
	}
	return sum / float64(batch.Len()), outputs
}

// activated turns logits into the probabilities that a cross-entropy takes. Other losses take them as they are.
func activated(loss train.Loss, logits array) array {
	switch loss {
	case train.CCE:
		return softmax(logits, 1)
	case train.BCE:
		return logits.mapped(logits.shape, logistic)
	default:
		return logits
	}
}

// lossOf returns the loss of one output. Categorical cross-entropy sums over rows of that many classes; everything
// else is a mean.
func lossOf(loss train.Loss, output, target []float64, classes int) float64 {
	terms := make([]float64, len(target))
	for i, y := range target {
		p := output[i]
		distance := math.Abs(p - y)
		switch {
		case loss == train.MSE:
			terms[i] = distance * distance
		case loss == train.MAE:
			terms[i] = distance
		case loss == train.Huber && distance <= 1:
			terms[i] = distance * distance / 2
		case loss == train.Huber:
			terms[i] = distance - 0.5
		case loss == train.CCE:
			terms[i] = -y * math.Log(p) * float64(classes)
		default:
			terms[i] = -y*math.Log(p) - (1-y)*math.Log(1-p)
		}
	}
	return mean(terms)
}

// apply returns an op's output, whose shape is out.
func apply(op ir.Op, in []array, out ir.Shape) array {
	x := in[0]
	switch op := op.(type) {
	case ir.Unary:
		return x.mapped(out, unaries[op])
	case ir.Binary:
		return tabulate(out, func(i []int) float64 { return binaries[op](x.at(i...), in[1].at(i...)) })
	case ir.Clamp:
		return x.mapped(out, func(x float64) float64 { return min(max(x, float64(op.Min)), float64(op.Max)) })
	case ir.Quantize:
		step, low, high := float64(op.Step), float64(op.Bounds.Min), float64(op.Bounds.Max)
		return x.mapped(out, func(x float64) float64 { return math.Floor(min(max(x, low), high)/step+0.5) * step })
	case ir.LeakyRelu:
		return x.mapped(out, func(x float64) float64 { return max(x, 0) + float64(op.Slope)*min(x, 0) })
	case ir.Softmax:
		return softmax(x, float64(op.Beta))
	case ir.LogSoftmax:
		return softmax(x, 1).mapped(out, math.Log)
	case ir.SparseCrossEntropy:
		return sparseCrossEntropy(x, in[1])
	case ir.Sum:
		return sumTo(x, out)
	case ir.Reduce:
		return reduce(op, x, out)

	case ir.Broadcast:
		return x.mapped(out, identity)
	case ir.Reshape, ir.Detach:
		return array{out, x.values}
	case ir.Pad:
		return shifted(x, out, op.Before, -1)
	case ir.Crop:
		return shifted(x, out, op.Before, 1)
	case ir.Concat:
		return concat(op, in, out)
	case ir.Transpose:
		return transpose(op, x, out)
	case ir.Resample:
		return resample(op, x, out)
	case ir.Resize:
		return resize(op, x, out)
	case ir.Gather:
		return tabulate(out, func(i []int) float64 { return x.at(tableIndex(op, in[1], i)...) })
	case ir.Scatter:
		return scatter(op, x, in[1], out)
	case ir.TopK:
		return topK(x, out)

	case ir.MatMul:
		return matMul(op, x, in[1], out)
	case ir.FullyConnected:
		return fullyConnected(in, out)
	case ir.Conv2D:
		return conv2D(op, in, out)
	case ir.DepthwiseConv2D:
		return depthwiseConv2D(op, in, out)
	case ir.TransposeConv2D:
		return transposeConv2D(op, in, out)
	case ir.Conv3D:
		return conv3D(op, in, out)
	case ir.MaxPool2D:
		return pool2D(op.Pool, x, out, slices.Max)
	case ir.AveragePool2D:
		return pool2D(op.Pool, x, out, mean)
	}
	panic(fmt.Sprintf("irtest: no reference for %T", op))
}
