package hone

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// program is the model compiled for one shape of samples and one choice of losses. It computes only the outputs that
// have a loss, if any has.
type program struct {
	*exec.Executor
	view   *view
	losses []train.Loss
	// spare is what the memory limit leaves for caches.
	spare int64
	// joint is nil unless the loss is over the batch.
	joint *jointLoss
	// masters has what the optimizer moves, by name. scaling is nil for a named optimizer.
	masters  map[string]ir.OperandID
	scaling  *recipe.Scaling
	strategy compiler.Strategy
}

// serves reports whether p, which may be nil, gives f's losses, or all outputs for a feed without targets.
func (p *program) serves(f *feed) bool {
	return p != nil && p.view == f.view && (slices.Equal(p.losses, f.losses) || f.losses == nil && !slices.Contains(p.losses, ""))
}

// weights returns those that p, which may be nil, trains. They last until it runs.
func (p *program) weights() map[string][]float32 {
	weights := map[string][]float32{}
	if p != nil {
		for name, id := range p.masters {
			weights[name] = p.weight(id)
		}
	}
	return weights
}

// weight returns a master as the model has it.
func (p *program) weight(id ir.OperandID) []float32 {
	if p.scaling == nil {
		return p.Weight(id)
	}
	return p.scaling.Uncentre(id, p.Weight(id), p.Weight)
}

func closeProgram(p **program) error {
	closing := *p
	if *p = nil; closing == nil {
		return nil
	}
	return closing.Close()
}

func (t *Trainer) newProgram(v *view, graph *ir.Graph, losses []train.Loss, trainable []ir.OperandID) (*program, error) {
	plan, usage, err := t.compile(v, graph, losses, trainable)
	if err != nil {
		return nil, err
	}
	executor, err := exec.New(plan)
	if err != nil {
		return nil, err
	}
	executor.Report(t.config.Monitor)
	p := &program{Executor: executor, view: v, losses: slices.Clone(losses), spare: maxCacheBytes, joint: t.newJointLoss(v), strategy: plan.Strategy}
	if usage.Limit > 0 {
		p.spare = min(p.spare, usage.Limit-usage.Peak-marginBytes)
	}
	return p, nil
}

// Usage is how training will use memory.
type Usage struct {
	// Peak is the predicted peak resident memory in bytes, caches aside. Limit is zero if there is none.
	Peak, Limit int64
	compiler.Strategy
}

// MemoryError says that the memory limit cannot be met. Least is a limit that would do. Both are in bytes.
type MemoryError struct{ Limit, Least int64 }

func (e *MemoryError) Error() string {
	const mib = 1 << 20
	limit := fmt.Sprintf("%.4gMiB", float64(e.Limit)/mib)
	if e.Limit < mib {
		limit = fmt.Sprint(e.Limit, " bytes")
	}
	return fmt.Sprintf("this needs a memory limit of at least %dMiB, and the limit is %s", (e.Least+mib-1)/mib, limit)
}

// Usage predicts what training on all outputs will take, without allocating it.
func (t *Trainer) Usage() (Usage, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.usage()
}

func (t *Trainer) usage() (Usage, error) {
	if t.closed {
		return Usage{}, ErrClosed
	}
	v := t.base
	losses := make([]train.Loss, len(v.heads))
	for i := range losses {
		if v.Out[i].Err == nil {
			losses[i] = t.lossFor(v, i, false)
		}
	}
	return t.usageOf(v, losses)
}

func (t *Trainer) usageOf(v *view, losses []train.Loss) (Usage, error) {
	graph := t.relaxed(v)
	if t.config.auto() {
		if err := recipe.NewScaling(graph, v.trainable, true).Unmeasured().Centre(graph); err != nil {
			return Usage{}, err
		}
	}
	masters, err := t.attachAdapters(v, graph)
	if err != nil {
		return Usage{}, err
	}
	_, usage, err := t.compile(v, graph, losses, slices.Sorted(maps.Values(masters)))
	return usage, err
}

