package hone

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hone/hone/ir/train"
)

// reader is the part of a data set that a feed needs.
type reader interface {
	Read(field, sample int, dst []float32) error
}

// feed is data matched to a model's tensors. With the samples of a batch selected, it is an exec.Batch.
type feed struct {
	view    *view
	data    reader
	inputs  []source
	targets []target
	// losses is nil if the targets are not wanted.
	losses []train.Loss

	// order has the batch's samples. If it is nil, they are the count from first on.
	order        []int32
	first, count int
	// cached says that sample numbers are the keys of the prefix cache.
	cached bool
	// results, if set, takes the batch's outputs.
	results [][]float32
}

// source is a field. One that holds a quantized tensor's stored integers has their scale and zero point.
type source struct {
	field       int
	scale, zero float32
}

func (f *feed) read(s source, sample int, dst []float32) error {
	err := f.data.Read(s.field, sample, dst)
	for i := 0; s.scale != 0 && i < len(dst); i++ {
		dst[i] = (dst[i] - s.zero) * s.scale
	}
	return err
}

// target is where an output's target comes from, and how the two are scored.
type target struct {
	name string
	source
	// numbered says that the field holds class numbers.
	numbered bool
	// classes is the length of a row of scores. It is 1 for independent labels, which count as set
	// above threshold, and zero where there is no accuracy.
	classes     int
	threshold   float32
	hits, tries *atomic.Int64
}

func (f *feed) Len() int { return f.count }

func (f *feed) sample(i int) int {
	if f.order != nil {
		return int(f.order[i])
	}
	return f.first + i
}

func (f *feed) Key(i int) int {
	if !f.cached {
		return -1
	}
	return f.sample(i)
}

func (f *feed) Input(i, input int, dst []float32) error {
	return f.read(f.inputs[input], f.sample(i), dst)
}

func (f *feed) Target(i, output int, dst []float32) error {
	t, sample := &f.targets[output], f.sample(i)
	if !t.numbered {
		if err := f.read(t.source, sample, dst); err != nil || f.losses[output] != train.BCE {
			return err
		}
		if low, high := slices.Min(dst), slices.Max(dst); low < 0 || high > 1 {
			return fmt.Errorf("%s, sample %d: the loss bce takes targets from 0 to 1, not %v to %v", t.name, sample, low, high)
		}
		return nil
	}
	rows := len(dst) / t.classes
	if err := f.data.Read(t.field, sample, dst[:rows]); err != nil {
		return err
	}
	// From the last row back, so that no number is overwritten before it is read.
	for row := rows - 1; row >= 0; row-- {
		class := dst[row]
		if !(class >= 0 && class < float32(t.classes)) || class != float32(int(class)) {
			return fmt.Errorf("%s, sample %d: %v is not a class number; the model has classes 0 to %d", t.name, sample, class, t.classes-1)
		}
		clear(dst[row*t.classes:][:t.classes])
		dst[row*t.classes+int(class)] = 1
	}
	return nil
}

func (f *feed) Output(i, output int, values, wanted []float32) error {
	if f.results != nil {
		copy(f.results[output][i*len(values):], values)
	}
	if wanted != nil && f.targets[output].classes > 0 {
		f.targets[output].score(values, wanted)
	}
	return nil
}

func (t *target) score(values, wanted []float32) {
	hits := 0
	for at := 0; at < len(values); at += t.classes {
		if t.classes == 1 && (values[at] > t.threshold) == (wanted[at] > 0.5) ||
			t.classes > 1 && argMax(values[at:][:t.classes]) == argMax(wanted[at:][:t.classes]) {
			hits++
		}
	}
	t.hits.Add(int64(hits))
	t.tries.Add(int64(len(values) / t.classes))
}

func argMax(values []float32) (best int) {
	for i, x := range values {
		if x > values[best] {
			best = i
		}
	}
	return best
}

// Metrics scores a model on some samples.
type Metrics struct {
	Samples int
	// Loss is the mean over the samples.
	Loss float64
	// Accuracy applies if Classifies. It is the share of the rows whose best class is the target's, or under
	// BCE of the labels that fall on the target's side of one half. Several outputs give their mean.
	Accuracy   float64
	Classifies bool
}

// metrics takes the sum of the samples' losses, and starts the count of hits again.
func (f *feed) metrics(samples int, totalLoss float64) Metrics {
	m, scored := Metrics{Samples: samples, Loss: totalLoss / float64(samples)}, 0
	for _, t := range f.targets {
		if t.classes > 0 {
			m.Accuracy += float64(t.hits.Swap(0)) / float64(t.tries.Swap(0))
			scored++
		}
	}
	m.Accuracy, m.Classifies = m.Accuracy/float64(max(scored, 1)), scored > 0
	return m
}
