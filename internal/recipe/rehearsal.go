package recipe

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
)

// rehearsal is pseudo-rehearsal: synthetic samples that stand in for the classes which are absent from the data.
// Their soft labels are what the model said of them before it trained. It is a feed.Synthetic.
type rehearsal struct {
	data dataset.Dataset
	// sources has the real sample that each is made of, and numbers its own number, which follows the data's.
	sources, numbers []int32
	// softLabels is [samples, classes].
	softLabels []float32
	seeds      backend.Draws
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
	synthesize(dst, r.data.Fields()[field].Shape, r.seeds.Uint64(sample))
	return nil
}

func (r *rehearsal) SoftLabel(sample int) []float32 {
	classes := len(r.softLabels) / len(r.sources)
	return r.softLabels[r.index(sample)*classes:][:classes]
}

func (r *Run) absentClasses() int { return r.histogram.Absent() }

// planProtection decides whether to keep the model from forgetting the classes that are absent from the data.
func (r *Run) planProtection(byDefault bool) {
	loader := r.train.Loader
	canForget := r.absentClasses() > 0 && loader.Losses[0].IsCrossEntropy() && !loader.Variant.IsOneSigmoid(0)
	r.protects = canForget && r.options.Protect.or(byDefault)
}

// addSyntheticSamples adds them to the training data, if the run protects classes. They have no labels until
// [Run.labelSyntheticSamples].
func (r *Run) addSyntheticSamples() {
	if !r.protects {
		return
	}
	count := maxSynthetic
	if r.headOnly {
		r.network.Note("protecting the classes absent from the data (%d): only the head's rows for the others train. "+
			"If they are not needed, %v or %v learns more",
			r.absentClasses(), setting.Config("Head", "replace"), setting.Config("Protect", string(Off)))
	} else {
		r.network.Note("protecting the classes absent from the data (%d), by pseudo-rehearsal on synthetic samples",
			r.absentClasses())
		count = min(count, syntheticPerReal*r.train.Count)
	}
	made := &rehearsal{data: r.data, seeds: backend.Draws{Seed: r.options.Seed + 3}}
	for i := range count {
		made.sources = append(made.sources, r.train.Order[int64(i)*int64(r.train.Count)/int64(count)])
		made.numbers = append(made.numbers, int32(r.data.Len()+i))
	}
	r.rehearsal = made
	r.train.Loader.Sampling.Synthetic = made
}

// labelSyntheticSamples gives any that there are the model's own answers.
func (r *Run) labelSyntheticSamples(control loop.Control) error {
	made, loader := r.rehearsal, r.train.Loader
	if made == nil {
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
