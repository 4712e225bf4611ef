package network

import (
	"slices"

	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
)

// Baseline is the network as it would have been saved at some moment, to go back to.
type Baseline struct {
	// weights has those that differ from the file's, and rounded those that are saved in their place.
	weights    map[string][]float32
	rounded    params.Computed
	ranges     map[int]ir.Clamp
	statistics []byte
}

// NewBaseline notes the network as it would be saved now. The engine must be stopped, so that nothing is copied.
func (n *Network) NewBaseline() Baseline {
	return Baseline{
		weights: n.Weights.Unheld(), rounded: n.Quant.RoundedWeights(), ranges: n.Quant.MovedRanges(),
		statistics: n.StoredStatistics(),
	}
}

// Revert goes back to a baseline, and stops the engine.
func (n *Network) Revert(baseline Baseline) error {
	if err := n.Engine.Close(); err != nil {
		return err
	}
	if err := n.Weights.Reset(); err != nil {
		return err
	}
	for name, values := range baseline.weights {
		if err := n.Weights.Set(name, values); err != nil {
			return err
		}
	}
	n.Weights.Updated() // so that new metadata is saved, even with the file's own weights
	n.Quant.Restore(baseline.ranges, baseline.rounded)
	n.SetStoredStatistics(baseline.statistics)
	return nil
}

// MarkWorse notes that the current weights score worse than those which a Fit started from.
func (n *Network) MarkWorse() { n.worseVersion = n.Weights.Version() }

// IsWorse reports whether the weights are those that were marked as worse.
func (n *Network) IsWorse() bool { return n.worseVersion == n.Weights.Version() }

// UntrainedClasses marks the new classes of a changed head whose weights are still zero. It is nil if there are none.
func (n *Network) UntrainedClasses() []bool {
	untrained := slices.Clone(n.Model.NewClasses())
	if untrained == nil {
		return nil
	}
	base := n.Model.Base()
	head, found := base.Head(0)
	if !found {
		return untrained
	}
	for i, weight := range n.Weights.Get(base.NameOf(head.Filter)) {
		if weight != 0 {
			untrained[i/head.Width] = false
		}
	}
	if !slices.Contains(untrained, true) {
		return nil
	}
	return untrained
}
