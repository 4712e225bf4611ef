package recipe

import (
	"cmp"
	"slices"

	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
)

// This file is the linear probe of a head that answers for each pixel. It fits only the rows of new classes, and each
// of its samples is one position of an image's features.

// probeablePixelHead returns the head if it is a 1x1 convolution that trains, and has classes that have learned nothing.
func (r *Run) probeablePixelHead() (modelfile.Head, bool) {
	v := r.train.Loader.Variant
	head, found := v.Head(0)
	if !found || !head.Pointwise || len(v.Shape(head.Features)) != 4 || r.histogram.Untrained == nil {
		return head, false
	}
	size := probeSize{head: head, rows: len(r.probedRows(head))}
	trains := r.trainable().Has(head.Filter) && v.Operands[head.Filter].IsConstant()
	return head, trains && size.solverBytes() <= maxSolverBytes
}

func (r *Run) pixelProbeSize(head modelfile.Head) probeSize {
	p := probeSize{head: head, rows: len(r.probedRows(head))}
	p.positions = r.train.Loader.Variant.Shape(head.Features).Size() / head.Width
	p.samples = min(maxProbePixels, int(max(maxProbeBytes/p.sampleBytes(), 1)))
	return p
}

// collectPixels runs some images through graph, which it changes, and adds at most limit positions to the problem.
func (r *Run) collectPixels(control loop.Control, graph *ir.Graph, limit int, p *headProblem) error {
	head := p.head
	b := ir.NewBuilder(graph)
	shape := b.Shape(head.Features)
	positions := shape.Size() / head.Width
	features := b.Reshape(head.Features, ir.Shape{positions, head.Width})
	logits := b.Reshape(head.Logits, ir.Shape{positions, head.Outputs})
	graph.Outputs = []ir.OperandID{b.Concat(1, features, logits)}
	if b.Err() != nil {
		return b.Err()
	}
	images := r.train.Spread(min(maxProbeImages, max(limit/head.Outputs, 1)))
	picker := newPixelPicker(images.Loader, shape[1], shape[2])
	random := r.random(probeStream)
	oneHot := make([]float32, head.Outputs)
	remaining := images.Order
	var targetErr error
	err := r.network.Engine.Probe(control, graph, images, func(output []float32) {
		byClass, err := picker.positionsByClass(int(remaining[0]))
		remaining = remaining[1:]
		targetErr = cmp.Or(targetErr, err)
		// Each class of the image gets as many, so that a rare one is seen. The weights undo that.
		quota := limit / images.Count / max(len(byClass), 1)
		for _, group := range byClass {
			random.Shuffle(len(group.positions), func(i, j int) {
				group.positions[i], group.positions[j] = group.positions[j], group.positions[i]
			})
			picked := group.positions[:min(quota, len(group.positions))]
			clear(oneHot)
			oneHot[group.class] = 1
			for _, position := range picked {
				row := output[position*(head.Width+head.Outputs):][:head.Width+head.Outputs]
				weight := float32(len(group.positions)) / float32(len(picked))
				p.add(row[:head.Width], row[head.Width:], oneHot, weight, false)
			}
		}
	})
	return cmp.Or(err, targetErr)
}

// pixelPicker finds the class that an image's mask has at each position of a grid of features.
type pixelPicker struct {
	loader        *feed.Loader
	masks         modelfile.ClassMap
	height, width int
	mask          []float32
}

func newPixelPicker(l *feed.Loader, height, width int) *pixelPicker {
	masks, _ := l.Variant.ClassMap(0)
	return &pixelPicker{loader: l, masks: masks, height: height, width: width, mask: make([]float32, masks.Pixels())}
}

// classPositions is the positions that have one class.
type classPositions struct {
	class     int
	positions []int
}

// positionsByClass leaves out the classes that the image lacks, and the positions that are ignored.
func (p *pixelPicker) positionsByClass(sample int) ([]classPositions, error) {
	if err := p.loader.ReadTarget(sample, 0, p.mask); err != nil {
		return nil, err
	}
	groups := make([]classPositions, p.masks.Classes())
	for position := range p.height * p.width {
		y := (2*(position/p.width) + 1) * p.masks.Height / (2 * p.height)
		x := (2*(position%p.width) + 1) * p.masks.Width / (2 * p.width)
		if class := int(p.mask[y*p.masks.Width+x]); class >= 0 {
			groups[class].class = class
			groups[class].positions = append(groups[class].positions, position)
		}
	}
	return slices.DeleteFunc(groups, func(g classPositions) bool { return g.positions == nil }), nil
}
