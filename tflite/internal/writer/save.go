// Package writer makes model files: a parsed one with trained weights or with another head, and a new one from a graph.
package writer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/internal/model"
	"github.com/hone/hone/tflite/schema"
)

// Changes is what training did to a model. tflite.Changes documents its fields.
type Changes struct {
	Signature string
	// Values may be called several times each, so that no more than one constant's need to exist at a time.
	Values   map[string]func() []float32
	Ranges   map[int]ir.Clamp
	Format   model.Format
	Training *model.Training
	Metadata map[string][]byte
}

// Save returns a copy of the file with the changes, stored in the file's own types.
func Save(file *model.File, changes Changes) ([]byte, error) {
	out, err := edit.Open(file.Data)
	if err != nil {
		return nil, err
	}
	s := &saver{
		file:         file,
		out:          out,
		values:       map[*model.Constant]func() []float32{},
		quantization: map[*model.Tensor]*model.Quantization{},
		leaders:      map[*model.Constant]*model.Constant{},
		written:      map[*model.Constant]*writtenConstant{},
	}
	if err := s.acceptValues(changes.Values); err != nil {
		return nil, err
	}
	if err := s.updateOtherSignatures(changes.Signature); err != nil {
		return nil, err
	}
	if err := s.fitRanges(changes.Ranges); err != nil {
		return nil, err
	}
	s.fitWeights()
	// The filters' scales must leave room for all their biases before any of those is written.
	if err := s.eachIntegerBias(s.makeRoomForBias); err != nil {
		return nil, err
	}
	if err := s.eachIntegerBias(s.writeBias); err != nil {
		return nil, err
	}
	s.writeRest()

	for _, name := range slices.Sorted(maps.Keys(changes.Metadata)) {
		out.SetMetadata(name, changes.Metadata[name])
	}
	removed := removeDropout(file, out)
	inserted := s.insertWidenings(removed)
	training := changes.Training
	if inserted != nil && changes.Format != model.TFLite {
		training = cmp.Or(training, file.Training)
	}
	training = training.WithoutOperators(removed).WithOperatorsBefore(inserted)
	if err := setFormat(out, file.Format, cmp.Or(changes.Format, file.Format), training); err != nil {
		return nil, err
	}
	return out.Bytes()
}

// setFormat gives a model that is being saved its format and, unless they are nil, its training settings.
func setFormat(out *edit.Model, from, to model.Format, training *model.Training) error {
	if training != nil {
		data, err := training.Encode()
		if err != nil {
			return err
		}
		out.SetMetadata(schema.TrainingEntry, data)
	}
	if to == model.Circle && (from != model.Circle || training != nil) {
		out.FixBatch()
	}
	return out.SetIdentifier(to.Identifier())
}

// saver works out all that changes with some new weights, and writes it.
type saver struct {
	file *model.File
	out  *edit.Model
	// values has the constants that change, and quantization the tensors whose parameters do.
	values       map[*model.Constant]func() []float32
	quantization map[*model.Tensor]*model.Quantization
	// leaders maps a constant of another signature to the trained one that it follows.
	leaders map[*model.Constant]*model.Constant
	written map[*model.Constant]*writtenConstant
	// widenings are the operators that new tensors need. They go in last, as they renumber the others.
	widenings []insertion
}

// writtenConstant is a constant as it is in the new file.
type writtenConstant struct {
	at           edit.Tensor
	quantization *model.Quantization
	// scales is the tensor that has the scales of its blocks, if those have changed.
	scales edit.Tensor
}

// placeOf returns where a tensor is in its file.
func placeOf(t *model.Tensor) edit.Tensor { return edit.Tensor{Subgraph: t.Subgraph, Index: t.Index} }

// acceptValues checks new values of constants, and records those that differ from the file's.
func (s *saver) acceptValues(values map[string]func() []float32) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := s.acceptConstant(name, values[name]); err != nil {
			return fmt.Errorf("weight %q: %w", name, err)
		}
	}
	for _, c := range s.file.Constants {
		if s.values[c.Original()] != nil { // a copy can no longer rely on its original's data
			s.markChanged(c)
		}
	}
	return nil
}

func (s *saver) acceptConstant(name string, compute func() []float32) error {
	c := s.file.Constants[name]
	if c == nil || !c.Tensor.IsReal() {
		return errors.New("the model has no such constant")
	}
	stored, err := s.file.Decode(c)
	if err != nil {
		return err
	}
	values := compute()
	if len(values) != stored.Size() {
		return fmt.Errorf("%d values do not fill shape %v", len(values), c.Tensor.Shape)
	}
	if stored.Has(values) {
		return nil
	}
	limit := stored.Limit()
	for i, x := range values {
		if fits := max(x, -x) <= limit; !fits { // as NaN does not
			return fmt.Errorf("element %d is %g, and only values that are finite as %s are saved", i, x, c.Tensor.Type)
		}
	}
	s.values[c] = compute
	return nil
}

