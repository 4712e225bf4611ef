package engine

import (
	"maps"
	"slices"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/optimizer"
)

// Centring is a change of variables under which some biases train: each stands for its layer's output at a mean
// input, so that a filter's steps leave that output alone.
type Centring interface {
	// Centre rewrites a copy of a variant's graph, and the biases' values in it.
	Centre(g *ir.Graph) error
	// Uncentre turns a weight's trained values into the model's, in place. valuesOf gives those of other weights.
	Uncentre(weight ir.OperandID, values []float32, valuesOf func(ir.OperandID) []float32)
	// CentreOf returns the mean input, by channel, at which a bias trains, or nil if it is not centred.
	CentreOf(bias ir.OperandID) []float32
}

// Training is the program that trains, with its optimizer. It holds the weights that train for their store, and
// tells that of each write.
type Training struct {
	program *Program
	store   *params.Store
	// operands has what the optimizer moves, by name, and names its keys in order.
	operands map[string]ir.OperandID
	names    []string
	// centring may be nil.
	centring Centring

	optimizer      optimizer.Optimizer
	optimizerSteps int
	// clip is nil without gradient clipping.
	clip *optimizer.Clip
	// vacated says that something else may have taken the place of the program's transient memory.
	vacated bool
	// cacheBytes is the part of the room for caches that is taken.
	cacheBytes int64
}

// StartTraining compiles a copy of a loader's graph that has no adapters yet, with a fresh optimizer. It changes the
// graph. The engine must be stopped before that copy is made. centring may be nil. The program will serve only
// the samples that the cache of features has, if those include the given ones.
func (e *Engine) StartTraining(samples feed.Subset, graph *ir.Graph, centring Centring) error {
	l := samples.Loader
	operands, err := e.prepareGraph(l.Variant, graph, centring)
	if err != nil {
		return err
	}
	trainable := slices.Sorted(maps.Values(operands))
	r := request{variant: l.Variant, graph: graph, losses: l.Losses, trainable: trainable, samples: samples}
	program, err := e.newProgram(r)
	if err != nil {
		return err
	}
	maps.DeleteFunc(operands, func(_ string, id ir.OperandID) bool { return !program.executor.Trains(id) })
	t := &Training{
		program: program, store: e.weights, centring: centring, optimizer: e.options.NewOptimizer(),
		operands: operands, names: slices.Sorted(maps.Keys(operands)),
	}
	if e.options.ClipNorm > 0 {
		t.clip = optimizer.NewClip(e.options.ISA, e.options.ClipNorm, program.executor.Parts())
	}
	e.training = t
	e.weights.Lend(t)
	return nil
}

// prepareGraph centres a copy of v's graph and gives it its adapters. It returns what is to train, by name.
func (e *Engine) prepareGraph(
	v *modelfile.Variant, graph *ir.Graph, centring Centring,
) (map[string]ir.OperandID, error) {
	if centring != nil {
		if err := centring.Centre(graph); err != nil {
			return nil, err
		}
	}
	return e.weights.Adapt(v, graph)
}

// Variant returns the variant that trains.
func (t *Training) Variant() *modelfile.Variant { return t.program.variant }

// Losses has each output's loss.
func (t *Training) Losses() []train.Loss { return t.program.losses }

// Strategy returns the plan's choices.
func (t *Training) Strategy() compiler.Strategy { return t.program.usage.Strategy }

// CacheRoom is what the memory limit leaves for caches, in bytes.
func (t *Training) CacheRoom() int64 {
	if usage := t.program.usage; usage.Limit > 0 {
		return min(MaxCacheBytes, usage.spare())
	}
	return MaxCacheBytes
}

// CacheBackbone keeps the frozen backbone's outputs for that many samples, as far as they fit in limit bytes. That is
// what other caches have left of their room.
func (t *Training) CacheBackbone(samples int, limit int64) error {
	executor := t.program.executor
	err := executor.StartCache(samples, limit)
	t.cacheBytes = t.CacheRoom() - limit + executor.CacheBytes()
	return err
}

// DropCache frees the cache of the frozen backbone's outputs, if there is one. The other caches must go with it.
func (t *Training) DropCache() error {
	t.cacheBytes = 0
	return t.program.executor.DropCache()
}

// bytes is the memory that the program and its caches take. t may be nil.
func (t *Training) bytes() int64 {
	if t == nil {
		return 0
	}
	return t.program.usage.own + t.cacheBytes
}

// lastingBytes is the part of those that it needs between its runs. t may be nil.
func (t *Training) lastingBytes() int64 {
	if t == nil {
		return 0
	}
	return t.bytes() - t.program.usage.transient
}

// vacate gives the program's transient memory back until it next runs.
func (t *Training) vacate() {
	if !t.vacated {
		t.program.executor.Vacate()
		t.vacated = true
	}
}

