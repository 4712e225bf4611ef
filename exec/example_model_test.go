package exec_test

import (
	"fmt"
	"log"
	"sync"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
)

func orStop[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

var onTheCPU = []backend.Backend{orStop(cpu.New("")), builtin.Backend{}}

// Ops on constants are evaluated by the kernels that training uses. Here a Scan sums a sequence from its end.
func ExampleFold() {
	b := ir.NewBuilder(&ir.Graph{})
	_, b.Outputs = b.Scan(ir.Scan{
		Carry:   []ir.OperandID{b.Full(ir.Shape{1}, 0)},
		Inputs:  []ir.ScanInput{{Sequence: b.Numbers(ir.Shape{4}, []int{1, 2, 3, 4}), Chunk: -1}},
		Outputs: []ir.ScanOutput{{Backwards: true}},
		Body: func(carry, chunks []ir.OperandID) (next, results []ir.OperandID) {
			sum := []ir.OperandID{b.Apply(ir.Add, carry[0], chunks[0])}
			return sum, sum
		},
	})
	fmt.Println(exec.Fold(b.Graph, onTheCPU))
	// Output: [[10 9 7 4]] <nil>
}

// runningTotal is a stateful op.
type runningTotal struct{}

func (runningTotal) Name() string                            { return "RunningTotal" }
func (runningTotal) Infer(in []ir.Shape) ([]ir.Shape, error) { return in[:1], nil }

func (runningTotal) Start(b *ir.Builder, in []ir.OperandID) []ir.OperandID {
	return []ir.OperandID{b.Full(b.Shape(in[0]), 0)}
}

func (runningTotal) Step(b *ir.Builder, state, in []ir.OperandID) (ir.OperandID, []ir.OperandID) {
	total := b.Apply(ir.Add, state[0], in[0])
	return total, []ir.OperandID{total}
}

// Each goroutine has a run state, and all share the compiled model.
func ExampleModel() {
	b := ir.NewBuilder(&ir.Graph{})
	b.Outputs = []ir.OperandID{b.Apply(runningTotal{}, b.Input("x", ir.Shape{1}))}
	model := orStop(exec.NewModel(b.Graph, 0, onTheCPU, nil))
	defer model.Close()

	var totals [3][4]float32
	var running sync.WaitGroup
	for i := range totals {
		state := orStop(model.NewRunState())
		running.Go(func() {
			for run := range totals[i] {
				if run == 3 {
					state.Reset()
				}
				if err := state.Run([][]float32{{float32(i + 1)}}, [][]float32{totals[i][run:][:1]}); err != nil {
					log.Fatal(err)
				}
			}
		})
	}
	running.Wait()
	fmt.Println(totals)
	// Output: [[1 2 3 1] [2 4 6 2] [3 6 9 3]]
}
