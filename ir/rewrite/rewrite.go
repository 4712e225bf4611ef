// Package rewrite holds the passes that change a forward graph without changing what it computes.
//
//   - [Simplify] removes the redundant ops that converters leave.
//   - [FusePatterns] replaces a subgraph by one op that has its own kernels, such as an LSTM cell.
//   - [SinkTransposes] removes the transposes of a channels-first graph.
//
// To add a rewrite, add a case to the rule of simplify.go or fuse.go, and a test against expected text.
package rewrite

import (
	"iter"
	"slices"

	"github.com/hone/hone/ir"
)

// rewriter builds a graph again, a node at a time, and lets a rule look at the nodes behind each one.
type rewriter struct {
	*ir.Builder
	// producer has the node that makes each operand, among those emitted so far.
	producer map[ir.OperandID]ir.Node
	// alias has the operand that later nodes read in place of a dropped one.
	alias map[ir.OperandID]ir.OperandID
	// onAlias, if set, is told when the readers of a dropped operand go over to one that the graph had before.
	onAlias func(dropped, replacement ir.OperandID)

	// readers and kept have an entry for each operand that the graph had before the pass.
	readers []int
	kept    []bool
}

// rule emits another way to compute a node's first output and returns that, or returns None to keep the node.
type rule func(node ir.Node) ir.OperandID

func newRewriter(g *ir.Graph, keep []ir.OperandID) *rewriter {
	r := &rewriter{
		producer: map[ir.OperandID]ir.Node{},
		alias:    map[ir.OperandID]ir.OperandID{},
		readers:  make([]int, len(g.Operands)),
		kept:     make([]bool, len(g.Operands)),
	}
	for id := range ir.Present(keep) {
		r.kept[id] = true
	}
	for _, node := range g.Nodes {
		for id := range ir.Present(node.In) {
			r.readers[id]++
		}
	}
	return r
}

// run applies a rule to each node of g, and then drops the nodes that the kept operands no longer need.
func (r *rewriter) run(g *ir.Graph, keep []ir.OperandID, apply rule) error {
	err := g.Rewrite(func(b *ir.Builder, node ir.Node) {
		r.Builder = b
		r.rewriteNode(node, apply)
	})
	g.Prune(keep)
	return err
}

func (r *rewriter) rewriteNode(node ir.Node, apply rule) {
	node.In = slices.Clone(node.In)
	substitute(node.In, r.alias)
	first := len(r.Nodes)
	result := apply(node)
	switch {
	case result == ir.None:
		r.Keep(node)
	case len(r.Nodes) > first || r.kept[node.Out[0]]:
		r.Replace(node, first, result)
	default:
		r.drop(node.Out[0], result)
	}
	for _, emitted := range r.Nodes[first:] {
		out := emitted.Out[0]
		r.producer[out] = emitted
		// A slice of a list may be left with only its constant parts, and so lose its samples.
		r.Operands[out].Scope = r.Scope(emitted.In...)
	}
}

// drop hands an operand's readers to a replacement that holds the same values.
func (r *rewriter) drop(id, replacement ir.OperandID) {
	r.alias[id] = replacement
	if !r.isOriginal(replacement) {
		return
	}
	r.readers[replacement] += r.readers[id] - 1
	if r.onAlias != nil {
		r.onAlias(id, replacement)
	}
}

// isOriginal reports whether the graph had an operand before the pass.
func (r *rewriter) isOriginal(id ir.OperandID) bool { return int(id) < len(r.readers) }

// isKept reports whether the pass must leave an operand as it is.
func (r *rewriter) isKept(id ir.OperandID) bool { return r.isOriginal(id) && r.kept[id] }

// soleProducer returns the node that makes an operand, if the operand's one reader may absorb that node.
// Otherwise it returns the zero Node, whose Op is nil.
func (r *rewriter) soleProducer(id ir.OperandID) ir.Node {
	if r.isOriginal(id) && (r.readers[id] != 1 || r.kept[id]) {
		return ir.Node{}
	}
	return r.producer[id]
}

// soleProducerBehindReshapes is [rewriter.soleProducer], but looks through reshapes.
func (r *rewriter) soleProducerBehindReshapes(id ir.OperandID) ir.Node {
	node := r.soleProducer(id)
	for isReshape(node.Op) {
		node = r.soleProducer(node.In[0])
	}
	return node
}

// inputsOf returns the inputs of the node that makes an operand, if that applies the given Unary or Binary op.
// Otherwise it returns nil.
func (r *rewriter) inputsOf(op ir.Op, id ir.OperandID) []ir.OperandID {
	if node := r.producer[id]; node.Op == op {
		return node.In
	}
	return nil
}

// commuted yields the two inputs of the node that makes an operand in both orders, if that applies op.
func (r *rewriter) commuted(op ir.Binary, id ir.OperandID) iter.Seq2[ir.OperandID, ir.OperandID] {
	if in := r.inputsOf(op, id); in != nil {
		return bothOrders(in[0], in[1])
	}
	return func(func(ir.OperandID, ir.OperandID) bool) {}
}

// bothOrders yields a, b and then b, a.
func bothOrders(a, b ir.OperandID) iter.Seq2[ir.OperandID, ir.OperandID] {
	return func(yield func(ir.OperandID, ir.OperandID) bool) {
		if yield(a, b) {
			yield(b, a)
		}
	}
}

// substitute changes, in place, each of the ids that has a replacement.
func substitute(ids []ir.OperandID, replacements map[ir.OperandID]ir.OperandID) {
	for i, id := range ids {
		if replacement, ok := replacements[id]; ok {
			ids[i] = replacement
		}
	}
}

func isReshape(op ir.Op) bool {
	_, ok := op.(ir.Reshape)
	return ok
}

// last returns the last element of a list that is not empty.
func last(list []int) int { return list[len(list)-1] }
