package recipe

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/optimize"

	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/ir/train"
)

// Linear is the problem of fitting some rows of a head to fixed features. Each matrix has a row for each sample.
type Linear struct {
	// Loss is CCE, BCE, or any other for squared error.
	Loss           train.Loss
	Width, Outputs int
	// Features is [samples, Width]. Solve standardises it in place.
	Features []float32
	// Logits is [samples, Outputs]: what the rows give. Solve adds to them.
	Logits []float32
	// Rest has, under CCE, the logarithm of the sum of exp over the head's other rows, or is nil.
	Rest []float64
	// Targets is shaped like Logits. Under CCE, what a row lacks of 1 belongs to the rest.
	Targets []float32
	Weights []float32
	// NoBias says that the head has none.
	NoBias bool
	// Penalty times the number of features over the number of samples weighs the squares of the standardised weights.
	Penalty float64
}

const iterations = 100

// Solve returns what to add to the rows' filter, [Outputs, Width], and to their biases. It gives up when ctx ends.
func (p *Linear) Solve(ctx context.Context, set *simd.Set) (filter, bias []float32) {
	mean, deviation := p.standardise()
	s, status := newSolver(set, p), func() (optimize.Status, error) { return optimize.NotTerminated, ctx.Err() }
	// The problem is convex, so even a search that fails at the limit of float32 has got near the optimum.
	result, _ := optimize.Minimize(optimize.Problem{Func: s.loss, Grad: s.gradient, Status: status}, make([]float64, (p.Width+1)*p.Outputs),
		&optimize.Settings{MajorIterations: iterations, Converger: &optimize.FunctionConverge{Relative: 1e-3, Iterations: 5}}, &optimize.LBFGS{Store: 10})
	filter, bias = make([]float32, p.Outputs*p.Width), make([]float32, p.Outputs)
	if result == nil || math.IsNaN(result.F) || math.IsInf(result.F, 0) {
		return filter, bias
	}
	s.loss(result.X)
	s.multiply(s.errors, s.weights, s.samples, s.Width, s.Width, 1)
	for i, more := range s.errors {
		p.Logits[i] += float32((float64(more) + result.X[len(s.weights)+i%p.Outputs]) * s.unit)
	}
	for out := range p.Outputs {
		shift := result.X[p.Width*p.Outputs+out]
		for i := range p.Width {
			weight := result.X[i*p.Outputs+out] / deviation[i]
			filter[out*p.Width+i], shift = float32(weight*s.unit), shift-weight*mean[i]
		}
		bias[out] = float32(shift * s.unit)
	}
	return filter, bias
}

func (p *Linear) standardise() (mean, deviation []float64) {
	var m moments
	for row := range slices.Chunk(p.Features, p.Width) {
		m.add(row, nil)
	}
	mean, deviation = m.describe(!p.NoBias)
	for row := range slices.Chunk(p.Features, p.Width) {
		for i, x := range row {
			row[i] = float32((float64(x) - mean[i]) / deviation[i])
		}
	}
	return mean, deviation
}

// solver evaluates the objective at x: the weights as [Width, Outputs], and then the biases.
type solver struct {
	*Linear
	set     *simd.Set
	samples int
	// unit is the size of a regression's errors, and total the sum of the samples' weights.
	unit, total float64
	rows        simd.Index
	// at is the x that value and errors belong to. errors has the gradient of each logit.
	at                     []float64
	value                  float64
	weights, errors, slope []float32
}

func newSolver(set *simd.Set, p *Linear) *solver {
	s := &solver{Linear: p, set: set, samples: len(p.Weights), unit: 1, rows: simd.Sequence(max(len(p.Weights), p.Width))}
	s.weights, s.slope, s.errors = make([]float32, p.Width*p.Outputs), make([]float32, p.Width*p.Outputs), make([]float32, len(p.Logits))
	for _, weight := range p.Weights {
		s.total += float64(weight)
	}
	if p.Loss != train.CCE && p.Loss != train.BCE {
		squares := 0.0
		for i, y := range p.Targets {
			squares += float64(y-p.Logits[i]) * float64(y-p.Logits[i])
		}
		s.unit = max(math.Sqrt(squares/float64(len(p.Targets))), 1e-30)
	}
	return s
}

var oneSegment = simd.NewSegments(make([]simd.Segment, 1))

// multiply sets dst, [rows, Outputs], to the features or their transpose times factor.
func (s *solver) multiply(dst, factor []float32, rows, stride, depth, step int) {
	index := s.rows.Slice(0, rows)
	for _, panel := range s.set.Panels(s.Outputs) {
		s.set.Product(&simd.Product{
			Columns: panel.Width, A: s.Features, B: factor[panel.Start:], C: dst[panel.Start:], ARows: index, CRows: index,
			AStride: stride, CStride: s.Outputs, Segments: oneSegment, Depth: depth, AStep: step, BStep: s.Outputs,
		}, nil)
	}
}

func (s *solver) penalty() float64 {
	return s.Penalty * float64(s.Width) / float64(s.samples)
}

func (s *solver) loss(x []float64) float64 {
	if slices.Equal(x, s.at) {
		return s.value
	}
	s.at, s.value = append(s.at[:0], x...), 0
	for i := range s.weights {
		s.weights[i], s.value = float32(x[i]), s.value+s.penalty()*x[i]*x[i]/2
	}
	s.multiply(s.errors, s.weights, s.samples, s.Width, s.Width, 1)
	logits := make([]float64, s.Outputs)
	for sample := range s.samples {
		first := sample * s.Outputs
		for out := range logits {
			logits[out] = float64(s.errors[first+out]) + x[len(s.weights)+out] + float64(s.Logits[first+out])/s.unit
		}
		share := float64(s.Weights[sample]) / s.total
		s.value += share * s.sampleLoss(sample, logits)
		for out, slope := range logits {
			s.errors[first+out] = float32(share * slope)
		}
	}
	return s.value
}

// sampleLoss replaces the logits by their gradients.
func (s *solver) sampleLoss(sample int, logits []float64) (loss float64) {
	targets, rest := s.Targets[sample*s.Outputs:], math.Inf(-1)
	if s.Loss == train.CCE {
		if s.Rest != nil {
			rest = s.Rest[sample]
		}
		rest = LogSumExp(rest, logits...)
	}
	left := 1.0
	for out, z := range logits {
		switch y := float64(targets[out]); s.Loss {
		case train.CCE:
			loss, left, logits[out] = loss+y*(rest-z), left-y, math.Exp(z-rest)-y
		case train.BCE:
			loss, logits[out] = loss+LogSumExp(0, z)-y*z, 1/(1+math.Exp(-z))-y
		default:
			miss := z - y/s.unit
			loss, logits[out] = loss+miss*miss/2, miss
		}
	}
	if s.Loss == train.CCE && s.Rest != nil {
		loss += left * (rest - s.Rest[sample])
	}
	return loss
}

func (s *solver) gradient(dst, x []float64) {
	s.loss(x)
	s.multiply(s.slope, s.errors, s.Width, 1, s.samples, s.Width)
	clear(dst)
	for i, slope := range s.slope {
		dst[i] = float64(slope) + s.penalty()*x[i]
	}
	for i := 0; !s.NoBias && i < len(s.errors); i++ {
		dst[len(s.slope)+i%s.Outputs] += float64(s.errors[i])
	}
}

// LogSumExp is the logarithm of the sum of the exponentials of its arguments.
func LogSumExp(first float64, others ...float64) float64 {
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
