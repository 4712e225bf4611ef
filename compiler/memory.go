package compiler

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/hone/hone/ir"
)

// wholeLines rounds bytes up to cache lines, on which every slot starts.
func wholeLines(bytes int64) int64 { return (bytes + 63) &^ 63 }

// buffer is the memory of an operand, its views, and the operands that overwrite it in place.
// Node i runs at time 2i+1; the executor loads and stores at the even times between.
type buffer struct {
	first, last int
	// offset and length count bytes.
	offset, length int64
	place          ir.Place
	// external marks the stored bytes of a constant, which lie outside the plan.
	external bool
}

// newBuffer returns the buffer of an operand whose life begins at that time.
func newBuffer(o *ir.Operand, time int) *buffer {
	asStored := o.Stored != nil && o.Type == o.Stored.Type && o.Layout == nil
	external := asStored && o.Place == ir.Host
	return &buffer{first: time, length: int64(o.SampleBytes()), place: o.Place, external: external}
}

// planMemory gives each operand a slot. PerSample operands share an arena by lifetime; the others keep their memory
// for as long as the plan runs.
func planMemory(p *Plan) error {
	for _, node := range p.Graph.Nodes {
		scratch := wholeLines(int64(p.needs(node).Scratch))
		p.Scratch = max(p.Scratch, int(scratch))
	}
	buffers := p.lifetimes()
	p.overwriteInPlace(buffers)
	p.allocate(buffers)
	if p.Bytes() > math.MaxInt {
		return errors.New("the model needs more memory than this processor can address")
	}
	return nil
}

// allocate gives each buffer its offset, and fills in the plan's slots and memory.
func (p *Plan) allocate(buffers []*buffer) {
	g := p.Graph
	p.Slots = make([]Slot, len(g.Operands))
	p.Memory = map[ir.Place]*Memory{ir.Host: {}}
	sharded := p.sharded()
	seen := map[*buffer]bool{}
	inArena := map[ir.Place][]*buffer{}
	for id, b := range buffers {
		if b == nil || seen[b] || b.external {
			continue
		}
		seen[b] = true
		if p.Memory[b.place] == nil {
			p.Memory[b.place] = &Memory{}
		}
		if g.Operands[id].Scope == ir.PerSample {
			b.length = wholeLines(b.length * int64(p.MicroBatch))
			inArena[b.place] = append(inArena[b.place], b)
			continue
		}
		b.length = wholeLines(b.length)
		if sharded[id] {
			p.Slots[id].ShardStride = int(b.length)
			b.length *= int64(p.Shards)
		}
		b.offset = p.Memory[b.place].State
		p.Memory[b.place].State += b.length
	}
	for place, list := range inArena {
		p.Memory[place].Arena = firstFit(list)
	}
	for id, b := range buffers {
		if b != nil {
			slot := &p.Slots[id]
			slot.Used = true
			slot.External = b.external
			slot.Offset, slot.Length = int(b.offset), int(b.length)
		}
	}
}

// runTime is the time at which the node at a position runs.
func runTime(position int) int { return 2*position + 1 }

// lifetimes returns the buffer of each operand, or nil for one that nothing uses.
func (p *Plan) lifetimes() []*buffer {
	g := p.Graph
	buffers := make([]*buffer, len(g.Operands))
	touch := func(time int, ids ...ir.OperandID) {
		for id := range ir.Present(ids) {
			if buffers[id] == nil {
				buffers[id] = newBuffer(&g.Operands[id], time)
			}
			buffers[id].last = max(buffers[id].last, time)
		}
	}
	before := func(section Section) int { return runTime(p.start(section)) - 1 }
	touch(before(Prefix), g.Inputs...)
	touch(before(Loss), g.Targets...)
	touch(before(Backward), g.SampleWeight)
	for i, node := range g.Nodes {
		touch(runTime(i), node.In...)
		if isView(node) {
			buffers[node.Out[0]] = buffers[node.In[0]]
		}
		touch(runTime(i), node.Out...)
	}
	touch(before(Backward), slices.Concat(g.Results(), g.Targets)...)
	return buffers
}

// overwriteInPlace lets a node's result take the buffer of an input that ends with it, where its backend allows.
func (p *Plan) overwriteInPlace(buffers []*buffer) {
	g := p.Graph
	merged := map[*buffer]*buffer{}
	resolve := func(id ir.OperandID) *buffer {
		if id == ir.None {
			return nil
		}
		return cmp.Or(merged[buffers[id]], buffers[id])
	}
	for i, node := range g.Nodes {
		out := resolve(node.Out[0])
		if out == nil || g.Scope(node.Out[0]) != ir.PerSample {
			continue
		}
		allowed := p.needs(node).InPlace
		for _, slot := range allowed {
			in := resolve(node.Input(slot))
			if in == nil || g.Scope(node.In[slot]) != ir.PerSample {
				continue
			}
			reusable := in.last == runTime(i) && in.length == out.length
			for other, id := range node.In {
				if resolve(id) == in && !slices.Contains(allowed, other) {
					reusable = false // the node also reads it through a slot that it must not overwrite
				}
			}
			if reusable {
				merged[out] = in
				in.last = out.last
				break
			}
		}
	}
	for id := range buffers {
		buffers[id] = resolve(ir.OperandID(id))
	}
}

// firstFit places each buffer, as its life begins, in the lowest gap that holds it. It returns the bytes that all
// of them need.
func firstFit(buffers []*buffer) (size int64) {
	free := freeList{{0, math.MaxInt64}}
	sort.SliceStable(buffers, func(a, b int) bool { return buffers[a].first < buffers[b].first })
	ending := slices.Clone(buffers)
	sort.SliceStable(ending, func(a, b int) bool { return ending[a].last < ending[b].last })
	for _, b := range buffers {
		for ending[0].last < b.first {
			free.release(gap{ending[0].offset, ending[0].offset + ending[0].length})
			ending = ending[1:]
		}
		b.offset = free.take(b.length)
		size = max(size, b.offset+b.length)
	}
	return size
}

// gap is a half-open range of unused bytes.
type gap struct{ from, to int64 }

// freeList has gaps in ascending order, none of which touch. The last has no end.
type freeList []gap

// take removes length bytes from the lowest gap that holds them, and returns their offset.
func (list *freeList) take(length int64) int64 {
	gaps := *list
	at := slices.IndexFunc(gaps, func(g gap) bool { return g.to-g.from >= length })
	offset := gaps[at].from
	gaps[at].from += length
	if gaps[at].from == gaps[at].to {
		*list = slices.Delete(gaps, at, at+1)
	}
	return offset
}

// release adds a gap, and joins it to the neighbours that it touches.
func (list *freeList) release(freed gap) {
	gaps := *list
	first, _ := slices.BinarySearchFunc(gaps, freed, func(a, b gap) int { return cmp.Compare(a.from, b.from) })
	end := first
	if gaps[end].from == freed.to {
		freed.to = gaps[end].to
		end++
	}
	if first > 0 && gaps[first-1].to == freed.from {
		first--
		freed.from = gaps[first].from
	}
	*list = slices.Replace(gaps, first, end, freed)
}
