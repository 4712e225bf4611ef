package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// job holds a command's settings, and the paths of the files that it reads beside the model.
type job struct {
	config hone.Config

	data, targets   string
	table           tableFlags
	skipBad         bool
	labels, classes string
	weightsIn       string
	// command is its name, for those that read data.
	command string
	// progress shows how far files have been read, and training.
	progress *reporter
	// opened is the model, from when it has been read until its data is decoded.
	opened *hone.Model
	// prefer is the annotation that the model's task learns from, once that is known.
	prefer dataset.Annotation
	// findsObjects says that any photos are for a detector's boxes, and not for its outputs as they are.
	findsObjects bool
}

// classFlags adds the flags that decide the task, the head and the weights to start from.
func (j *job) classFlags(command *cobra.Command) {
	flags := command.Flags()
	choiceFlag(command, (*string)(&j.config.Task), "task", "the kind of job",
		"auto", "classify", "multilabel", "regress", "anomaly", "detect", "segment")
	maxDetectionsFlag(command, &j.config)
	choiceFlag(command, (*string)(&j.config.Head), "head", "what becomes of the last layer",
		"auto", "keep", "replace", "extend")
	pathFlag(flags, &j.labels, "labels", "`FILE` with the names of the model's classes, one a line")
	pathFlag(flags, &j.classes, "classes",
		"`FILE` that fixes the data's classes, one a line, whichever of them the data has")
	flags.StringVar(&j.config.Positive, "positive", "",
		"`NAME` of the class that a single sigmoid output stands for, or several of a mask's, as in 1,3")
	pathFlag(flags, &j.weightsIn, "weights-in", "start from the weights in an .npz `FILE` of --weights-out")
}

// dataFlags adds --data, the flags that say how to read and preprocess the data, and the class flags.
func (j *job) dataFlags(command *cobra.Command, usage string) {
	flags := command.Flags()
	requiredPathFlag(command, &j.data, "data",
		usage+": the `PATH` of a folder of images, WAV files or logs, or of a CSV, .npz or raw file")
	pathFlag(flags, &j.targets, "targets", "raw `FILE` of targets for a raw file of inputs")
	flags.BoolVar(&j.skipBad, "skip-bad", false, "go on without the files that cannot be read")
	j.table.add(flags)
	preprocessingFlags(command, &j.config)
	j.command = command.Name()
	j.classFlags(command)
}

// dataFiles lists the files of samples and class names, which no output may overwrite. Any may be empty.
func (j *job) dataFiles() []string { return []string{j.data, j.targets, j.labels, j.classes} }

// reporter returns the one for all the job's progress and notes.
func (j *job) reporter() *reporter {
	if j.progress == nil {
		j.progress = newReporter(&output{stderr: os.Stderr})
	}
	return j.progress
}

// taskAnnotations has what each task takes from a folder with several kinds of target.
var taskAnnotations = map[hone.Task]dataset.Annotation{hone.ObjectDetection: dataset.Boxes, hone.Segment: dataset.Masks}

// withData opens a data set for the model, calls use on it, and closes it.
func (j *job) withData(path, targets string, use func(dataset.Dataset) error) error {
	options := append(j.table.options(),
		j.opened.TableColumns(), dataset.Targets(targets), dataset.Progress(j.reporter().reportFiles))
	if prefer := cmp.Or(j.prefer, taskAnnotations[j.config.Task]); prefer != 0 {
		options = append(options, dataset.Prefer(prefer))
	}
	if j.skipBad {
		options = append(options, dataset.SkipBad())
	}
	if j.command == "predict" {
		options = append(options, dataset.Unsplit())
	}
	defer j.reporter().clear()
	data, err := dataset.Open(path, options...)
	if err != nil {
		return err
	}
	err = use(data)
	return errors.Join(err, data.Close())
}

// openModel reads the model file at path, and the names of its classes, unless that has been done.
func (j *job) openModel(path string) (err error) {
	if j.opened != nil {
		return nil
	}
	if err := j.readClassNames(); err != nil {
		return err
	}
	j.opened, err = hone.Open(path)
	return err
}

// withTrainer makes a trainer for the model file at path, calls use on it, and closes it.
func (j *job) withTrainer(path string, use func(*hone.Trainer) error) error {
	if err := j.openModel(path); err != nil {
		return err
	}
	return withModel(j.opened, j.config, use)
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
	switch {
	case trainer.MaskClasses() != nil:
		j.prefer = dataset.Masks
	case detects(trainer):
		j.prefer = dataset.Boxes
	}
	return j.withData(j.data, j.targets, func(files dataset.Dataset) error {
		if err := j.checkFlagsSuit(files); err != nil {
			return err
		}
		if err := j.table.check(j.data, files, j.config.Validation); err != nil {
			return err
		}
		files, err := j.partFor(trainer, files)
		if err != nil {
			return err
		}
		if photos, encoded := files.(dataset.Media); encoded && j.findsObjects {
			files = hone.ForDetection(photos)
		}
		err = withPrepared(ctx, trainer, files, func(data dataset.Dataset) error {
			j.opened = nil // so that the file need not stay in memory beside its copy with a new head
			if err := j.importWeights(trainer, data); err != nil {
				return err
			}
			if j.command == "train" && j.weightsIn == "" {
				noteBetterRange(ctx, trainer, data, j.config.Note)
			}
			return use(data)
		})
		return j.withSuggestedRange(ctx, files, err)
	})
}

// partFor returns the part of some data that the command takes. That of eval may be one split, which it then names.
func (j *job) partFor(trainer *hone.Trainer, data dataset.Dataset) (dataset.Dataset, error) {
	if j.command != "eval" {
		return data, nil
	}
	part, split, err := trainer.ScoredPart(data)
	if err != nil || split == dataset.Training {
		return part, err
	}
	if noted, ok := data.(dataset.Noted); ok {
		for _, note := range noted.Notes() {
			j.config.Note(note)
		}
	}
	j.config.Note(fmt.Sprintf("scoring the %v split only", split))
	return part, nil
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

// withPrepared calls use on data as the trainer's model takes it: a table's windows, or files that are decoded.
func withPrepared(
	ctx context.Context, trainer *hone.Trainer, data dataset.Dataset, use func(dataset.Dataset) error,
) error {
	data, err := trainer.Windows(data)
	if err != nil {
		return err
	}
	return withDecoded(ctx, trainer, data, func(data dataset.Dataset) error {
		data, err := trainer.Windows(data) // which passes on the notes of decoding
		if err != nil {
			return err
		}
		return use(data)
	})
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
