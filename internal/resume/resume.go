// Package resume saves a network's training in checkpoints, and goes on from them. It converts between the live state
// and the records of package checkpoint.
package resume

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/ir"
)

// Options describes the run to its checkpoints.
type Options struct {
	// Identify returns the identity of the model's file and the settings.
	Identify func() checkpoint.Identity
	// Threads and ISA decide the rounding.
	Threads int
	ISA     string
}

// Checkpointer writes and reads the checkpoints of one network.
type Checkpointer struct {
	network *network.Network
	options Options
	// manager is nil without a directory. Only files that the user names are then written.
	manager *checkpoint.Manager
	// onlineSaved is the state of online training that the directory's newest checkpoint has.
	onlineSaved onlineVersion
}

// New returns a checkpointer. manager may be nil.
func New(n *network.Network, manager *checkpoint.Manager, options Options) *Checkpointer {
	return &Checkpointer{network: n, manager: manager, options: options}
}

// stored returns the state of the directory's newest checkpoint, or nil.
func (c *Checkpointer) stored() *checkpoint.State {
	if c.manager == nil {
		return nil
	}
	return c.manager.State()
}

// Due reports whether there is a directory, and it is time for a checkpoint there.
func (c *Checkpointer) Due() bool { return c.manager != nil && c.manager.Due() }

// capture returns the part of a checkpoint's state that a Fit and online training share.
func (c *Checkpointer) capture(identity checkpoint.Identity) *checkpoint.State {
	n := c.network
	progress := n.Engine.Progress()
	state := &checkpoint.State{
		Identity:       identity,
		Steps:          progress.Steps,
		OptimizerSteps: progress.OptimizerSteps,
		Generator:      checkpoint.Random{Seed: progress.Generator.Seed, Offset: progress.Generator.Offset},
		Threads:        c.options.Threads,
		ISA:            c.options.ISA,
		Clamps:         map[int][2]uint32{},
	}
	if training := n.Engine.Training(); training != nil {
		state.Strategy = checkpoint.Strategy(training.Strategy())
	}
	for index, clamp := range n.Quant.Clamps() {
		state.Clamps[index] = [2]uint32{math.Float32bits(clamp.Min), math.Float32bits(clamp.Max)}
	}
	return state
}

// array is one of a checkpoint's. Its values are read only in its turn, as several share one piece of memory.
type array struct {
	name   string
	shape  ir.Shape
	values func() []float32
}

func plainArray(name string, shape ir.Shape, values []float32) array {
	return array{name: name, shape: shape, values: func() []float32 { return values }}
}

// withTraining yields some arrays, and then those of the program that trains, if there is one.
func (c *Checkpointer) withTraining(arrays []array) iter.Seq[checkpoint.Array] {
	if training := c.network.Engine.Training(); training != nil {
		arrays = slices.Concat(arrays, centreArrays(training), variableArrays(training))
	}
	return func(yield func(checkpoint.Array) bool) {
		for _, a := range arrays {
			if !yield(checkpoint.Array{Name: a.name, Shape: a.shape, Floats: a.values()}) {
				return
			}
		}
	}
}

func centreArrays(training *engine.Training) (arrays []array) {
	for name, id := range training.Variables {
		if centre := training.CentreOf(id); centre != nil {
			arrays = append(arrays, plainArray(checkpoint.CentrePrefix+name, ir.Shape{len(centre)}, centre))
		}
	}
	return arrays
}

func variableArrays(training *engine.Training) (arrays []array) {
	for name, id := range training.Variables {
		shape := training.Shape(id)
		for moment := range training.Moments() {
			values := func() []float32 { return training.Moment(id, moment) }
			arrays = append(arrays, array{name: checkpoint.MomentName(moment, name), shape: shape, values: values})
		}
		values := func() []float32 { return training.Variable(id) }
		arrays = append(arrays, array{name: checkpoint.WeightPrefix + name, shape: shape, values: values})
	}
	return arrays
}

// adoptProgram makes the next program that trains the one that wrote a checkpoint, once it is chosen what trains.
// It returns the centres for that program.
func (c *Checkpointer) adoptProgram(file *checkpoint.Snapshot, state *checkpoint.State) (recipe.Centres, error) {
	n := c.network
	if err := n.FollowWeights(slices.Collect(maps.Keys(shapesIn(file, checkpoint.WeightPrefix)))); err != nil {
		return nil, err
	}
	if state.Threads != c.options.Threads || state.ISA != c.options.ISA {
		n.Note("the checkpoint was made with %d threads and %s kernels, so results will differ from an unbroken "+
			"run's by rounding", state.Threads, state.ISA)
	}
	n.Engine.Prefer(compiler.Strategy(state.Strategy))
	clamps := map[int]ir.Clamp{}
	for index, bits := range state.Clamps {
		clamps[index] = ir.Clamp{Min: math.Float32frombits(bits[0]), Max: math.Float32frombits(bits[1])}
	}
	n.Quant.SetClamps(clamps)

	centres := recipe.Centres{}
	for name, shape := range shapesIn(file, checkpoint.CentrePrefix) {
		centres[name] = make([]float32, shape.Size())
		if err := read(file, checkpoint.CentrePrefix+name, centres[name]); err != nil {
			return nil, err
		}
	}
	return centres, nil
}

// restore gives the engine a checkpoint's progress, and the program that trains, if there is one, its arrays.
func (c *Checkpointer) restore(file *checkpoint.Snapshot, state *checkpoint.State) error {
	if training := c.network.Engine.Training(); training != nil {
		if err := restoreVariables(file, training); err != nil {
			return err
		}
	}
	c.network.Engine.SetProgress(engine.Progress{
		Steps:          state.Steps,
		OptimizerSteps: state.OptimizerSteps,
		Generator:      backend.Draws{Seed: state.Generator.Seed, Offset: state.Generator.Offset},
	})
	return nil
}

func restoreVariables(file *checkpoint.Snapshot, training *engine.Training) error {
	weights := map[ir.OperandID][]float32{}
	for name, id := range training.Variables {
		values := training.Scratch(id)
		for moment := range training.Moments() {
			if err := read(file, checkpoint.MomentName(moment, name), values); err != nil {
				return err
			}
			training.SetMoment(id, moment, values)
		}
		if err := read(file, checkpoint.WeightPrefix+name, values); err != nil {
			return err
		}
		weights[id] = values
	}
	return training.SetVariables(weights)
}

func read(file *checkpoint.Snapshot, name string, dst []float32) error {
	if err := file.Read(name, dst); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	return nil
}

// shapesIn returns the shapes of a file's arrays of one kind, by their names without the prefix.
func shapesIn(file *checkpoint.Snapshot, prefix string) map[string]ir.Shape {
	shapes := map[string]ir.Shape{}
	for _, a := range file.Arrays() {
		if name, ok := strings.CutPrefix(a.Name, prefix); ok {
			shapes[name] = a.Shape
		}
	}
	return shapes
}
