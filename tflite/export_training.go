package tflite

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/edit"
	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// An exported model tells hone two things that matter only in training: where its dropout is, and which of its
// constants are weights.

// dropoutOperator takes a tensor and a rate.
const dropoutOperator = schema.CustomPrefix + "hone.Dropout"

var exportedOps = map[string]opRow{
	dropoutOperator: pairwise(pins, func(c *call, x, rate id) id {
		require(c.known(rate) && !c.known(x), "it takes values that depend on the data, and a rate that does not")
		return c.Apply(ir.Dropout{Rate: c.numbers(rate)[0]}, x)
	}).noted("In a traced model, until it is saved"),
}

// dropDropout comes after all other changes, as it renumbers the operators. It returns the indices of those that went.
func (f *File) dropDropout(model *edit.Model) (dropped []int) {
	operators, passed := f.subgraphs[0].operators, map[*tensor]*tensor{}
	for _, op := range operators {
		for i, t := range op.inputs {
			if passed[t] != nil {
				model.SetInput(0, op.index, i, passed[t].index)
			}
		}
		if op.name == dropoutOperator && op.input(0) != nil && len(op.outputs) == 1 && op.outputs[0] != nil &&
			!slices.Contains(f.subgraphs[0].outputs, op.outputs[0]) { // Export gives none of those
			passed[op.outputs[0]], dropped = cmp.Or(passed[op.inputs[0]], op.inputs[0]), append(dropped, op.index)
		}
	}
	for _, index := range slices.Backward(dropped) {
		model.RemoveOperator(0, index)
	}
	if dropped != nil && len(dropped) == f.Summary().Ops[dropoutOperator] {
		model.RetireCustom(dropoutOperator)
	}
	return dropped
}

// rolesEntry is the metadata that lists exported constants. Each is a byte for its role, its name and a zero byte.
const rolesEntry = "hone.constants"

const (
	weightRole   = 'w'
	constantRole = 'c'
)

func appendRole(roles []byte, name string, weight bool) []byte {
	role := byte(constantRole)
	if weight {
		role = weightRole
	}
	return append(append(append(roles, role), name...), 0)
}

// roles says of each listed tensor, by name, whether it is a weight.
func (p *parser) roles(model flat.Table) map[string]bool {
	roles := map[string]bool{}
	for entry := range bytes.SplitSeq(p.metadata(model, rolesEntry), []byte{0}) {
		if len(entry) > 1 {
			roles[string(entry[1:])] = entry[0] == weightRole
		}
	}
	return roles
}

// applyRoles overrules what classify has guessed, and numbers the layers again. A weight that it has passed over
// joins the layer before it.
func (im *importer) applyRoles(constants []Constant) []Constant {
	if len(im.file.roles) == 0 {
		return constants
	}
	layer, numbers := 0, []int{}
	for i := range constants {
		c := &constants[i]
		weight, listed := im.file.roles[c.Name]
		switch {
		case listed && !weight:
			c.Layer, c.Bias = NoLayer, false
		case c.Layer != NoLayer:
			layer = c.Layer
		case listed:
			c.Layer = layer
		}
		if im.Operands[c.Operand].Weight = c.Layer != NoLayer; c.Layer != NoLayer {
			numbers = append(numbers, c.Layer)
		}
	}
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	for i, c := range constants {
		if c.Layer != NoLayer {
			constants[i].Layer, _ = slices.BinarySearch(numbers, c.Layer)
		}
	}
	return constants
}
