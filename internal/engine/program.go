package engine

import (
	"errors"
	"slices"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// Program is a model compiled for one variant and one choice of losses. It computes only the outputs that have a
// loss, if any has.
type Program struct {
	executor *exec.Executor
	variant  *modelfile.Variant
	losses   []train.Loss
	usage    Usage
	// features has a cache if the program takes its inputs from that.
	features featureBatch
	// batchLoss is nil unless the loss is over the whole batch.
	batchLoss *batchLoss
}

func (e *Engine) newProgram(r request) (*Program, error) {
	r.dropUnscoredOutputs()
	r.graph, r.features = e.features.cut(r.graph, r.samples)
	plan, usage, err := e.compile(r)
	if err != nil {
		return nil, err
	}
	dropDecoded(plan.Graph, r.graph)
	e.vacateFor(usage.own)
	// Pages of the other program, and of caches, may be yet to be touched.
	e.MakeRoom(usage.Peak + MaxCacheBytes)
	executor, err := exec.New(plan)
	if err != nil {
		return nil, err
	}
	executor.Report(e.options.Monitor)
	p := &Program{executor: executor, variant: r.variant, losses: slices.Clone(r.losses), usage: usage}
	p.features.cache = r.features
	if e.options.CustomLoss.OverBatch {
		p.batchLoss = newBatchLoss(r.variant, e.options)
	}
	return p, nil
}

// dropDecoded gives the weights that train in a compiled graph the stored form that they have in its source. The
// executor decodes them into its own memory, and the floats that were made for compiling need not stay.
func dropDecoded(compiled *train.TrainableGraph, source *ir.Graph) {
	for _, weight := range compiled.Weights {
		if stored := source.Operands[weight.Value].Stored; stored != nil {
			operand := &compiled.Operands[weight.Value]
			operand.Data, operand.Stored = nil, stored
		}
	}
}

// serves reports whether p gives a loader's losses, or all outputs for one without targets, for its present batch.
func (p *Program) serves(l *feed.Loader) bool {
	if c := p.features.cache; c != nil && !c.has(l, l.Len(), l.Sample) {
		return false
	}
	givesAllOutputs := !slices.Contains(p.losses, "")
	return p.variant == l.Variant && (slices.Equal(p.losses, l.Losses) || l.Losses == nil && givesAllOutputs)
}

// inputsOf returns a loader's batch as the program takes it.
func (p *Program) inputsOf(l *feed.Loader) exec.Batch {
	if p.features.cache == nil {
		return l
	}
	p.features.Loader = l
	return &p.features
}

// Run takes a batch to a goal, and returns its mean loss if that is part of the goal.
func (p *Program) Run(batch exec.Batch, goal exec.Goal) (float64, error) {
	if l, isLoader := batch.(*feed.Loader); isLoader {
		batch = p.inputsOf(l)
	}
	if p.batchLoss == nil {
		return p.executor.Run(batch, goal)
	}
	return p.executor.RunWithBatchLoss(batch, goal, p.batchLoss)
}

// Close frees the program.
func (p *Program) Close() error {
	if p.batchLoss == nil {
		return p.executor.Close()
	}
	return errors.Join(p.executor.Close(), p.batchLoss.close())
}
