package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
)

// session is one run of the command.
type session struct {
	*arguments
	measures
	out     *printer
	trainer *hone.Trainer
	data    *batches
}

func train(args *arguments, out, notes *printer) (err error) {
	s := &session{arguments: args, measures: measures{poll: args.pollMemory}, out: out}
	s.config.Note = func(text string) { notes.printf("%s\n", text) }
	out.printf("%s Filename %s\n", map[bool]string{false: "Model", true: "Package"}[s.modelIsPackage], s.model)
	if err := s.measure("MODEL_LOAD", s.load); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.trainer.Close()) }()
	s.printSettings()
	if err := s.eachExport(s.checkExport); err != nil {
		return err
	}
	if s.data, err = openBatches(args, s.trainer); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.data.Close()) }()
	if noted, ok := s.data.Source.(dataset.Noted); ok {
		for _, text := range noted.Notes() {
			s.config.Note(text)
		}
	}
	if err := s.measure("PREPARE", s.prepare); err != nil {
		return err
	}
	if err := s.measure("EXECUTE", s.execute); err != nil {
		return err
	}
	if err := s.eachExport(s.trainer.SaveAs); err != nil {
		return err
	}
	s.print(out)
	return nil
}

func (s *session) load() error {
	model, err := hone.Open(s.model)
	if err != nil {
		return err
	}
	if err := s.complete(model.Summary().Training); err != nil {
		return err
	}
	s.trainer, err = hone.NewTrainer(model, s.config)
	return err
}

func (s *session) printSettings() {
	c := s.trainer.Config()
	count, isCount := strings.CutPrefix(c.Train, "last-ops:")
	if c.Train == "all" {
		count = "-1"
	} else if !isCount {
		count = "-2" // onert's number for a list of the model's that no count describes
	}
	s.out.printf(`== training parameter ==
- learning_rate        = %.6g
- batch_size           = %d
- loss_info            = {loss = %s, reduction = %s}
- optimizer            = %s
- num_of_trainable_ops = %s
========================
`, c.LearningRate, c.BatchSize, nameOf(losses, c.Loss), nameOf(reductions, c.Reduction), nameOf(optimizers, c.Optimizer), count)
}

func (s *session) eachExport(visit func(path string, format hone.Format) error) (err error) {
	if s.circle != "" {
		err = visit(s.circle, hone.Circle)
	}
	if s.circlePlus != "" {
		err = cmp.Or(err, visit(s.circlePlus, hone.CirclePlus))
	}
	return err
}

func (s *session) checkExport(path string, format hone.Format) error {
	return cmp.Or(spare(path, "data", s.inputs, s.targets), s.trainer.CheckSave(path, format))
}

// spare refuses a path to write to that is one of the files, which hold what is named.
func spare(path, what string, files ...string) error {
	for _, data := range files {
		written, errWritten := os.Stat(path)
		read, errRead := os.Stat(data)
		if errWritten == nil && errRead == nil && os.SameFile(written, read) {
			return fmt.Errorf("writing %s would destroy the %s in %s", path, what, data)
		}
	}
	return nil
}

func (s *session) prepare() error {
	if s.checkpointOut != "" {
		if err := cmp.Or(spare(s.checkpointOut, "data", s.inputs, s.targets), spare(s.checkpointOut, "model", s.model), atomicfile.Check(s.checkpointOut)); err != nil {
			return err
		}
	}
	if s.checkpointIn != "" {
		if err := s.trainer.LoadCheckpoint(s.checkpointIn); err != nil {
			return err
		}
	}
	if err := s.data.read(s.data.train, 0); err != nil {
		return err
	}
	return s.trainer.Prepare(s.data.inputs, s.data.targets)
}

func (s *session) execute() error {
	saved := time.Now()
	for epoch := range s.epochs {
		scores, elapsed, err := s.pass(s.data.train, "", s.trainer.Step)
		if err != nil {
			return err
		}
		validation, _, err := s.pass(s.data.validation, "val_", s.trainer.EvalStep)
		if err != nil {
			return err
		}
		if s.checkpointOut != "" && s.data.train.steps > 0 && (epoch == s.epochs-1 || time.Since(saved) >= s.trainer.Config().CheckpointEvery) {
			if err := s.trainer.SaveCheckpoint(s.checkpointOut); err != nil {
				return err
			}
			saved = time.Now()
		}
		s.epochTimes = append(s.epochTimes, elapsed)
		s.out.printf("Epoch %d/%d - time: %.3fms/step%s%s\n", epoch+1, s.epochs, milliseconds(elapsed)/float64(s.data.train.steps), scores, validation)
	}
	return nil
}

// pass steps through a part of the data. It returns the mean scores as onert prints them, and the time in step.
func (s *session) pass(part part, prefix string, step func(inputs, targets [][]float32) (float64, error)) (scores string, elapsed time.Duration, err error) {
	if part.steps == 0 {
		return "", 0, nil
	}
	var loss, accuracy float64
	for i := range part.steps {
		if err := s.data.read(part, i); err != nil {
			return "", 0, err
		}
		start := time.Now()
		own, err := step(s.data.inputs, s.data.targets)
		if err != nil {
			return "", 0, err
		}
		if loss, elapsed = loss+own, elapsed+time.Since(start); s.config.KeepOutputs {
			accuracy += s.data.accuracy(s.trainer.StepOutputs())
		}
	}
	scores = fmt.Sprintf(" - %sloss: [0] %.4f", prefix, loss/float64(part.steps))
	if s.config.KeepOutputs {
		scores += fmt.Sprintf(" - %scategorical_accuracy: [0] %.4f", prefix, accuracy/float64(part.steps))
	}
	return scores, elapsed, nil
}
