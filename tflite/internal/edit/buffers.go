package edit

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// pendingData is the data that some tensors will share: what fill writes, or without one, the owner's old data.
type pendingData struct {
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
		m.pending[t] = new(pendingData)
	}
	*m.pending[t] = pendingData{t, size, fill}
}

// ShareData puts t on one buffer with another tensor, whose data may be set before or after.
func (m *Model) ShareData(t, with Tensor) {
	if m.pending[with] == nil {
		m.pending[with] = &pendingData{owner: with}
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
	if data == nil {
		m.removeMetadata(name)
		return
	}
	entry := m.metadataEntry(name)
	if entry == nil {
		entry = m.doc.Root.Append(schema.ModelMetadata)
		entry.SetText(schema.MetadataName, name)
	} else if slices.Equal(data, m.Metadata(name)) {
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

func (m *Model) removeMetadata(name string) {
	hasName := func(entry *flat.Node) bool { return entry.Text(schema.MetadataName) == name }
	for _, entry := range m.doc.Root.Nodes(schema.ModelMetadata) {
		if hasName(entry) {
			m.released[entry.Int(schema.MetadataBuffer)] = true
		}
	}
	m.doc.Root.Delete(schema.ModelMetadata, hasName)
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

// assignBuffers gives pending data its buffers, and empties those that lost their last user. A buffer that
// never had one stays as it is: metadata of other tools may know it by its index.
func (m *Model) assignBuffers() {
	noData := new(pendingData)
	for _, t := range m.unusedTensors() {
		tensor := m.tensor(t)
		if tensor.Int(schema.TensorBuffer) != 0 && tensor.CheckKnown() == nil {
			tensor.Remove(schema.TensorSparsity)
			tensor.Remove(schema.TensorQuantization)
		}
		m.pending[t] = noData
	}
	tensors := slices.Collect(maps.Keys(m.pending))
	sort.Slice(tensors, func(i, j int) bool {
		a, b := tensors[i], tensors[j]
		return cmp.Or(cmp.Compare(a.Subgraph, b.Subgraph), cmp.Compare(a.Index, b.Index)) < 0
	})

	// First the pending tensors leave their buffers.
	users := m.bufferUsers()
	oldBuffer := map[Tensor]int{}
	for _, t := range tensors {
		oldBuffer[t] = m.tensor(t).Int(schema.TensorBuffer)
		users[oldBuffer[t]]--
		m.released[oldBuffer[t]] = true
	}
	// Old data that is kept stays in its buffer.
	bufferOf := map[*pendingData]int{noData: 0}
	for _, data := range m.pending {
		if data.fill == nil && data != noData {
			bufferOf[data] = oldBuffer[data.owner]
			users[bufferOf[data]]++
		}
	}
	// New data takes its owner's old buffer if that is free, and else a new one.
	for _, t := range tensors {
		data := m.pending[t]
		if _, assigned := bufferOf[data]; !assigned {
			index := oldBuffer[data.owner]
			if index == 0 || users[index] > 0 {
				index = m.addBuffer()
			}
			m.buffer(index).SetFill(schema.BufferData, data.size, data.fill)
			bufferOf[data] = index
			users[index] = 1
		}
		m.tensor(t).SetInt(schema.TensorBuffer, bufferOf[data])
	}

	for index := range m.released {
		if index != 0 && users[index] == 0 {
			m.buffer(index).Remove(schema.BufferData)
		}
	}
	clear(m.pending)
	clear(m.released)
}

// unusedTensors returns the tensors that lost their last use by an operator, or as an input or output.
func (m *Model) unusedTensors() []Tensor {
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
