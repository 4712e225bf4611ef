package exec

import (
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/exec/internal/pool"
)

// task is one part of a kernel.
type task struct {
	backend.Kernel
	part int
}

// stage is tasks that may run at the same time. A single task has no job.
type stage struct {
	tasks []task
	job   *pool.Job
}

// node returns the position in the plan of a stage in a per-sample section, where each stage has one node.
func (s stage) node() int { return s.tasks[0].Node }

// worker is the state of one of the pool's workers.
type worker struct {
	run backend.Run
	// observed is room for the real values of a quantized result, for observers.
	observed []float32
	_        cpu.CacheLinePad
}

// newStage gives each worker a run of each kernel's parts. Kernels with fewer parts than there are workers are dealt
// out in rotation.
func (e *Executor) newStage(kernels ...backend.Kernel) stage {
	workers := len(e.workers)
	byWorker := make([][]task, workers)
	rotation := 0
	for _, kernel := range kernels {
		kernel.Parts = max(kernel.Parts, 1)
		for part := range kernel.Parts {
			owner := part * workers / kernel.Parts
			if kernel.Parts < workers {
				owner = rotation % workers
				rotation++
			}
			byWorker[owner] = append(byWorker[owner], task{Kernel: kernel, part: part})
		}
	}
	s := stage{tasks: slices.Concat(byWorker...)}
	if len(s.tasks) > 1 {
		counts := make([]int, workers)
		for i, tasks := range byWorker {
			counts[i] = len(tasks)
		}
		s.job = pool.NewJob(counts, func(index, task int) {
			w := &e.workers[index]
			e.jobPosition.copyTo(&w.run)
			e.fail(e.runTask(&s.tasks[task], &w.run))
		})
	}
	return s
}

// position says where in a step a stage runs. It has the fields of a [backend.Run] that are the same for all workers.
type position struct {
	count, firstSample int
	shard, shards      int
	overwrite          bool
	stepSeed           uint64
}

func (p position) copyTo(r *backend.Run) {
	r.Count, r.Sample = p.count, p.firstSample
	r.Shard, r.Shards = p.shard, p.shards
	r.Overwrite = p.overwrite
	r.StepSeed = p.stepSeed
}

func (e *Executor) runTask(t *task, r *backend.Run) error {
	r.Part, r.Parts = t.part, t.Parts
	if e.reporter.monitor.Observed() {
		return e.observeTask(t, r)
	}
	return t.Run(r)
}

// runStages runs stages in order on a worker. Only worker 0, outside any job, may run a stage that has a job.
func (e *Executor) runStages(w *worker, at position, stages []stage) error {
	at.copyTo(&w.run)
	for i := range stages {
		s := &stages[i]
		if s.job == nil {
			if err := e.runTask(&s.tasks[0], &w.run); err != nil {
				return err
			}
			continue
		}
		if e.jobPosition != at { // a needless store would take the cache line from the other workers
			e.jobPosition = at
		}
		if err := e.runJob(s.job); err != nil {
			return err
		}
	}
	return nil
}

// runJob runs a job on the pool, and returns the first error of its tasks.
func (e *Executor) runJob(j *pool.Job) error {
	e.pool.Run(j, e.mode)
	if e.failure.Load() == nil {
		return nil
	}
	return *e.failure.Swap(nil)
}

// fail records an error of a task.
func (e *Executor) fail(err error) {
	if err != nil {
		kept := err // so that only a failure allocates
		e.failure.CompareAndSwap(nil, &kept)
	}
}
