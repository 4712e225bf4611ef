package exec

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

// spinFor is how long a worker watches for the next job, or the caller for the end of one, before it sleeps.
// Waking takes tens of microseconds, which is the length of a small op.
const spinFor = 300 * time.Microsecond

// job is a fixed number of tasks that may run in any order, on any workers. It can be run again and again.
type job struct {
	run func(worker, task int)
	// Each worker has a range of the tasks, so that it finds their data in its cache from the last time.
	// Having finished it, it takes from the others': nothing waits for a worker that is asleep or has no core.
	ranges []taskRange
	tasks  int32
	_      cpu.CacheLinePad
	left   atomic.Int32
	_      cpu.CacheLinePad
}

type taskRange struct {
	next       atomic.Int32
	first, end int32
	_          cpu.CacheLinePad
}

// newJob takes the number of tasks in each worker's range.
func newJob(counts []int, run func(worker, task int)) *job {
	j := &job{run: run, ranges: make([]taskRange, len(counts))}
	for i, count := range counts {
		r := &j.ranges[i]
		r.first, r.end = j.tasks, j.tasks+int32(count)
		r.next.Store(r.end)
		j.tasks = r.end
	}
	return j
}

// help runs tasks until none is free, and reports whether it finished the job.
func (j *job) help(worker int) bool {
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
	return done > 0 && j.left.Add(-done) == 0
}

// sleeper is a goroutine that waits for a condition.
type sleeper struct {
	asleep atomic.Bool
	bell   chan struct{}
	_      cpu.CacheLinePad
}

// await spins, then sleeps, until ready. Whoever makes that true must call wake afterwards.
func (s *sleeper) await(ready func() bool) {
	var deadline time.Time
	for spins := 1; !ready(); spins++ {
		if spins%1024 != 0 {
			continue
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(spinFor)
		}
		if time.Until(deadline) > 0 {
			continue
		}
		s.asleep.Store(true)
		if !ready() || !s.asleep.CompareAndSwap(true, false) {
			<-s.bell
		}
	}
}

func (s *sleeper) wake() {
	if s.asleep.Load() && s.asleep.CompareAndSwap(true, false) {
		s.bell <- struct{}{}
	}
}

// pool is the long-lived workers. Worker 0 is the goroutine that calls run.
type pool struct {
	_ cpu.CacheLinePad
	// round counts the jobs. A nil job tells the workers to stop.
	round   atomic.Uint32
	job     atomic.Pointer[job]
	_       cpu.CacheLinePad
	workers []sleeper
	running sync.WaitGroup
}

func newPool(workers int) *pool {
	p := &pool{workers: make([]sleeper, workers)}
	for i := range p.workers {
		p.workers[i].bell = make(chan struct{}, 1)
	}
	for i := 1; i < workers; i++ {
		p.running.Go(func() { p.serve(i) })
	}
	return p
}

func (p *pool) serve(worker int) {
	for seen := uint32(0); ; {
		p.workers[worker].await(func() bool { return p.round.Load() != seen })
		seen = p.round.Load()
		j := p.job.Load()
		if j == nil {
			return
		}
		if j.help(worker) {
			p.workers[0].wake()
		}
	}
}

func (p *pool) announce(j *job) {
	p.job.Store(j)
	p.round.Add(1)
	for i := 1; i < len(p.workers); i++ {
		p.workers[i].wake()
	}
}

// run returns when all the job's tasks have. If alone, it does not call the other workers.
func (p *pool) run(j *job, alone bool) {
	// A worker still looking at this job from its last run may take a task as soon as its range is open.
	j.left.Store(j.tasks)
	for i := range j.ranges {
		j.ranges[i].next.Store(j.ranges[i].first)
	}
	if !alone {
		p.announce(j)
	}
	j.help(0)
	p.workers[0].await(func() bool { return j.left.Load() == 0 })
}

func (p *pool) close() {
	p.announce(nil)
	p.running.Wait()
}