const (
	// processBytes is the resident memory of the Go runtime, the code and a data set's buffers.
	processBytes = 13 << 20
	// marginBytes is kept free under the limit, for the error of the prediction.
	marginBytes = 3 << 20
	// nodeBytes is the Go heap that a node takes in each arena, bound to its tensors.
	nodeBytes = 4 << 10
	// maxCacheBytes bounds the caches, of small samples and of the frozen prefix's results, together.
	maxCacheBytes = 256 << 20
)

// compile takes a copy of v's graph, which it changes.
func (t *Trainer) compile(v *view, graph *ir.Graph, losses []train.Loss, trainable []ir.OperandID) (*compiler.Plan, Usage, error) {
	for i, loss := range losses {
		if loss == "" {
			graph.Outputs[i] = ir.None
		}
	}
	trainableGraph, err := train.NewWith(graph, losses, trainable, t.config.CustomLoss.ofSample)
	if err != nil {
		return nil, Usage{}, err
	}
	if len(trainable) > 0 && len(trainableGraph.Weights) == 0 {
		blocked := slices.IndexFunc(losses, func(loss train.Loss) bool { return loss != "" })
		return nil, Usage{}, fmt.Errorf("no gradient leads from the loss to a weight that trains%s", v.advice(blocked))
	}
	options := compiler.Options{
		Backends: t.backends,
		Batch:    t.config.BatchSize, Threads: t.config.Threads, Uneven: machine.UnevenCores(),
		Moments: t.config.newOptimizer(t.set).Moments(),
	}
	usage := Usage{Peak: t.overhead(v, trainableGraph), Limit: t.memoryLimit()}
	if usage.Limit > 0 {
		options.MemoryLimit = max(usage.Limit-usage.Peak-marginBytes, 1)
	}
	if len(trainable) > 0 {
		options.Preferred = t.resumed
	}
	plan, err := compiler.Compile(trainableGraph, options)
	if tight := (*compiler.MemoryError)(nil); errors.As(err, &tight) {
		err = &MemoryError{usage.Limit, usage.Peak + marginBytes + tight.Least}
	}
	if err != nil {
		return nil, Usage{}, err
	}
	usage.Peak, usage.Strategy = usage.Peak+plan.Bytes(), plan.Strategy
	return plan, usage, nil
}

// memoryLimit is zero if there is none.
func (t *Trainer) memoryLimit() int64 {
	if t.config.MemoryLimit > 0 {
		return t.config.MemoryLimit
	}
	return machine.AvailableMemory() / 5 * 4
}

// withGarbage adds what the command lets gather on a heap.
func withGarbage(heap int64) int64 { return heap + heap/4 }

// overhead is the memory beside the plan's. It is worked out, not measured, so that the same settings
// always give the same plan.
func (t *Trainer) overhead(v *view, g *train.TrainableGraph) int64 {
	var converted, trained int64
	for _, c := range v.Constants {
		if c.Type != "float32" {
			converted += 4 * int64(v.Shape(c.Operand).Size())
		}
	}
	for _, weight := range g.Weights {
		trained += 4 * int64(g.Shape(weight.Value).Size())
	}
	heap := int64(len(t.model.data)) + converted
	if t.model != t.source {
		heap += int64(len(t.source.data))
	}
	heap = withGarbage(heap)
	bytes := processBytes + heap + t.samplesBytes() + nodeBytes*int64(len(g.Nodes)*t.config.Threads)
	if trained > 0 {
		// Fit keeps the best weights, and lets go of them before Save copies the file.
		bytes += max(trained, int64(len(t.model.data)))
		if t.described {
			bytes += int64(len(t.model.data)) // new metadata takes a second copy
		}
		if converted > 0 {
			bytes += heap // it also opens the saved file, to score that
		}
	}
	return bytes
}
