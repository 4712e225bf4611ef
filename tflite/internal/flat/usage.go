package flat

import (
	"sort"
)

// Usage says which of a file's bytes a [Reader] found more than one use of.
type Usage struct {
	shared []Span // sorted and disjoint
}

// Usage sums up the reads and claims so far.
func (r *Reader) Usage() Usage {
	sort.Slice(r.claims, func(a, b int) bool { return r.claims[a].Start < r.claims[b].Start })
	var shared []Span
	covered := 0 // the furthest end of the claims before this one
	for _, claim := range r.claims {
		overlap := Span{claim.Start, min(claim.End, covered)}
		covered = max(covered, claim.End)
		switch last := len(shared) - 1; {
		case overlap.Len() <= 0:
		case last >= 0 && overlap.Start <= shared[last].End:
			shared[last].End = max(shared[last].End, overlap.End)
		default:
			shared = append(shared, overlap)
		}
	}
	return Usage{shared}
}

// Shared reports whether any byte of the span has more than one use.
func (u Usage) Shared(span Span) bool {
	i := sort.Search(len(u.shared), func(i int) bool { return u.shared[i].End > span.Start })
	return i < len(u.shared) && u.shared[i].Start < span.End
}
