package rewrite

import "github.com/hone/hone/ir"

// FusePatterns finds layer and RMS normalizations, LSTM cells, attention, and matrix products between transposes in a
// graph that has been expanded and simplified, and makes one op of each. No model file has these ops. It also spares
// frozen convolutions the work on inputs that are copies of each other.
//
// The kept operands keep their IDs and values. List among them the constants that will train, so that none of those
// becomes an attribute of a fused op.
func FusePatterns(g *ir.Graph, keep []ir.OperandID) error {
	f := &fuser{
		rewriter:      newRewriter(g, keep),
		joinedGates:   map[gateOperands]ir.OperandID{},
		joinedFilters: map[gateOperands]ir.OperandID{},
	}
	return f.run(g, keep, f.fuse)
}

// fuser is the state of [FusePatterns]. Its match methods only look at the graph, and give None for an operand that
// does not have their form. Its fuse methods emit the fused op and return its result, or return None.
type fuser struct {
	*rewriter
	// joinedGates and joinedFilters let the time steps of an LSTM share what has been concatenated for one of them.
	joinedGates, joinedFilters map[gateOperands]ir.OperandID
}

// fuse is the [rule] of FusePatterns. Each pattern is found from its last node.
func (f *fuser) fuse(node ir.Node) ir.OperandID {
	switch op := node.Op.(type) {
	case ir.Binary:
		result := f.fuseLayerNorm(op, node.In[0], node.In[1])
		if result == ir.None && op == ir.Mul {
			return f.fuseLSTMCell(node.In[0], node.In[1])
		}
		return result
	case ir.Conv2D:
		return f.fuseUniformChannels(op, node)
	case ir.DepthwiseConv2D:
		return f.fuseMultiplier(op, node)
	case ir.MaxPool2D:
		return f.poolBeforeClamp(op, node.In[0])
	case ir.MatMul:
		return f.fuseMatMul(op, node)
	case ir.Transpose:
		return f.fuseTransposedProduct(op, node.In[0])
	}
	return ir.None
}

// poolBeforeClamp swaps a max pool with the clamp before it, which then has fewer elements to clamp.
func (f *fuser) poolBeforeClamp(pool ir.MaxPool2D, x ir.OperandID) ir.OperandID {
	producer := f.soleProducer(x)
	clamp, ok := producer.Op.(ir.Clamp)
	if !ok {
		return ir.None
	}
	return f.Apply(clamp, f.Apply(pool, producer.In[0]))
}

// scalarValue returns the one value of a constant that never trains, or 0 and false.
func (f *fuser) scalarValue(id ir.OperandID) (float32, bool) {
	operand := f.Operands[id]
	if len(operand.Data) != 1 || operand.Weight || f.isKept(id) {
		return 0, false
	}
	return operand.Data[0], true
}

// skipReshapes returns the operand behind any run of reshapes that ends in id.
func (f *fuser) skipReshapes(id ir.OperandID) ir.OperandID {
	for isReshape(f.producer[id].Op) {
		id = f.producer[id].In[0]
	}
	return id
}