// leavesRoomFor reports whether the limit was met with room for the leanest other program of a variant. t may be nil.
func (t *Training) leavesRoomFor(v *modelfile.Variant) bool {
	return t != nil && t.program.usage.admitsOthers && t.Variant() == v
}

// Names implements params.Holder.
func (t *Training) Names() []string { return t.names }

// Weight implements params.Holder.
func (t *Training) Weight(name string) []float32 {
	id, held := t.operands[name]
	if !held {
		return nil
	}
	values := t.Variable(id)
	if t.centring != nil {
		t.centring.Uncentre(id, values, t.Variable)
	}
	return values
}

// SetWeight implements params.Holder, for a program that has no centring.
func (t *Training) SetWeight(name string, values []float32) error {
	return t.SetVariables(map[ir.OperandID][]float32{t.operands[name]: values})
}

// Variables yields what the optimizer moves, in the order of their names. A variable is a weight or an adapter's
// matrix as the program has it, so that a centred bias is not the model's.
//
//go:noinline
func (t *Training) Variables(yield func(name string, id ir.OperandID) bool) {
	for _, name := range t.names {
		if !yield(name, t.operands[name]) {
			return
		}
	}
}

// Moves reports whether an operand is a variable.
func (t *Training) Moves(id ir.OperandID) bool { return t.program.executor.Trains(id) }

// Shape returns a variable's shape.
func (t *Training) Shape(id ir.OperandID) ir.Shape { return t.program.executor.Shape(id) }

// Scratch returns room for a variable's values, so that saving a model takes no more memory. It lasts until the
// program runs, and is the same room that [Training.Variable] and [Training.Moment] fill.
func (t *Training) Scratch(id ir.OperandID) []float32 { return t.program.executor.GradientBuffer(id) }

// Variable returns a variable's row-major values, in its scratch.
func (t *Training) Variable(id ir.OperandID) []float32 {
	values := t.Scratch(id)
	t.program.executor.ReadWeight(id, values)
	return values
}

// SetVariables gives variables new row-major values.
func (t *Training) SetVariables(values map[ir.OperandID][]float32) error {
	t.store.Updated()
	return t.program.executor.SetWeights(values)
}

// CentreOf returns the mean input at which a bias trains, or nil if it is not centred.
func (t *Training) CentreOf(bias ir.OperandID) []float32 {
	if t.centring == nil {
		return nil
	}
	return t.centring.CentreOf(bias)
}

// Moments is the number of the optimizer's moments.
func (t *Training) Moments() int { return t.optimizer.Moments() }

// Moment returns one of a variable's moments, row-major, in its scratch.
func (t *Training) Moment(id ir.OperandID, moment int) []float32 {
	values := t.Scratch(id)
	t.program.executor.ReadMoment(id, moment, values)
	return values
}

// SetMoment gives one of a variable's moments new row-major values.
func (t *Training) SetMoment(id ir.OperandID, moment int, values []float32) {
	t.program.executor.SetMoment(id, moment, values)
}

// OptimizerSteps counts the updates since the optimizer started afresh.
func (t *Training) OptimizerSteps() int { return t.optimizerSteps }

// RestartOptimizer makes the optimizer forget its steps, and the moments below the given one.
func (t *Training) RestartOptimizer(moments int) {
	t.optimizerSteps = 0
	for _, id := range t.Variables {
		zeros := t.Scratch(id)
		clear(zeros)
		for moment := range moments {
			t.SetMoment(id, moment, zeros)
		}
	}
}

// Snapshot is a copy of a training program's variables.
type Snapshot struct {
	training *Training
	copied   *exec.Snapshot
}

// NewSnapshot copies the variables as they are.
func (t *Training) NewSnapshot() (*Snapshot, error) {
	copied, err := t.program.executor.NewSnapshot()
	if err != nil {
		return nil, err
	}
	copied.Take()
	return &Snapshot{training: t, copied: copied}, nil
}

// Take copies the variables again.
func (s *Snapshot) Take() { s.copied.Take() }

// Restore gives the program the snapshot's values.
func (s *Snapshot) Restore() error {
	s.training.store.Updated()
	return s.copied.Restore()
}

// Variable returns the snapshot's row-major values of a variable, in the program's scratch for it.
func (s *Snapshot) Variable(id ir.OperandID) []float32 {
	values := s.training.Scratch(id)
	s.copied.ReadWeight(id, values)
	return values
}

// SetVariable gives a variable of the snapshot new row-major values.
func (s *Snapshot) SetVariable(id ir.OperandID, values []float32) { s.copied.SetWeight(id, values) }

// Close frees the snapshot.
func (s *Snapshot) Close() error { return s.copied.Close() }
