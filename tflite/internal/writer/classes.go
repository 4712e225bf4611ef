package writer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/model"
)

// ClassChange gives other classes to a detector, in which several layers may each have several blocks of class rows.
type ClassChange struct {
	Layers []ClassLayer
	// Classes is the old number. Each of Rows is the old class that a new one continues, or NewClass.
	Classes int
	Rows    []int
	// The weights of a new class and of a background are zeros, and these are their biases.
	NewBias, BackgroundBias float32
}

// ClassLayer is a convolution or a dense layer that gives class logits.
type ClassLayer struct {
	// Operator is its index in the subgraph.
	Operator int
	// Starts has, in order, the first row of each block of classes. Backgrounds has other rows that start afresh.
	Starts, Backgrounds []int
}

// WithClasses returns a copy of the file in which the layers have other class rows, and all that follows them has the
// shapes and options to suit.
func WithClasses(file *model.File, signature string, change ClassChange) ([]byte, error) {
	if err := checkRows(change.Rows); err != nil {
		return nil, err
	}
	if last := slices.Max(change.Rows); last >= change.Classes {
		return nil, fmt.Errorf("the head has no class %d", last)
	}
	entry, err := file.Signature(signature)
	if err != nil {
		return nil, err
	}
	out, err := edit.Open(file.Data)
	if err != nil {
		return nil, err
	}
	r := &classResizer{
		ClassChange: change,
		file:        file,
		graph:       entry.Subgraph,
		out:         out,
		axes:        map[*model.Tensor]classAxis{},
		lostReaders: map[*model.Tensor]int{},
	}
	if err := r.rewriteLayers(); err != nil {
		return nil, err
	}
	if err := r.follow(); err != nil {
		return nil, err
	}
	return out.Bytes()
}

// classResizer makes a [ClassChange].
type classResizer struct {
	ClassChange
	file  *model.File
	graph *model.Subgraph
	out   *edit.Model
	// axes says where the classes lie in each tensor that has them.
	axes map[*model.Tensor]classAxis
	// lostReaders counts the inputs of operators that no longer name a tensor.
	lostReaders map[*model.Tensor]int
	// transposes are new operators. They go in last, as they renumber the others.
	transposes []insertion
}

// sharedWeights is what layers have in common if they are to go on sharing a filter, or a bias too.
type sharedWeights struct {
	filter, bias *model.Constant
	// inputScale is that of an integer bias.
	inputScale float32
}

// rewriteLayers gives the layers their new filters and biases.
func (r *classResizer) rewriteLayers() error {
	filterUsers, biasUsers := map[sharedWeights][]*model.Operator{}, map[sharedWeights][]*model.Operator{}
	for _, l := range r.Layers {
		op := r.graph.Operators[l.Operator]
		if constantBehind(op.Input(ir.LayerFilter)) == nil || op.Input(ir.LayerInput) == nil {
			return fmt.Errorf("the filter of %v is not a constant", op.Outputs[0])
		}
		filter, bias := weightsOf(op)
		filterUsers[filter] = append(filterUsers[filter], op)
		biasUsers[bias] = append(biasUsers[bias], op)
	}
	for _, l := range r.Layers {
		op := r.graph.Operators[l.Operator]
		filter, bias, err := r.newWeights(op, l)
		if err != nil {
			return err
		}
		filterKey, biasKey := weightsOf(op)
		if users := filterUsers[filterKey]; users[0] == op {
			r.replaceShared(users, ir.LayerFilter, "head/filter", filter)
		}
		if users := biasUsers[biasKey]; users[0] == op {
			r.replaceShared(users, ir.LayerBias, "head/bias", bias)
		}
		result := op.Outputs[0]
		if len(result.Shape) == 0 || result.Shape.Last() != op.Inputs[ir.LayerFilter].Shape[0] {
			return fmt.Errorf("the file does not state the shape of %v", result)
		}
		r.setAxis(result, classAxis{len(result.Shape) - 1, l.Starts})
	}
	return nil
}

func weightsOf(layer *model.Operator) (filter, bias sharedWeights) {
	filter.filter = constantBehind(layer.Input(ir.LayerFilter))
	bias = filter
	bias.bias = constantBehind(layer.Input(ir.LayerBias))
	bias.inputScale, _ = layer.Input(ir.LayerInput).ScaleAndZeroPoint()
	return filter, bias
}

// newRows returns the old row that each of a layer's new rows continues, or NewClass, and the biases of the latter.
func (r *classResizer) newRows(l ClassLayer, count int) (rows []int, biases []float32) {
	add := func(row int, bias float32) {
		rows = append(rows, row)
		biases = append(biases, bias)
	}
	for row := 0; row < count; row++ {
		switch {
		case slices.Contains(l.Starts, row):
			for _, class := range r.Rows {
				if class == NewClass {
					add(NewClass, r.NewBias)
				} else {
					add(row+class, 0)
				}
			}
			row += r.Classes - 1
		case slices.Contains(l.Backgrounds, row):
			add(NewClass, r.BackgroundBias)
		default:
			add(row, 0)
		}
	}
	return rows, biases
}

// newWeights returns a layer's filter and bias with the new rows.
func (r *classResizer) newWeights(op *model.Operator, l ClassLayer) (filter, bias tensorData, err error) {
	old := op.Inputs[ir.LayerFilter]
	rows, biases := r.newRows(l, old.Shape[0])
	filter.shape = old.Shape.With(0, len(rows))
	if err := filter.shape.Check(); err != nil {
		return filter, bias, fmt.Errorf("the head cannot take that many classes: %w", err)
	}
	filter.values, err = pickRows(r.file, old, old.Shape[1:].Size(), rows)
	if err != nil {
		return filter, bias, err
	}
	kept, err := pickRows(r.file, op.Input(ir.LayerBias), 1, rows)
	if err != nil {
		return filter, bias, err
	}
	for i, value := range kept {
		biases[i] += value
	}
	filter.element, _ = old.ElementType() // the importer has accepted it
	if q := constantBehind(old).Quantization; old.Quantized && q != nil {
		if q.Blockwise {
			return filter, bias, errors.New("its class filters are quantized in blocks")
		}
		// The widest scale leaves most room for a new row's integer bias.
		widest := slices.Index(q.Scales, slices.Max(q.Scales))
		like := slices.Clone(rows)
		for i, row := range rows {
			if row == NewClass {
				like[i] = widest
			}
		}
		filter.quantization = pickScales(constantBehind(old), like)
	}
	return filter, biasData(op.Input(ir.LayerInput), filter.quantization, biases), nil
}

// replaceShared is [replaceInput] for the same input of several operators.
func (r *classResizer) replaceShared(users []*model.Operator, input int, name string, data tensorData) {
	old := users[0].Input(input)
	if old != nil && old.Constant != nil && !old.IsSparse() && old.Type == data.element.String() {
		readsOther := func(op *model.Operator) bool { return op.Input(input) != old }
		if old.Readers == len(users) && !slices.ContainsFunc(users, readsOther) {
			data.writeTo(r.out, placeOf(old))
			return
		}
	}
	at := r.out.AddTensor(users[0].Subgraph, fmt.Sprintf("%s_%d", name, users[0].Index), data.element.String(), nil)
	data.writeTo(r.out, at)
	for _, op := range users {
		r.out.SetInput(op.Subgraph, op.Index, input, at.Index)
		r.lostReaders[op.Input(input)]++
	}
}
