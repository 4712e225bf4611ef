package tflite

import "github.com/hone/hone/ir"

// Limits on a model with its loops unrolled and its calls inlined. A few bytes of a file can ask for any amount
// of each, so each is charged before it is used.
const (
	maxOperations = 1 << 19
	maxNesting    = 16
	// maxPorts bounds the inputs, and the outputs. Each costs a walk of the graph.
	maxPorts = 1 << 10
	// maxSteps bounds Options.Steps.
	maxSteps = 1 << 16
	// maxEntries bounds the 4-byte entries of the tables that follow from shapes and options: indices, taps and
	// Fourier matrices, here and in the backends.
	maxEntries = 1 << 25
	// maxFolded bounds the numbers that go into working out shapes, axes and loop counters.
	maxFolded = 1 << 24
	// maxWork bounds the multiplications of one sample's layers and pools.
	maxWork = 1 << 40
)

// tapEntries is the size of an [ir.Tap].
const tapEntries = 6

// budget is what an import has used. Floats cannot overflow.
type budget struct {
	operations    int
	entries, work float64
}

func (im *importer) spend(operations int) {
	im.operations += min(operations, maxOperations+1)
	require(max(im.operations, len(im.Nodes)) <= maxOperations, "with its loops unrolled, the model is past the limit of %d operations", maxOperations)
}

// allot accounts for a table whose entries are the product of the factors.
func (im *importer) allot(factors ...int) {
	entries := 1.0
	for _, factor := range factors {
		entries *= float64(max(factor, 0))
	}
	require(im.entries+entries <= maxEntries, "the model's index tables are past the limit of %d entries", maxEntries)
	im.entries += entries
}

// account charges for what a node will need when it is expanded, bound and run.
func (im *importer) account(node ir.Node) {
	x, filter, y := im.Shape(node.Input(0)), im.Shape(node.Input(1)), im.Shape(node.Out[0])
	// Pixels near an edge each use other taps of a window, and a backend lists those.
	window := func(outputs, taps ir.Shape) {
		im.allot(taps[0], min(taps[0], outputs[0]), taps[1], min(taps[1], outputs[1]))
	}
	switch op := node.Op.(type) {
	case ir.Conv2D, ir.DepthwiseConv2D:
		window(y[1:], filter[1:])
	case ir.TransposeConv2D:
		window(x[1:], filter[1:])
	case ir.Conv3D:
		const nodesPerPlane = 8
		im.spend(nodesPerPlane * min(filter[0], maxOperations))
		im.allot(2*tapEntries, filter[0], max(x[1], y[1]))
		im.allot(filter[:3].Size(), min(filter[1], max(x[2], y[2])), min(filter[2], max(x[3], y[3])))
	case ir.MaxPool2D:
		im.allot(tapEntries, y[1], op.Height, op.Width)
	case ir.AveragePool2D:
		if im.allot(y[1] + y[2]); y[1]*y[2] > 1 || op.Height < x[1] || op.Width < x[2] { // or else it is a mean
			window(y[1:], ir.Shape{op.Height, op.Width})
		}
	case ir.Resize:
		im.allot(2*tapEntries, y[1]+y[2])
	}
	work := im.workOf(node)
	require(im.work+work <= maxWork, "one sample is past the limit of %d multiplications", int64(maxWork))
	im.work += work
}

// workOf counts a node's multiplications, where it has more than one for each result.
func (im *importer) workOf(node ir.Node) float64 {
	x, filter, y := im.Shape(node.Input(0)), im.Shape(node.Input(1)), im.Shape(node.Out[0])
	switch op := node.Op.(type) {
	case ir.TransposeConv2D:
		return float64(filter.Size()) * float64(x.Size()/x.Last())
	case ir.Layer, ir.Conv3D:
		return float64(filter.Size()) * float64(y.Size()/y.Last())
	case ir.MatMul:
		_, _, depth := ir.Matrices(x, op.TransposeA)
		return float64(y.Size()) * float64(depth)
	case ir.MaxPool2D:
		return float64(y.Size()) * float64(op.Height) * float64(op.Width)
	case ir.AveragePool2D:
		return float64(y.Size()) * float64(op.Height) * float64(op.Width)
	}
	return 0
}
