package recipe

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir/train"
)

// linearProblem is logistic or ridge regression on fixed features. Each matrix has a row for each sample.
type linearProblem struct {
	// loss is CCE, BCE, or any other for squared error.
	loss           train.Loss
	width, outputs int
	// features is [samples, width]. Solving standardises it in place.
	features []float32
	// logits is [samples, outputs], what the samples start from. Solving adds to them.
	logits []float32
	// otherLogits has, under CCE, the log-sum-exp of each sample's logits that are not fitted, or is nil.
	otherLogits []float64
	// targets is shaped like logits. Under CCE, what a row lacks of 1 belongs to the other logits.
	targets       []float32
	sampleWeights []float32
	noBias        bool
	// penalty times width over the number of samples weighs the squares of the standardised weights.
	penalty float64
}

// solve returns what to add to a filter [outputs, width] and to its biases. It uses L-BFGS, and gives up when it is
// cancelled.
func (p *linearProblem) solve(control loop.Control, isa *simd.ISA) (filter, bias []float32) {
	mean, deviation := p.standardise()
	o := newObjective(isa, p)
	problem := optimize.Problem{
		Func:   o.value,
		Grad:   o.gradient,
		Status: func() (optimize.Status, error) { return optimize.NotTerminated, control.Err() },
	}
	settings := &optimize.Settings{
		MajorIterations: probeIterations,
		Converger:       &optimize.FunctionConverge{Relative: 1e-3, Iterations: 5},
	}
	// The problem is convex, so even a search that fails at the limit of float32 has got near the optimum.
	start := make([]float64, (p.width+1)*p.outputs)
	result, _ := optimize.Minimize(problem, start, settings, &optimize.LBFGS{Store: 10})
	filter = make([]float32, p.outputs*p.width)
	bias = make([]float32, p.outputs)
	if result == nil || math.IsNaN(result.F) || math.IsInf(result.F, 0) {
		return filter, bias
	}
	o.addToLogits(result.X)
	for out := range p.outputs {
		shift := result.X[p.width*p.outputs+out]
		for i := range p.width {
			weight := result.X[i*p.outputs+out] / deviation[i]
			filter[out*p.width+i] = float32(weight * o.unit)
			shift -= weight * mean[i]
		}
		bias[out] = float32(shift * o.unit)
	}
	return filter, bias
}

func (p *linearProblem) standardise() (mean, deviation []float64) {
	var m moments
	for row := range slices.Chunk(p.features, p.width) {
		m.add(row, nil)
	}
	mean, deviation = m.describe(!p.noBias)
	for row := range slices.Chunk(p.features, p.width) {
		for i, x := range row {
			row[i] = float32((float64(x) - mean[i]) / deviation[i])
		}
	}
	return mean, deviation
}

// objective evaluates a problem's penalised loss at x, which has the weights as [width, outputs] and then the biases.
type objective struct {
	problem *linearProblem
	isa     *simd.ISA
	samples int
	// unit is the size of a regression's errors, and 1 for classes.
	unit, penalty float64

	// at is the x that lastValue and errors belong to. errors has the gradient of each logit.
	at        []float64
	lastValue float64
	errors    []float32
	// weights and their gradient are [width, outputs]. biases has a value for each output.
	weights, weightGradient, biases []float32
	// These have a value for each sample: its part of the total weight, the sum of its targets, and room to work in.
	shares, targetSums, losses, peaks, sums []float32
}

func newObjective(isa *simd.ISA, p *linearProblem) *objective {
	samples := len(p.sampleWeights)
	perSample := func() []float32 { return make([]float32, samples) }
	o := &objective{
		problem: p, isa: isa, samples: samples,
		unit: 1, penalty: p.penalty * float64(p.width) / float64(samples),
		errors:         make([]float32, len(p.logits)),
		weights:        make([]float32, p.width*p.outputs),
		weightGradient: make([]float32, p.width*p.outputs),
		biases:         make([]float32, p.outputs),
		shares:         perSample(), targetSums: perSample(),
		losses: perSample(), peaks: perSample(), sums: perSample(),
	}
	total := 0.0
	for _, weight := range p.sampleWeights {
		total += float64(weight)
	}
	for i, weight := range p.sampleWeights {
		o.shares[i] = float32(float64(weight) / total)
	}
	isa.RowSum(o.targetSums, o.matrix(p.targets), p.outputs)
	if !p.loss.IsCrossEntropy() {
		squares := 0.0
		for i, y := range p.targets {
			squares += float64(y-p.logits[i]) * float64(y-p.logits[i])
		}
		o.unit = max(math.Sqrt(squares/float64(len(p.targets))), 1e-30)
	}
	return o
}

// project sets errors to the features times the weights.
func (o *objective) project() {
	p := o.problem
	o.isa.MatMul(o.errors, simd.Strided{Data: p.features, RowStride: p.width, Step: 1}, o.weights, p.outputs)
}

// addToLogits adds what x makes of the features to the problem's logits.
func (o *objective) addToLogits(x []float64) {
	o.value(x)
	o.project()
	biases := x[len(o.weights):]
	for i, change := range o.errors {
		o.problem.logits[i] += float32((float64(change) + biases[i%len(biases)]) * o.unit)
	}
}

