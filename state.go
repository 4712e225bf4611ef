package hone

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/ir"
)

// state is what a checkpoint has beside its arrays, as docs/checkpoints.md describes it. Fit or Stream is nil.
type state struct {
	Identity              identity
	Steps, OptimizerSteps int
	// Threads, ISA and Strategy decide the rounding.
	Threads   int
	ISA       string
	Strategy  compiler.Strategy
	Generator backend.Draws
	// Clamps has the bits of each bound, which may be infinite.
	Clamps map[int][2]uint32
	Fit    *fitState    `json:",omitempty"`
	Stream *streamState `json:",omitempty"`
}

// stored is an array of a checkpoint. get lends room for it with its values, and set takes new ones.
type stored struct {
	name  string
	shape ir.Shape
	get   func() []float32
	set   func([]float32)
}

// storedMasters lists the training program's weights and moments. Those of the weights wait in fresh.
func (t *Trainer) storedMasters(fresh map[ir.OperandID][]float32) (arrays []stored) {
	p := t.training
	for _, name := range slices.Sorted(maps.Keys(p.masters)) {
		id := p.masters[name]
		for moment := range t.optimizer.Moments() {
			arrays = append(arrays, stored{fmt.Sprintf("moment%d/%s", moment, name), p.Shape(id),
				func() []float32 { return p.Moment(id, moment) }, func(values []float32) { p.SetMoment(id, moment, values) }})
		}
		// Last, as they stay in the room that all of a weight's arrays share.
		arrays = append(arrays, stored{"weight/" + name, p.Shape(id), func() []float32 { return p.Weight(id) }, func(values []float32) { fresh[id] = values }})
	}
	return arrays
}

type saver func(*state, iter.Seq[checkpoint.Array]) error

// writeCheckpoint completes the state, and saves it with the training program's arrays and the others.
func (t *Trainer) writeCheckpoint(save saver, s *state, others []stored) error {
	s.Steps, s.OptimizerSteps, s.Generator = t.steps, t.optimizer.Steps, t.host.Generator.State()
	s.Threads, s.ISA, s.Strategy, s.Clamps = t.config.Threads, t.config.ISA, t.training.strategy, map[int][2]uint32{}
	for index, clamp := range t.calibration.clamps {
		s.Clamps[index] = [2]uint32{math.Float32bits(clamp.Min), math.Float32bits(clamp.Max)}
	}
	return save(s, func(yield func(checkpoint.Array) bool) {
		for _, a := range slices.Concat(others, t.storedMasters(nil)) {
			if !yield(checkpoint.Array{Name: a.name, Shape: a.shape, Floats: a.get()}) {
				return
			}
		}
	})
}

// followCheckpoint makes the next training program the one that wrote the checkpoint.
func (t *Trainer) followCheckpoint(s *state) {
	if t.resumed = s.Strategy; s.Threads != t.config.Threads || s.ISA != t.config.ISA {
		t.config.note("the checkpoint was made with %d threads and %s kernels, so results will differ from an unbroken run's by rounding", s.Threads, s.ISA)
	}
	t.calibration.clamps = map[int]ir.Clamp{}
	for index, bits := range s.Clamps {
		t.calibration.clamps[index] = ir.Clamp{Min: math.Float32frombits(bits[0]), Max: math.Float32frombits(bits[1])}
	}
}

// readCheckpoint is the reverse of writeCheckpoint.
func (t *Trainer) readCheckpoint(file *checkpoint.Snapshot, s *state, others []stored) error {
	fresh := map[ir.OperandID][]float32{}
	for _, a := range slices.Concat(others, t.storedMasters(fresh)) {
		values := a.get()
		if err := file.Read(a.name, values); err != nil {
			return fmt.Errorf("checkpoint: %w", err)
		}
		a.set(values)
	}
	t.steps, t.optimizer.Steps, t.touched, t.calibration.stale = s.Steps, max(s.OptimizerSteps, 0), true, true
	t.host.Generator.Restore(s.Generator)
	return errors.Join(t.training.SetWeights(fresh), closeProgram(&t.inference))
}
