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
	run   func(worker, task int)
	tasks int
	// Each worker has a range of the tasks, so that it finds their data in its cache from the last time.
	// Having finished it, it steals from the others': nothing waits for a worker that is asleep or has no core.
	// Task 0 is in no range, as the caller runs it without claiming it.
	ranges []taskRange
}

type taskRange struct{ first, count int }

// NewJob returns a job in which the i-th worker owns counts[i] tasks. Tasks are numbered from 0 in the order of their
// owners, and run is told which worker it runs on.
func NewJob(counts []int, run func(worker, task int)) *Job {
	j := &Job{run: run}
	for _, count := range counts {
		first := max(j.tasks, 1)
		j.tasks += count
		j.ranges = append(j.ranges, taskRange{first: first, count: j.tasks - first})
	}
	return j
}

// progress is the counters of one worker. They only grow, so that nothing has to be reset for a job: moving a cache
// line between cores takes as long as a small task does.
type progress struct {
	// claimed is the ticket of a job, plus the number of tasks that have been claimed from the worker's range of it.
	claimed atomic.Int64
	// finished counts all the tasks that the worker has ever run.
	finished atomic.Int64
	_        cpu.CacheLinePad
}

// claim takes the next of count tasks of the job with that ticket, and reports false if there is none. That is so for
// any job that has ended.
func (p *progress) claim(ticket int64, count int) (index int, ok bool) {
	for count > 0 {
		claimed := p.claimed.Load()
		taken := max(claimed-ticket, 0)
		if taken >= int64(count) {
			break
		}
		if p.claimed.CompareAndSwap(claimed, ticket+taken+1) {
			return int(taken), true
		}
	}
	return 0, false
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
	// ticket stands for the latest job, which is in jobs[ticket%2]. It is above all that was claimed of earlier
	// jobs. A nil job tells the workers to stop.
	ticket atomic.Int64
	jobs   [2]atomic.Pointer[Job]
	_      cpu.CacheLinePad

	progress []progress
	sleepers []sleeper
	running  sync.WaitGroup
	_        cpu.CacheLinePad
	// lastTicket is the ticket of the latest job, and lastTasks its size. delegated counts all the tasks that workers
	// other than the caller have ever claimed. Only the caller uses these.
	lastTicket, lastTasks, delegated int64
}

// New returns a pool of that many workers, and starts a goroutine for each but the first.
func New(workers int) *Pool {
	p := &Pool{progress: make([]progress, workers), sleepers: make([]sleeper, workers)}
	for i := range p.sleepers {
		p.sleepers[i].signal = make(chan struct{}, 1)
	}
	for i := 1; i < workers; i++ {
		p.running.Go(func() { p.serve(i) })
	}
	return p
}

// serve is the loop of each worker but the first.
func (p *Pool) serve(worker int) {
	ticket := int64(0)
	for {
		p.sleepers[worker].await(func() bool { return p.ticket.Load() != ticket })
		ticket = p.ticket.Load()
		j := p.jobs[ticket%2].Load()
		if p.ticket.Load() != ticket { // j may be a later job
			continue
		}
		if j == nil {
			return
		}
		for i := range j.ranges {
			if done := p.work(j, ticket, worker, (worker+i)%len(j.ranges)); done > 0 {
				p.progress[worker].finished.Add(int64(done))
				p.sleepers[0].wake()
			}
		}
	}
}

// work has a worker run what is left of an owner's range, and returns the number of tasks that this was.
func (p *Pool) work(j *Job, ticket int64, worker, owner int) (done int) {
	r := j.ranges[owner]
	for {
		index, ok := p.progress[owner].claim(ticket, r.count)
		if !ok {
			return done
		}
		j.run(worker, r.first+index)
		done++
		if index == r.count-1 {
			return done
		}
	}
}

// announce hands a job to the other workers.
func (p *Pool) announce(j *Job) {
	p.lastTicket += 2*p.lastTasks + 1 // an odd step, to the other of jobs
	p.jobs[p.lastTicket%2].Store(j)
	p.ticket.Store(p.lastTicket)
	for i := 1; i < len(p.sleepers); i++ {
		p.sleepers[i].wake()
	}
}

// Run returns when all of a job's tasks have run. In the mode [Serial] the caller runs them all, and leaves the pool
// to any other goroutine.
func (p *Pool) Run(j *Job, mode Mode) {
	if mode == Serial || j.tasks <= 1 {
		for task := range j.tasks {
			j.run(0, task)
		}
		return
	}
	p.announce(j)
	p.lastTasks = int64(j.tasks)
	j.run(0, 0)
	left := j.tasks - 1
	for owner := range j.ranges {
		left -= p.work(j, p.lastTicket, 0, owner)
	}
	if left > 0 {
		p.delegated += int64(left)
		p.sleepers[0].await(p.othersHaveFinished)
	}
}

// othersHaveFinished reports whether all the tasks that other workers have claimed have run.
func (p *Pool) othersHaveFinished() bool {
	finished := int64(0)
	for i := 1; i < len(p.progress); i++ {
		finished += p.progress[i].finished.Load()
	}
	return finished == p.delegated
}

// Close stops the workers, and waits for them.
func (p *Pool) Close() {
	p.announce(nil)
	p.running.Wait()
}
