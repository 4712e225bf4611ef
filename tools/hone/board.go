package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/internal/simd/quantized"
)

// boardRecord is a report on the machine. What Linux does not state is left out.
type boardRecord struct {
	Version      string         `json:"version"`
	Platform     string         `json:"platform"`
	Board        string         `json:"board,omitempty"`
	Linux        string         `json:"linux,omitempty"`
	Cores        []coresRecord  `json:"cores,omitempty"`
	AvailableMiB float64        `json:"available_mib,omitempty"`
	ISA          string         `json:"isa"`
	Schedule     string         `json:"schedule,omitempty"`
	IntegerISA   string         `json:"integer_isa"`
	PeakGFLOPS   float64        `json:"peak_gflops,omitempty"`
	Kernels      []kernelRecord `json:"kernels"`
	StepTimes    []stepRecord   `json:"step_times"`
}

// coresRecord describes the cores of one kind.
type coresRecord struct {
	Count  int           `json:"count"`
	Name   string        `json:"name"`
	MHz    int           `json:"mhz,omitempty"`
	Caches []cacheRecord `json:"caches,omitempty"`
}

type cacheRecord struct {
	Level    int   `json:"level"`
	KiB      int64 `json:"kib"`
	SharedBy int   `json:"shared_by"`
}

type kernelRecord struct {
	Kernel      string  `json:"kernel"`
	Schedule    string  `json:"schedule,omitempty"`
	GFLOPS      float64 `json:"gflops"`
	ShareOfPeak float64 `json:"share_of_peak,omitempty"`
}

type stepRecord struct {
	Model     string  `json:"model"`
	BatchSize int     `json:"batch_size"`
	Threads   int     `json:"threads"`
	StepMS    float64 `json:"step_ms"`
}

// How long each kernel, and each model at each number of threads, is timed.
const (
	kernelTime = 100 * time.Millisecond
	modelTime  = 300 * time.Millisecond
)

func boardCommand(out *output) *cobra.Command {
	return &cobra.Command{
		Use:     "board [MODEL...]",
		Short:   "Report this machine's cores, kernels and step times",
		Long:    "Report this machine's cores, kernels and step times. Without a model, it times three built-in ones.",
		Example: "  hone board\n  hone board vww.tflite --json",
		RunE: work(func(ctx context.Context, paths []string) error {
			record, err := measureBoard(ctx, paths)
			if err == nil {
				out.result(record, record.text())
			}
			return err
		}),
	}
}

func measureBoard(ctx context.Context, paths []string) (boardRecord, error) {
	r := boardRecord{
		Version: version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Board: machine.BoardName(), Linux: machine.KernelRelease(),
		Cores: kindsOf(machine.Cores()), AvailableMiB: mebibytes(machine.AvailableMemory()),
	}
	models, err := modelsToTime(paths)
	if err != nil {
		return r, err
	}
	for _, m := range models {
		if err := r.timeSteps(ctx, m); err != nil {
			return r, fmt.Errorf("%s: %w", m.name, err)
		}
	}
	isa, err := simd.Select(r.ISA)
	if err != nil {
		return r, err
	}
	r.timeKernels(isa)
	return r, context.Cause(ctx)
}

func modelsToTime(paths []string) (models []namedModel, err error) {
	if len(paths) == 0 {
		return builtInModels()
	}
	for _, path := range paths {
		model, err := hone.Open(path)
		if err != nil {
			return nil, err
		}
		models = append(models, namedModel{filepath.Base(path), model})
	}
	return models, nil
}

// kindsOf counts the neighbouring cores that have the same name and clock rate.
func kindsOf(cores []machine.Core) (kinds []coresRecord) {
	for _, core := range cores {
		kind := coresRecord{Count: 1, Name: cmp.Or(core.Name, "unknown"), MHz: core.MHz()}
		if last := len(kinds) - 1; last >= 0 && kinds[last].Name == kind.Name && kinds[last].MHz == kind.MHz {
			kinds[last].Count++
			continue
		}
		for _, cache := range core.Caches() {
			kind.Caches = append(kind.Caches, cacheRecord{cache.Level, cache.Bytes >> 10, cache.Cores})
		}
		kinds = append(kinds, kind)
	}
	return kinds
}

