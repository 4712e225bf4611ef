package conformance

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
)

// tolerance is the error allowed, as a fraction of the largest value.
const tolerance = 1e-4

// clampAttempts is how many sets of samples a graph with a clamp gets for its gradients to agree. Where a clamp's
// input is within rounding of a bound, two correct backends may differ on whether the gradient passes. That is rare
// and depends on the samples, whereas a wrong gradient is wrong for all of them.
const clampAttempts = 3

// comparePlans runs two plans of n on the same samples, and returns an error if their results differ.
func comparePlans(n *Net, wantPlan, gotPlan *compiler.Plan, gradientTolerance float64) error {
	attempts := 1
	if irtest.CountOps(n.Graph, ir.Clamp{}.Name()) > 0 {
		attempts = clampAttempts
	}
	var mismatch error
	for range attempts {
		batches := []*irtest.Batch{n.Samples(batchSize), n.Samples(batchSize)}
		want, err := runInTurn(wantPlan, batches)
		if err != nil {
			return err
		}
		got, err := runInTurn(gotPlan, batches)
		if err != nil {
			return err
		}
		if err := compareOutputs(want, got); err != nil {
			return err
		}
		mismatch = compareGradients(n, want, got, gradientTolerance)
		if mismatch == nil {
			break
		}
	}
	return mismatch
}

// runInTurn runs the batches on one executor, and changes the weights after each, so that anything left over or
// stale shows.
func runInTurn(plan *compiler.Plan, batches []*irtest.Batch) (results []irtest.Result, err error) {
	reversed := map[ir.OperandID][]float32{}
	for _, weight := range plan.Graph.Weights {
		reversed[weight.Value] = slices.Clone(plan.Graph.Operands[weight.Value].Data)
		slices.Reverse(reversed[weight.Value])
	}
	err = withExecutor(plan, func(e *exec.Executor) error {
		for _, batch := range batches {
			result, err := runBatch(e, batch)
			if err != nil {
				return err
			}
			results = append(results, result)
			if err := e.SetWeights(reversed); err != nil {
				return err
			}
		}
		return nil
	})
	return results, err
}

func compareOutputs(want, got []irtest.Result) error {
	joined := func(r irtest.Result) []float32 { return slices.Concat(slices.Concat(r.Outputs...)...) }
	for i := range want {
		if err := compareValues(joined(want[i]), joined(got[i]), tolerance); err != nil {
			return fmt.Errorf("the outputs of batch %d: %w", i+1, err)
		}
		wantLoss, gotLoss := []float32{float32(want[i].Loss)}, []float32{float32(got[i].Loss)}
		if err := compareValues(wantLoss, gotLoss, tolerance); err != nil {
			return fmt.Errorf("the loss of batch %d: %w", i+1, err)
		}
	}
	return nil
}

func compareGradients(n *Net, want, got []irtest.Result, tolerance float64) error {
	for i := range want {
		for _, weight := range slices.Sorted(maps.Keys(want[i].Gradients)) {
			if err := compareValues(want[i].Gradients[weight], got[i].Gradients[weight], tolerance); err != nil {
				return fmt.Errorf("the gradient of %s in batch %d: %w", n.Operands[weight].Name, i+1, err)
			}
		}
	}
	return nil
}

func compareValues(want, got []float32, tolerance float64) error {
	return irtest.CompareWithin(want, got, tolerance*irtest.LargestMagnitude(want)+1e-9)
}