// updateOtherSignatures gives the new values to the tensors of other signatures that have the same data as one that
// changed: those are the same weights.
func (s *saver) updateOtherSignatures(trainedKey string) error {
	trained, err := s.file.Signature(trainedKey)
	if err != nil {
		return err
	}
	leaderOf := map[flat.Span]*model.Constant{}
	for _, c := range s.changedConstants() {
		if isIdentifiedByData(c.Tensor) && leaderOf[c.Tensor.Data] == nil {
			leaderOf[c.Tensor.Data] = c
		}
	}
	for _, other := range s.file.Signatures {
		if other.Subgraph == trained.Subgraph {
			continue
		}
		for _, t := range other.Subgraph.Tensors {
			leader := leaderOf[t.Data]
			if leader == nil || s.values[t.Constant] != nil {
				continue
			}
			if !isIdentifiedByData(t) || !readAlike(t, leader.Tensor) {
				continue
			}
			if _, err := s.file.Decode(t.Constant); err != nil {
				return err
			}
			s.values[t.Constant] = s.values[leader]
			s.leaders[t.Constant] = leader
		}
	}
	return nil
}

// isIdentifiedByData reports whether another constant on the same data is the same weight as t. A converter also
// merges unrelated biases and masks whose elements are all equal.
func isIdentifiedByData(t *model.Tensor) bool { return !t.Constant.Uniform || t.IsFilter() }

// readAlike reports whether two tensors read one buffer as the same values. A converter may have folded a reshape
// into one of them.
func readAlike(a, b *model.Tensor) bool {
	dense := !a.IsSparse() && !b.IsSparse()
	sameScales := slices.Equal(a.StatedScales(), b.StatedScales()) && haveSameBlocks(a, b)
	if !dense || a.Type != b.Type || !sameScales {
		return false
	}
	if a.Shape.Equal(b.Shape) {
		return true
	}
	return len(a.StatedScales()) <= 1 && a.Shape.Check() == nil && a.Shape.Size() == b.Shape.Size()
}

// changedConstants lists the constants that change, by name.
func (s *saver) changedConstants() []*model.Constant {
	constants := slices.Collect(maps.Keys(s.values))
	sort.Slice(constants, func(a, b int) bool { return constants[a].Name < constants[b].Name })
	return constants
}

// valuesOf returns the values that a decoded constant has in the new file, before rounding.
func (s *saver) valuesOf(c *model.Constant) []float32 {
	if values, changed := s.values[c]; changed {
		return values()
	}
	return c.Values()
}

// markChanged has a decoded constant written again, even if its values stay.
func (s *saver) markChanged(c *model.Constant) {
	if s.values[c] == nil {
		s.values[c] = c.Values
	}
}

// writeRest writes the constants that change, apart from the integer biases, and the other tensors' quantization.
func (s *saver) writeRest() {
	changed := s.changedConstants()
	for _, c := range changed {
		if s.written[c] == nil && s.leaders[c] == nil {
			s.writeConstant(c, s.quantizationOfConstant(c), c.CopyFor)
		}
	}
	for _, c := range changed {
		if s.written[c] != nil {
			continue
		}
		leader := s.written[s.leaders[c]]
		if q := s.quantizationOfConstant(c); q == nil || q.Equal(leader.quantization) {
			s.out.ShareData(placeOf(c.Tensor), leader.at)
			s.followScales(c, leader)
		} else {
			s.writeConstant(c, q, nil)
		}
	}
	for t := range s.file.Tensors() {
		if s.written[t.Constant] == nil {
			s.writeQuantization(placeOf(t), t, s.quantization[t])
		}
	}
}

// writeQuantization gives parameters, unless they are nil or blockwise, to the tensor at a place: t, or a new one that
// replaces it.
func (s *saver) writeQuantization(at edit.Tensor, t *model.Tensor, q *model.Quantization) {
	if q == nil || q.Blockwise {
		return
	}
	if at != placeOf(t) || !q.Equal(t.Quantization()) {
		s.out.SetQuantization(at, q.Scales, q.ZeroPoints, q.Axis)
	}
}

// writeConstant stores a constant in its own tensor or, if inputs are given, in a new one that they then name.
func (s *saver) writeConstant(c *model.Constant, q *model.Quantization, inputs []model.InputSlot) {
	t := c.Tensor
	at := placeOf(t)
	storage := *c.Original().Storage
	if inputs != nil {
		typeName := t.Type
		if read := inputs[0].Op.Input(inputs[0].Input); read.Type != t.Type && !storage.Type.IsFloat() {
			typeName = read.Type // integers that came through a DEQUANTIZE have no scale that would suit new values
			storage.Type, _ = read.ElementType()
			q = nil
		}
		at = s.addTensorFor(inputs, c, typeName)
	}
	storage.Quantization = q
	s.written[c] = &writtenConstant{at: at, quantization: q}
	s.writeQuantization(at, t, q)
	hasBlocks := q != nil && q.Blockwise
	if hasBlocks && (at != placeOf(t) || !q.Equal(c.Quantization)) {
		s.written[c].scales = writeBlockScales(s.out, at, t, q)
	}

	s.out.SetData(at, storage.Bytes(), func(dst []byte) {
		values := s.valuesOf(c)
		if storage.Type == dtype.Float32 && storage.Positions == nil {
			copy(dst, dtype.AsBytes(values))
		} else {
			storage.Write(dst, values)
		}
	})
}

// addTensorFor adds a tensor for a constant's values, and has some inputs read those from there.
func (s *saver) addTensorFor(inputs []model.InputSlot, c *model.Constant, typeName string) edit.Tensor {
	first := inputs[0]
	stored := s.out.AddTensor(first.Op.Subgraph, c.Name, typeName, c.Tensor.Shape)
	read := stored
	if first.Op.Input(first.Input).Type != typeName {
		read = s.widen(stored, first)
	}
	for _, slot := range inputs {
		s.out.SetInput(slot.Op.Subgraph, slot.Op.Index, slot.Input, read.Index)
	}
	return stored
}
