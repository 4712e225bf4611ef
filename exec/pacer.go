package exec

import "time"

// pacer decides whether the workers help with a short step at all. Where their cores are busy, or far apart
// so that every line is slow to change hands, one alone is faster. Who runs a task does not affect its result.
//
// The two ways take turns. The faster one's turns grow, and the other's stay just long enough to measure.
type pacer struct {
	way way
	// turn is the length of the current one, of which elapsed has passed. Steps in its second half are measured,
	// as by then the caches and the scheduler have settled.
	turn, elapsed, measured time.Duration
	steps                   int
	// perStep is the last measurement of each way, and streak the last turn of the faster.
	perStep [2]time.Duration
	streak  time.Duration
}

type way int

const (
	together way = iota
	alone
)

const (
	// longStep is the time from which the workers' meetings are too small a part of a step to matter.
	longStep    = 2 * time.Millisecond
	firstTurn   = 100 * time.Millisecond
	longestTurn = 800 * time.Millisecond
)

// trialTurn is longer for the workers together, who must first be woken and given cores.
var trialTurn = [2]time.Duration{together: 30 * time.Millisecond, alone: 3 * time.Millisecond}

// record takes the time of a step, and may change the way.
func (p *pacer) record(step time.Duration) {
	if p.turn == 0 {
		p.turn = firstTurn
	}
	if p.elapsed += step; p.elapsed > p.turn/2 {
		p.measured, p.steps = p.measured+step, p.steps+1
	}
	if p.elapsed < p.turn || p.steps < 2 {
		return
	}
	ended, wasTrial := p.way, p.turn == trialTurn[p.way]
	p.perStep[ended], p.elapsed, p.measured, p.steps = p.measured/time.Duration(p.steps), 0, 0, 0
	switch {
	case ended == together && p.perStep[together] > longStep && !wasTrial:
	case !wasTrial:
		p.streak, p.way = p.turn, 1-ended
		p.turn = trialTurn[p.way]
	case p.faster() == ended:
		p.turn = firstTurn
	default:
		p.way, p.turn = 1-ended, min(2*p.streak, longestTurn)
	}
}

// faster leans to the workers together, as a pause in their measurement is the likelier error.
func (p *pacer) faster() way {
	if 8*p.perStep[alone] < 7*p.perStep[together] {
		return alone
	}
	return together
}
