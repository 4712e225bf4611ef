package tests

import (
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// This file is the definition of each forward op and loss, as naive float64 loops. It shares no arithmetic
// with the product.

type array struct {
	shape  ir.Shape
	values []float64
}

// indices yields each position of a shape with its index.
func indices(shape ir.Shape) iter.Seq2[int, []int] {
	return func(yield func(int, []int) bool) {
		index := make([]int, len(shape))
		for flat := range shape.Size() {
			if !yield(flat, index) {
				return
			}
			for axis := len(shape) - 1; axis >= 0; axis-- {
				if index[axis]++; index[axis] < shape[axis] {
					break
				}
				index[axis] = 0
			}
		}
	}
}

// position broadcasts.
func (a array) position(index []int) (flat int) {
	for axis, dim := range a.shape {
		flat *= dim
		if dim > 1 {
			flat += index[len(index)-len(a.shape)+axis]
		}
	}
	return flat
}

func (a array) at(index ...int) float64 { return a.values[a.position(index)] }

func tabulate(shape ir.Shape, element func(index []int) float64) array {
	a := array{shape, make([]float64, shape.Size())}
	for flat, index := range indices(shape) {
		a.values[flat] = element(index)
	}
	return a
}

// evaluate returns a graph's outputs for one sample. given has the inputs, and any constants that differ.
func evaluate(g *ir.Graph, given map[ir.OperandID][]float64) []array {
	values := make([]array, len(g.Operands))
	for id, operand := range g.Operands {
		if values[id] = (array{operand.Shape, given[ir.OperandID(id)]}); values[id].values == nil {
			values[id].values = widen(operand.Data)
		}
	}
	pick := func(ids []ir.OperandID) (arrays []array) {
		for id := range ir.Present(ids) {
			arrays = append(arrays, values[id])
		}
		return arrays
	}
	for _, node := range g.Nodes {
		values[node.Out[0]] = apply(node.Op, pick(node.In), g.Shape(node.Out[0]))
	}
	return pick(g.Outputs)
}

func widen(values []float32) []float64 {
	wide := make([]float64, len(values))
	for i, x := range values {
		wide[i] = float64(x)
	}
	return wide
}

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

var unaries = map[ir.Unary]func(float64) float64{
	ir.Exp: math.Exp, ir.Log: math.Log, ir.Abs: math.Abs, ir.Tanh: math.Tanh, ir.Logistic: logistic,
	ir.Sign:     func(x float64) float64 { return x / math.Abs(x) },
	ir.Softplus: func(x float64) float64 { return math.Log(1 + math.Exp(x)) },
	ir.Flush:    func(x float64) float64 { return x },
}

var binaries = map[ir.Binary]func(a, b float64) float64{
	ir.Add: func(a, b float64) float64 { return a + b }, ir.Sub: func(a, b float64) float64 { return a - b },
	ir.Mul: func(a, b float64) float64 { return a * b }, ir.Div: func(a, b float64) float64 { return a / b },
}

func apply(op ir.Op, in []array, out ir.Shape) array {
	x := in[0]
	each := func(f func(float64) float64) array {
		return tabulate(out, func(i []int) float64 { return f(x.at(i...)) })
	}
	switch op := op.(type) {
	case ir.Unary:
		return each(unaries[op])
	case ir.Binary:
		return tabulate(out, func(i []int) float64 { return binaries[op](x.at(i...), in[1].at(i...)) })
	case ir.Clamp:
		return each(func(x float64) float64 { return min(max(x, float64(op.Min)), float64(op.Max)) })
	case ir.LeakyRelu:
		return each(func(x float64) float64 { return max(x, 0) + float64(op.Slope)*min(x, 0) })
	case ir.Broadcast:
		return each(func(x float64) float64 { return x })
	case ir.Reshape:
		return array{out, x.values}
	case ir.Pad:
		return shifted(x, out, op.Before, -1)
	case ir.Crop:
		return shifted(x, out, op.Before, 1)
	case ir.Concat:
		return concat(in, out, (op.Axis+len(out))%len(out))
	case ir.Sum:
		return sum(x, out, 1)
	case ir.Mean:
		kept := x.shape.Clone()
		for _, axis := range op.Axes {
			kept[(axis+len(kept))%len(kept)] = 1
		}
		return array{out, sum(x, kept, float64(out.Size())/float64(x.shape.Size())).values}
	case ir.Softmax:
		return softmax(x, float64(op.Beta))
	case ir.LogSoftmax:
		x = softmax(x, 1)
		return each(math.Log)
	case ir.MaxPool2D:
		return pool(x, out, op.Pool, slices.Max)
	case ir.AveragePool2D:
		return pool(x, out, op.Pool, mean)
	case ir.Layer:
		return layer(op, in, out)
	}
	panic(fmt.Sprintf("no reference for %T", op))
}

func mean(values []float64) (sum float64) {
	for _, x := range values {
		sum += x
	}
	return sum / float64(len(values))
}

func shifted(x array, out ir.Shape, by []int, sign int) array {
	return tabulate(out, func(index []int) float64 {
		from := slices.Clone(index)
		for axis := range from {
			if from[axis] += sign * by[axis]; from[axis] < 0 || from[axis] >= x.shape[axis] {
				return 0
			}
		}
		return x.at(from...)
	})
}

func concat(in []array, out ir.Shape, axis int) array {
	return tabulate(out, func(index []int) float64 {
		from, i := slices.Clone(index), 0
		for ; from[axis] >= in[i].shape[axis]; i++ {
			from[axis] -= in[i].shape[axis]
		}
		return in[i].at(from...)
	})
}

func sum(x array, kept ir.Shape, factor float64) array {
	total := array{kept, make([]float64, kept.Size())}
	for flat, index := range indices(x.shape) {
		total.values[total.position(index)] += factor * x.values[flat]
	}
	return total
}

func softmax(x array, beta float64) array {
	exp := tabulate(x.shape, func(i []int) float64 { return math.Exp(beta * x.at(i...)) })
	total := sum(exp, append(x.shape[:len(x.shape)-1].Clone(), 1), 1)
	return tabulate(x.shape, func(i []int) float64 { return exp.at(i...) / total.at(i...) })
}

// taps calls visit with each tap of an output's window that lies inside the image, and the offset of its pixel.
func taps(w ir.Window, height, width int, image ir.Shape, out []int, visit func(tap, pixel int)) {
	for tap := range height * width {
		y := out[1]*w[0].Stride + tap/width*w[0].Dilation - w[0].Before
		x := out[2]*w[1].Stride + tap%width*w[1].Dilation - w[1].Before
		if y >= 0 && y < image[1] && x >= 0 && x < image[2] {
			visit(tap, ((out[0]*image[1]+y)*image[2]+x)*image[3])
		}
	}
}

func pool(x array, out ir.Shape, p ir.Pool, reduce func([]float64) float64) array {
	return tabulate(out, func(i []int) float64 {
		var window []float64
		taps(p.Window, p.Height, p.Width, x.shape, i, func(_, pixel int) { window = append(window, x.values[pixel+i[3]]) })
		return reduce(window)
	})
}

func dot(a, b []float64) (sum float64) {
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

func layer(op ir.Layer, in []array, out ir.Shape) array {
	x, filter, shape := in[0], in[1].values, in[1].shape
	return tabulate(out, func(i []int) (sum float64) {
		channel := i[len(i)-1]
		if len(in) > 2 {
			sum = in[2].values[channel]
		}
		switch op := op.(type) {
		case ir.Conv2D:
			group := channel / (shape[0] / (x.shape[3] / shape[3]))
			taps(op.Window, shape[1], shape[2], x.shape, i, func(tap, pixel int) {
				sum += dot(x.values[pixel+group*shape[3]:][:shape[3]], filter[(channel*shape[1]*shape[2]+tap)*shape[3]:])
			})
		case ir.DepthwiseConv2D:
			taps(op.Window, shape[1], shape[2], x.shape, i, func(tap, pixel int) {
				sum += x.values[pixel+channel/(shape[3]/x.shape[3])] * filter[tap*shape[3]+channel]
			})
		default:
			row := array{shape: out}.position(i) / shape[0]
			sum += dot(x.values[row*shape[1]:][:shape[1]], filter[channel*shape[1]:])
		}
		return sum
	})
}

// lossOf takes an output as the model gives it. activated says that it has been through a softmax or logistic.
func lossOf(loss train.Loss, output array, target []float64, activated bool, classes int) float64 {
	if loss == train.CCE && !activated {
		output = softmax(output, 1)
	}
	terms := make([]float64, len(target))
	for i, y := range target {
		p := output.values[i]
		switch miss := math.Abs(p - y); {
		case loss == train.MSE:
			terms[i] = miss * miss
		case loss == train.MAE:
			terms[i] = miss
		case loss == train.Huber && miss <= 1:
			terms[i] = miss * miss / 2
		case loss == train.Huber:
			terms[i] = miss - 0.5
		case loss == train.CCE:
			terms[i] = -y * math.Log(p) * float64(classes)
		default:
			if !activated {
				p = logistic(p)
			}
			terms[i] = -y*math.Log(p) - (1-y)*math.Log(1-p)
		}
	}
	return mean(terms)
}
