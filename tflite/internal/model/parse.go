package model

import (
	"errors"
	"fmt"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// maxStoredRank bounds the shapes that a file may list. The graph's own limit is lower, but a model
// past that can still be summarised.
const maxStoredRank = 32

var errExternalBuffers = errors.New("the model keeps weights in other files (external buffers), which is not supported")

// Parse checks the structure of a file, and works out what follows from each tensor's uses. It needs no operator to
// be supported or valid. The File keeps data and never writes it.
func Parse(data []byte, traitsOf TraitsLookup) (*File, error) {
	format, err := formatOf(data)
	if err != nil {
		return nil, err
	}
	file := &File{Data: data, Format: format, budget: sharingFactor*int64(len(data)) + sharingSlack}
	p := &parser{Reader: flat.NewReader(data), file: file, traitsOf: traitsOf}
	p.model(p.Root())
	if err := p.Err(); err != nil {
		return nil, err
	}
	file.link()
	return file, nil
}

// parser fills in a File. Its methods are named after the tables that they read. The reader keeps the first error.
type parser struct {
	*flat.Reader
	file     *File
	traitsOf TraitsLookup
	// opNames has the name of each operator code, and buffers the data of each buffer.
	opNames []string
	buffers []flat.Span
}

func (p *parser) model(root flat.Table) {
	// circle's writers leave any number here.
	if version := root.Int32(schema.ModelVersion, 0); version != schema.Version && p.file.Format == TFLite {
		p.Fail(fmt.Errorf("schema version %d is not supported, only %d", version, schema.Version))
	}
	if root.Vector(schema.ModelExternalBuffers, 4).Len() > 0 {
		p.Fail(errExternalBuffers)
	}
	for code := range root.Tables(schema.ModelOperatorCodes) {
		p.opNames = append(p.opNames, operatorName(code))
	}
	for buffer := range root.Tables(schema.ModelBuffers) {
		p.buffers = append(p.buffers, p.buffer(buffer))
	}
	for table := range root.Tables(schema.ModelSubgraphs) {
		p.file.Subgraphs = append(p.file.Subgraphs, p.subgraph(table))
	}
	if len(p.file.Subgraphs) == 0 {
		p.Fail(errors.New("the model has no subgraph"))
	}
	for table := range root.Tables(schema.ModelSignatures) {
		p.file.Signatures = append(p.file.Signatures, p.signature(table))
	}
	if data := p.metadata(root, schema.TrainingEntry); data != nil {
		training, err := decodeTraining(data)
		if err != nil {
			p.Fail(fmt.Errorf("the %s metadata: %w", schema.TrainingEntry, err))
		}
		p.file.Training = training
	}
	p.file.ExportedWeights = decodeRoles(p.metadata(root, RolesEntry))
}

// metadata returns the data of the first entry with a name, or nil if there is none.
func (p *parser) metadata(root flat.Table, name string) []byte {
	for entry := range root.Tables(schema.ModelMetadata) {
		if entry.String(schema.MetadataName) == name {
			index := int(entry.Int32(schema.MetadataBuffer, 0))
			return elementAt(p, "buffer", p.buffers, index).Of(p.file.Data)
		}
	}
	return nil
}

// signature passes over an entry that names no tensor, as LiteRT runs such a file.
func (p *parser) signature(table flat.Table) Signature {
	s := Signature{Key: table.String(schema.SignatureKey), Aliases: map[*Tensor]string{}}
	s.Subgraph = elementAt(p, "subgraph", p.file.Subgraphs, int(table.Int32(schema.SignatureSubgraph, 0)))
	for _, slot := range []int{schema.SignatureOutputs, schema.SignatureInputs} {
		for entry := range table.Tables(slot) {
			if index := int(entry.Int32(schema.TensorMapIndex, 0)); index >= 0 && index < len(s.Subgraph.Tensors) {
				s.Aliases[s.Subgraph.Tensors[index]] = entry.String(schema.TensorMapName)
			}
		}
	}
	return s
}

func operatorName(code flat.Table) string {
	number := schema.Code(int8(code.Byte(schema.CodeDeprecated)), code.Int32(schema.CodeBuiltin, 0))
	name := schema.OperatorName(number)
	if name == "CUSTOM" {
		// Cut short, since it is hashed once for every operator that uses it.
		return fmt.Sprintf("%s%.200s", schema.CustomPrefix, code.String(schema.CodeCustom))
	}
	return name
}

// buffer locates a buffer's data. Data inside the flatbuffer wins over data outside it.
func (p *parser) buffer(table flat.Table) flat.Span {
	outside := p.locateOutside(table, schema.BufferOffset, schema.BufferSize)
	if inline := table.Vector(schema.BufferData, 1); inline.Len() > 0 {
		return inline
	}
	return outside
}

// locateOutside locates bytes outside the flatbuffer, which a table gives by their position in the file and their size.
func (p *parser) locateOutside(table flat.Table, offsetSlot, sizeSlot int) flat.Span {
	offset := table.Int64(offsetSlot)
	if offset == 0 || offset == 1 { // 1 is the writers' placeholder
		return flat.Span{}
	}
	return p.Locate(offset, table.Int64(sizeSlot))
}

func (p *parser) subgraph(table flat.Table) *Subgraph {
	g := &Subgraph{}
	for entry := range table.Tables(schema.SubgraphTensors) {
		g.Tensors = append(g.Tensors, p.tensor(entry, len(g.Tensors)))
	}
	for entry := range table.Tables(schema.SubgraphOperators) {
		g.Operators = append(g.Operators, p.operator(entry, len(g.Operators), g.Tensors))
	}
	g.Inputs = p.tensorList(table, schema.SubgraphInputs, g.Tensors, false)
	g.Outputs = p.tensorList(table, schema.SubgraphOutputs, g.Tensors, false)
	return g
}

func (p *parser) tensor(table flat.Table, index int) *Tensor {
	t := &Tensor{
		Subgraph:     len(p.file.Subgraphs),
		Index:        index,
		Name:         table.String(schema.TensorName),
		Variable:     table.Byte(schema.TensorIsVariable) != 0,
		sparsity:     parseSparsity(table.Table(schema.TensorSparsity)),
		quantization: parseQuantization(table.Table(schema.TensorQuantization), p.file.Format),
		filterAxis:   notFilter,
	}
	if buffer := int(table.Int32(schema.TensorBuffer, 0)); buffer != 0 { // 0 stands for no data, whatever it holds
		t.Data = elementAt(p, "buffer", p.buffers, buffer)
	}
	t.Shape = table.Ints(schema.TensorShape)
	t.ShapeSignature = table.Ints(schema.TensorShapeSignature)
	if rank := max(len(t.Shape), len(t.ShapeSignature)); rank > maxStoredRank {
		p.Fail(fmt.Errorf("%v has rank %d, past the limit of %d", t, rank, maxStoredRank))
	}
	if p.file.Format == Circle {
		t.Type = circleType(table)
		return t
	}
	t.Type = schema.Types.Name(int(table.Byte(schema.TensorType)))
	if table.Int32(schema.TensorExternalBuffer, 0) != 0 {
		p.Fail(errExternalBuffers)
	}
	return t
}

// circleType names the type of a .circle file's tensor. Data that is not plain values gets a name that no element
// type has, and so is refused.
func circleType(tensor flat.Table) string {
	code := int8(tensor.Byte(schema.TensorType))
	name := schema.TypeName(code)
	switch {
	case tensor.Byte(schema.TensorCompression) != 0:
		return "compressed " + name
	case code < 0 && name != "uint4":
		return "block-quantized " + name
	}
	return name
}

func (p *parser) operator(table flat.Table, index int, tensors []*Tensor) *Operator {
	op := &Operator{Subgraph: len(p.file.Subgraphs), Index: index}
	op.Name = elementAt(p, "operator code", p.opNames, int(table.Int32(schema.OperatorCodeIndex, 0)))
	op.Traits = p.traitsOf(op.Name)
	op.Inputs = p.tensorList(table, schema.OperatorInputs, tensors, true)
	op.Outputs = p.tensorList(table, schema.OperatorOutputs, tensors, true)
	op.options = p.options(table, schema.Options[op.Name])
	outside := p.locateOutside(table, schema.OperatorLargeOptionsOffset, schema.OperatorLargeOptionsSize)
	op.CustomOptions = table.Vector(schema.OperatorCustomOptions, 1).Of(p.file.Data)
	if outside != (flat.Span{}) {
		op.CustomOptions = outside.Of(p.file.Data)
	}
	return op
}

// tensorList reads a vector of tensor indices. Where they are optional, -1 gives nil.
func (p *parser) tensorList(table flat.Table, slot int, tensors []*Tensor, optional bool) []*Tensor {
	indices := table.Ints(slot)
	list := make([]*Tensor, len(indices))
	for i, index := range indices {
		if index != -1 || !optional {
			list[i] = elementAt(p, "tensor", tensors, index)
		}
	}
	return list
}

// elementAt returns list[index], or fails the parse and returns a zero value.
func elementAt[T any](p *parser, what string, list []T, index int) (found T) {
	if index >= 0 && index < len(list) {
		return list[index]
	}
	if p.Err() == nil {
		p.Fail(fmt.Errorf("the file is damaged: it refers to %s %d, and has %d", what, index, len(list)))
	}
	return found
}
