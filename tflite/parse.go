package tflite

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// maxStoredRank bounds the shapes that a file may list. The graph's own limit is lower, but a model
// past that can still be summarised.
const maxStoredRank = 32

var errExternalBuffers = errors.New("the model keeps weights in other files (external buffers), which is not supported")

// Parse checks the structure of a .tflite or .circle file. The File and its graph keep data and never write it;
// the caller must not either.
func Parse(data []byte) (*File, error) {
	format, err := formatOf(data)
	if err != nil {
		return nil, err
	}
	p := &parser{Reader: flat.NewReader(data), file: &File{data: data, format: format, budget: sharingFactor*int64(len(data)) + sharingSlack}}
	p.model(p.Root())
	if err := p.Err(); err != nil {
		return nil, err
	}
	p.file.link()
	return p.file, nil
}

func formatOf(data []byte) (Format, error) {
	if len(data) < headerSize {
		return "", fmt.Errorf("not a .tflite or .circle model: the file has only %d bytes", len(data))
	}
	for format, identifier := range identifiers {
		if string(data[4:8]) == identifier {
			return format, nil
		}
	}
	if string(data[:4]) == "PK\x03\x04" {
		return "", errors.New("not a .tflite or .circle model, but a zip file: unpack it first, if it is an nnpackage or holds a model")
	}
	return "", fmt.Errorf("not a .tflite or .circle model: the identifier is %q, not %q or %q", data[4:8], schema.Identifier, schema.CircleIdentifier)
}

type parser struct {
	*flat.Reader
	file    *File
	opNames []string
	buffers []flat.Span
}

func (p *parser) model(model flat.Table) {
	// circle's writers leave any number here.
	if version := model.Int32(schema.ModelVersion, 0); version != schema.Version && p.file.format == TFLite {
		p.Fail(fmt.Errorf("schema version %d is not supported, only %d", version, schema.Version))
	}
	if model.Vector(schema.ModelExternalBuffers, 4).Len() > 0 {
		p.Fail(errExternalBuffers)
	}
	for code := range model.Tables(schema.ModelOperatorCodes) {
		p.opNames = append(p.opNames, operatorName(code))
	}
	for buffer := range model.Tables(schema.ModelBuffers) {
		p.buffers = append(p.buffers, p.bufferData(buffer))
	}
	for table := range model.Tables(schema.ModelSubgraphs) {
		p.file.subgraphs = append(p.file.subgraphs, p.subgraph(table))
	}
	if len(p.file.subgraphs) == 0 {
		p.Fail(errors.New("the model has no subgraph"))
	}
	for table := range model.Tables(schema.ModelSignatures) {
		p.file.signatures = append(p.file.signatures, p.signature(table))
	}
	p.file.training, p.file.roles = p.training(model), p.roles(model)
}

// metadata returns the data of the first entry with that name, or nil if there is none.
func (p *parser) metadata(model flat.Table, name string) []byte {
	for entry := range model.Tables(schema.ModelMetadata) {
		if entry.String(schema.MetadataName) == name {
			return element(p, "buffer", p.buffers, int(entry.Int32(schema.MetadataBuffer, 0))).Of(p.file.data)
		}
	}
	return nil
}

// signature passes over an entry that names no tensor, as LiteRT runs such a file.
func (p *parser) signature(table flat.Table) signature {
	s := signature{key: table.String(schema.SignatureKey), names: map[*tensor]string{}}
	s.subgraph = element(p, "subgraph", p.file.subgraphs, int(table.Int32(schema.SignatureSubgraph, 0)))
	for _, slot := range []int{schema.SignatureOutputs, schema.SignatureInputs} {
		for entry := range table.Tables(slot) {
			if index := int(entry.Int32(schema.TensorMapIndex, 0)); index >= 0 && index < len(s.subgraph.tensors) {
				s.names[s.subgraph.tensors[index]] = entry.String(schema.TensorMapName)
			}
		}
	}
	return s
}

func operatorName(code flat.Table) string {
	name := schema.OperatorName(schema.Code(int8(code.Byte(schema.CodeDeprecated)), code.Int32(schema.CodeBuiltin, 0)))
	if name == "CUSTOM" {
		// Cut short, since it is hashed once for every operator that uses it.
		return fmt.Sprintf("%s%.200s", schema.CustomPrefix, code.String(schema.CodeCustom))
	}
	return name
}

