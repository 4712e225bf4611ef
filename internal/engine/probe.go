package engine

import (
	"errors"
	"slices"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/ir"
)

// Probe compiles a graph that has a variant's inputs and one output, and calls visit with that output for each
// sample, in order. It changes the graph.
func (e *Engine) Probe(control loop.Control, graph *ir.Graph, samples feed.Subset, visit func([]float32)) error {
	if e.training != nil {
		// The graph's weights lie in the training program's memory, which another goroutine's call may overwrite.
		control = control.Exclusive()
		e.training.vacateIfLarge()
	}
	if err := e.ReleaseInference(); err != nil { // there is room for one program beside that which trains
		return err
	}
	loader := samples.Loader.InputsOnly()
	samples.Loader = loader
	size := graph.Shape(graph.Outputs[0]).Size()
	atOnce := e.outputsAtOnce(min(loader.BatchSize(), samples.Count), size)
	held := floatBytes * int64(atOnce*size)
	program, err := e.newProgram(request{variant: loader.Variant, graph: graph, samples: samples, heldBytes: held})
	if err != nil {
		return err
	}
	part := &batchPart{batch: program.inputsOf(loader), outputs: make([]float32, atOnce*size)}
	err = samples.EachBatch(control, func() error {
		for part.first = 0; part.first < loader.Len(); part.first += atOnce {
			part.count = min(atOnce, loader.Len()-part.first)
			if _, err := program.Run(part, exec.Outputs); err != nil {
				return err
			}
			for output := range slices.Chunk(part.outputs[:part.count*size], size) {
				visit(output)
			}
		}
		return nil
	})
	return errors.Join(err, program.Close())
}

// outputsAtOnce is how many of a batch's outputs of some size to keep: all, unless that takes much of the spare memory.
func (e *Engine) outputsAtOnce(batch, size int) int {
	const spareParts = 16
	if e.memoryLimit() == 0 {
		return batch
	}
	fitting := e.Spare() / spareParts / (floatBytes * int64(size))
	return int(max(min(fitting, int64(batch)), 1))
}

// batchPart is some samples of a batch, with no targets. It keeps the one output of each.
type batchPart struct {
	batch        exec.Batch
	first, count int
	// outputs is [count, size].
	outputs []float32
}

func (p *batchPart) Len() int { return p.count }

func (p *batchPart) Key(int) int { return -1 }

func (p *batchPart) Input(i, input int, dst []float32) error {
	return p.batch.Input(p.first+i, input, dst)
}

func (p *batchPart) Target(i, output int, dst []float32) error {
	return p.batch.Target(p.first+i, output, dst)
}

func (p *batchPart) Output(i, _ int, values, _ []float32) error {
	copy(p.outputs[i*len(values):], values)
	return nil
}
