package hone

import (
	"context"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
)

// rehearsal stands in for the samples of the classes that the data lacks. It adds scrambled samples after the data's own,
// whose targets are what the model said of them before it trained.
type rehearsal struct {
	dataset.Dataset
	// sources has the sample that each is made of, and answers their targets.
	sources []int32
	answers []float32
	draws   backend.Draws
}

const mostRehearsed = 512

func (r *rehearsal) Read(field, sample int, dst []float32) error {
	if sample < r.Len() {
		return r.Dataset.Read(field, sample, dst)
	}
	err := r.Dataset.Read(field, int(r.sources[sample-r.Len()]), dst)
	recipe.Scramble(dst, r.Fields()[field].Shape, r.draws.Uint64(sample))
	return err
}

func (r *rehearsal) answer(sample int) []float32 {
	classes := len(r.answers) / len(r.sources)
	return r.answers[(sample-r.Len())*classes:][:classes]
}

func (r *rehearsal) numbers() []int32 {
	numbers := make([]int32, len(r.sources))
	for i := range numbers {
		numbers[i] = int32(r.Len() + i)
	}
	return numbers
}

func (r *rehearsal) samples(like *feed) samples {
	return samples{&feed{view: like.view, data: r, inputs: like.inputs}, len(r.sources), r.numbers()}
}

func (t *Trainer) isNew(class int) bool { return t.newRows != nil && t.newRows[class] }

// lacking counts the head's old classes that the data has no sample of.
func (f *fitting) lacking() (count int) {
	for class, samples := range f.census.counts {
		if samples == 0 && !f.isNew(class) {
			count++
		}
	}
	return count
}

// protects reports whether there are classes to protect. Weights from a file come from a fleet, which has the others' data.
func (f *fitting) protects() bool {
	loss := f.train.losses[0]
	return f.config.Protect.is(f.config.auto() && !f.imported) && f.lacking() > 0 && (loss == train.CCE || loss == train.BCE) && !f.train.view.binary(0)
}

func (f *fitting) rehearse(ctx context.Context, data dataset.Dataset) error {
	if f.headOnly {
		f.config.note("protecting the classes that the data lacks (%d): only the head's rows for the others train. "+
			"If they are not needed, --head replace or --no-protect learns more", f.lacking())
	} else {
		f.config.note("protecting the classes that the data lacks (%d), by rehearsing the model's answers to scrambled samples", f.lacking())
	}
	r := &rehearsal{Dataset: data, draws: backend.Draws{Seed: f.config.Seed + 3}}
	count := mostRehearsed
	if !f.headOnly { // they then go through every epoch
		count = min(count, 4*len(f.order))
	}
	for i := range count {
		r.sources = append(r.sources, f.order[int64(i)*int64(len(f.order))/int64(count)])
	}
	v := f.train.view
	graph := f.relaxed(v)
	b, absent := ir.NewBuilder(graph), make([]float32, v.classes(0))
	for class := range absent {
		if f.isNew(class) {
			absent[class] = -1e9
		}
	}
	logits := b.Apply(ir.Add, b.Reshape(v.heads[0].Logits, ir.Shape{len(absent)}), b.Constant(ir.Shape{len(absent)}, absent))
	activation := v.heads[0].Activation
	if activation == nil {
		activation = activationFor[f.train.losses[0]]
	}
	if graph.Outputs = []ir.OperandID{b.Apply(activation, logits)}; b.Err() != nil {
		return b.Err()
	}
	f.lessons.rehearsal, r.answers = r, slices.Grow(r.answers, count*len(absent))
	return f.observe(ctx, graph, r.samples(f.train), func(answer []float32) { r.answers = append(r.answers, answer...) })
}
