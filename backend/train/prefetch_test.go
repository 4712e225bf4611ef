package train

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
)

// timelineOf gives each operand a slot of its own, and makes all the nodes one section.
func timelineOf(g *ir.Graph) backend.Timeline {
	slot := func(id ir.OperandID) (offset, length int) { return int(id), g.Operands[id].SampleBytes() }
	return backend.Timeline{Graph: g, End: len(g.Nodes), Slot: slot}
}

func hintsAt(timeline backend.Timeline, position int) prefetchHints {
	return (&Backend{cache: timedCache}).PlanPrefetch(timeline, position).(prefetchHints)
}

func TestANodePrefetchesForTheNextTwo(t *testing.T) {
	n := irtest.NewNet(1)
	x := n.Input("x", ir.Shape{1, 8})
	for range 4 {
		x = n.Dense(x, 8)
	}
	second, third := n.Nodes[1], n.Nodes[2]
	ofSecond := []ir.OperandID{second.In[ir.LayerFilter], second.In[ir.LayerBias], second.Out[0]}
	timeline := timelineOf(n.Graph)
	require.Equal(t, append(ofSecond, third.Out[0]), hintsAt(timeline, 0).upcoming)

	timeline.End = 2
	require.Equal(t, ofSecond, hintsAt(timeline, 0).upcoming, "nothing beyond the section")

	n.Nodes[1].Backend = 1
	require.Empty(t, hintsAt(timeline, 0).upcoming, "nothing of another backend")
}

func TestASmallRecurrentFilterIsTakenToBeInCache(t *testing.T) {
	for units, cached := range map[int]bool{8: true, 400: false} {
		n := irtest.NewNet(1)
		filter := n.Random(units, units)
		n.Apply(ir.FullyConnected{}, n.Apply(ir.FullyConnected{}, n.Input("x", ir.Shape{1, units}), filter), filter)
		require.False(t, hintsAt(timelineOf(n.Graph), 0).filterCached)
		require.Equal(t, cached, hintsAt(timelineOf(n.Graph), 1).filterCached, "%d units", units)
	}
}

func TestHintsReachTheNodesOfAMicroBatch(t *testing.T) {
	n := irtest.NewNet(1)
	n.Outputs = []ir.OperandID{n.Dense(n.Dense(n.Input("x", ir.Shape{1, 8}), 8), 8)}
	plan := portablePlan(t, n, 1, false)
	upcoming := 0
	for _, scheduled := range plan.ContextData(0).Schedule {
		hints, planned := scheduled.Prefetch.(prefetchHints)
		require.Equal(t, plan.Steps[scheduled.Position].Section.PerSample(), planned)
		upcoming += len(hints.upcoming)
	}
	require.Positive(t, upcoming)
}
