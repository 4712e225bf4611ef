package hone

import (
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	"github.com/hone/hone/backend/integer"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/internal/recipe"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/internal/simd/quantized"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/optimizer"
)

// This file turns a Config into the options of the internal packages, none of which sees it.

// devices is where a model runs.
type devices struct {
	isa  *simd.ISA
	host *backend.DeviceContext
	// backends are offered each op in order.
	backends []backend.Backend
}

func openDevices(c Config) (devices, error) {
	isa, err := simd.Select(c.ISA)
	if err != nil {
		return devices{}, setting.Invalidf("%w", err)
	}
	processor, err := cpu.New(isa.Name())
	if err != nil {
		return devices{}, err
	}
	integers, err := integer.New(quantized.For(isa).Name())
	if err != nil {
		return devices{}, err
	}
	host := c.Device
	if host == nil {
		host = &backend.DeviceContext{}
		host.Generator.Restore(backend.Draws{Seed: c.Seed})
	}
	own := []backend.Backend{integers.WithDevice(host), processor.WithDevice(host), builtin.Backend{}}
	backends := slices.Concat(c.Backends, own)
	return devices{isa: isa, host: host, backends: backends}, nil
}

func (d devices) fold(g *ir.Graph) ([][]float32, error) { return exec.Fold(g, d.backends) }

// openModel imports a model as the configuration shapes it.
func (c *Config) openModel(model *Model, d devices) (*modelfile.Model, error) {
	layout := modelfile.Layout{TimeSteps: c.Steps, LastStep: c.LastStep}
	for _, shape := range c.InputShapes {
		layout.Shapes = append(layout.Shapes, slices.Clone(shape))
	}
	return modelfile.New(model.file, modelfile.Options{
		Signature: c.Signature, Outputs: c.Outputs, Layout: layout, CustomOps: c.CustomOps, Fold: d.fold, Note: c.note,
		MaxDetections: c.Detection.MaxDetections,
	})
}

func (c *Config) engineOptions(d devices) engine.Options {
	return engine.Options{
		Backends: d.backends, Host: d.host, ISA: d.isa, Monitor: c.Monitor,
		BatchSize: c.BatchSize, Threads: c.Threads, MemoryLimit: c.MemoryLimit,
		CustomLoss:   engine.CustomLoss(c.CustomLoss),
		SumLosses:    c.Reduction == Sum,
		ClipNorm:     c.ClipNorm,
		NewOptimizer: func() optimizer.Optimizer { return optimizers[c.Optimizer].rule(c, d.isa) },
	}
}

func (c *Config) recipeOptions() recipe.Options {
	selection, _ := params.ParseSelection(c.Train) // the configuration has been validated
	schedule := schedules[c.Schedule]
	if c.Custom.Schedule != nil {
		schedule = c.Custom.Schedule
	}
	return recipe.Options{
		Seed: c.Seed, Epochs: c.Epochs, Patience: c.Patience, Selection: selection,
		LearningRate: c.LearningRate, Schedule: schedule,
		Augment: recipe.Switch(c.Augment), Balance: recipe.Switch(c.Balance), Protect: recipe.Switch(c.Protect),
		ClassWeights: c.ClassWeights, ValidationSplit: c.ValidationSplit, NoShuffle: c.NoShuffle,
	}
}

func (c *Config) lossChoice() task.LossChoice {
	choice := task.LossChoice{TargetShape: c.CustomLoss.TargetShape}
	switch {
	case c.CustomLoss.Func != nil:
		choice.Loss = train.Custom
	case c.Loss != AutoLoss:
		choice.Loss = train.Loss(c.Loss)
	}
	return choice
}

func (c *Config) preprocessing(revision feed.Revision) feed.Preprocessing {
	return feed.Preprocessing{
		InputRange: c.InputRange, Mean: c.Mean, Std: c.Std, Resize: c.Resize, SampleRate: c.SampleRate,
		Frontend: c.Frontend, LoadModel: c.loadFrontendModel, Positive: c.Positive, Revision: revision,
	}
}