func (p *parser) bufferData(buffer flat.Table) flat.Span {
	outside := p.outside(buffer, schema.BufferOffset, schema.BufferSize)
	if inline := buffer.Vector(schema.BufferData, 1); inline.Len() > 0 {
		return inline
	}
	return outside
}

// outside locates bytes that a table gives by their position in the file and their size.
func (p *parser) outside(table flat.Table, offsetSlot, sizeSlot int) flat.Span {
	offset := table.Int64(offsetSlot)
	if offset == 0 || offset == 1 { // 1 is the writers' placeholder
		return flat.Span{}
	}
	return p.Locate(offset, table.Int64(sizeSlot))
}

func (p *parser) subgraph(table flat.Table) *subgraph {
	g := &subgraph{}
	for entry := range table.Tables(schema.SubgraphTensors) {
		g.tensors = append(g.tensors, p.tensor(entry, len(g.tensors)))
	}
	for entry := range table.Tables(schema.SubgraphOperators) {
		g.operators = append(g.operators, p.operator(entry, len(g.operators), g.tensors))
	}
	g.inputs = p.tensorList(table, schema.SubgraphInputs, g.tensors, false)
	g.outputs = p.tensorList(table, schema.SubgraphOutputs, g.tensors, false)
	return g
}

func (p *parser) tensor(table flat.Table, index int) *tensor {
	t := &tensor{
		subgraph:     len(p.file.subgraphs),
		index:        index,
		name:         table.String(schema.TensorName),
		variable:     table.Byte(schema.TensorIsVariable) != 0,
		sparsity:     parseSparsity(table.Table(schema.TensorSparsity)),
		quantization: parseQuantization(table.Table(schema.TensorQuantization)),
		filterAxis:   notFilter,
	}
	if buffer := int(table.Int32(schema.TensorBuffer, 0)); buffer != 0 { // 0 stands for no data, whatever it holds
		t.data = element(p, "buffer", p.buffers, buffer)
	}
	t.shape = table.Ints(schema.TensorShape)
	t.signature = table.Ints(schema.TensorShapeSignature)
	if rank := max(len(t.shape), len(t.signature)); rank > maxStoredRank {
		p.Fail(fmt.Errorf("%v has rank %d, past the limit of %d", t, rank, maxStoredRank))
	}
	if p.file.format == Circle {
		t.typeName = circleType(table)
	} else if t.typeName = schema.Types.Name(int(table.Byte(schema.TensorType))); table.Int32(schema.TensorExternalBuffer, 0) != 0 {
		p.Fail(errExternalBuffers)
	}
	return t
}

func (p *parser) operator(table flat.Table, index int, tensors []*tensor) *operator {
	op := &operator{subgraph: len(p.file.subgraphs), index: index}
	op.name = element(p, "operator code", p.opNames, int(table.Int32(schema.OperatorCodeIndex, 0)))
	op.inputs = p.tensorList(table, schema.OperatorInputs, tensors, true)
	op.outputs = p.tensorList(table, schema.OperatorOutputs, tensors, true)
	op.options = p.options(table, schema.Options[op.name])
	op.custom = cmp.Or(p.outside(table, schema.OperatorLargeOptionsOffset, schema.OperatorLargeOptionsSize),
		table.Vector(schema.OperatorCustomOptions, 1)).Of(p.file.data)
	return op
}

// tensorList reads a vector of tensor indices. Where they are optional, -1 gives nil.
func (p *parser) tensorList(table flat.Table, slot int, tensors []*tensor, optional bool) []*tensor {
	indices := table.Ints(slot)
	list := make([]*tensor, len(indices))
	for i, index := range indices {
		if index != -1 || !optional {
			list[i] = element(p, "tensor", tensors, index)
		}
	}
	return list
}

// element returns list[index], or fails the parse.
func element[T any](p *parser, what string, list []T, index int) (found T) {
	if index >= 0 && index < len(list) {
		return list[index]
	}
	if p.Err() == nil {
		p.Fail(fmt.Errorf("the file is damaged: it refers to %s %d, and has %d", what, index, len(list)))
	}
	return found
}
