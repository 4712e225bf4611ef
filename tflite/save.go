package tflite

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/flat"
)

// Changes is what training did to a model.
type Changes struct {
	// Signature is the entry point that trained. The others follow it where they share its weights' data.
	Signature string
	// Values has new row-major values, by [Constant.Name].
	Values map[string][]float32
	// Ranges has new bounds, by the index in [Graph.Ranges].
	Ranges map[int]ir.Clamp
	// Format converts the file, and Training makes it circle+. By default both stay as they are.
	Format   Format
	Training *Training
}

// Save returns a new file with the changes, stored in the file's own types. Biases are requantized to suit.
// All else is kept, such as metadata and fields that hone does not know, and with no change so is every byte.
func (f *File) Save(changes Changes) (data []byte, err error) {
	model, err := edit.Open(f.data)
	if err != nil {
		return nil, err
	}
	s := &saver{File: f, model: model, values: map[*constant][]float32{}, grids: map[*tensor]*grid{}, written: map[*constant]*written{}}
	for _, name := range slices.Sorted(maps.Keys(changes.Values)) {
		if err := s.take(name, changes.Values[name]); err != nil {
			return nil, fmt.Errorf("weight %q: %w", name, err)
		}
	}
	for _, c := range f.constants {
		if original := c.tensor.constant; s.values[original] != nil { // its copies can no longer rely on it
			s.values[c] = s.current(c)
		}
	}
	if err := cmp.Or(s.followTwins(changes.Signature), s.fitRanges(changes.Ranges)); err != nil {
		return nil, err
	}
	s.fitWeights()
	// First the filters' scales must leave room for their biases.
	for _, visit := range []func(op *operator, bias int, stored *constant){s.makeRoom, s.requantize} {
		if err := s.eachBias(visit); err != nil {
			return nil, err
		}
	}
	s.writeAll()
	training := changes.Training.without(f.dropDropout(model))
	if err := f.reformat(model, changes.Format, training); err != nil {
		return nil, err
	}
	return model.Bytes()
}

type saver struct {
	*File
	model *edit.Model
	// values has the constants that change, and grids the tensors whose quantization does.
	values map[*constant][]float32
	grids  map[*tensor]*grid
	// twins maps another signature's constant to the one that it follows.
	twins   map[*constant]*constant
	written map[*constant]*written
}

// written is a constant as it is in the new file.
type written struct {
	at   edit.Tensor
	grid *grid
}

func (t *tensor) at() edit.Tensor { return edit.Tensor{Subgraph: t.subgraph, Index: t.index} }

func (s *saver) take(name string, values []float32) error {
	c := s.constants[name]
	if c == nil || !c.tensor.real() {
		return errors.New("the model has no such constant")
	}
	stored, err := s.decode(c)
	switch {
	case err != nil:
		return err
	case len(values) != len(stored.values):
		return fmt.Errorf("%d values do not fill shape %v", len(values), c.tensor.shape)
	// Equal bytes cover a NaN that the file came with, and equal values a zero that changed its sign.
	case bytes.Equal(asBytes(values), asBytes(stored.values)) || slices.Equal(values, stored.values):
		return nil
	}
	limit := float32(math.MaxFloat32)
	if stored.float {
		limit = float32(stored.high)
	}
	if i := slices.IndexFunc(values, func(x float32) bool { return !(max(x, -x) <= limit) }); i >= 0 {
		return fmt.Errorf("element %d is %g, and only values that are finite as %s are saved", i, values[i], c.tensor.typeName)
	}
	s.values[c] = values
	return nil
}

// followTwins gives the new values to the tensors of other signatures that have the same data: those are the same weights.
func (s *saver) followTwins(key string) error {
	entry, err := s.entry(key)
	leaders := map[flat.Span]*constant{}
	for _, c := range s.changed() {
		if c.tensor.distinct() && leaders[c.tensor.data] == nil {
			leaders[c.tensor.data] = c
		}
	}
	s.twins = map[*constant]*constant{}
	for _, other := range s.signatures {
		for _, t := range other.subgraph.tensors {
			leader := leaders[t.data]
			if other.subgraph != entry.subgraph && leader != nil && s.values[t.constant] == nil && t.distinct() && sameValues(t, leader.tensor) {
				_, failed := s.decode(t.constant)
				s.values[t.constant], s.twins[t.constant], err = s.values[leader], leader, cmp.Or(err, failed)
			}
		}
	}
	return err
}

// distinct says that a constant's data identifies it. A converter also merges unrelated biases and masks of equal elements.
func (t *tensor) distinct() bool { return !t.constant.uniform || t.filterAxis != notFilter }

// sameValues holds for two tensors that read one buffer alike. A converter may have folded a reshape into one.
func sameValues(a, b *tensor) bool {
	return a.typeName == b.typeName && a.sparsity == nil && b.sparsity == nil && slices.Equal(a.quantization.scales, b.quantization.scales) &&
		(a.shape.Equal(b.shape) || len(a.quantization.scales) <= 1 && a.shape.Check() == nil && a.shape.Size() == b.shape.Size())
}

