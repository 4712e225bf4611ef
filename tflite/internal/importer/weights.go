package importer

import (
	"slices"

	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite/internal/model"
)

// A file does not say which of its constants are weights. This file tells them from the others, such as filter banks,
// anchors, masks and epsilons, by how they are used and by what lies before and after each use.

// Constant is a constant of real numbers that the graph reads. It converts to tflite.Constant, which documents it.
type Constant struct {
	Name, Type string
	Operand    ir.OperandID
	Layer      int
	Bias       bool

	FormerLayer int
	FormerBias  bool
}

// NoLayer is the Layer of a Constant that is not a weight.
const NoLayer = -1

// constantUse is a static operand that an operator combines with the samples' values.
type constantUse struct {
	op *model.Operator
	// static is combined with data, which gives result.
	static, data, result id
	role                 constantRole
	isBias               bool
}

type constantRole uint8

const (
	// parameterRole is that of a filter, a bias or a slope.
	parameterRole constantRole = iota
	// tableRole is that of a table that is looked up.
	tableRole
	// scaleRole and offsetRole are those of the constant side of arithmetic.
	scaleRole
	offsetRole
)

func (r constantRole) isArithmetic() bool { return r == scaleRole || r == offsetRole }

// recordUses notes the operator's static inputs that may be weights.
func (c *call) recordUses(row *opRow, result id) {
	if c.isStatic(result) {
		return
	}
	data := result
	if i := slices.IndexFunc(c.in, c.dependsOnData); i >= 0 {
		data = c.in[i].id
	}
	for i, v := range c.in {
		staticReal := v.id != ir.None && c.isStatic(v.id) && c.op.Inputs[i].IsReal()
		if !staticReal || !row.Affine && !row.IsWeight(i) {
			continue
		}
		use := constantUse{op: c.op, static: v.id, data: data, result: result}
		switch {
		case c.op.Name == "ADD" || c.op.Name == "SUB":
			use.role = offsetRole
			use.isBias = true
		case row.Affine:
			use.role = scaleRole
		case row.Ranges == movesValues:
			use.role = tableRole
		default:
			use.isBias = row.IsBias(i)
		}
		c.uses = append(c.uses, use)
	}
}

// findWeights lists the constants that the graph reads, numbers the layers of those that are weights, and marks
// their operands as weights.
func (im *importer) findWeights() []Constant {
	sources := im.traceConstants()
	former := im.guessLayers(sources, im.uses)
	applyExportedRoles(former, im.file.ExportedWeights)

	uses := im.withoutDecoding(im.uses, sources)
	constants := im.guessLayers(sources, uses)
	moveTiedHead(constants, sources, uses)
	applyExportedRoles(constants, im.file.ExportedWeights)
	for i, c := range constants {
		constants[i].FormerLayer = former[i].Layer
		constants[i].FormerBias = former[i].Bias
		im.Operands[c.Operand].Weight = c.Layer != NoLayer
	}
	return constants
}

// constantSources says which of the file's constants each static operand is made of.
type constantSources struct {
	// constants is in the order of first use, and position has the index there of each one's operand.
	constants []Constant
	position  map[id]int
	// roots has the constants' operands behind each static operand.
	roots map[id][]id
	// throughLayer marks the static operands that a layer has made, as it does of a cell's first state.
	throughLayer map[id]bool
}

// maxRoots bounds the constants that one weight is put together from.
const maxRoots = 64

func (im *importer) traceConstants() *constantSources {
	s := &constantSources{position: map[id]int{}, roots: map[id][]id{}, throughLayer: map[id]bool{}}
	for _, node := range im.Nodes {
		out := node.Out[0]
		for x := range ir.Present(node.In) {
			if c := im.constantOf[x]; c != nil && c.Tensor.IsReal() && s.roots[x] == nil {
				s.position[x] = len(s.constants)
				s.roots[x] = []id{x}
				found := Constant{Name: c.Name, Type: c.Tensor.Type, Operand: x, Layer: NoLayer}
				s.constants = append(s.constants, found)
			}
			// Arithmetic on a weight may bring in a scalar, such as an epsilon.
			strayScalar := im.Shape(x).Size() == 1 && im.Shape(out).Size() > 1
			if im.isStatic(out) && !strayScalar && len(s.roots[out]) < maxRoots {
				s.roots[out] = append(s.roots[out], s.roots[x]...)
				s.throughLayer[out] = s.throughLayer[out] || s.throughLayer[x] || isLayerOrMatMul(node.Op)
			}
		}
	}
	return s
}

func isLayerOrMatMul(op ir.Op) bool {
	switch op.(type) {
	case ir.Layer, ir.MatMul:
		return true
	}
	return false
}

