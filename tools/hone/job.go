package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// job is a model, its settings and the files that a command reads beside it.
type job struct {
	config                     hone.Config
	data, targets, labelColumn string
	labels, classes, weightsIn string
}

// classFlags adds the flags that decide the head, and the weights to start from.
func (j *job) classFlags(command *cobra.Command) {
	flags := command.Flags()
	choiceFlag(command, (*string)(&j.config.Head), "head", "what becomes of the last layer", "auto", "keep", "replace", "extend")
	pathFlag(flags, &j.labels, "labels", "`FILE` with the names of the model's classes, one a line")
	pathFlag(flags, &j.classes, "classes", "`FILE` that fixes the data's classes, one a line, whichever of them the data has")
	flags.StringVar(&j.config.Positive, "positive", "", "`NAME` of the class that a single sigmoid output stands for")
	pathFlag(flags, &j.weightsIn, "weights-in", "start from the weights in an .npz `FILE` of --weights-out")
}

// dataFlags adds those, --data, and the flags that say how to read it.
func (j *job) dataFlags(command *cobra.Command, usage string) {
	flags := command.Flags()
	requiredPath(command, &j.data, "data", usage+": the `PATH` of a folder of photos or WAV files, or of a CSV, .npz or raw file")
	pathFlag(flags, &j.targets, "targets", "raw `FILE` of targets for a raw file of inputs")
	flags.StringVar(&j.labelColumn, "label-column", "", "`NAME-OR-NUMBER` of a table's column of targets (default: the one headed label)")
	mediaFlags(flags, &j.config)
	j.classFlags(command)
}

// reads lists the files that no result may replace.
func (j *job) reads() []string { return []string{j.data, j.targets, j.labels, j.classes} }

func (j *job) withData(path, targets string, use func(dataset.Dataset) error) error {
	data, err := dataset.Open(path, dataset.LabelColumn(j.labelColumn), dataset.Targets(targets))
	if err != nil {
		return err
	}
	return errors.Join(use(data), data.Close())
}

// withTrainer runs use on a trainer for the model file.
func (j *job) withTrainer(path string, use func(*hone.Trainer) error) (err error) {
	if j.labels != "" {
		j.config.Labels, err = dataset.ReadLabels(j.labels)
	}
	if j.classes != "" && err == nil {
		j.config.Classes, err = dataset.ReadLabels(j.classes)
	}
	if err != nil {
		return err
	}
	model, err := hone.Open(path)
	if err != nil {
		return err
	}
	return withModel(model, j.config, use)
}

func withModel(model *hone.Model, config hone.Config, use func(*hone.Trainer) error) error {
	trainer, err := hone.NewTrainer(model, config)
	if err != nil {
		return err
	}
	return errors.Join(use(trainer), trainer.Close())
}

// run calls check, which may be nil, before the work of reading the data, and then use with the data decoded.
func (j *job) run(ctx context.Context, model string, check func(*hone.Trainer) error, use func(*hone.Trainer, dataset.Dataset) error) error {
	return j.withTrainer(model, func(trainer *hone.Trainer) error {
		if check != nil {
			if err := check(trainer); err != nil {
				return err
			}
		}
		return j.withData(j.data, j.targets, func(data dataset.Dataset) error {
			return withDecoded(ctx, trainer, data, func(data dataset.Dataset) error {
				if j.config.Note != nil {
					tell(data, j.config.Note)
				}
				if j.weightsIn != "" {
					if err := trainer.AdaptHead(data); err != nil {
						return err
					}
					if err := trainer.ImportWeights(j.weightsIn); err != nil {
						return err
					}
				}
				return use(trainer, data)
			})
		})
	})
}

func withDecoded(ctx context.Context, trainer *hone.Trainer, data dataset.Dataset, use func(dataset.Dataset) error) error {
	media, ok := data.(dataset.Media)
	if !ok {
		return use(data)
	}
	decoded, err := decode(ctx, trainer, media)
	if err != nil {
		return err
	}
	return errors.Join(use(decoded), decoded.Close())
}

func decode(ctx context.Context, trainer *hone.Trainer, media dataset.Media) (dataset.Source, error) {
	if trainer.Config().MemoryLimit == 0 {
		// Each photo is garbage at once, and at the command's own setting every few would start a collection.
		defer debug.SetGCPercent(debug.SetGCPercent(100))
	}
	return trainer.Decode(ctx, media)
}

// tell passes on what a data set has to say, such as which files it left out.
func tell(data dataset.Dataset, note func(string)) {
	if noted, ok := data.(dataset.Noted); ok {
		for _, text := range noted.Notes() {
			note(text)
		}
	}
}

// checkApart makes sure that no result would replace another, or one of the files that are read.
func checkApart(results []string, read ...string) error {
	for i, path := range results {
		for _, other := range append(results[:i:i], read...) {
			a, errA := os.Stat(path)
			b, errB := os.Stat(other)
			if path != "" && path == other || errA == nil && errB == nil && a.Mode().IsRegular() && os.SameFile(a, b) {
				return fmt.Errorf("writing %s would overwrite %s, which this command needs", path, other)
			}
		}
	}
	return nil
}
