package exec

import (
	"errors"
	"time"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec/internal/pool"
	"github.com/hone/hone/ir"
)

// pass is the batch under way, or the last one.
type pass struct {
	// batch is nil between runs, and weighted also where the batch has no sample weights.
	batch    Batch
	weighted WeightedBatch
	goal     Goal
	samples  int
	// shards is the number that the batch is cut into, and losses has the sum of the losses of each.
	shards   int
	losses   []float64
	began    time.Time
	stepSeed uint64
}

// Run takes a batch to the goal, and returns its mean loss unless the goal is [Outputs].
func (e *Executor) Run(batch Batch, goal Goal) (float64, error) {
	return e.run(batch, goal, e.drawStepSeed(goal))
}

// drawStepSeed returns the [backend.Run.StepSeed] of a batch. Only a step of training that has random ops draws from
// the host's generator.
func (e *Executor) drawStepSeed(goal Goal) uint64 {
	if !e.hasRandomOps || goal != Gradients {
		return 0
	}
	return max(e.memory[ir.Host].device.Generator.Uint64(), 1)
}

// run is Run with the seed given, so that a batch can run twice with the same dropout.
func (e *Executor) run(batch Batch, goal Goal, stepSeed uint64) (float64, error) {
	if batch.Len() < 1 {
		return 0, errors.New("the batch has no samples")
	}
	if goal > Outputs && e.plan.Graph.Loss == ir.None {
		return 0, errors.New("the plan has no loss")
	}
	p := &e.pass
	p.batch = batch
	p.weighted, _ = batch.(WeightedBatch)
	p.goal = goal
	p.samples = batch.Len()
	p.shards = min(e.plan.Shards, p.samples)
	p.began = time.Now()
	p.stepSeed = stepSeed
	e.mode = pool.Parallel
	if goal == Gradients { // only steps of training are timed
		e.mode = e.tuner.Mode()
	}

	err := e.runShards()
	p.batch, p.weighted = nil, nil
	if err == nil && goal == Gradients {
		err = e.runOnce(compiler.Finish)
	}
	// Shards are summed in order, whichever workers ran them, so that a run can be repeated bit for bit.
	total := 0.0
	for _, loss := range p.losses[:p.shards] {
		total += loss
	}
	return total / float64(p.samples), err
}

// prepareShards makes the job that gives each worker its shards, if each worker has an arena.
func (e *Executor) prepareShards() {
	e.pass.shards = 1
	e.pass.losses = make([]float64, e.plan.Shards)
	if e.plan.Arenas == 1 {
		return
	}
	counts := make([]int, e.plan.Threads)
	for worker := range counts {
		from, to := backend.Partition(e.plan.Shards, worker, len(counts))
		counts[worker] = to - from
	}
	e.shardJob = pool.NewJob(counts, func(worker, shard int) { e.fail(e.runShard(worker, shard)) })
}

func (e *Executor) runShards() error {
	if e.shardJob != nil {
		return e.runJob(e.shardJob)
	}
	for shard := range e.pass.shards {
		if err := e.runShard(0, shard); err != nil {
			return err
		}
	}
	return nil
}

// runShard runs one shard of the batch in a worker's arena, in micro-batches of even size.
func (e *Executor) runShard(worker, shard int) error {
	p := &e.pass
	if shard >= p.shards {
		return nil
	}
	a := e.arenas[worker]
	first, end := backend.Partition(p.samples, shard, p.shards)
	microBatches := (end - first + e.plan.MicroBatch - 1) / e.plan.MicroBatch
	total := 0.0
	for i := range microBatches {
		from, to := backend.Partition(end-first, i, microBatches)
		a.first = first + from
		loss, err := e.runMicroBatch(&e.workers[worker], a, position{
			count:       to - from,
			firstSample: a.first,
			shard:       shard,
			shards:      p.shards,
			overwrite:   i == 0,
			stepSeed:    p.stepSeed,
		})
		if err != nil {
			return err
		}
		total += loss
	}
	p.losses[shard] = total
	return nil
}

// runMicroBatch takes a micro-batch to the pass's goal, and returns the sum of its samples' losses.
func (e *Executor) runMicroBatch(w *worker, a *arena, at position) (loss float64, err error) {
	if err := e.runForward(w, a, at); err != nil {
		return 0, err
	}
	if e.pass.goal >= MeanLoss {
		loss, err = e.runLoss(w, a, at)
		if err != nil {
			return 0, err
		}
	}
	if err := e.runStages(w, at, a.storeOutputs); err != nil {
		return 0, err
	}
	if e.pass.goal == Gradients && e.plan.Graph.SampleWeight != ir.None {
		err = e.runBackward(w, a, at)
	}
	return loss, err
}

// runForward computes the outputs. It skips the inputs and the frozen prefix if the cache has the prefix's results.
func (e *Executor) runForward(w *worker, a *arena, at position) error {
	if !e.restorePrefix(a, at.count) {
		if err := e.runStages(w, at, a.loadInputs); err != nil {
			return err
		}
		if err := e.runLayers(w, a, at, a.sections[compiler.Prefix]); err != nil {
			return err
		}
		e.savePrefix(a, at.count)
	}
	return e.runLayers(w, a, at, a.sections[compiler.Forward])
}

// runLoss reads the targets, and returns the sum of the samples' losses.
func (e *Executor) runLoss(w *worker, a *arena, at position) (float64, error) {
	if err := e.runStages(w, at, a.loadTargets); err != nil {
		return 0, err
	}
	if err := e.runStages(w, at, a.sections[compiler.Loss]); err != nil {
		return 0, err
	}
	total := 0.0
	for sample, loss := range dtype.View[float32](a.tensors[e.plan.Graph.Loss].Memory)[:at.count] {
		total += float64(loss)
		if e.pass.weighted != nil {
			e.pass.weighted.RecordLoss(a.first+sample, loss)
		}
	}
	return total, nil
}

// runBackward adds the micro-batch's part of the mean loss's gradients to its shard.
func (e *Executor) runBackward(w *worker, a *arena, at position) error {
	weights := dtype.View[float32](a.tensors[e.plan.Graph.SampleWeight].Memory)
	for sample := range at.count {
		weight := float32(1)
		if e.pass.weighted != nil {
			weight = e.pass.weighted.Weight(a.first + sample)
		}
		weights[sample] = weight / float32(e.pass.samples)
	}
	return e.runStages(w, at, a.sections[compiler.Backward])
}
