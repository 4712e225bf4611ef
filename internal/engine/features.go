package engine

import (
	"errors"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
)

// featureCache has the frozen backbone's outputs for all samples of a Fit. Each program that is compiled for those
// leaves the backbone out, so that it runs once for a sample, however many programs look at that.
type featureCache struct {
	backbone
	variant *modelfile.Variant
	// values has a row of width values for each sample. Each feature has its start in that.
	values []float32
	width  int
	starts []int
	// rows is nil once the cache is dropped.
	rows map[feed.Rendition]int32
}

// rowBytes is what a sample takes beside its features.
const rowBytes = 64

// CacheFeatures runs some subsets of fixed data through the frozen backbone, and keeps its outputs until
// [Engine.DropFeatures]. varying marks the operands that training may change. It does nothing unless the backbone is
// most of the work, and all the outputs fit in room bytes.
func (e *Engine) CacheFeatures(control loop.Control, varying []bool, room int64, subsets ...feed.Subset) error {
	v := subsets[0].Loader.Variant
	frozen, found := findBackbone(e.weights.UnadaptedGraph(v), varying)
	if !found || len(frozen.graph.Outputs) == 0 || !frozen.isIn(frozen.graph) { // a custom op may not compare
		return nil
	}
	c := &featureCache{backbone: frozen, variant: v, rows: map[feed.Rendition]int32{}}
	for _, size := range frozen.sizes() {
		c.starts = append(c.starts, c.width)
		c.width += size
	}
	missing := make([]feed.Subset, len(subsets))
	for i, subset := range subsets {
		missing[i], found = c.addRows(subset, room)
		if !found {
			return nil
		}
	}
	e.MakeRoom(c.bytes())
	memory, err := e.Caches().Alloc(floatBytes * c.width * len(c.rows))
	if err != nil {
		return err
	}
	c.values = dtype.View[float32](memory)
	release := e.Hold(c.bytes())
	defer release()
	if err := e.fill(control, c, missing); err != nil {
		return errors.Join(err, e.Caches().Free(memory))
	}
	e.features = c
	return nil
}

// addRows gives a row to each of a subset's samples that has none, and returns those. It reports false if the cache
// cannot take them all.
func (c *featureCache) addRows(subset feed.Subset, room int64) (feed.Subset, bool) {
	var added []int32
	for i := range subset.Count {
		rendition, fixed := subset.Loader.Rendition(int(subset.Sample(i)))
		if _, known := c.rows[rendition]; !known {
			c.rows[rendition] = int32(len(c.rows))
			added = append(added, subset.Sample(i))
		}
		if !fixed || subset.Loader.Variant != c.variant || c.bytes() > room {
			return feed.Subset{}, false
		}
	}
	return subset.Loader.Listed(added), true
}

// fill computes the rows, which are in the order of the subsets' samples.
func (e *Engine) fill(control loop.Control, c *featureCache, subsets []feed.Subset) error {
	rest := c.values
	for _, subset := range subsets {
		if subset.Count == 0 {
			continue
		}
		graph, err := c.joined()
		if err != nil {
			return err
		}
		err = e.Probe(control, graph, subset, func(features []float32) { rest = rest[copy(rest, features):] })
		if err != nil {
			return err
		}
	}
	return nil
}

// DropFeatures frees the cache of [Engine.CacheFeatures], if there is one. The programs that read it serve no more.
func (e *Engine) DropFeatures() error {
	c := e.features
	if c == nil {
		return nil
	}
	e.features = nil
	c.rows = nil
	return e.Caches().Free(dtype.AsBytes(c.values))
}

// bytes is the memory that the cache takes. c may be nil.
func (c *featureCache) bytes() int64 {
	if c == nil {
		return 0
	}
	return int64(len(c.rows)) * (floatBytes*int64(c.width) + rowBytes)
}

// rowOf returns the row of a loader's sample, and whether there is one.
func (c *featureCache) rowOf(l *feed.Loader, sample int) (int, bool) {
	rendition, fixed := l.Rendition(sample)
	row, known := c.rows[rendition]
	return int(row), known && fixed
}

// has reports whether the cache has a row for each of count samples of a loader, whose numbers sample gives.
func (c *featureCache) has(l *feed.Loader, count int, sample func(int) int) bool {
	for i := range count {
		if _, found := c.rowOf(l, sample(i)); !found {
			return false
		}
	}
	return count > 0
}

// cut returns a graph for a subset: one without the backbone, and the cache, if that can stand in for it. Otherwise it
// returns g and nil. c may be nil.
func (c *featureCache) cut(g *ir.Graph, s feed.Subset) (*ir.Graph, *featureCache) {
	if c == nil || !c.has(s.Loader, s.Count, func(i int) int { return int(s.Sample(i)) }) {
		return g, nil
	}
	if rest := c.cutFrom(g); rest != nil {
		return rest, c
	}
	return g, nil
}

// featureBatch is a loader's batch, with its samples' features for its inputs.
type featureBatch struct {
	*feed.Loader
	cache *featureCache
}

func (b *featureBatch) Key(int) int { return -1 }

func (b *featureBatch) Input(i, input int, dst []float32) error {
	c := b.cache
	row, found := c.rowOf(b.Loader, b.Sample(i))
	if !found {
		return errors.New("the frozen backbone's outputs are not cached for this sample")
	}
	copy(dst, c.values[row*c.width+c.starts[input]:])
	return nil
}
