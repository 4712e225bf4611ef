package main

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// job holds a command's settings, and the paths of the files that it reads beside the model.
type job struct {
	config hone.Config

	data, targets   string
	labelColumn     string
	labels, classes string
	weightsIn       string
	// advises says that the command looks for a better range of pixels.
	advises bool
	// opened is the model, once it has been read.
	opened *hone.Model
}

// classFlags adds the flags that decide the task, the head and the weights to start from.
func (j *job) classFlags(command *cobra.Command) {
	flags := command.Flags()
	choiceFlag(command, (*string)(&j.config.Task), "task", "the kind of job",
		"auto", "classify", "multilabel", "regress", "anomaly")
	choiceFlag(command, (*string)(&j.config.Head), "head", "what becomes of the last layer",
		"auto", "keep", "replace", "extend")
	pathFlag(flags, &j.labels, "labels", "`FILE` with the names of the model's classes, one a line")
	pathFlag(flags, &j.classes, "classes",
		"`FILE` that fixes the data's classes, one a line, whichever of them the data has")
	flags.StringVar(&j.config.Positive, "positive", "", "`NAME` of the class that a single sigmoid output stands for")
	pathFlag(flags, &j.weightsIn, "weights-in", "start from the weights in an .npz `FILE` of --weights-out")
}

// dataFlags adds --data, the flags that say how to read and preprocess the data, and the class flags.
func (j *job) dataFlags(command *cobra.Command, usage string) {
	flags := command.Flags()
	requiredPathFlag(command, &j.data, "data",
		usage+": the `PATH` of a folder of images or WAV files, or of a CSV, .npz or raw file")
	pathFlag(flags, &j.targets, "targets", "raw `FILE` of targets for a raw file of inputs")
	flags.StringVar(&j.labelColumn, "label-column", "",
		"`NAME-OR-NUMBER` of a table's column of targets (default: the one headed label)")
	preprocessingFlags(command, &j.config)
	j.advises = command.Name() == "train"
	j.classFlags(command)
}

// dataFiles lists the files of samples and class names, which no output may overwrite. Any may be empty.
func (j *job) dataFiles() []string { return []string{j.data, j.targets, j.labels, j.classes} }

// withData opens a data set, calls use on it, and closes it.
func (j *job) withData(path, targets string, use func(dataset.Dataset) error) error {
	data, err := dataset.Open(path, dataset.LabelColumn(j.labelColumn), dataset.Targets(targets))
	if err != nil {
		return err
	}
	err = use(data)
	return errors.Join(err, data.Close())
}

// withTrainer makes a trainer for the model file at path, calls use on it, and closes it.
func (j *job) withTrainer(path string, use func(*hone.Trainer) error) error {
	if err := j.readClassNames(); err != nil {
		return err
	}
	model, err := hone.Open(path)
	if err != nil {
		return err
	}
	j.opened = model
	return withModel(model, j.config, use)
}

// readClassNames reads the files of --labels and --classes into the config.
func (j *job) readClassNames() (err error) {
	if j.labels != "" {
		j.config.Labels, err = dataset.ReadLabels(j.labels)
		if err != nil {
			return err
		}
	}
	if j.classes != "" {
		j.config.Classes, err = dataset.ReadLabels(j.classes)
	}
	return err
}

// withModel makes a trainer for a model, calls use on it, and closes it.
func withModel(model *hone.Model, config hone.Config, use func(*hone.Trainer) error) error {
	trainer, err := hone.NewTrainer(model, config)
	if err != nil {
		return err
	}
	err = use(trainer)
	return errors.Join(err, trainer.Close())
}

// withSamples calls use on the job's data, decoded for the trainer, once the trainer has the weights of --weights-in.
func (j *job) withSamples(ctx context.Context, trainer *hone.Trainer, use func(dataset.Dataset) error) error {
	return j.withData(j.data, j.targets, func(files dataset.Dataset) error {
		if err := cmp.Or(j.checkFlagsSuit(files), j.checkTableFlags(files)); err != nil {
			return err
		}
		err := withDecoded(ctx, trainer, files, func(data dataset.Dataset) error {
			if j.config.Note != nil {
				forwardNotes(data, j.config.Note)
			}
			if err := j.importWeights(trainer, data); err != nil {
				return err
			}
			if j.advises && j.weightsIn == "" {
				noteBetterRange(ctx, trainer, data, j.config.Note)
			}
			return use(data)
		})
		return j.withSuggestedRange(ctx, files, err)
	})
}

// importWeights loads the file of --weights-in, if there is one. Its head has the data's classes, so the model's
// head is adapted first.
func (j *job) importWeights(trainer *hone.Trainer, data dataset.Dataset) error {
	if j.weightsIn == "" {
		return nil
	}
	if err := trainer.AdaptHead(data); err != nil {
		return err
	}
	return trainer.ImportWeights(j.weightsIn)
}

// withDecoded calls use on data, which it first decodes for the trainer's model if it is dataset.Media.
func withDecoded(
	ctx context.Context, trainer *hone.Trainer, data dataset.Dataset, use func(dataset.Dataset) error,
) error {
	media, ok := data.(dataset.Media)
	if !ok {
		return use(data)
	}
	decoded, err := decode(ctx, trainer, media)
	if err != nil {
		return err
	}
	err = use(decoded)
	return errors.Join(err, decoded.Close())
}

func decode(ctx context.Context, trainer *hone.Trainer, media dataset.Media) (dataset.Source, error) {
	if trainer.Config().MemoryLimit == 0 {
		// Each image is garbage at once, and at the command's own setting every few would start a collection.
		previous := debug.SetGCPercent(100)
		defer debug.SetGCPercent(previous)
	}
	return trainer.Decode(ctx, media)
}

// forwardNotes passes on what a data set has to say, such as which files it left out.
func forwardNotes(data dataset.Dataset, note func(string)) {
	if noted, ok := data.(dataset.Noted); ok {
		for _, text := range noted.Notes() {
			note(text)
		}
	}
}
