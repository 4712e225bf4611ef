package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/compiler"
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

type benchmark struct {
	steps   int
	profile bool
}

func benchCommand(out *output) *cobra.Command {
	// A low rate keeps a model from diverging on random targets.
	config, b := hone.Config{LearningRate: 1e-5}, benchmark{}
	command := &cobra.Command{
		Use:     "bench MODEL",
		Short:   "Time a training step on random data",
		Example: "  hone bench vww.tflite --batch-size 32 --profile",
		Args:    oneModel,
		RunE: work(func(ctx context.Context, args []string) error {
			return withTrainer(args[0], config, func(trainer *hone.Trainer) error { return b.run(ctx, out, trainer) })
		}),
	}
	stepFlags(command.Flags(), &config)
	command.Flag("lr").Usage = "learning `RATE` (default 1e-5)"
	countFlag(command.Flags(), &b.steps, "steps", "time `N` steps (default: as many as fit in 2 s)")
	command.Flags().BoolVar(&b.profile, "profile", false, "also give the time of each op")
	return command
}

func (b benchmark) run(ctx context.Context, out *output, trainer *hone.Trainer) error {
	config := trainer.Config()
	inputs, targets := randomBatch(trainer)
	timeSteps := func(count int, budget time.Duration) (times []time.Duration, err error) {
		for begun := time.Now(); len(times) < count || time.Since(begun) < budget; {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			start := time.Now()
			if _, err := trainer.Step(inputs, targets); err != nil {
				return nil, err
			}
			times = append(times, time.Since(start))
		}
		return times, nil
	}
	const warmUp, defaultBudget = 3, 2 * time.Second
	if _, err := timeSteps(warmUp, 0); err != nil {
		return err
	}
	count, budget := b.steps, time.Duration(0)
	if count == 0 {
		count, budget = warmUp, defaultBudget
	}
	times, err := timeSteps(count, budget)
	if err != nil {
		return err
	}
	slices.Sort(times)
	record := benchRecord{milliseconds(times[len(times)/2]), mebibytes(machine.PeakMemory()), config.ISA, config.BatchSize, config.Threads, len(times), nil}
	if b.profile { // in steps of its own, as the clock slows small ops
		if err := trainer.StartProfile(); err != nil {
			return err
		}
		if _, err := timeSteps(len(times), 0); err != nil {
			return err
		}
		for _, t := range trainer.Profile() {
			record.Profile = append(record.Profile, opRecord{phases[t.Section], t.Op, t.Shape, t.Source.Name, milliseconds(t.Elapsed) / float64(len(times))})
		}
	}
	out.result(record, record.text())
	return nil
}

// randomBatch has values from 0 to 1, and class numbers for a softmax.
func randomBatch(trainer *hone.Trainer) (inputs, targets [][]float32) {
	random := rand.New(rand.NewPCG(trainer.Config().Seed, 0))
	fill := func(tensors []hone.Tensor) (batch [][]float32) {
		for _, tensor := range tensors {
			values := make([]float32, trainer.Config().BatchSize*tensor.Size()/max(tensor.Classes, 1))
			for i := range values {
				if values[i] = random.Float32(); tensor.Classes > 0 {
					values[i] = float32(random.IntN(tensor.Classes))
				}
			}
			batch = append(batch, values)
		}
		return batch
	}
	return fill(trainer.Inputs()), fill(trainer.Outputs())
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
		rows = append(rows, fmt.Sprintf("%.4f\t%.1f%%\t%s\t%s\t%v\t%.40s", op.MS, 100*op.MS/total, op.Phase, op.Op, op.Shape, op.Name))
	}
	return table(rows) + "\n" + text
}