// guessLayers returns the constants, with a layer's number for each that some use shows to be a weight.
func (im *importer) guessLayers(sources *constantSources, uses []constantUse) []Constant {
	constants := slices.Clone(sources.constants)
	flow := im.analyzeFlow(uses)
	layers := 0
	var lastLayer *model.Operator
	for _, use := range uses {
		roots := sources.roots[use.static]
		if use.role.isArithmetic() && sources.throughLayer[use.static] || !im.isWeight(use, flow, roots) {
			continue
		}
		for _, x := range roots {
			c := &constants[sources.position[x]]
			if c.Layer != NoLayer {
				continue
			}
			// A normalization's scale and offset belong to the layer before it.
			if use.op != lastLayer && (!use.role.isArithmetic() || layers == 0) {
				layers++
				lastLayer = use.op
			}
			c.Layer = layers - 1
			c.Bias = use.isBias
		}
	}
	return constants
}

// moveTiedHead makes a last layer of the last operator that has parameters, if that shares one with an earlier
// operator, as an output layer does with a tied embedding. The scales and offsets that follow it come along.
func moveTiedHead(constants []Constant, sources *constantSources, uses []constantUse) {
	var head *model.Operator
	for _, use := range uses {
		if use.role == parameterRole {
			head = use.op
		}
	}
	start := slices.IndexFunc(uses, func(use constantUse) bool { return use.op == head })
	if start < 0 {
		return
	}
	earlier := map[id]bool{}
	for _, use := range uses[:start] {
		for _, x := range sources.roots[use.static] {
			earlier[x] = true
		}
	}
	var moved []*Constant
	tied := false
	for _, use := range uses[start:] {
		for _, x := range sources.roots[use.static] {
			c := &constants[sources.position[x]]
			ofHead := use.op == head || use.role.isArithmetic() && !earlier[x]
			if c.Layer != NoLayer && ofHead {
				moved = append(moved, c)
				tied = tied || earlier[x] && !use.isBias
			}
		}
	}
	if !tied {
		return
	}
	for _, c := range moved {
		c.Layer = len(constants) // after all others, until they are numbered again
	}
}

// isWeight reports whether a use shows its static operand, which is made of the constants in roots, to be a weight.
func (im *importer) isWeight(use constantUse, flow []operandFlow, roots []id) bool {
	data, result := flow[use.data], flow[use.result]
	if !result.bypassesFrontEnd { // it is part of an audio front end, as a filter bank is
		return false
	}
	switch use.role {
	case parameterRole:
		return true
	case tableRole: // or else it holds anchors, picked by the model's own result
		return !data.afterWeight || result.beforeLayer
	}
	betweenLayers := data.afterWeight && result.beforeLayer
	placedAsWeight := data.normalized || data.fromLayer || betweenLayers
	if !placedAsWeight || len(roots) != 1 || !im.isPerChannel(use, flow) {
		return false
	}
	values := im.valuesAtHand(roots[0])
	if im.constantOf[roots[0]].Uniform { // not an epsilon, the ones of 1 - x, or an initial state
		return (values[0] == 0) == (use.role == offsetRole)
	}
	isMaskValue := func(x float32) bool { return x == 0 || x == 1 || x <= -1e4 }
	return slices.ContainsFunc(values, func(x float32) bool { return !isMaskValue(x) })
}

// isPerChannel reports whether a scale or an offset has one value for each channel of the result.
func (im *importer) isPerChannel(use constantUse, flow []operandFlow) bool {
	shape := im.Shape(use.static)
	size := shape.Size()
	rank := len(im.Shape(use.result))
	channelsLast := shape.Last() == size
	channelsFirst := rank > 2 && shape.WithRank(rank)[1] == size
	splitIntoHeads := size == flow[use.data].channels && flow[use.result].beforeLayer // attention's are [heads, width]
	return size > 1 && (channelsLast || channelsFirst || splitIntoHeads)
}

// applyExportedRoles overrules the guesses with what a model says of its constants if it was exported, and numbers the
// layers again. A weight that the guesses passed over joins the layer before it.
func applyExportedRoles(constants []Constant, isWeight map[string]bool) {
	previous := 0
	var layers []int
	for i := range constants {
		c := &constants[i]
		weight, listed := isWeight[c.Name]
		switch {
		case listed && !weight:
			c.Layer = NoLayer
			c.Bias = false
		case c.Layer != NoLayer:
			previous = c.Layer
		case listed:
			c.Layer = previous
		}
		if c.Layer != NoLayer {
			layers = append(layers, c.Layer)
		}
	}
	slices.Sort(layers)
	layers = slices.Compact(layers)
	for i, c := range constants {
		if c.Layer != NoLayer {
			constants[i].Layer, _ = slices.BinarySearch(layers, c.Layer)
		}
	}
}
