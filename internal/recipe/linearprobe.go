package recipe

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/internal/seq"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// notProbed is the learning-rate multiplier of a run that has had no linear probe.
const notProbed = 0

// probedRows lists the head's outputs that the linear probe changes: all but those of protected classes, or for
// pixels only the new ones.
func (r *Run) probedRows(head modelfile.Head) []int {
	if r.train.Loader.Losses[0].IsSparse() {
		return slices.DeleteFunc(seq.Ints(head.Outputs), func(row int) bool { return !r.histogram.IsUntrained(row) })
	}
	return slices.DeleteFunc(seq.Ints(head.Outputs), r.isProtected)
}

// probeableHead returns the head if the only loss is that of a linear head which trains and is not too large.
func (r *Run) probeableHead() (modelfile.Head, bool) {
	v, loss := r.train.Loader.Variant, r.train.Loader.Losses[0]
	if len(v.Outputs) != 1 || loss == train.Custom {
		return modelfile.Head{}, false
	}
	head, found := v.Head(0)
	if !found || !head.Linear {
		return head, false
	}
	trains := r.trainable().Has(head.Filter) && v.Operands[head.Filter].IsConstant()
	activation := v.Final[0].Activation
	isConvex := activation == nil || activation == loss.Activation()
	size := probeSize{head: head, rows: len(r.probedRows(head))}
	return head, trains && isConvex && size.solverBytes() <= maxSolverBytes
}

// probedHead returns the head if the run starts with a linear probe. Weights that were trained elsewhere get none.
func (r *Run) probedHead() (modelfile.Head, bool) {
	_, isDefault := r.recipe.(Default)
	// A head-only run needs the probe again to estimate what it has cost.
	hasItsWeights := r.network.Weights.Imported() || r.restoresWeights() && !r.headOnly
	takesLesson := r.solves() || r.imprints()
	if !isDefault || hasItsWeights || takesLesson {
		return modelfile.Head{}, false
	}
	if r.train.Loader.Losses[0].IsSparse() {
		return r.probeablePixelHead()
	}
	return r.probeableHead()
}

// probeSize is the size of the run's linear probe, with that many synthetic samples.
func (r *Run) probeSize(head modelfile.Head, synthetic int) probeSize {
	if !head.Linear {
		return r.pixelProbeSize(head)
	}
	return newProbeSize(head, len(r.probedRows(head)), r.train.Count, synthetic)
}

// linearProbe solves for the head with all else frozen, if it can. It returns a multiplier for the learning rate of
// the training that follows, or notProbed.
func (r *Run) linearProbe(control loop.Control) (multiplier float32, err error) {
	n := r.network
	head, probes := r.probedHead()
	if !probes {
		return notProbed, nil
	}
	graph := n.Quant.TrainingGraph(r.train.Loader.Variant)
	problem := r.newHeadProblem(head, graph)
	size := r.probeSize(head, len(r.rehearsal.samples()))
	release := n.Engine.Hold(size.problemBytes())
	defer release()
	n.Engine.MakeRoom(size.problemBytes())
	features, err := n.Engine.Caches().Alloc(int(dtype.Float32.Bytes(size.samples * head.Width)))
	if err != nil {
		return notProbed, err
	}
	defer func() { err = errors.Join(err, n.Engine.Caches().Free(features)) }()
	problem.reserve(dtype.View[float32](features), size.samples)
	collect := r.collectFeatures
	if !head.Linear {
		collect = r.collectPixels
	}
	if err := collect(control, graph, size.samples, problem); err != nil || problem.realSamples == 0 {
		return notProbed, err
	}

	n.Engine.MakeRoom(size.problemBytes() + size.solverBytes())
	var filter, bias []float32
	control.Unlocked(func() { filter, bias = problem.solve(control, n.Engine.ISA()) })
	if err := control.Err(); err != nil {
		return notProbed, err
	}
	if filter != nil && params.AllFinite(filter) && params.AllFinite(bias) {
		err = r.setHead(problem, filter, bias)
	}
	if !head.Linear {
		return notProbed, err // the share of wrong pixels says little, where most are background
	}
	return problem.learningRateMultiplier(), err
}

func (r *Run) newHeadProblem(head modelfile.Head, graph *ir.Graph) *headProblem {
	trainable := r.trainable()
	belowHead := func(id ir.OperandID) bool { return id != head.Filter && id != head.Bias }
	p := &headProblem{
		head:   head,
		rows:   r.probedRows(head),
		filter: graph.Operands[head.Filter].Values(),
	}
	p.linear = linearProblem{
		loss:    r.train.Loader.Losses[0].Dense(),
		width:   head.Width,
		outputs: len(p.rows),
		noBias:  !trainable.Has(head.Bias),
		penalty: finalPenalty,
	}
	if slices.ContainsFunc(trainable.Operands, belowHead) {
		p.linear.penalty = startPenalty
	}
	if head.Bias != ir.None {
		p.bias = graph.Operands[head.Bias].Values()
	}
	return p
}

// collectFeatures runs count samples through graph, which it changes, and adds them to the problem. The synthetic
// ones are among them.
func (r *Run) collectFeatures(control loop.Control, graph *ir.Graph, count int, p *headProblem) error {
	head, loader, synthetic := p.head, r.train.Loader, r.rehearsal.samples()
	samples := loader.Listed(slices.Concat(r.train.Spread(count-len(synthetic)).Order, synthetic))
	b := ir.NewBuilder(graph)
	features := b.Reshape(head.Features, ir.Shape{head.Width})
	logits := b.Reshape(head.Logits, ir.Shape{head.Outputs})
	graph.Outputs = []ir.OperandID{b.Concat(0, features, logits)}
	if b.Err() != nil {
		return b.Err()
	}
	target := make([]float32, head.Outputs)
	remaining := samples.Order
	var targetErr error
	err := r.network.Engine.Probe(control, graph, samples, func(output []float32) {
		sample := int(remaining[0])
		remaining = remaining[1:]
		if targetErr == nil {
			targetErr = loader.ReadTarget(sample, 0, target)
		}
		sampling := &loader.Sampling
		p.add(output[:head.Width], output[head.Width:], target, sampling.WeightOf(sample), sampling.IsSynthetic(sample))
	})
	return cmp.Or(err, targetErr)
}

func (r *Run) setHead(p *headProblem, filter, bias []float32) error {
	v, weights := r.train.Loader.Variant, r.network.Weights
	if err := weights.Set(v.NameOf(p.head.Filter), filter); err != nil || p.linear.noBias {
		return err
	}
	return weights.Set(v.NameOf(p.head.Bias), bias)
}
