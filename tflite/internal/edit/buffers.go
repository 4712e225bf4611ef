package edit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// constant is the data that some tensors will share: what fill writes, or without one, the owner's old data.
type constant struct {
	owner Tensor
	size  int
	fill  func(dst []byte)
}

// SetData gives a tensor size bytes of data. [Model.Bytes] calls fill on zeros, straight in the new file.
// Other users of the tensor's buffer keep the old data.
func (m *Model) SetData(t Tensor, size int, fill func(dst []byte)) {
	if name := m.Name(t); size < 0 || size > flat.MaxSize {
		m.fail("tensor %q cannot hold %d bytes", name, size)
	}
	if c := m.pending[t]; c == nil || c.owner != t {
		m.pending[t] = new(constant)
	}
	*m.pending[t] = constant{t, size, fill}
}

// ShareData puts t on one buffer with another tensor, whose data may be set before or after.
func (m *Model) ShareData(t, with Tensor) {
	if m.pending[with] == nil {
		m.pending[with] = &constant{owner: with}
	}
	m.pending[t] = m.pending[with]
}

// Metadata returns the data of the first entry with the name, or nil. The caller must not write it.
func (m *Model) Metadata(name string) []byte {
	if entry := m.metadataEntry(name); entry != nil {
		return m.buffer(entry.Int(schema.MetadataBuffer)).Bytes(schema.BufferData)
	}
	return nil
}

func (m *Model) metadataEntry(name string) *flat.Node {
	for _, entry := range m.doc.Root.Nodes(schema.ModelMetadata) {
		if entry.Text(schema.MetadataName) == name {
			return entry
		}
	}
	return nil
}

// SetMetadata sets or adds an entry, and keeps data. With nil it removes the entry.
func (m *Model) SetMetadata(name string, data []byte) {
	entry := m.metadataEntry(name)
	switch {
	case data == nil:
		for _, entry := range m.doc.Root.Nodes(schema.ModelMetadata) {
			if entry.Text(schema.MetadataName) == name {
				m.released[entry.Int(schema.MetadataBuffer)] = true
			}
		}
		m.doc.Root.Delete(schema.ModelMetadata, func(entry *flat.Node) bool { return entry.Text(schema.MetadataName) == name })
		return
	case entry == nil:
		entry = m.doc.Root.Append(schema.ModelMetadata)
		entry.SetText(schema.MetadataName, name)
	case slices.Equal(data, m.Metadata(name)):
		return
	}
	index := entry.Int(schema.MetadataBuffer)
	if index == 0 || m.bufferUsers()[index] > 1 {
		m.released[index] = true
		index = m.addBuffer()
		entry.SetInt(schema.MetadataBuffer, index)
	}
	m.buffer(index).SetBytes(schema.BufferData, data)
}

func (m *Model) addBuffer() int {
	m.doc.Root.Ensure(schema.ModelBuffers) // buffer 0 stands for no data
	m.doc.Root.Append(schema.ModelBuffers)
	return len(m.doc.Root.Nodes(schema.ModelBuffers)) - 1
}

// bufferUsers counts the tensors and metadata entries on each buffer.
func (m *Model) bufferUsers() map[int]int {
	users := map[int]int{}
	for _, graph := range m.doc.Root.Nodes(schema.ModelSubgraphs) {
		for _, tensor := range graph.Nodes(schema.SubgraphTensors) {
			users[tensor.Int(schema.TensorBuffer)]++
		}
	}
	for _, entry := range m.doc.Root.Nodes(schema.ModelMetadata) {
		users[entry.Int(schema.MetadataBuffer)]++
	}
	for _, index := range m.doc.Root.Ints(schema.ModelMetadataBuffer) {
		users[index]++
	}
	return users
}

// settleBuffers gives pending data its buffers, and empties those that lost their last user. A buffer that
// never had one stays as it is: metadata of other tools may know it by its index.
func (m *Model) settleBuffers() {
	nothing := new(constant)
	for _, t := range m.unused() {
		tensor := m.tensor(t)
		if tensor.Int(schema.TensorBuffer) != 0 && tensor.Known() == nil {
			tensor.Remove(schema.TensorSparsity)
			tensor.Remove(schema.TensorQuantization)
		}
		m.pending[t] = nothing
	}
	// Pending tensors leave their buffers, those that keep old data join its buffer, and then new data finds room.
	users, old, homes := m.bufferUsers(), map[Tensor]int{}, map[*constant]int{nothing: 0}
	tensors := slices.SortedFunc(maps.Keys(m.pending), func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(a.Subgraph, b.Subgraph), cmp.Compare(a.Index, b.Index))
	})
	for _, t := range tensors {
		old[t] = m.tensor(t).Int(schema.TensorBuffer)
		users[old[t]]--
		m.released[old[t]] = true
	}
	for _, c := range m.pending {
		if c.fill == nil && c != nothing {
			homes[c] = old[c.owner]
			users[homes[c]]++
		}
	}
	for _, t := range tensors {
		c := m.pending[t]
		index, settled := homes[c]
		if !settled {
			if index = old[c.owner]; index == 0 || users[index] > 0 {
				index = m.addBuffer()
			}
			m.buffer(index).SetFill(schema.BufferData, c.size, c.fill)
			homes[c], users[index] = index, 1
		}
		m.tensor(t).SetInt(schema.TensorBuffer, index)
	}
	for index := range m.released {
		if index != 0 && users[index] == 0 {
			m.buffer(index).Remove(schema.BufferData)
		}
	}
	clear(m.pending)
	clear(m.released)
}

// unused returns the tensors that lost their last use by an operator, or as an input or output.
func (m *Model) unused() []Tensor {
	for i, graph := range m.doc.Root.Nodes(schema.ModelSubgraphs) {
		if len(m.dropped) == 0 {
			break
		}
		use := func(table *flat.Node, slots ...int) {
			for _, slot := range slots {
				for _, index := range table.Ints(slot) {
					delete(m.dropped, Tensor{i, index})
				}
			}
		}
		use(graph, schema.SubgraphInputs, schema.SubgraphOutputs)
		for _, op := range graph.Nodes(schema.SubgraphOperators) {
			use(op, schema.OperatorInputs, schema.OperatorOutputs, schema.OperatorIntermediates)
		}
	}
	return slices.Collect(maps.Keys(m.dropped))
}
