package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
	"github.com/hone/hone/ir/train"
)

// T is the part of *testing.T that this package uses.
type T interface {
	Helper()
	Fatal(args ...any)
}

// Setup is one way to compile a graph. The graph is verified after each pass, and the CPU's memory starts as NaN,
// so that a read of what was never written shows.
type Setup struct {
	// Backends come before the CPU's.
	Backends []backend.Backend
	// ISA is the CPU's instruction set, or empty for the best that it has.
	ISA string
	// Threads, Batch and Uneven are those of [compiler.Options].
	Threads, Batch int
	Uneven         bool
	compiler.Strategy
}

// Serial returns the simplest setup: one thread, one sample at a time, and the low-memory algorithms.
func Serial() Setup {
	strategy := compiler.Strategy{MicroBatch: 1, Arenas: 1, Shards: 1, LowMemory: true}
	return Setup{Threads: 1, Batch: 1, Strategy: strategy}
}

// DataParallel returns a setup in which two threads each take samples of their own.
func DataParallel() Setup {
	return Setup{Threads: 2, Batch: 256, Strategy: compiler.Strategy{MicroBatch: 8, Arenas: 2, Shards: 2}}
}

// OpParallel returns a setup in which three threads split each op.
func OpParallel() Setup {
	return Setup{Threads: 3, Batch: 256, Strategy: compiler.Strategy{MicroBatch: 64, Arenas: 1, Shards: 1}}
}

// Setups returns [Serial], [DataParallel], [OpParallel], and a setup with gradient checkpointing.
func Setups() []Setup {
	checkpointing := compiler.Strategy{MicroBatch: 1, Arenas: 1, Shards: 1, CheckpointSegments: 3}
	return []Setup{Serial(), DataParallel(), OpParallel(), {Threads: 2, Batch: 1, Strategy: checkpointing}}
}

// Compile returns a plan that trains the given weights, with the same loss on each output.
func (s Setup) Compile(t T, n *Net, loss train.Loss, trainable []ir.OperandID) *compiler.Plan {
	t.Helper()
	plan, err := s.compile(n, loss, trainable)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func (s Setup) compile(n *Net, loss train.Loss, trainable []ir.OperandID) (*compiler.Plan, error) {
	if err := n.Err(); err != nil {
		return nil, err
	}
	g, err := train.New(n.Graph, slices.Repeat([]train.Loss{loss}, len(n.Outputs)), trainable)
	if err != nil {
		return nil, err
	}
	processor, err := cpu.New(s.ISA)
	if err != nil {
		return nil, err
	}
	processor = processor.WithDevice(&backend.DeviceContext{Allocator: nanAllocator{}})
	return compiler.CompileWith(g, compiler.Options{
		Backends: append(slices.Clone(s.Backends), processor, builtin.Backend{}),
		Batch:    s.Batch,
		Threads:  s.Threads,
		Uneven:   s.Uneven,
		Verify:   true,
	}, s.Strategy)
}

// HostBackends returns the backends that run any graph on the CPU, for tests that compile a graph themselves.
func HostBackends(t T) []backend.Backend {
	t.Helper()
	processor, err := cpu.New("")
	if err != nil {
		t.Fatal(err)
	}
	return []backend.Backend{processor, builtin.Backend{}}
}

// nanAllocator gives host memory that is filled with NaN.
type nanAllocator struct{ backend.Host }

func (a nanAllocator) Alloc(bytes int) ([]byte, error) {
	memory, err := a.Host.Alloc(bytes)
	floats := dtype.View[float32](memory)
	for i := range floats {
		floats[i] = float32(math.NaN())
	}
	return memory, err
}

// Run returns a plan's loss, outputs and gradients for a batch. It runs half of the batch first, so that anything
// left over from an earlier run shows.
func Run(t T, plan *compiler.Plan, batch *irtest.Batch) irtest.Result {
	t.Helper()
	var result irtest.Result
	err := withExecutor(plan, func(e *exec.Executor) error {
		_, err := runBatch(e, batch.Slice(batch.Len()/2, batch.Len()))
		if err != nil {
			return fmt.Errorf("half of the batch: %w", err)
		}
		result, err = runBatch(e, batch)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func withExecutor(plan *compiler.Plan, use func(*exec.Executor) error) error {
	e, err := exec.New(plan)
	if err != nil {
		return err
	}
	err = use(e)
	return errors.Join(err, e.Close())
}

func runBatch(e *exec.Executor, batch *irtest.Batch) (irtest.Result, error) {
	loss, err := e.Run(batch, exec.Gradients)
	if err != nil {
		return irtest.Result{}, err
	}
	result := irtest.Result{Loss: loss, Gradients: e.Gradients()}
	for _, outputs := range batch.Outputs {
		result.Outputs = append(result.Outputs, slices.Clone(outputs))
	}
	return result, nil
}
