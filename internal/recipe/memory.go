package recipe

import (
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/ir/train"
)

// A run lists each sample, with its class, for the split and for each epoch. Of a validation sample it also keeps the
// outcome. These include the copies that are left behind as the lists grow.
const bytesPerSample, bytesPerOutcome = 28, 128

func listBytes(samples, validated int) int64 {
	return bytesPerSample*int64(samples) + bytesPerOutcome*int64(validated)
}

// admit reserves the memory that the run holds beside its programs. It refuses a run of which any stage would not fit
// the memory limit, with a limit that suits all. It returns the room for caches.
func (r *Run) admit() (spare int64, err error) {
	n, loader := r.network, r.train.Loader
	held := listBytes(r.train.Count+r.validation.Count, r.validation.Count)
	var synthetic int
	if r.rehearses() {
		synthetic = maxSynthetic
		held += floatBytes * int64(synthetic) * int64(loader.Variant.Classes(0))
	}
	var probe probeSize
	if head, probes := r.probedHead(); probes {
		probe = r.probeSize(head, synthetic)
		held += probe.headBytes()
	}
	n.Engine.Reserve(held)
	if !n.Engine.Tight() {
		return engine.MaxCacheBytes, nil
	}
	stage, err := probe.bytes(n, loader.Variant, loader.Losses)
	if err != nil {
		return 0, err
	}
	if lesson := r.lessonBytes(); lesson > 0 {
		forward, err := n.Engine.ForwardBytes(n.Quant.TrainingGraph(loader.Variant), loader.Losses)
		if err != nil {
			return 0, err
		}
		stage = max(stage, forward+lesson)
	}
	spare, err = n.Engine.Admit(stage, func() (engine.Usage, error) {
		return r.recipe.Usage(n, loader.Variant, loader.Losses)
	})
	return min(spare, engine.MaxCacheBytes), err
}

// cacheFeatures runs the frozen backbone once for all that follows, if the run has a linear probe on all its samples,
// which takes as long.
func (r *Run) cacheFeatures(control loop.Control) error {
	n, v := r.network, r.train.Loader.Variant
	_, probeable := r.probeableHead()
	augments := r.options.Augment == On || n.Weights.Selection().SpansEveryLayer()
	readsAlike := feed.IsFixed(r.data) && !augments
	if !probeable || !readsAlike || r.train.Count > maxProbeSamples {
		return nil
	}
	room := r.spare
	if !v.Quantized && n.Engine.Tight() { // the program that trains will serve no other data
		forward, err := n.Engine.ForwardBytes(v.Clone(), r.train.Loader.Losses)
		if err != nil {
			return err
		}
		room -= forward
	}
	subsets := []feed.Subset{r.train, r.train.Loader.Listed(r.rehearsal.samples()), r.calibration}
	switch {
	case !r.validates():
		subsets = append(subsets, r.firstBatch())
	case r.validationIsFixed:
		subsets = append(subsets, r.validation)
	default:
		return nil
	}
	return n.Engine.CacheFeatures(control, n.Quant.Varying(v), room, subsets...)
}

// Forecast bounds the memory of a run beside its training, from before its data is decoded and its head is fitted.
func Forecast(recipe Recipe, n *network.Network, samples, classes int) network.Forecast {
	forecast := network.Forecast{Held: listBytes(samples, samples)}
	head, found := largestHead(n.Model, classes)
	forecast.Held += n.Engine.HeadChangeBytes(int64(head.Width+1) * int64(classes))
	forecast.Held += floatBytes * maxSynthetic * int64(head.Outputs)
	if _, probes := recipe.(Default); probes && found && classes > 0 {
		probe := newProbeSize(head, classes, samples, maxSynthetic)
		forecast.Held += probe.headBytes()
		forecast.Stage, _ = probe.bytes(n, n.Model.Base(), nil) // a failure shows again when the model runs
	}
	return forecast
}

// largestHead returns the size of the largest head that a model may get for that many classes.
func largestHead(model *modelfile.Model, classes int) (modelfile.Head, bool) {
	v := model.Base()
	if len(v.Outputs) != 1 || v.CheckOutputs() != nil {
		return modelfile.Head{}, false
	}
	if !model.HasHead() {
		return modelfile.Head{Width: v.Classes(0), Outputs: classes}, true
	}
	head, found := v.Head(0)
	head.Outputs += classes
	return head, found
}

// probeSize is the size of a linear probe's problem. The zero value stands for no probe.
type probeSize struct {
	head modelfile.Head
	// rows counts the head's outputs that are fitted. samples includes the synthetic ones.
	rows, samples int
	// positions is zero unless the head answers for that many in each image.
	positions int
}

const (
	floatBytes = 4
	// probeBytesPerSample is what a sample takes beside its features, logits, targets and errors.
	probeBytesPerSample = 64
)

// newProbeSize takes as many of the real samples as the bounds allow. The memory limit has no say in that.
func newProbeSize(head modelfile.Head, rows, samples, synthetic int) probeSize {
	p := probeSize{head: head, rows: rows}
	p.samples = min(samples, maxProbeSamples, int(max(maxProbeBytes/p.sampleBytes(), 1))) + synthetic
	return p
}

// sampleBytes is the size of a sample's features, logits, targets and errors.
func (p probeSize) sampleBytes() int64 { return floatBytes * int64(p.head.Width+3*p.rows) }

func (p probeSize) solverBytes() int64 {
	return solverBytesPerWeight * int64(p.head.Width+1) * int64(p.rows)
}

// problemBytes is the size of all samples.
func (p probeSize) problemBytes() int64 {
	return int64(p.samples) * (p.sampleBytes() + probeBytesPerSample)
}

// headBytes is the size of the probe's result, which stays.
func (p probeSize) headBytes() int64 {
	return floatBytes * int64(p.head.Width+1) * int64(p.head.Outputs)
}

// bytes is the most that the probe takes: its problem, beside a program that gives the features and then the solver.
func (p probeSize) bytes(n *network.Network, v *modelfile.Variant, losses []train.Loss) (int64, error) {
	if p.samples == 0 {
		return 0, nil
	}
	forward, err := n.Engine.ForwardBytes(n.Quant.TrainingGraph(v), losses)
	outputs := n.Engine.BatchBytes(max(p.positions, 1) * (p.head.Width + p.head.Outputs))
	return p.problemBytes() + max(forward+outputs, engine.WithGarbage(min(p.solverBytes(), maxSolverBytes))), err
}