// timeSteps times a model on one thread and on all. It also notes the instruction set that a trainer picks.
func (r *boardRecord) timeSteps(ctx context.Context, m namedModel) error {
	for _, threads := range slices.Compact([]int{1, runtime.GOMAXPROCS(0)}) {
		b := newBenchmark(modelTime)
		config := b.config()
		config.Optimizer, config.Threads = hone.Adam, threads
		err := withModel(m.model, config, func(trainer *hone.Trainer) error {
			bench, err := b.measure(ctx, trainer)
			r.ISA = bench.ISA
			r.StepTimes = append(r.StepTimes, stepRecord{m.name, bench.BatchSize, bench.Threads, bench.StepMS})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// timeKernels times every schedule of an instruction set, so that a report shows whether the right one was picked.
func (r *boardRecord) timeKernels(isa *simd.ISA) {
	r.IntegerISA = quantized.For(isa).Name()
	r.PeakGFLOPS = isa.PeakGFLOPS(kernelTime)
	schedules := isa.Schedules()
	for _, s := range schedules {
		for _, rate := range s.Rates(kernelTime) {
			k := kernelRecord{Kernel: rate.Kernel, GFLOPS: rate.GFLOPS}
			if r.PeakGFLOPS > 0 {
				k.ShareOfPeak = rate.GFLOPS / r.PeakGFLOPS
			}
			if len(schedules) > 1 {
				r.Schedule, k.Schedule = isa.Schedule(), s.Schedule()
			}
			r.Kernels = append(r.Kernels, k)
		}
	}
}

func (c coresRecord) text() string {
	text := fmt.Sprintf("%d x %s", c.Count, c.Name)
	if c.MHz > 0 {
		text += fmt.Sprintf(" at %d MHz", c.MHz)
	}
	for _, cache := range c.Caches {
		text += fmt.Sprintf(", L%d %d KiB", cache.Level, cache.KiB)
		if cache.SharedBy > 1 {
			text += fmt.Sprintf(" for %d", cache.SharedBy)
		}
	}
	return text
}

func (r boardRecord) text() string {
	return strings.Join([]string{table(r.factRows()), table(r.kernelRows()), table(r.stepRows())}, "\n\n")
}

func (r boardRecord) factRows() (rows []string) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, name+"\t"+value)
		}
	}
	add("hone", r.Version+", "+r.Platform)
	add("Board", r.Board)
	add("Linux", r.Linux)
	for _, cores := range r.Cores {
		add("Cores", cores.text())
	}
	if r.AvailableMiB > 0 {
		add("Memory", fmt.Sprintf("%.0f MiB available", r.AvailableMiB))
	}
	add("Kernels", r.ISA+" for floats, "+r.IntegerISA+" for integers")
	add("Schedule", r.Schedule)
	if r.PeakGFLOPS > 0 {
		add("Peak", fmt.Sprintf("%.4g GFLOP/s on one core", r.PeakGFLOPS))
	}
	return rows
}

func (r boardRecord) kernelRows() []string {
	rows := []string{"kernel\tGFLOP/s\tshare of peak"}
	for _, k := range r.Kernels {
		name, share := k.Kernel, "-"
		if k.Schedule != "" {
			name += " (" + k.Schedule + ")"
		}
		if k.ShareOfPeak > 0 {
			share = fmt.Sprintf("%.0f%%", 100*k.ShareOfPeak)
		}
		rows = append(rows, fmt.Sprintf("%s\t%.4g\t%s", name, k.GFLOPS, share))
	}
	return rows
}

func (r boardRecord) stepRows() []string {
	rows := []string{"model\tbatch\tthreads\tms a step of Adam"}
	for _, s := range r.StepTimes {
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d\t%.4g", s.Model, s.BatchSize, s.Threads, s.StepMS))
	}
	return rows
}
