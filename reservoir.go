package hone

import "math/rand/v2"

// maxReservoirFloats bounds the samples that a trainer keeps of those given to Step.
const maxReservoirFloats = 4 << 20

// reservoir keeps the inputs of an even choice of all the samples that it is offered.
type reservoir struct {
	feed *feed
	// fields has each input's values, sample after sample.
	fields        [][]float32
	room, offered int
	random        *rand.Rand
}

func newReservoir(v *view, most int) *reservoir {
	floats := 0
	for _, id := range v.Inputs {
		floats += v.Shape(id).Size()
	}
	r := &reservoir{room: max(min(most, maxReservoirFloats/floats), 1), random: rand.New(rand.NewPCG(0, 0))}
	r.feed = v.newFeed(r, false)
	for i, id := range v.Inputs {
		r.fields, r.feed.inputs = append(r.fields, make([]float32, r.room*v.Shape(id).Size())), append(r.feed.inputs, source{field: i})
	}
	return r
}

func (r *reservoir) place(field, sample int) []float32 {
	size := len(r.fields[field]) / r.room
	return r.fields[field][sample*size:][:size]
}

func (r *reservoir) Read(field, sample int, dst []float32) error {
	copy(dst, r.place(field, sample))
	return nil
}

func (r *reservoir) offer(f *feed) error {
	for i := range f.count {
		slot := r.offered
		if r.offered++; slot >= r.room {
			slot = r.random.IntN(r.offered)
		}
		for input := 0; slot < r.room && input < len(r.fields); input++ {
			if err := f.Input(i, input, r.place(input, slot)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reservoir) samples() samples { return samples{r.feed, min(r.offered, r.room), nil} }
