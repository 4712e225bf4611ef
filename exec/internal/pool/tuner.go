package pool

import "time"

// Mode says how many workers run a job. Who runs a task does not affect its result.
type Mode int

// The modes.
const (
	// Parallel uses all the workers.
	Parallel Mode = iota
	// Serial uses only the calling goroutine.
	Serial
)

func (m Mode) other() Mode { return 1 - m }

// Tuner is a thread-count tuner: it times the steps of training or predictions, and picks the faster [Mode]. A short
// step is faster on one worker where the other cores are busy, or so far apart that cache lines are slow to move
// between them.
//
// A long period in the faster mode alternates with a trial of the other, which is just long enough to measure. The
// period doubles each time that the trial loses. The zero Tuner is ready, and starts in the mode Parallel.
type Tuner struct {
	// Impartial picks the faster mode by any margin. Otherwise a near tie goes to Parallel.
	Impartial bool

	mode    Mode
	inTrial bool
	// period is the length of the current period or, in a trial, of the last one. Zero stands for firstPeriod.
	period time.Duration
	// elapsed is the time since the period or the trial began. Only the steps in its second half are measured, as by
	// then the caches and the scheduler have settled.
	elapsed       time.Duration
	measuredTime  time.Duration
	measuredSteps int
	// stepTime is the last measurement of each mode.
	stepTime [2]time.Duration
}

const (
	// longStep is the time from which synchronization is too small a part of a step to make a trial worthwhile.
	longStep      = 2 * time.Millisecond
	firstPeriod   = 100 * time.Millisecond
	longestPeriod = 800 * time.Millisecond
)

// trialLength is longer in parallel, as the workers must first be woken and given cores.
var trialLength = [2]time.Duration{Parallel: 30 * time.Millisecond, Serial: 3 * time.Millisecond}

// Mode returns the mode for the next step.
func (t *Tuner) Mode() Mode { return t.mode }

// Record takes the time of a step that ran in the current mode, and may change the mode.
func (t *Tuner) Record(step time.Duration) {
	t.period = max(t.period, firstPeriod)
	length := t.period
	if t.inTrial {
		length = trialLength[t.mode]
	}
	t.elapsed += step
	if t.elapsed > length/2 {
		t.measuredTime += step
		t.measuredSteps++
	}
	if t.elapsed < length || t.measuredSteps < 2 {
		return
	}
	t.stepTime[t.mode] = t.measuredTime / time.Duration(t.measuredSteps)
	t.elapsed = 0
	t.measuredTime, t.measuredSteps = 0, 0
	if t.inTrial {
		t.endTrial()
	} else {
		t.endPeriod()
	}
}

// endPeriod starts a trial of the other mode, unless the steps are long.
func (t *Tuner) endPeriod() {
	if t.mode == Parallel && t.stepTime[Parallel] > longStep {
		return
	}
	t.mode = t.mode.other()
	t.inTrial = true
}

// endTrial starts a period in the faster mode.
func (t *Tuner) endTrial() {
	t.inTrial = false
	if t.faster() == t.mode {
		t.period = firstPeriod
		return
	}
	t.mode = t.mode.other()
	t.period = min(2*t.period, longestPeriod)
}

// faster picks Serial only if it saves an eighth, unless t is impartial, as a pause is likelier to have spoilt the
// parallel measurement.
func (t *Tuner) faster() Mode {
	margin := t.stepTime[Parallel] / 8
	if t.Impartial {
		margin = 0
	}
	if t.stepTime[Serial] < t.stepTime[Parallel]-margin {
		return Serial
	}
	return Parallel
}
