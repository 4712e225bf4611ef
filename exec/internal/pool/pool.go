// Package pool runs short parallel jobs on long-lived workers, with work stealing and without allocating.
// A [Tuner] finds out whether more than one worker pays.
package pool

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

// spinFor is how long a worker watches for the next job, or the caller for the end of one, before it sleeps.
// Waking takes tens of microseconds, which is the length of a small op.
const spinFor = 300 * time.Microsecond

// spinsPerClockRead keeps reading the clock a small part of spinning.
const spinsPerClockRead = 1024

// Job is a fixed number of tasks that may run in any order, on any workers. It can be run again and again.
type Job struct {
	run func(worker, task int)
	// Each worker has a range of the tasks, so that it finds their data in its cache from the last time.
	// Having finished it, it steals from the others': nothing waits for a worker that is asleep or has no core.
	ranges []taskRange
	tasks  int32
	_      cpu.CacheLinePad
	// unfinished counts the tasks of this run that have not ended.
	unfinished atomic.Int32
	_          cpu.CacheLinePad
}

// taskRange is the tasks first..end that one worker owns. Those from next on have not been claimed.
type taskRange struct {
	next       atomic.Int32
	first, end int32
	_          cpu.CacheLinePad
}

// NewJob returns a job in which the i-th worker owns counts[i] tasks. Tasks are numbered from 0 in the order of their
// owners, and run is told which worker it runs on.
func NewJob(counts []int, run func(worker, task int)) *Job {
	j := &Job{run: run, ranges: make([]taskRange, len(counts))}
	for i, count := range counts {
		r := &j.ranges[i]
		r.first = j.tasks
		r.end = r.first + int32(count)
		r.next.Store(r.end)
		j.tasks = r.end
	}
	return j
}

// work claims and runs tasks until none is left to claim, and reports whether it finished the job.
func (j *Job) work(worker int) bool {
	done := int32(0)
	for i := range j.ranges {
		r := &j.ranges[(worker+i)%len(j.ranges)]
		for next := r.next.Load(); next < r.end; next = r.next.Load() {
			if r.next.CompareAndSwap(next, next+1) {
				j.run(worker, int(next))
				done++
			}
		}
	}
	return done > 0 && j.unfinished.Add(-done) == 0
}

// sleeper is a goroutine that waits for a condition.
type sleeper struct {
	asleep atomic.Bool
	signal chan struct{}
	_      cpu.CacheLinePad
}

// await spins, then sleeps, until ready. Whoever makes that true must call wake afterwards.
func (s *sleeper) await(ready func() bool) {
	var deadline time.Time
	for spins := 1; !ready(); spins++ {
		if spins%spinsPerClockRead != 0 {
			continue
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(spinFor)
		}
		if time.Until(deadline) > 0 {
			continue
		}
		s.asleep.Store(true)
		// If it became ready meanwhile, take the sleep back. Where a waker was quicker, its signal must be received.
		if ready() && s.asleep.CompareAndSwap(true, false) {
			continue
		}
		<-s.signal
	}
}

func (s *sleeper) wake() {
	if s.asleep.Load() && s.asleep.CompareAndSwap(true, false) {
		s.signal <- struct{}{}
	}
}

// Pool is a set of long-lived workers. Worker 0 is the goroutine that calls [Pool.Run], and one at a time may do so.
type Pool struct {
	_ cpu.CacheLinePad
	// round counts the jobs. A nil job tells the workers to stop.
	round   atomic.Uint32
	job     atomic.Pointer[Job]
	_       cpu.CacheLinePad
	workers []sleeper
	running sync.WaitGroup
}

// New returns a pool of that many workers, and starts a goroutine for each but the first.
func New(workers int) *Pool {
	p := &Pool{workers: make([]sleeper, workers)}
	for i := range p.workers {
		p.workers[i].signal = make(chan struct{}, 1)
	}
	for i := 1; i < workers; i++ {
		p.running.Go(func() { p.serve(i) })
	}
	return p
}

// serve is the loop of each worker but the first.
func (p *Pool) serve(worker int) {
	seen := uint32(0)
	for {
		p.workers[worker].await(func() bool { return p.round.Load() != seen })
		seen = p.round.Load()
		j := p.job.Load()
		if j == nil {
			return
		}
		if j.work(worker) {
			p.workers[0].wake()
		}
	}
}

// announce hands a job to the other workers.
func (p *Pool) announce(j *Job) {
	p.job.Store(j)
	p.round.Add(1)
	for i := 1; i < len(p.workers); i++ {
		p.workers[i].wake()
	}
}

// Run returns when all of a job's tasks have run. In the mode [Serial] the caller runs them all, and leaves the pool
// to any other goroutine.
func (p *Pool) Run(j *Job, mode Mode) {
	if mode == Serial {
		for task := range int(j.tasks) {
			j.run(0, task)
		}
		return
	}
	// A worker still looking at this job from its last run may take a task as soon as its range is open.
	j.unfinished.Store(j.tasks)
	for i := range j.ranges {
		j.ranges[i].next.Store(j.ranges[i].first)
	}
	p.announce(j)
	j.work(0)
	p.workers[0].await(func() bool { return j.unfinished.Load() == 0 })
}

// Close stops the workers, and waits for them.
func (p *Pool) Close() {
	p.announce(nil)
	p.running.Wait()
}
