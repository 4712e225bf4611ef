package recipe

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
)

// centredBy returns the layer whose centred bias an operand is, or nil.
func (s *scaling) centredBy(bias ir.OperandID) *scaledLayer {
	if l := s.byWeight[bias]; l != nil && l.centred && l.bias == bias {
		return l
	}
	return nil
}

// Centre implements engine.Centring.
func (s *scaling) Centre(g *ir.Graph) error {
	for _, l := range s.layers {
		if l.centred {
			bias := slices.Clone(g.Operands[l.bias].Values())
			s.addResponse(l, bias, g.Operands[l.filter].Values(), 1)
			g.Operands[l.bias].SetValues(bias)
		}
	}
	modelBiases := map[ir.OperandID]ir.OperandID{}
	return g.Rewrite(func(b *ir.Builder, node ir.Node) {
		if l := s.centredBy(node.Input(ir.LayerBias)); l != nil {
			if _, done := modelBiases[l.bias]; !done {
				response := b.Reshape(l.emitResponse(b, node.Op), b.Shape(l.bias))
				modelBiases[l.bias] = b.Apply(ir.Sub, l.bias, response)
			}
			node.In = []ir.OperandID{node.In[ir.LayerInput], node.In[ir.LayerFilter], modelBiases[l.bias]}
		}
		b.Keep(node)
	})
}

// Uncentre implements engine.Centring.
func (s *scaling) Uncentre(weight ir.OperandID, values []float32, valuesOf func(ir.OperandID) []float32) {
	if l := s.centredBy(weight); l != nil {
		s.addResponse(l, values, valuesOf(l.filter), -1)
	}
}

// CentreOf implements engine.Centring.
func (s *scaling) CentreOf(bias ir.OperandID) []float32 {
	if l := s.centredBy(bias); l != nil {
		return l.meanInput()
	}
	return nil
}

// addResponse adds to a bias a multiple of what a filter makes of the layer's mean input.
func (s *scaling) addResponse(l *scaledLayer, bias, filter []float32, factor float64) {
	mean := l.meanInput()
	response := make([]float64, len(bias))
	s.eachWeight(l, func(i, from, to int) { response[to] += float64(filter[i]) * float64(mean[from]) })
	for i := range bias {
		bias[i] += float32(factor * response[i])
	}
}

// emitResponse adds the node that applies the layer's filter to one window of its mean input.
func (l *scaledLayer) emitResponse(b *ir.Builder, op ir.Op) ir.OperandID {
	pixel := l.meanInput()
	if _, dense := op.(ir.FullyConnected); dense {
		return b.Apply(op, b.Constant(ir.Shape{1, len(pixel)}, pixel), l.filter)
	}
	window := ir.Window{{Stride: 1, Dilation: 1}, {Stride: 1, Dilation: 1}}
	op = ir.Conv2D{Window: window}
	if l.depthwise {
		op = ir.DepthwiseConv2D{Window: window}
	}
	height, width := b.Shape(l.filter)[1], b.Shape(l.filter)[2]
	return b.Apply(op, b.Constant(ir.Shape{1, height, width, len(pixel)}, slices.Repeat(pixel, height*width)), l.filter)
}

func (l *scaledLayer) meanInput() []float32 {
	if l.centre == nil {
		mean, _ := l.in.describe(true)
		for _, x := range mean {
			l.centre = append(l.centre, float32(x))
		}
	}
	return l.centre
}

// zeroCentres stands in for measuring, where only the size of the centred graph counts.
func (s *scaling) zeroCentres() {
	for _, l := range s.layers {
		l.centre = make([]float32, l.inChannels)
	}
}

// adoptCentres centres exactly the biases that a checkpoint has centres for, whatever has been measured, since the
// checkpoint's values of them go with those.
func (s *scaling) adoptCentres(v *modelfile.Variant, centres Centres) error {
	for _, l := range s.layers {
		l.centred = false
	}
	for _, name := range slices.Sorted(maps.Keys(centres)) {
		bias, known := v.Operand(name)
		if !known {
			continue
		}
		index := slices.IndexFunc(s.layers, func(l *scaledLayer) bool { return l.bias == bias })
		if index < 0 {
			return fmt.Errorf("checkpoint: %q is no layer's bias, and can have no centre", name)
		}
		l := s.layers[index]
		if len(centres[name]) != l.inChannels {
			return fmt.Errorf("checkpoint: the centre of %q has %d values, not %d",
				name, len(centres[name]), l.inChannels)
		}
		l.centred = true
		l.centre = centres[name]
	}
	return nil
}
