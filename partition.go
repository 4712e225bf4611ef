package hone

import "github.com/hone/hone/compiler"

// Partition says which backend runs which ops: in a prediction, and in a step of training. The CPU's floats are "cpu",
// its integers "integer", and the conversions between backends "builtin".
type Partition struct{ Predict, Train []BackendOps }

// BackendOps is one backend's part of the work.
type BackendOps struct {
	Backend string
	// Ops counts the compiled ops by name. A layer includes the ops that were fused into it.
	Ops map[string]int
}

// Partition compiles the model as its file has it, without allocating it. If the model cannot train, the error comes
// with the part for prediction.
func (t *Trainer) Partition() (Partition, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return Partition{}, err
	}
	n, base := t.network, t.network.Model.Base()
	predict, err := n.Engine.Partition(base, base.Clone(), nil)
	if err != nil {
		return Partition{}, err
	}
	losses := t.defaultLosses()
	trained, err := n.Model.BaseFor(losses)
	if err != nil {
		return Partition{Predict: backendOpsOf(predict)}, err
	}
	training, err := n.Engine.Partition(trained, n.Quant.TrainingGraph(trained), losses)
	return Partition{Predict: backendOpsOf(predict), Train: backendOpsOf(training)}, err
}

func backendOpsOf(parts []compiler.BackendOps) (converted []BackendOps) {
	for _, part := range parts {
		converted = append(converted, BackendOps(part))
	}
	return converted
}
