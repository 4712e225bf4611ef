package tflite

import (
	"fmt"
	"slices"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// Training is the settings that a circle+ file carries. A zero or empty field is one that it leaves open.
type Training struct {
	// Optimizer is "sgd" or "adam", Loss "cce" or "mse", and Reduction "mean" or "sum". An unknown one is "#" and its number.
	Optimizer, Loss, Reduction string
	LearningRate               float32
	// Beta1, Beta2 and Epsilon are Adam's.
	Beta1, Beta2, Epsilon float32
	Epochs, BatchSize     int
	// Operators has the indices, in the first subgraph, of those whose weights train.
	Operators []int
}

// training reads the first CIRCLE_TRAINING entry, if there is one.
func (p *parser) training(model flat.Table) *Training {
	data := p.metadata(model, schema.TrainingEntry)
	if data == nil {
		return nil
	}
	training, err := decodeTraining(data)
	if err != nil {
		p.Fail(fmt.Errorf("the %s metadata: %w", schema.TrainingEntry, err))
	}
	return training
}

func decodeTraining(data []byte) (*Training, error) {
	if len(data) < 8 || string(data[4:8]) != schema.TrainingIdentifier {
		return nil, fmt.Errorf("it lacks the identifier %q", schema.TrainingIdentifier)
	}
	r := flat.NewReader(data)
	root := r.Root()
	options := root.Table(schema.TrainingOptimizerOptions)
	t := &Training{
		Optimizer:    schema.Optimizers.Name(int(root.Byte(schema.TrainingOptimizer))),
		Loss:         schema.Losses.Name(int(root.Byte(schema.TrainingLoss))),
		Reduction:    schema.Reductions.Name(int(root.Byte(schema.TrainingReduction))),
		LearningRate: options.Float32(schema.OptimizerRate),
		Beta1:        options.Float32(schema.OptimizerBeta1),
		Beta2:        options.Float32(schema.OptimizerBeta2),
		Epsilon:      options.Float32(schema.OptimizerEpsilon),
		Epochs:       int(root.Int32(schema.TrainingEpochs, 0)),
		BatchSize:    int(root.Int32(schema.TrainingBatchSize, 0)),
	}
	if operators := root.Ints(schema.TrainingOperators); len(operators) > 0 {
		t.Operators = operators
	}
	return t, r.Err()
}

var trainingLayout = &flat.Layout{Name: "ModelTraining", Slots: "ibbubbuiibI", Unions: map[int]flat.Union{
	schema.TrainingOptimizerOptions: flat.Leaves("OptimizerOptions", map[uint8]string{1: "i", 2: "iiii"}),
	schema.TrainingLossOptions:      flat.Leaves("LossFnOptions", map[uint8]string{2: "b", 3: ""}),
}}

// encode writes what onert counts on: both tables of options, a list of operators, and never the sparse loss.
func (t *Training) encode() ([]byte, error) {
	optimizer, reduction := slices.Index(schema.Optimizers, t.Optimizer), slices.Index(schema.Reductions, t.Reduction)
	loss := 1 + slices.Index(schema.Losses[1:], t.Loss)
	switch {
	case optimizer < 0:
		return nil, fmt.Errorf("circle+ has the optimizers sgd and adam, and not %q", t.Optimizer)
	case loss == 0:
		return nil, fmt.Errorf("circle+ has the losses cce and mse, and not %q", t.Loss)
	case reduction < 0:
		return nil, fmt.Errorf("circle+ has the reductions mean and sum, and not %q", t.Reduction)
	}
	doc := flat.New(schema.TrainingIdentifier, trainingLayout)
	root := doc.Root
	root.SetInt(schema.TrainingOptimizer, optimizer)
	options := root.EnsureMember(schema.TrainingOptimizerOptions, uint8(optimizer+1))
	for slot, value := range []float32{t.LearningRate, t.Beta1, t.Beta2, t.Epsilon} {
		if options.Holds(slot, "i") {
			flat.SetValues(options, slot, value)
		}
	}
	root.SetInt(schema.TrainingLoss, loss)
	root.EnsureMember(schema.TrainingLossOptions, uint8(loss+1))
	root.SetInt(schema.TrainingEpochs, t.Epochs)
	root.SetInt(schema.TrainingBatchSize, t.BatchSize)
	root.SetInt(schema.TrainingReduction, reduction)
	root.SetInts(schema.TrainingOperators, t.Operators)
	return doc.Plan().Rewrite(0, 0)
}

// without returns a copy of t, which may be nil, for a model that has lost the operators at the sorted indices.
func (t *Training) without(removed []int) *Training {
	if t == nil {
		return nil
	}
	rest := *t
	rest.Operators = nil
	for _, index := range t.Operators {
		if before, gone := slices.BinarySearch(removed, index); !gone {
			rest.Operators = append(rest.Operators, index-before)
		}
	}
	return &rest
}

func (t *Training) clone() *Training { return t.without(nil) }
