package tflite

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/flat"
)

// weight is a constant that training may change.
type weight struct {
	name   string
	tensor *tensor
	// channelAxis is a filter's axis of output channels, or notFilter.
	channelAxis int
	// separatedAt is set for one layer's own copy of a de-duplicated bias. It locates the operator
	// inputs that are to name a new tensor once the copy changes.
	separatedAt []flat.Span

	// Set as the weight joins the graph.
	id     ir.OperandID
	values []float32
	grid   *grid // nil where the file has float32
}

const notFilter = -1

// inputSlot is one input of one operator.
type inputSlot struct {
	op    *operator
	input int
}

// weightSet holds the weights of a subgraph.
type weightSet struct {
	byName map[string]*weight
	// whole has the weights that stand for a tensor in all its uses, and separated the others.
	whole     map[*tensor]*weight
	separated map[inputSlot]*weight
}

// findWeights picks the constant filters and biases of the layers. It needs no operator to be
// supported or valid, so that any model can be summarised.
func findWeights(f *File, constants *constants) (weightSet, error) {
	set := weightSet{map[string]*weight{}, map[*tensor]*weight{}, map[inputSlot]*weight{}}
	layers := slices.DeleteFunc(slices.Clone(f.main.operators), func(op *operator) bool { return !opTable[op.name].layer })
	deduplicated, err := deduplicatedBiases(f, layers, constants)
	if err != nil {
		return set, err
	}
	// Layers that share both filter and bias are one layer applied twice, and share one copy.
	copies := map[[2]*tensor]*weight{}
	for _, op := range layers {
		filter, bias := op.input(filterInput), op.input(biasInput)
		set.addWhole(filter, opTable[op.name].channelAxis)
		if !deduplicated[bias] {
			set.addWhole(bias, notFilter)
			continue
		}
		pair := [2]*tensor{filter, bias}
		if copies[pair] == nil {
			if err := constants.spend(len(bias.name)); err != nil {
				return set, err
			}
			copies[pair] = set.add(fmt.Sprintf("%s@%d", bias.weightName(), op.index), bias, notFilter)
		}
		w := copies[pair]
		w.separatedAt = append(w.separatedAt, op.inputField(biasInput))
		set.separated[inputSlot{op, biasInput}] = w
	}
	return set, nil
}

// deduplicatedBiases finds the all-zero biases that layers with different filters share. The converter
// merged those because they were equal, not because the model ties them.
func deduplicatedBiases(f *File, layers []*operator, constants *constants) (map[*tensor]bool, error) {
	if f.main.fields.HasUnknown() {
		return nil, nil // new tensors need a new subgraph table, which would lose those fields
	}
	firstFilter, deduplicated := map[*tensor]*tensor{}, map[*tensor]bool{}
	for _, op := range layers {
		deduplicated[op.input(filterInput)] = false // unchanged copies need their tensor to stay zero
	}
	for _, op := range layers {
		filter, bias := op.input(filterInput), op.input(biasInput)
		if bias == nil || !bias.constant() {
			continue
		}
		firstFilter[bias] = cmp.Or(firstFilter[bias], filter)
		if _, decided := deduplicated[bias]; decided || firstFilter[bias] == filter {
			continue
		}
		if err := constants.spend(bias.data.Len()); err != nil {
			return nil, err
		}
		deduplicated[bias] = allZero(bias.data.Of(f.data))
	}
	return deduplicated, nil
}

func (s weightSet) addWhole(t *tensor, channelAxis int) {
	if t != nil && t.constant() && s.whole[t] == nil {
		s.whole[t] = s.add(t.weightName(), t, channelAxis)
	}
}

func (s weightSet) add(name string, t *tensor, channelAxis int) *weight {
	for s.byName[name] != nil {
		name = fmt.Sprintf("%s#%d", name, t.index)
	}
	s.byName[name] = &weight{name: name, tensor: t, channelAxis: channelAxis, id: ir.None}
	return s.byName[name]
}

func (t *tensor) weightName() string { return cmp.Or(t.name, fmt.Sprintf("tensor_%d", t.index)) }

// load decodes the weight's values.
func (w *weight) load(constants *constants) (err error) {
	t := w.tensor
	if w.channelAxis == notFilter || t.typeName != "int8" && t.typeName != "uint8" {
		w.values, err = constants.floats(t)
		return err
	}
	data, err := constants.bytes(t, 1)
	if err != nil {
		return err
	}
	if w.grid, err = filterGrid(constants.file, t, w.channelAxis); err != nil {
		return err
	}
	w.values = w.grid.decode(data)
	return nil
}

func allZero(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
}
