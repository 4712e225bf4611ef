package main

import (
	"time"

	"github.com/hone/hone/internal/machine"
)

const (
	rule       = "==================================="
	pollPeriod = 100 * time.Millisecond
)

var gauges = [...]struct {
	name string
	read func() int64
}{{"RSS", machine.ResidentMemory}, {"HWM", machine.PeakMemory}, {"PSS", machine.ProportionalMemory}}

// measures holds the time and the memory of a run's phases.
type measures struct {
	poll   bool
	phases []phase
	// epochTimes has the time of each epoch's training steps.
	epochTimes []time.Duration
}

type phase struct {
	name  string
	time  time.Duration
	peaks [len(gauges)]int64
}

func (m *measures) measure(name string, work func() error) error {
	p, start, done := phase{name: name}, time.Now(), make(chan error)
	go func() { done <- work() }()
	var polls <-chan time.Time
	if m.poll {
		polls = time.Tick(pollPeriod)
	}
	for {
		select {
		case <-polls:
			p.sample()
		case err := <-done:
			if p.time = time.Since(start); m.poll {
				p.sample()
			}
			m.phases = append(m.phases, p)
			return err
		}
	}
}

func (p *phase) sample() {
	for i, gauge := range gauges {
		p.peaks[i] = max(p.peaks[i], gauge.read())
	}
}

func (m *measures) print(out *printer) {
	out.printf("%s\n", rule)
	for _, p := range m.phases {
		out.printf("%-12s takes %.4f ms\n", p.name, milliseconds(p.time))
	}
	for i, epoch := range m.epochTimes {
		out.printf("- Epoch %d      takes %.4f ms\n", i+1, milliseconds(epoch))
	}
	out.printf("%s\n", rule)
	for i := 0; m.poll && i < len(gauges); i++ {
		out.printf("%s\n", gauges[i].name)
		for _, p := range m.phases {
			out.printf("- %-12s takes %d kb\n", p.name, p.peaks[i]>>10)
		}
		out.printf("%s\n", rule)
	}
}

func milliseconds(d time.Duration) float64 { return 1e3 * d.Seconds() }
