package exec

import (
	"sync/atomic"
	"time"

	"github.com/hone/hone/exec/internal/pool"
)

// team lends a model's workers to a run that begins while no other is under way. Runs that overlap have the cores busy
// already, and each keeps to its own goroutine.
type team struct {
	// runs counts those under way. The one that raises it from zero owns the workers and the tuner until it ends.
	runs  atomic.Int32
	tuner pool.Tuner
}

// run calls work with the mode that its jobs may use.
func (t *team) run(work func(pool.Mode) error) error {
	alone := t.runs.Add(1) == 1
	defer t.runs.Add(-1)
	if !alone {
		return work(pool.Serial)
	}
	start := time.Now()
	err := work(t.tuner.Mode())
	t.tuner.Record(time.Since(start))
	return err
}
