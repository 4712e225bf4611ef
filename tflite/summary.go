package tflite

// Summary describes a model, whether or not hone can run it.
type Summary struct {
	// Inputs and Outputs are those of the first subgraph, in the file's order.
	Inputs, Outputs []TensorInfo
	// Signatures has the keys of the entry points.
	Signatures []string
	// Ops counts the operators of all subgraphs by name. A custom one is "CUSTOM:" and its name.
	Ops map[string]int
	// Operators is the number of those in the first subgraph.
	Operators int
	Format    Format
	// Training is nil unless the file is circle+.
	Training *Training
}

// TensorInfo is a tensor as the file states it.
type TensorInfo struct {
	// Alias is the tensor's name in its signature, if it has one.
	Name, Alias string
	// Type is in lower case, such as "float32" or "int8".
	Type  string
	Shape []int
	// Signature is Shape with -1 for each dynamic dimension.
	Signature []int
	// Scale is 0 unless the tensor is quantized. A stored integer then stands for (integer - ZeroPoint) * Scale.
	Scale     float32
	ZeroPoint int
}

// Summary describes the model. It works even where [File.Import] fails.
func (f *File) Summary() Summary {
	summary := Summary{Ops: map[string]int{}, Operators: len(f.subgraphs[0].operators), Format: f.format, Training: f.training.clone()}
	entry, _ := f.entry("")
	for _, t := range entry.subgraph.inputs {
		summary.Inputs = append(summary.Inputs, entry.describe(t))
	}
	for _, t := range entry.subgraph.outputs {
		summary.Outputs = append(summary.Outputs, entry.describe(t))
	}
	for _, s := range f.signatures {
		summary.Signatures = append(summary.Signatures, s.key)
	}
	for op := range f.operators() {
		summary.Ops[op.name]++
	}
	return summary
}

func (s signature) describe(t *tensor) TensorInfo {
	info := TensorInfo{Name: t.name, Alias: s.names[t], Type: t.typeName, Shape: t.shape.Clone(), Signature: t.shape.Clone()}
	if len(t.signature) == len(t.shape) {
		info.Signature = t.signature.Clone()
	}
	if stored, err := t.storage(); err == nil && stored.grid != nil {
		info.Scale, info.ZeroPoint = stored.grid.scales[0], int(stored.grid.zeros[0])
	}
	return info
}
