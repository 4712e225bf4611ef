package tflite

import (
	"maps"
	"slices"
)

// Summary describes a model, whether or not hone can run it.
type Summary struct {
	// Inputs and Outputs are those of the first subgraph, in the file's order.
	Inputs, Outputs []TensorInfo
	// Ops counts the operators of all subgraphs by name. A custom one is "CUSTOM:" and its name.
	Ops map[string]int
	// WeightTypes gives the stored type of each weight, by the name that it has in the graph.
	WeightTypes map[string]string
	// StaleShapes names the tensors whose static shape in the file is not the one that their operator
	// gives. The graph has the operator's, as LiteRT does. It is empty where there is no graph.
	StaleShapes []string
}

// TensorInfo is a tensor as the file states it.
type TensorInfo struct {
	Name string
	// Type is in lower case, such as "float32" or "int8".
	Type  string
	Shape []int
	// Signature is Shape with -1 for each dynamic dimension.
	Signature []int
}

// Summary describes the model. It works even where [File.Graph] fails.
func (f *File) Summary() Summary {
	summary := Summary{
		Inputs:      describe(f.main.inputs),
		Outputs:     describe(f.main.outputs),
		Ops:         maps.Clone(f.opCounts),
		WeightTypes: map[string]string{},
	}
	weights, _ := findWeights(f, newConstants(f.data)) // past a limit, which Graph reports, some are left out
	for name, w := range weights.byName {
		summary.WeightTypes[name] = w.tensor.typeName
	}
	if _, err := f.Graph(); err == nil {
		summary.StaleShapes = slices.Clone(f.imported.staleShapes)
	}
	return summary
}

func describe(tensors []*tensor) []TensorInfo {
	infos := make([]TensorInfo, len(tensors))
	for i, t := range tensors {
		signature := t.signature
		if len(signature) == 0 {
			signature = t.shape
		}
		infos[i] = TensorInfo{t.name, t.typeName, t.shape.Clone(), signature.Clone()}
	}
	return infos
}
