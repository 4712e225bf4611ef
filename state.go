package hone

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/ir"
)

// state is what a checkpoint has beside its arrays, as docs/checkpoints.md describes it. Fit or Stream is nil.
// The names of its fields, and of theirs, are part of the format.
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

// The arrays are named by these, and the weight or the field that they belong to.
const (
	weightPrefix  = "weight/"
	bestPrefix    = "best/"
	centrePrefix  = "centre/"
	changedPrefix = "changed/"
	keptPrefix    = "kept/"
)

// stored is an array of a checkpoint. get lends room for it with its values, and set takes new ones.
type stored struct {
	name  string
	shape ir.Shape
	get   func() []float32
	set   func([]float32)
}

// storedAsIs is an array that is only written.
func storedAsIs(name string, shape ir.Shape, values []float32) stored {
	return stored{name: name, shape: shape, get: func() []float32 { return values }}
}

// eachMaster gives those of p, which may be nil, by name.
func (p *program) eachMaster(yield func(string, ir.OperandID) bool) {
	if p == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(p.masters)) {
		if !yield(name, p.masters[name]) {
			return
		}
	}
}

// storedMasters lists the training program's weights and moments. New values of the weights wait in fresh.
func (t *Trainer) storedMasters(fresh map[ir.OperandID][]float32) (arrays []stored) {
	p := t.training
	for name, id := range p.eachMaster {
		for moment := range t.optimizer.Moments() {
			arrays = append(arrays, stored{fmt.Sprintf("moment%d/%s", moment, name), p.Shape(id),
				func() []float32 { return p.Moment(id, moment) }, func(values []float32) { p.SetMoment(id, moment, values) }})
		}
		// Last, as they stay in the room that all of a weight's arrays share.
		arrays = append(arrays, stored{weightPrefix + name, p.Shape(id), func() []float32 { return p.Weight(id) }, func(values []float32) { fresh[id] = values }})
	}
	return arrays
}

func (p *program) storedCentres() (arrays []stored) {
	for name, id := range p.eachMaster {
		if centre := p.scaling.CentreOf(id); centre != nil {
			arrays = append(arrays, storedAsIs(centrePrefix+name, ir.Shape{len(centre)}, centre))
		}
	}
	return arrays
}

type saver func(*state, iter.Seq[checkpoint.Array]) error

// writeCheckpoint completes the state, and saves it with the others and the arrays of the training program, if there is one.
func (t *Trainer) writeCheckpoint(save saver, s *state, others []stored) error {
	s.Steps, s.OptimizerSteps, s.Generator = t.steps, t.optimizer.Steps, t.host.Generator.State()
	if s.Threads, s.ISA, s.Clamps = t.config.Threads, t.config.ISA, map[int][2]uint32{}; t.training != nil {
		s.Strategy = t.training.strategy
	}
	for index, clamp := range t.calibration.clamps {
		s.Clamps[index] = [2]uint32{math.Float32bits(clamp.Min), math.Float32bits(clamp.Max)}
	}
	return save(s, func(yield func(checkpoint.Array) bool) {
		for _, a := range slices.Concat(others, t.training.storedCentres(), t.storedMasters(nil)) {
			if !yield(checkpoint.Array{Name: a.name, Shape: a.shape, Floats: a.get()}) {
				return
			}
		}
	})
}

// shapesIn lists a file's arrays of one kind, without the prefix.
func shapesIn(file *checkpoint.Snapshot, prefix string) map[string]ir.Shape {
	shapes := map[string]ir.Shape{}
	for _, a := range file.Arrays() {
		if name, ok := strings.CutPrefix(a.Name, prefix); ok {
			shapes[name] = a.Shape
		}
	}
	return shapes
}

// followCheckpoint makes the next training program the one that wrote the checkpoint. It holds until t.resuming is cleared.
func (t *Trainer) followCheckpoint(file *checkpoint.Snapshot, s *state) {
	if t.resuming, t.resumed = file, s.Strategy; s.Threads != t.config.Threads || s.ISA != t.config.ISA {
		t.config.note("the checkpoint was made with %d threads and %s kernels, so results will differ from an unbroken run's by rounding", s.Threads, s.ISA)
	}
	t.calibration.clamps = map[int]ir.Clamp{}
	for index, bits := range s.Clamps {
		t.calibration.clamps[index] = ir.Clamp{Min: math.Float32frombits(bits[0]), Max: math.Float32frombits(bits[1])}
	}
}

// recentre gives the biases the centres that a checkpoint's values of them go with, whatever would be measured now.
func (t *Trainer) recentre(scaling *recipe.Scaling, v *view) (err error) {
	if t.resuming == nil {
		return nil
	}
	left := map[ir.OperandID]string{}
	for name := range shapesIn(t.resuming, centrePrefix) {
		if id, ok := v.operands[name]; ok {
			left[id] = name
		}
	}
	scaling.Recentre(func(bias ir.OperandID, centre []float32) bool {
		name, ok := left[bias]
		if delete(left, bias); ok {
			err = cmp.Or(err, t.resuming.Read(centrePrefix+name, centre))
		}
		return ok
	})
	if len(left) > 0 {
		return fmt.Errorf("checkpoint: %q is no layer's bias, and can have no centre", slices.Min(slices.Collect(maps.Values(left))))
	}
	return err
}

// readCheckpoint is the reverse of writeCheckpoint.
func (t *Trainer) readCheckpoint(s *state, others []stored) error {
	fresh := map[ir.OperandID][]float32{}
	for _, a := range slices.Concat(others, t.storedMasters(fresh)) {
		values := a.get()
		if err := t.resuming.Read(a.name, values); err != nil {
			return fmt.Errorf("checkpoint: %w", err)
		}
		a.set(values)
	}
	t.steps, t.optimizer.Steps, t.touched, t.calibration.stale = s.Steps, max(s.OptimizerSteps, 0), true, true
	if t.host.Generator.Restore(s.Generator); t.training == nil {
		return nil
	}
	return errors.Join(t.training.SetWeights(fresh), closeProgram(&t.inference))
}
