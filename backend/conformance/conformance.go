// Package conformance checks a backend against the CPU's, for the tests of those who write one.
//
//	if _, err := conformance.Check(mine); err != nil {
//		t.Fatal(err)
//	}
//
// For tests of your own, [Setup.Compile] and [Run] take one graph through one plan, and package ir/irtest has
// a float64 reference to compare the result with.
package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/irtest"
)

// Case is a small model with one output.
type Case = irtest.Case

// Net builds a [Case], with random weights.
type Net = irtest.Net

// Cases returns the models that [Check] trains: all those that the CPU and integer backends are tested on.
func Cases() []Case { return append(irtest.Cases(), irtest.QuantizedCases()...) }

// Check tries the backend's device. Then it trains each of [Cases] and the extra ones, with the backend ahead of the
// CPU, under several plans. Losses, outputs and gradients must be those of the CPU alone, within a ten-thousandth of
// their largest, unless a case allows its gradients to be rounded. It returns the names of the ops that the backend
// ran, and fails if there are none.
func Check(b backend.Backend, extra ...Case) (ran []string, err error) {
	return CheckCases(b, append(Cases(), extra...))
}

// CheckCases is [Check] on the given cases alone, which is quicker while one op is being written.
func CheckCases(b backend.Backend, cases []Case) (ran []string, err error) {
	if err := checkDevice(b); err != nil {
		return nil, fmt.Errorf("the device: %w", err)
	}
	checker := checker{backend: b, ran: map[string]bool{}}
	var failures []error
	for _, c := range cases {
		if err := checker.checkCase(c); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.Name, err))
		}
	}
	if len(checker.ran) == 0 && len(failures) == 0 {
		return nil, errors.New("the backend takes no op of any case, so it needs cases of its own")
	}
	return slices.Sorted(maps.Keys(checker.ran)), errors.Join(failures...)
}

const batchSize = 5

// checkedSetups cover whole and short micro-batches, split ops, shards and gradient checkpointing, as far as the
// device allows them.
var checkedSetups = []Setup{
	{Threads: 1, Strategy: compiler.Strategy{
		MicroBatch: 1, Arenas: 1, Shards: 1, LowMemory: true, CheckpointSegments: 2,
	}},
	{Threads: 2, Strategy: compiler.Strategy{MicroBatch: 3, Arenas: 1, Shards: 1}},
	{Threads: 2, Strategy: compiler.Strategy{MicroBatch: 2, Arenas: 2, Shards: 2}},
}

// checker runs cases on one backend.
type checker struct {
	backend backend.Backend
	// ran has the names of the ops that the backend has taken.
	ran map[string]bool
}

func (k checker) checkCase(c Case) error {
	n := c.Net()
	if err := n.Err(); err != nil {
		return err
	}
	// With only the last weight training, kernels are asked for some of their gradients.
	last := n.Weights[max(len(n.Weights)-1, 0):]
	for _, trainable := range slices.CompactFunc([][]ir.OperandID{n.Weights, last, nil}, slices.Equal) {
		for _, setup := range checkedSetups {
			setup.Batch = batchSize
			if err := k.checkSetup(c, n, trainable, setup); err != nil {
				return fmt.Errorf("with %d of %d weights training, on %d threads, under %+v: %w",
					len(trainable), len(n.Weights), setup.Threads, setup.Strategy, err)
			}
		}
	}
	return nil
}

func (k checker) checkSetup(c Case, n *Net, trainable []ir.OperandID, cpuAlone Setup) error {
	withBackend := cpuAlone
	withBackend.Backends = []backend.Backend{k.backend}
	got, err := withBackend.compile(n, c.LossOrDefault(), trainable)
	if err != nil {
		return err
	}
	ops := opsOfFirstBackend(got)
	if len(ops) == 0 {
		return nil
	}
	for _, name := range ops {
		k.ran[name] = true
	}
	want, err := cpuAlone.compile(n, c.LossOrDefault(), trainable)
	if err != nil {
		return err
	}
	return comparePlans(n, want, got, cmp.Or(c.GradientTolerance, tolerance))
}

func opsOfFirstBackend(plan *compiler.Plan) (names []string) {
	for _, node := range plan.Graph.Nodes {
		if node.Backend == 0 {
			names = append(names, node.Op.Name())
		}
	}
	return names
}
