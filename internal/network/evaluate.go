package network

import (
	"errors"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
)

// Precision says which weights of a quantized model to run with.
type Precision int

// The precisions. For a float model they are the same.
const (
	// Unrounded allows the weights that are training, which cost no more than a forward pass.
	Unrounded Precision = iota
	// AsSaved has the weights and ranges that saving would write.
	AsSaved
)

// Run takes a loader's batch to a goal, with no update, and returns its mean loss if that is part of the goal.
func (n *Network) Run(control loop.Control, l *feed.Loader, goal exec.Goal, precision Precision) (float64, error) {
	program, err := n.program(control, l, precision)
	if err != nil {
		return 0, err
	}
	return program.Run(l, goal)
}

func (n *Network) program(control loop.Control, l *feed.Loader, precision Precision) (*engine.Program, error) {
	if l.Variant.File != n.Model.File() {
		return nil, errors.New("the model's head was changed in the middle of this call")
	}
	if n.Engine.Trains(l) && (precision == Unrounded || !l.Variant.Quantized) {
		return n.Engine.TrainingProgram()
	}
	return n.Engine.Inference(l, func() (*ir.Graph, error) { return n.savedGraph(control, l.Variant) })
}

// Evaluate scores the network on samples, and calls visit with each one's outcome unless it is nil.
func (n *Network) Evaluate(
	control loop.Control, samples feed.Subset, precision Precision, visit func(feed.Outcome),
) (feed.Scores, error) {
	loader := samples.Loader
	binary := loader.BinaryMetric()
	var answers []feed.Answer
	if binary != nil {
		release := n.Engine.Hold(int64(samples.Count) * feed.AnswerBytes)
		defer release()
		answers = make([]feed.Answer, 0, samples.Count)
		loader.KeepOutputs(min(loader.BatchSize(), samples.Count))
		defer func() { loader.Outputs = nil }()
	}
	loader.StartScorers()
	defer loader.FinishScorers(nil)
	totalLoss := 0.0
	err := samples.EachBatch(control, func() error {
		if _, err := n.Run(control, loader, exec.MeanLoss, precision); err != nil {
			return err
		}
		for i, outcome := range loader.Outcomes() {
			totalLoss += outcome.Loss
			if binary != nil {
				sample, score := int32(outcome.Sample), loader.Outputs[0][i]
				answers = append(answers, feed.Answer{Sample: sample, Score: score, Positive: outcome.Wanted == 1})
			}
			if visit != nil {
				visit(outcome)
			}
		}
		return nil
	})
	if err != nil {
		return feed.Scores{}, err
	}
	scores := loader.TakeScores(samples.Count, totalLoss)
	loader.FinishScorers(scores.Metrics)
	if binary != nil && params.Finite(totalLoss) {
		binary.Summarize(scores.Metrics, answers, loader.Recordings())
	}
	return scores, nil
}

// EachOutput runs the network as it would be saved. It calls visit with each sample's place in the loader's batch, and
// with its outputs, which last for the call.
func (n *Network) EachOutput(
	control loop.Control, samples feed.Subset, visit func(i int, outputs [][]float32) error,
) error {
	loader := samples.Loader
	room := min(loader.BatchSize(), samples.Count)
	loader.KeepOutputs(room)
	outputs := make([][]float32, len(loader.Outputs))
	return samples.EachBatch(control, func() error {
		if _, err := n.Run(control, loader, exec.Outputs, AsSaved); err != nil {
			return err
		}
		for i := range loader.Len() {
			for output, values := range loader.Outputs {
				size := len(values) / room
				outputs[output] = values[i*size:][:size:size]
			}
			if err := visit(i, outputs); err != nil {
				return err
			}
		}
		return nil
	})
}
