package hone

import (
	"context"
	"fmt"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/tflite/metadata"
)

// TableColumns returns the option for [dataset.Open] that reads a table by the columns that the model was trained on.
// The table then needs no [dataset.LabelColumn], and may hold anything in its other columns.
func (m *Model) TableColumns() dataset.Option {
	info, _ := metadata.Read(m.file.Data) // a trainer notes the error
	if len(info.Inputs) != 1 {
		return dataset.Expect(nil, "")
	}
	return dataset.Expect(info.Inputs[0].Columns, info.Inputs[0].LabelColumn)
}

// Windows returns a [dataset.Table] as the model takes it: with its columns, and in windows if it takes several rows.
// It returns any other data as it is. Config.Note gets the notes of either. Fit, Evaluate and PredictEach do this for
// themselves, so it serves to count and name their samples.
func (t *Trainer) Windows(data dataset.Dataset) (dataset.Dataset, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return nil, err
	}
	data, err := t.fitTable(data)
	if err == nil {
		t.forwardNotes(data, "")
	}
	return data, err
}

func (t *Trainer) fitTable(data dataset.Dataset) (dataset.Dataset, error) {
	base := t.network.Model.Base()
	if base.Out[0].Err != nil {
		return t.binder.FitTable(data, feed.TableTargets{})
	}
	classifies := t.tasks.Loss(base, 0).IsCrossEntropy() || t.network.Model.Labels(base, 0) != nil
	keepsHead := t.config.Head == AutoHead || t.config.Head == KeepHead
	isAutoencoder := !classifies && keepsHead && base.MayBeAutoencoder(base.OutputShape(0).Size())
	return t.binder.FitTable(data, feed.TableTargets{
		Measured: t.config.Task == Regress || !classifies && keepsHead && base.OutputShape(0).Size() == 1,
		Unwanted: t.config.Task == Anomaly || isAutoencoder,
	})
}

// withPrepared calls use with the data as the model takes it, and passes its notes on. role, such as "validation data",
// heads those and its errors, or is empty.
func (t *Trainer) withPrepared(
	ctx context.Context, data dataset.Dataset, role string, use func(dataset.Dataset) error,
) error {
	data, err := t.fitTable(data)
	if err != nil && role != "" {
		return fmt.Errorf("%s: %w", role, err)
	}
	if err != nil {
		return err
	}
	return t.withDecoded(ctx, data, func(data dataset.Dataset) error {
		t.forwardNotes(data, role)
		return use(data)
	})
}

// forwardNotes passes on what a data set has to say, such as which files it left out.
func (t *Trainer) forwardNotes(data dataset.Dataset, role string) {
	noted, ok := data.(dataset.Noted)
	if !ok {
		return
	}
	for _, note := range noted.Notes() {
		if role != "" {
			note = role + ": " + note
		}
		t.binder.NoteOnce(note)
	}
}
