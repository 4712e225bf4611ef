package hone

import (
	"context"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/internal/task/anomaly"
	"github.com/hone/hone/internal/task/classify"
	"github.com/hone/hone/internal/task/detect"
	"github.com/hone/hone/internal/task/regress"
	"github.com/hone/hone/internal/task/segment"
)

// Task names a kind of job.
type Task string

// The tasks.
const (
	// AutoTask works the task of each output out from the model and the data.
	AutoTask Task = "auto"
	// Classify gives one class of several, or with a single output says yes or no.
	Classify Task = "classify"
	// MultiLabel gives each class a sigmoid of its own, so that a sample may have several labels, or none.
	MultiLabel Task = "multilabel"
	// Regress predicts numbers.
	Regress Task = "regress"
	// Anomaly trains an autoencoder on normal samples, and sets a threshold on its reconstruction error.
	Anomaly Task = "anomaly"
	// ObjectDetection finds objects in photos, and learns from boxes.
	ObjectDetection Task = detect.Name
	// Segment gives each pixel of an image a class, and learns from masks.
	Segment Task = "segment"
)

// stated returns the task if the user has chosen one, and otherwise "".
func (t Task) stated() string {
	if t == AutoTask {
		return ""
	}
	return string(t)
}

func (c *Config) validateTask(r *rules) {
	r.require(slices.Contains([]Task{AutoTask, Classify, MultiLabel, Regress, Anomaly, ObjectDetection, Segment}, c.Task),
		"the task must be auto, classify, multilabel, regress, anomaly, detect or segment, not %q", c.Task)
	changesHead := c.Head == ReplaceHead || c.Head == ExtendHead
	hasClasses := changesHead || c.Classes != nil || c.Positive != ""
	r.require(!hasClasses || c.Task != Regress && c.Task != Anomaly,
		"the task %s has no classes, and keeps the head", c.Task)
	r.require(c.Task != MultiLabel || c.Loss != CCE,
		"the task multilabel cannot have the loss cce, which picks one class")
}

// newTasks returns the table of tasks. Each is offered the outputs that those before it have left, so the more
// particular ones come first. headIsTuned says that the model is the result of the run in Config.Checkpoint.
func (t *Trainer) newTasks(headIsTuned bool) (_ task.Table, err error) {
	c := &t.config
	head := task.HeadChoice(c.Head)
	if headIsTuned || c.Task == Anomaly {
		head = task.Keep
	}
	t.segmenter, err = t.newSegmenter(head)
	if err != nil {
		return nil, err
	}
	autoencoder := anomaly.Task{Network: t.network, Choice: c.lossChoice(), Chosen: c.Task == Anomaly}
	regression := regress.Task{Choice: c.lossChoice()}
	switch c.Task {
	case Segment:
		return task.Table{t.segmenter}, nil
	case Regress:
		return task.Table{regression}, nil
	case ObjectDetection:
		detector, err := t.newDetector(head)
		return task.Table{detector}, err
	case Classify, MultiLabel:
		classifier, err := t.newClassifier(head)
		return task.Table{classifier}, err
	case Anomaly:
		classifier, err := t.newClassifier(head)
		return task.Table{autoencoder, classifier, regression}, err
	}
	detector, err := t.newDetector(head)
	if err != nil {
		return nil, err
	}
	classifier, err := t.newClassifier(head)
	return task.Table{detector, t.segmenter, autoencoder, classifier, regression}, err
}

func (t *Trainer) newClassifier(head task.HeadChoice) (*classify.Task, error) {
	c := &t.config
	classes := c.Classes
	ofAnotherTask := c.Task == AutoTask && t.segmenter.TakesClasses() || c.detects(t.network.Model)
	if ofAnotherTask {
		classes = nil
	}
	kind := map[Task]classify.Kind{Classify: classify.SingleLabel, MultiLabel: classify.MultiLabel}[c.Task]
	return classify.New(t.network, classify.Options{
		Choice: c.lossChoice(), Kind: kind, Head: head, Classes: classes, Positive: c.Positive, LabelFile: t.labelFile,
	})
}

// fillTaskDefaults gives the default recipe the batch size that suits the model's task, unless the user has set one.
func (t *Trainer) fillTaskDefaults(model *modelfile.Model) {
	c := &t.config
	_, noDetector := model.Base().Detector()
	switch {
	case t.stated.BatchSize != 0 || c.Optimizer != AutoOptimizer:
	case c.segments(model):
		c.BatchSize = segment.BatchSize
	case noDetector == nil && (c.Task == AutoTask || c.Task == ObjectDetection):
		c.BatchSize = detect.BatchSize
	}
}

// AdaptHead keeps, extends or replaces the model's head to suit the data's classes, as Config.Head says. Fit does so
// itself; call it before [Trainer.ImportWeights]. For Step, use Config.Classes.
func (t *Trainer) AdaptHead(data dataset.Dataset) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkIdle(); err != nil {
		return err
	}
	if err := feed.CheckSize(data); err != nil {
		return err
	}
	if segment.HasMasks(data) { // only decoding shows their classes
		return t.withDecoded(context.Background(), data, t.tasks.Adapt)
	}
	data, err := t.fitTable(data)
	if err != nil {
		return err
	}
	if err := t.adoptSeveralLabels(data); err != nil {
		return err
	}
	return t.tasks.Adapt(data)
}

// adoptSeveralLabels makes the task multi-label for data that gives some samples several labels, unless one is chosen.
func (t *Trainer) adoptSeveralLabels(data dataset.Dataset) error {
	isMultiLabel := func(field dataset.Field) bool { return field.MultiLabel }
	if data == nil || t.config.Task != AutoTask || !slices.ContainsFunc(data.Fields(), isMultiLabel) {
		return nil
	}
	model := t.network.Model
	if model.Base().EndsInSoftmax(0) {
		return setting.Errorf("some files have several labels, but the model ends in a softmax, which picks one: "+
			"give each file one label, or make a class of each combination with %v", setting.Config("Task", "classify"))
	}
	model.SetMultiLabel(0, true)
	return nil
}

// Verdict is an autoencoder's judgement of a sample.
type Verdict struct {
	// Error is the reconstruction error: the mean squared difference between the input and the model's output.
	Error float64
	// Anomalous says that it is above the threshold, which Fit sets to the 99th percentile of the held-out errors.
	Anomalous bool
}

// Detect finds anomalies, and not objects. It is [Trainer.PredictEach] for an autoencoder that has a threshold, with
// each sample's verdict.
func (t *Trainer) Detect(
	ctx context.Context, data dataset.Dataset, visit func(sample int, outputs [][]float32, verdict Verdict) error,
) error {
	return t.withSamples(ctx, data, t.binder.BindInputs, func(control loop.Control, samples feed.Subset) error {
		return anomaly.Detect(control, t.network, samples, func(i int, outputs [][]float32, v anomaly.Verdict) error {
			return t.callUser(func() error { return visit(i, outputs, Verdict(v)) })
		})
	})
}
