package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/machine"
)

type benchRecord struct {
	StepMS    float64    `json:"step_ms"`
	PeakMiB   float64    `json:"peak_rss_mib"`
	ISA       string     `json:"isa"`
	BatchSize int        `json:"batch_size"`
	Threads   int        `json:"threads"`
	Steps     int        `json:"steps"`
	Profile   []opRecord `json:"profile,omitempty"`
}

// opRecord gives the time a step that all threads together spend in an op.
type opRecord struct {
	Phase string  `json:"phase"`
	Op    string  `json:"op"`
	Shape []int   `json:"shape,omitempty"`
	Name  string  `json:"name,omitempty"`
	MS    float64 `json:"ms"`
}

var phases = [compiler.Sections]string{
	compiler.Derive: "update", compiler.Prefix: "forward", compiler.Forward: "forward",
	compiler.Loss: "loss", compiler.Backward: "backward", compiler.Finish: "update",
}

const (
	warmUpSteps = 3
	// Without --steps, timing ends after benchTime, or after maxTimedSteps, whose times take memory.
	benchTime     = 2 * time.Second
	maxTimedSteps = 50000
)

// benchmark watches a Fit that has no end: it times some steps, profiles as many again if asked, and stops it.
// The profile has steps of its own, as the clock slows small ops.
type benchmark struct {
	steps    int // how many to time, or 0 to go by duration
	duration time.Duration
	profile  bool

	monitor exec.Monitor
	ops     exec.Profile
	stop    context.CancelCauseFunc

	stepsSeen            int // since the warm-up, so negative during it
	timingBegan, lastEnd time.Time
	stepTimes            []time.Duration
	timingDone           bool
}

// errMeasured is the cause with which a benchmark stops its Fit.
var errMeasured = errors.New("measured")

func newBenchmark(duration time.Duration) *benchmark {
	return &benchmark{duration: duration, stepsSeen: -warmUpSteps}
}

// config returns the settings of a trainer that the benchmark can watch.
func (b *benchmark) config() hone.Config {
	return hone.Config{
		LearningRate: 1e-5, // low, so that a model does not diverge on random targets
		Epochs:       1 << 20,
		NoValidation: true,
		NoShuffle:    true,
		Head:         hone.KeepHead,
		Protect:      hone.Off,
		NoStatistics: true,
		Progress:     b.observe,
		Monitor:      &b.monitor,
	}
}

func benchCommand(out *output) *cobra.Command {
	b := newBenchmark(benchTime)
	j := job{config: b.config()}
	command := &cobra.Command{
		Use:     "bench MODEL",
		Short:   "Time a training step on random data",
		Example: "  hone bench vww.tflite --batch-size 32 --profile",
		Args:    oneModel,
		RunE: work(func(ctx context.Context, args []string) error {
			return j.withTrainer(args[0], func(trainer *hone.Trainer) error { return b.run(ctx, out, trainer) })
		}),
	}
	stepFlags(command, &j.config)
	command.Flag("lr").Usage = "learning `RATE` (default 1e-5)"
	countFlag(command.Flags(), &b.steps, "steps", "time `N` steps (default: as many as fit in 2 s)")
	command.Flags().BoolVar(&b.profile, "profile", false, "also give the time of each op")
	return command
}

// observe is called after each step and each epoch.
func (b *benchmark) observe(p hone.Progress) {
	now := time.Now()
	elapsed := now.Sub(b.lastEnd)
	b.lastEnd = now
	if p.Finished != nil {
		return
	}
	b.stepsSeen++
	switch {
	case b.stepsSeen <= 0:
		b.timingBegan = now
	case !b.timingDone:
		b.stepTimes = append(b.stepTimes, elapsed)
		if b.timedEnough(now) {
			b.endTiming()
		}
	case b.stepsSeen == 2*len(b.stepTimes):
		b.stop(errMeasured)
	}
}

func (b *benchmark) timedEnough(now time.Time) bool {
	if b.steps > 0 {
		return b.stepsSeen == b.steps
	}
	outOfTime := b.stepsSeen >= warmUpSteps && now.Sub(b.timingBegan) > b.duration
	return outOfTime || b.stepsSeen == maxTimedSteps
}

// endTiming starts the profile, or stops the run if there is to be none.
func (b *benchmark) endTiming() {
	b.timingDone = true
	if b.profile {
		b.monitor.Observe(b.ops.Record)
	} else {
		b.stop(errMeasured)
	}
}

func (b *benchmark) run(ctx context.Context, out *output, trainer *hone.Trainer) error {
	record, err := b.measure(ctx, trainer)
	if err == nil {
		out.result(record, record.text())
	}
	return err
}

func (b *benchmark) measure(ctx context.Context, trainer *hone.Trainer) (benchRecord, error) {
	config := trainer.Config()
	ctx, b.stop = context.WithCancelCause(ctx)
	defer b.stop(nil)
	batches := 128
	if config.Optimizer == hone.AutoOptimizer { // which goes through the samples before its first step
		batches = 8
	}
	// A model states the size of a sample, which must fit before one is made.
	if _, err := trainer.Usage(); errors.As(err, new(*hone.MemoryError)) {
		return benchRecord{}, err
	}
	data := newRandomData(trainer, batches*config.BatchSize)
	if _, err := trainer.Fit(ctx, data); err != nil && !errors.Is(err, errMeasured) {
		return benchRecord{}, err
	}
	return b.record(config), nil
}

func (b *benchmark) record(config hone.Config) benchRecord {
	slices.Sort(b.stepTimes)
	steps := len(b.stepTimes)
	record := benchRecord{
		StepMS:    milliseconds(b.stepTimes[steps/2]),
		PeakMiB:   mebibytes(machine.PeakMemory()),
		ISA:       config.ISA,
		BatchSize: config.BatchSize,
		Threads:   config.Threads,
		Steps:     steps,
	}
	for _, timing := range b.ops.Stats().Timings {
		record.Profile = append(record.Profile, opRecord{
			Phase: phases[timing.Section],
			Op:    timing.Op,
			Shape: timing.Shape,
			Name:  timing.Source.Name,
			MS:    milliseconds(timing.Elapsed) / float64(steps),
		})
	}
	return record
}

func (r benchRecord) text() string {
	text := fmt.Sprintf("%.4g ms a step (median of %d), batch size %d, %d threads, %s kernels, %.1f MiB at peak",
		r.StepMS, r.Steps, r.BatchSize, r.Threads, r.ISA, r.PeakMiB)
	if r.Profile == nil {
		return text
	}
	total := 0.0
	for _, op := range r.Profile {
		total += op.MS
	}
	rows := []string{"thread ms\tshare\tphase\top\tresult\tname"}
	for _, op := range r.Profile {
		rows = append(rows, fmt.Sprintf("%.4f\t%.1f%%\t%s\t%s\t%v\t%.40s",
			op.MS, 100*op.MS/total, op.Phase, op.Op, op.Shape, op.Name))
	}
	return table(rows) + "\n" + text
}
