package engine

import (
	"errors"
	"maps"
	"slices"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// request describes a program to compile.
type request struct {
	variant *modelfile.Variant
	// graph is a copy of the variant's, which compiling changes.
	graph     *ir.Graph
	losses    []train.Loss
	trainable []ir.OperandID
	// samples, if there are any, are those that the program is for. features is nil unless the graph takes theirs.
	samples  feed.Subset
	features *featureCache
	// heldBytes is memory that only this program needs and its plan lacks, such as that of its outputs.
	heldBytes int64
}

// dropUnscoredOutputs leaves out the outputs that have no loss, if any has one.
func (r request) dropUnscoredOutputs() {
	for i, loss := range r.losses {
		if loss == "" {
			r.graph.Outputs[i] = ir.None
		}
	}
}

// leanest is the strategy in which a program that does not train takes the least memory.
var leanest = compiler.Strategy{MicroBatch: 1, Arenas: 1, Shards: 1, LowMemory: true}

// Usage predicts what [Engine.StartTraining] would take for these losses, without allocating it.
func (e *Engine) Usage(v *modelfile.Variant, graph *ir.Graph, losses []train.Loss, centring Centring) (Usage, error) {
	trained, err := e.prepareGraph(v, graph, centring)
	if err != nil {
		return Usage{}, err
	}
	trainable := slices.Sorted(maps.Values(trained))
	_, usage, err := e.compile(request{variant: v, graph: graph, losses: losses, trainable: trainable})
	if tight, ok := errors.AsType[*MemoryError](err); ok && len(v.Ranges) > 0 {
		tight.Least += tight.Least / 32 // for the clamps, which only samples can show
	}
	return usage, err
}

// compile plans a program within the memory limit.
func (e *Engine) compile(r request) (*compiler.Plan, Usage, error) {
	g, err := e.derive(r)
	if err != nil {
		return nil, Usage{}, err
	}
	usage, err := e.usageBesidePlan(r, g)
	if err != nil {
		return nil, Usage{}, err
	}
	options := e.compilerOptions(g)
	if len(r.trainable) > 0 {
		options.Preferred = e.preferred
	}
	plan, err := compileWithin(g, options, usage)
	if err != nil {
		return nil, Usage{}, err
	}
	usage = usage.with(plan)
	wasPromised := len(r.trainable) == 0 && e.training.leavesRoomFor(r.variant)
	if usage.Limit > 0 && usage.spare() < 0 && !wasPromised {
		return nil, Usage{}, refuse(usage.Limit, usage.Peak+marginBytes)
	}
	return plan, usage, nil
}

// compileWithin returns the fastest plan that fits beside the rest of a usage, or else the smallest.
func compileWithin(g *train.TrainableGraph, options compiler.Options, usage Usage) (*compiler.Plan, error) {
	if usage.Limit == 0 {
		return compiler.Compile(g, options)
	}
	options.MemoryLimit = max(usage.spare(), 1)
	for {
		plan, err := compiler.Compile(g, options)
		if tight, ok := errors.AsType[*compiler.MemoryError](err); ok {
			options.MemoryLimit = tight.Least
			return compiler.Compile(g, options)
		}
		if err != nil {
			return nil, err
		}
		lacking := -usage.with(plan).spare()
		if lacking <= 0 {
			return plan, nil
		}
		options.MemoryLimit = max(plan.TotalBytes()-lacking, 1)
	}
}

// derive adds the losses and the backward pass to a request's graph.
func (e *Engine) derive(r request) (*train.TrainableGraph, error) {
	r.dropUnscoredOutputs()
	g, err := train.NewWith(r.graph, r.losses, r.trainable, e.options.CustomLoss.sampleGraph)
	if err != nil {
		return nil, err
	}
	if len(r.trainable) > 0 && len(g.Weights) == 0 {
		return nil, noGradientError(r.variant, r.losses)
	}
	return g, nil
}

func (e *Engine) compilerOptions(g *train.TrainableGraph) compiler.Options {
	return compiler.Options{
		Backends: e.options.Backends,
		Batch:    e.options.BatchSize,
		Threads:  e.options.Threads,
		Uneven:   machine.UnevenCores(),
		Moments:  e.options.NewOptimizer().Moments(),

		ArenaBytes: nodeBytes * int64(len(g.Nodes)),
	}
}

// usageBesidePlan counts all but the plan of a request, whose derived graph is g.
func (e *Engine) usageBesidePlan(r request, g *train.TrainableGraph) (usage Usage, err error) {
	v := r.variant
	usage = Usage{Limit: e.memoryLimit(), own: r.heldBytes}
	if len(r.trainable) == 0 {
		usage.Peak = e.baseBytes(v) + usage.own + e.training.lastingBytes()
		return usage, nil
	}
	trained, decoded := trainedBytes(r.graph, g)
	rounding := e.roundingBytes(v)
	// Fit keeps the best weights, and lets go of them before the file is saved.
	usage.own += trained + WithGarbage(decoded+rounding.results)
	usage.Peak = e.baseBytes(v) + usage.own
	usage.between = e.savingBytes() - trained
	usage.admitsOthers = v.Quantized || e.online || r.features != nil
	if !usage.admitsOthers {
		return usage, nil
	}
	scoring, err := e.scoringBytes(r, g, rounding)
	usage.between = max(usage.between, scoring)
	return usage, err
}

// scoringBytes is the most that it takes to look inside a model that trains as g, or to score the file that it would
// be saved as.
func (e *Engine) scoringBytes(r request, g *train.TrainableGraph, rounding roundingCost) (int64, error) {
	trained := r.graph.Clone()
	for _, weight := range g.Weights {
		trained.Operands[weight.Value].SetValues(g.Operands[weight.Value].Data)
	}
	inside, err := e.ForwardBytes(trained, r.losses)
	if err != nil || !r.variant.Quantized && r.features == nil {
		return inside, err
	}
	asSaved, err := e.ForwardBytes(r.variant.Clone(), r.losses)
	asSaved = max(asSaved, rounding.working) + savedBytes(r.variant)
	return max(inside, asSaved) + rounding.sketches, err
}

// ForwardBytes bounds the least memory of a program that scores a graph, or that looks inside it. It changes the graph.
func (e *Engine) ForwardBytes(graph *ir.Graph, losses []train.Loss) (int64, error) {
	g, err := e.derive(request{graph: graph, losses: losses})
	if err != nil {
		return 0, err
	}
	plan, err := compiler.CompileWith(g, e.compilerOptions(g), leanest)
	if err != nil {
		return 0, err
	}
	return plan.TotalBytes() + plan.TotalBytes()/4, nil
}

func noGradientError(v *modelfile.Variant, losses []train.Loss) error {
	err := errors.New("no gradient leads from the loss to a weight that trains")
	output := slices.IndexFunc(losses, func(loss train.Loss) bool { return loss != "" })
	if output < 0 {
		return err
	}
	return v.WithAdvice(output, err)
}
