package edit

import "github.com/hone/hone/tflite/schema"

// format holds what differs between .tflite and .circle.
type format struct {
	name, identifier string
	version          int
	// model is the layout of the root table.
	model *schema.Layout
	// The numbers of things that both have: a slot of SubGraph and a tensor type.
	debugSlot, uint4 int
}

// formats has both, by identifier.
var formats = map[string]*format{
	schema.Identifier: {
		name: ".tflite", identifier: schema.Identifier, version: schema.Version,
		model: schema.TFLiteModel, debugSlot: 5, uint4: 20,
	},
	schema.CircleIdentifier: {
		name: ".circle", identifier: schema.CircleIdentifier, model: schema.CircleModel, debugSlot: 6, uint4: 255,
	},
}

func (f *format) subgraph() *schema.Layout { return f.model.Fields[schema.ModelSubgraphs].Of }

func (f *format) tensor() *schema.Layout { return f.subgraph().Fields[schema.SubgraphTensors].Of }
