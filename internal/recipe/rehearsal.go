package recipe

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/ir"
)

// rehearsal is pseudo-rehearsal: synthetic samples that stand in for the classes which are absent from the data.
// Their soft labels are what the model said of them before it trained. It is a feed.Synthetic.
type rehearsal struct {
	data    feed.Reader
	shapeOf func(field int) ir.Shape
	// sources has the real sample that each is made of, and numbers its own number, which follows the data's.
	sources, numbers []int32
	// softLabels is [samples, classes].
	softLabels []float32
	seeds      backend.Draws
}

// newRehearsal makes count samples of some of data's. Their numbers start at first.
func newRehearsal(
	data feed.Reader, shapeOf func(field int) ir.Shape, sources feed.Subset, first, count int, seed uint64,
) *rehearsal {
	r := &rehearsal{data: data, shapeOf: shapeOf, seeds: backend.Draws{Seed: seed + 3}}
	for i := range count {
		r.sources = append(r.sources, sources.Sample(int(int64(i)*int64(sources.Count)/int64(count))))
		r.numbers = append(r.numbers, int32(first+i))
	}
	return r
}

// samples returns the numbers of the synthetic samples. r may be nil.
func (r *rehearsal) samples() []int32 {
	if r == nil {
		return nil
	}
	return r.numbers
}

func (r *rehearsal) index(sample int) int { return sample - int(r.numbers[0]) }

func (r *rehearsal) Has(sample int) bool { return r.index(sample) >= 0 }

func (r *rehearsal) Read(field, sample int, dst []float32) error {
	if err := r.data.Read(field, int(r.sources[r.index(sample)]), dst); err != nil {
		return err
	}
	synthesize(dst, r.shapeOf(field), r.seeds.Uint64(sample))
	return nil
}

func (r *rehearsal) SoftLabel(sample int) []float32 {
	classes := len(r.softLabels) / len(r.sources)
	return r.softLabels[r.index(sample)*classes:][:classes]
}

// addSyntheticSamples adds them to the training data, if the run has any. They have no labels until
// [Run.labelSyntheticSamples].
func (r *Run) addSyntheticSamples() {
	if !r.rehearses() {
		return
	}
	count := maxSynthetic
	if !r.headOnly {
		count = min(count, syntheticPerReal*r.train.Count)
	}
	shapeOf := func(field int) ir.Shape { return r.data.Fields()[field].Shape }
	r.rehearsal = newRehearsal(r.data, shapeOf, r.train, r.data.Len(), count, r.options.Seed)
	r.train.Loader.Sampling.Synthetic = r.rehearsal
}

// labelSyntheticSamples gives any that there are the model's own answers.
func (r *Run) labelSyntheticSamples(control loop.Control) error {
	made, loader := r.rehearsal, r.train.Loader
	if made == nil || r.imprints() {
		return nil
	}
	graph, err := r.oldClassesGraph()
	if err != nil {
		return err
	}
	made.softLabels = make([]float32, 0, len(made.numbers)*loader.Variant.Classes(0))
	return r.network.Engine.Probe(control, graph, loader.Listed(made.numbers), func(probabilities []float32) {
		made.softLabels = append(made.softLabels, probabilities...)
	})
}

func (r *Run) stopRehearsal() {
	r.rehearsal = nil
	r.train.Loader.Sampling.Synthetic = nil
}

// oldClassesGraph returns a graph whose one output is the model's probabilities, with none for a new class.
func (r *Run) oldClassesGraph() (*ir.Graph, error) {
	const neverLogit = -1e9
	v := r.train.Loader.Variant
	mask := make([]float32, v.Classes(0))
	for class := range mask {
		if r.histogram.IsUntrained(class) {
			mask[class] = neverLogit
		}
	}
	activation := v.Final[0].Activation
	if activation == nil {
		activation = r.train.Loader.Losses[0].Activation()
	}
	graph := r.network.Quant.TrainingGraph(v)
	b, shape := ir.NewBuilder(graph), ir.Shape{len(mask)}
	logits := b.Apply(ir.Add, b.Reshape(v.Final[0].EmitLogits(b), shape), b.Constant(shape, mask))
	graph.Outputs = []ir.OperandID{b.Apply(activation, logits)}
	return graph, b.Err()
}
