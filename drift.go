package hone

import (
	"context"
	"slices"

	"github.com/hone/hone/internal/drift"
	"github.com/hone/hone/ir"
)

// driftSamples give the mean input of each layer.
const driftSamples = 64

// roundedFilters names the weights that train, and that saving rounds to integers.
func (t *Trainer) roundedFilters(v *view) map[ir.OperandID]string {
	names := map[ir.OperandID]string{}
	for _, c := range v.Constants {
		if !c.Bias && v.trains(c.Operand) && t.model.file.Rounds(c.Name) {
			names[c.Operand] = c.Name
		}
	}
	return names
}

// correctBiases works out, by name, the biases that make up for the rounding of their filters.
func (t *Trainer) correctBiases(ctx context.Context, shown samples) (map[string][]float32, error) {
	v := shown.feed.view
	filters := t.roundedFilters(v)
	if len(filters) == 0 {
		return nil, nil
	}
	survey, err := drift.NewSurvey(t.relaxed(v), func(id ir.OperandID) bool { return filters[id] != "" }, v.trains)
	if survey == nil || err != nil {
		return nil, err
	}
	if err := t.observe(ctx, survey.Graph.Clone(), shown.spread(driftSamples), survey.Add); err != nil {
		return nil, err
	}
	weights := t.currentWeights()
	lost := func(id ir.OperandID) []float32 { return t.model.file.Lost(filters[id], weights[filters[id]]) }
	shifts, err := survey.Shifts(lost, t.importOptions(v.layout).Fold)
	biases := map[string][]float32{}
	for _, c := range v.Constants {
		if shift := shifts[c.Operand]; shift != nil && weights[c.Name] != nil {
			biases[c.Name] = slices.Clone(weights[c.Name])
			for i, x := range shift {
				biases[c.Name][i] += x
			}
		}
	}
	return biases, err
}