func (s *saver) changed() []*constant {
	return slices.SortedFunc(maps.Keys(s.values), func(a, b *constant) int { return cmp.Compare(a.name, b.name) })
}

// current returns a decoded constant's values.
func (s *saver) current(c *constant) []float32 {
	if values, ok := s.values[c]; ok {
		return values
	}
	return c.tensor.constant.values
}

// gridOf returns a tensor's quantization in the new file, or nil.
func (s *saver) gridOf(t *tensor) *grid {
	if t == nil || s.grids[t] != nil {
		return s.grids[t]
	}
	if stored, err := t.storage(); err == nil {
		return stored.grid
	}
	return nil
}

// fitRanges moves the ranges that are asked for, and those that hold a weight which has outgrown them.
func (s *saver) fitRanges(ranges map[int]ir.Clamp) error {
	for _, g := range s.ranges {
		bounds, moved := ranges[g.index]
		if g.Fixed || len(g.tensors) == 1 && g.tensors[0].constant != nil {
			continue
		}
		if !moved {
			bounds = g.Bounds
		}
		if !(bounds.Min <= 0 && bounds.Max >= 0 && finite(bounds.Max-bounds.Min)) {
			return fmt.Errorf("tensor %q cannot have the range %g to %g", g.Name, bounds.Min, bounds.Max)
		}
		constants := slices.DeleteFunc(slices.Clone(g.tensors), func(t *tensor) bool { return t.constant == nil })
		for _, t := range constants {
			stored, err := s.decode(t.constant)
			if err != nil {
				return err
			}
			extent := stored.grid.extents(s.current(stored))[0]
			moved = moved || s.values[stored] != nil && stored.grid.fill(0, extent) > 1
			bounds = ir.Clamp{Min: min(bounds.Min, extent.Min), Max: max(bounds.Max, extent.Max)}
		}
		if moved {
			maps.Copy(s.grids, g.grids(bounds))
			for _, t := range constants {
				s.values[t.constant] = s.current(t.constant)
			}
		}
	}
	return nil
}

// ownGrid returns the quantization of a changed constant that is not an integer bias.
func (s *saver) ownGrid(c *constant) *grid {
	stored, group := c.tensor.constant, c.tensor.group
	switch {
	case stored.grid == nil:
		return nil
	case c.separatedAt != nil && (group == nil || !group.Fixed):
		return stored.grid.fit(s.values[c])
	default:
		return s.gridOf(c.tensor)
	}
}

// fitWeights fits the grids of the weights that share theirs with nothing.
func (s *saver) fitWeights() {
	for c, values := range s.values {
		if c.ownsGrid() {
			s.grids[c.tensor] = c.grid.fit(values)
		}
	}
}

func (s *saver) writeAll() {
	for _, c := range s.changed() {
		if s.written[c] == nil && s.twins[c] == nil {
			s.write(c, s.ownGrid(c), c.separatedAt)
		}
	}
	for _, c := range s.changed() {
		switch leader, g := s.written[s.twins[c]], s.ownGrid(c); {
		case s.written[c] != nil:
		case g == nil || g.equal(leader.grid):
			s.model.ShareData(c.tensor.at(), leader.at)
		default:
			s.write(c, g, nil)
		}
	}
	for t := range s.tensors() {
		if g := s.grids[t]; g != nil && (t.constant == nil || s.written[t.constant] == nil) {
			s.setGrid(t.at(), t, g)
		}
	}
}

func (s *saver) setGrid(at edit.Tensor, t *tensor, g *grid) {
	if stored, _ := t.storage(); g != nil && (at != t.at() || !g.equal(stored.grid)) { // its storage has passed before
		s.model.SetQuantization(at, g.scales, g.zeros, g.axis)
	}
}

// write stores a constant in its own tensor, or else in a new one that the given inputs then name.
func (s *saver) write(c *constant, g *grid, inputs []inputSlot) {
	t, stored, values := c.tensor, *c.tensor.constant.storage, s.current(c)
	at := t.at()
	if inputs != nil {
		typeName := inputs[0].op.inputs[inputs[0].input].typeName
		if typeName != t.typeName { // it came through a DEQUANTIZE
			stored.elementType, g = elementTypes[typeName], nil
		}
		at = s.model.AddTensor(inputs[0].op.subgraph, c.name, typeName, t.shape)
	}
	for _, slot := range inputs {
		s.model.SetInput(slot.op.subgraph, slot.op.index, slot.input, at.Index)
	}
	stored.grid, s.written[c] = g, &written{at, g}
	s.setGrid(at, t, g)
	s.model.SetData(at, stored.bytes(), func(dst []byte) {
		if stored.bits == 32 && stored.float && stored.positions == nil {
			copy(dst, asBytes(values))
		} else {
			stored.write(dst, values)
		}
	})
}
