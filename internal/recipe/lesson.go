package recipe

import (
	"errors"
	"slices"
	"sort"

	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/incremental"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// lesson teaches a classifier's head some samples in closed form, with all below it frozen. It is what package
// incremental needs of a network, for a Fit and for online training alike.
type lesson struct {
	network *network.Network
	head    modelfile.Head
	// samples are real ones, and classOf gives their classes by their numbers.
	samples feed.Subset
	classOf func(sample int32) int
	// untrained, if not nil, marks the classes that had learned nothing before the lesson.
	untrained []bool
}

// solvableHead returns the head of a loader's variant, if it gives each sample one class and can be solved for.
func solvableHead(l *feed.Loader) (modelfile.Head, bool) {
	head, found := l.Variant.ClassHead()
	if !found {
		return head, false
	}
	activation := l.Variant.Final[0].Activation
	isSoftmax := l.Losses[0] == train.CCE && (activation == nil || activation == train.CCE.Activation())
	return head, isSoftmax || l.Losses[0] == train.BCE && l.Variant.IsOneSigmoid(0)
}

// picked returns up to a limit of each class's samples, evenly spaced. A rare class keeps all that it has.
func (l *lesson) picked(limit int) feed.Subset {
	counts := make([]int, l.head.Classes())
	for i := range l.samples.Count {
		counts[l.classOf(l.samples.Sample(i))]++
	}
	// A class owes its limit for each of its samples, and pays its count for one that is picked.
	owed := make([]int, len(counts))
	var order []int32
	for i := range l.samples.Count {
		sample := l.samples.Sample(i)
		class := l.classOf(sample)
		owed[class] += limit
		if owed[class] >= counts[class] {
			owed[class] %= counts[class]
			order = append(order, sample)
		}
	}
	return l.samples.Loader.Listed(order)
}

// eachFeatures visits the head's input for each of some samples, in order.
func (l *lesson) eachFeatures(control loop.Control, samples feed.Subset, visit func(int32, []float32)) error {
	graph := l.network.Quant.TrainingGraph(samples.Loader.Variant)
	b := ir.NewBuilder(graph)
	graph.Outputs = []ir.OperandID{b.Reshape(l.head.Features, ir.Shape{l.head.Width})}
	if b.Err() != nil {
		return b.Err()
	}
	visited := 0
	return l.network.Engine.Probe(control, graph, samples, func(features []float32) {
		visit(samples.Sample(visited), features)
		visited++
	})
}

// features returns those of some of the real samples.
func (l *lesson) features(control loop.Control) (samples incremental.Samples, err error) {
	picked := l.picked(maxHeldSamples).Spread(2 * maxHeldSamples)
	samples = incremental.NewSamples(picked.Count, l.head.Width)
	err = l.eachFeatures(control, picked, func(sample int32, features []float32) {
		samples.Add(features, l.classOf(sample))
	})
	return samples, err
}

// summarize returns the statistics of the real samples. It holds only a block of their features at a time.
// earlier, if not nil, shows how far out those may lie.
func (l *lesson) summarize(control loop.Control, earlier *incremental.Statistics) (*incremental.Statistics, error) {
	var statistics *incremental.Statistics
	isa, classes := l.network.Engine.ISA(), l.head.Classes()
	picked := l.picked(max(min(maxProbeSamples/classes, maxClassSamples), minClassSamples))
	// Blocks of few classes each lose least of the scatter.
	sort.SliceStable(picked.Order, func(a, b int) bool { return l.classOf(picked.Order[a]) < l.classOf(picked.Order[b]) })
	block := incremental.NewSamples(min(statisticsBlock, picked.Count), l.head.Width)
	left := picked.Count
	err := l.eachFeatures(control, picked, func(sample int32, features []float32) {
		block.Add(features, l.classOf(sample))
		left--
		if len(block.Classes) == statisticsBlock || left == 0 {
			l.network.Engine.MakeRoom(lessonBytes(l.head, statisticsBlock)) // the block before has left garbage
			earlier.Tame(block)
			statistics = statistics.Merge(isa, incremental.Summarize(isa, block, classes), 1)
			block.Clear()
		}
	})
	return statistics, err
}

// solve gives the network the head and the statistics of both the earlier samples and the lesson's.
func (l *lesson) solve(control loop.Control, earlier *incremental.Statistics) error {
	added, err := l.summarize(control, earlier)
	if err != nil {
		return err
	}
	weight := 1.0
	if areFalseAlarms := l.head.Outputs == 1 && added.Count(1) == 0; areFalseAlarms {
		weight = earlier.WeightAgainst(added, 0) // they are few, and are the negatives that matter
	}
	isa := l.network.Engine.ISA()
	l.network.Engine.MakeRoom(lessonBytes(l.head, statisticsBlock))
	merged := earlier.Merge(isa, added, weight)
	head := l.currentHead()
	if l.head.Outputs == 1 {
		head = merged.SolveSigmoid(isa, head)
	} else {
		head = merged.Solve(isa, head, earlier)
	}
	if err := l.setHead(head); err != nil {
		return err
	}
	l.network.SetStatistics(merged)
	return nil
}

// imprint gives the untrained classes rows, beside old ones of which there are no statistics. It returns the features
// of more synthetic samples than the rows were made against.
func (l *lesson) imprint(control loop.Control, synthetic feed.Subset) (others incremental.Matrix, err error) {
	samples, err := l.features(control)
	if err != nil {
		return others, err
	}
	unrelated := incremental.NewSamples(ceilDiv(synthetic.Count, 2), l.head.Width).Features
	others = incremental.NewSamples(ceilDiv(synthetic.Count, 2), l.head.Width).Features
	err = l.eachFeatures(control, synthetic, func(sample int32, features []float32) {
		half := &unrelated
		if sample%2 == 1 {
			half = &others
		}
		half.Values = append(half.Values, features...)
	})
	if err != nil {
		return others, err
	}
	return others, l.setHead(incremental.Imprint(l.network.Engine.ISA(), l.currentHead(), samples, unrelated))
}

// currentHead returns the network's. A single sigmoid is a softmax over its logit and a zero.
func (l *lesson) currentHead() incremental.Head {
	v, weights := l.samples.Loader.Variant, l.network.Weights
	zeros := l.head.Classes() - l.head.Outputs
	filter := slices.Concat(make([]float32, zeros*l.head.Width), weights.Get(v.NameOf(l.head.Filter)))
	return incremental.Head{
		Filter:    incremental.Matrix{Width: l.head.Width, Values: filter},
		Bias:      slices.Concat(make([]float32, zeros), weights.Get(v.NameOf(l.head.Bias))),
		Untrained: l.untrained,
	}
}

// setHead is the reverse of [lesson.currentHead]. It keeps the head's slices.
func (l *lesson) setHead(head incremental.Head) error {
	if l.head.Outputs == 1 {
		head = head.AsSigmoid()
	}
	if !params.AllFinite(head.Filter.Values) || !params.AllFinite(head.Bias) {
		return errors.New("the head's input is not finite for some samples: check the range of the data")
	}
	v, weights := l.samples.Loader.Variant, l.network.Weights
	if err := weights.Set(v.NameOf(l.head.Filter), head.Filter.Values); err != nil {
		return err
	}
	return weights.Set(v.NameOf(l.head.Bias), head.Bias)
}

// lessonBytes bounds the memory of a lesson that holds the features of that many samples.
func lessonBytes(head modelfile.Head, samples int) int64 {
	// Finding the directions of a block's scatter, and merging them, takes as much as workingRows.
	const copies, workingRows = 3, 256
	rows := copies*(samples+head.Classes()) + workingRows
	return engine.WithGarbage(floatBytes * int64(head.Width) * int64(rows))
}