func (o *objective) value(x []float64) float64 {
	if slices.Equal(x, o.at) {
		return o.lastValue
	}
	o.at = append(o.at[:0], x...)
	weights, biases := x[:len(o.weights)], x[len(o.weights):]
	for i, weight := range weights {
		o.weights[i] = float32(weight)
	}
	for i, bias := range biases {
		o.biases[i] = float32(bias)
	}
	o.project()
	o.apply(simd.Add, simd.Operand{Data: o.biases})
	o.addMultiple(o.problem.logits, 1/o.unit)
	switch o.problem.loss {
	case train.CCE:
		o.softmaxLosses()
	case train.BCE:
		o.logisticLosses()
	default:
		o.squaredLosses()
	}
	o.apply(simd.Mul, bySample(o.shares))
	o.lastValue = o.penalty * floats.Dot(weights, weights) / 2
	for i, loss := range o.losses {
		o.lastValue += float64(o.shares[i]) * float64(loss)
	}
	return o.lastValue
}

// softmaxLosses sets the categorical cross-entropies, and replaces the logits in errors by their gradients.
func (o *objective) softmaxLosses() {
	p, logits := o.problem, o.matrix(o.errors)
	o.isa.RowMax(o.peaks, logits, p.outputs)
	for i, other := range p.otherLogits {
		o.peaks[i] = max(o.peaks[i], float32(other))
	}
	o.apply(simd.Sub, bySample(o.peaks))
	o.isa.RowDot(o.losses, logits, o.matrix(p.targets), p.outputs)
	o.apply(simd.ExpSub, simd.Operand{Data: []float32{0}, Splat: true}, 1)
	o.isa.RowSum(o.sums, logits, p.outputs)
	for i := range o.losses {
		sum, mass := float64(o.sums[i]), float64(o.targetSums[i])
		earned := float64(o.losses[i]) // the targets times the logits
		if p.otherLogits != nil {
			other := p.otherLogits[i] - float64(o.peaks[i])
			sum += math.Exp(other)
			earned += (1 - mass) * other
			mass = 1
		}
		o.losses[i] = float32(mass*math.Log(sum) - earned)
		o.sums[i] = float32(1 / sum)
	}
	o.apply(simd.Mul, bySample(o.sums))
	o.addMultiple(p.targets, -1)
}

// logisticLosses sets the binary cross-entropies, and replaces the logits in errors by their gradients.
func (o *objective) logisticLosses() {
	clear(o.losses)
	for i, logit := range o.errors {
		z, y := float64(logit), float64(o.problem.targets[i])
		o.losses[i/o.problem.outputs] += float32(logSumExp(0, z) - y*z)
		o.errors[i] = float32(1/(1+math.Exp(-z)) - y)
	}
}

// squaredLosses sets the halved squared errors, and replaces the outputs in errors by their gradients.
func (o *objective) squaredLosses() {
	o.addMultiple(o.problem.targets, -1/o.unit)
	o.isa.RowDot(o.losses, o.matrix(o.errors), o.matrix(o.errors), o.problem.outputs)
	for i := range o.losses {
		o.losses[i] /= 2
	}
}

func (o *objective) matrix(values []float32) simd.Matrix {
	return simd.Matrix{Data: values, Stride: o.problem.outputs}
}

// bySample is an operand that has one value for each row.
func bySample(values []float32) simd.Operand {
	return simd.Operand{Data: values, Stride: 1, Splat: true}
}

// apply combines errors with another operand, in place.
func (o *objective) apply(op simd.MapOp, other simd.Operand, numbers ...float32) {
	var params simd.Params
	copy(params[:], numbers)
	errors := simd.Operand{Data: o.errors, Stride: o.problem.outputs}
	o.isa.Map(op, &params, o.samples, o.problem.outputs, errors, errors, other)
}

// addMultiple adds a multiple of a matrix to errors.
func (o *objective) addMultiple(values []float32, factor float64) {
	o.apply(simd.Blend, simd.Operand{Data: values, Stride: o.problem.outputs}, 1, float32(factor))
}

func (o *objective) gradient(dst, x []float64) {
	o.value(x)
	p := o.problem
	o.isa.MatMul(o.weightGradient, simd.Strided{Data: p.features, RowStride: 1, Step: p.width}, o.errors, p.outputs)
	clear(dst)
	for i, slope := range o.weightGradient {
		dst[i] = float64(slope) + o.penalty*x[i]
	}
	if o.problem.noBias {
		return
	}
	o.isa.ColumnSum(o.biases, o.matrix(o.errors), o.samples, false)
	for out, slope := range o.biases {
		dst[len(o.weightGradient)+out] = float64(slope)
	}
}

// logSumExp is the logarithm of the sum of the exponentials of its arguments.
func logSumExp(first float64, others ...float64) float64 {
	peak := first
	for _, x := range others {
		peak = max(peak, x)
	}
	sum := math.Exp(first - peak)
	for _, x := range others {
		sum += math.Exp(x - peak)
	}
	return peak + math.Log(sum)
}
