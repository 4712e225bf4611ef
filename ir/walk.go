package ir

import (
	"slices"
	"sort"
)

// KeepsElements reports whether op gives the elements of its first input in the same order, rounded at most:
// it is a [Reshape] or a [Quantize].
func KeepsElements(op Op) bool {
	switch op.(type) {
	case Reshape, Quantize:
		return true
	}
	return false
}

// TraceBack follows an operand back along first inputs, for as long as through accepts the node that makes it.
// It returns the operand where it stops and the node that makes that one, which is nil for an input, a constant
// or None. producers is the result of [Graph.Producers].
//
//go:noinline
func (g *Graph) TraceBack(producers []int, id OperandID, through func(Node) bool) (OperandID, *Node) {
	for id != None && producers[id] >= 0 {
		node := &g.Nodes[producers[id]]
		if len(node.In) == 0 || !through(*node) {
			return id, node
		}
		id = node.In[0]
	}
	return id, nil
}

// Producers gives the index of the last node that writes each operand, or -1.
func (g *Graph) Producers() []int {
	producers := slices.Repeat([]int{-1}, len(g.Operands))
	for i, node := range g.Nodes {
		for id := range Present(node.Out) {
			producers[id] = i
		}
	}
	return producers
}

// Downstream marks the given operands and all that are computed from them.
func (g *Graph) Downstream(from []OperandID) []bool {
	marked := g.mark(from)
	for _, node := range g.Nodes {
		if anyMarked(marked, node.In) {
			for id := range Present(node.Out) {
				marked[id] = true
			}
		}
	}
	return marked
}

// Prune drops the nodes that the kept operands do not depend on.
func (g *Graph) Prune(keep []OperandID) {
	needed := g.mark(keep)
	nodes := make([]Node, 0, len(g.Nodes))
	for _, node := range slices.Backward(g.Nodes) {
		if anyMarked(needed, node.Out) {
			nodes = append(nodes, node)
			for id := range Present(node.In) {
				needed[id] = true
			}
		}
	}
	slices.Reverse(nodes)
	g.Nodes = nodes
}

// Hoist moves each node from position first on to just after the last of the earlier nodes that it depends on, so that
// no activation stays in memory to wait for it.
func (g *Graph) Hoist(first int) {
	producers := g.Producers()
	// anchors has, for each node, the position of the node that it will follow. One that does not move has its own.
	anchors := make([]int, len(g.Nodes))
	for i, node := range g.Nodes {
		if i < first {
			anchors[i] = i
			continue
		}
		for id := range Present(node.In) {
			if producer := producers[id]; producer >= 0 {
				anchors[i] = max(anchors[i], anchors[producer])
			}
		}
	}
	anchorOf := func(node Node) int { return anchors[producers[node.Out[0]]] }
	sort.SliceStable(g.Nodes, func(a, b int) bool { return anchorOf(g.Nodes[a]) < anchorOf(g.Nodes[b]) })
}

func (g *Graph) mark(ids []OperandID) []bool {
	marked := make([]bool, len(g.Operands))
	for id := range Present(ids) {
		marked[id] = true
	}
	return marked
}

func anyMarked(marked []bool, ids []OperandID) bool {
	return slices.ContainsFunc(ids, func(id OperandID) bool { return id != None && marked[id] })
}
