package hone

import (
	"context"
	"image"
	"image/color"
	"slices"
	"strings"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/task"
	"github.com/hone/hone/internal/task/segment"
)

// MaskClass is one of a segmenter's classes.
type MaskClass struct {
	Label string
	// Level stood for the class in the masks that the model was tuned on. An untuned model's is the class's index,
	// or 0 and 255 for a single sigmoid.
	Level dataset.Level
}

// MaskClasses lists a segmenter's classes by their indices in a [dataset.Mask]. A single sigmoid has two: the
// background, and then what it stands for.
type MaskClasses []MaskClass

// Image returns a mask of these classes as the training masks were stored: in grey levels, with a palette or in colours.
// Save it as a PNG. Pixels of [dataset.NoClass] get the level 255, or the first class's where that is taken.
func (c MaskClasses) Image(mask dataset.Mask) image.Image {
	classes := make([]segment.Class, len(c))
	for i, class := range c {
		classes[i] = segment.Class(class)
	}
	return segment.Image(classes, mask)
}

// Background returns the class that is labelled so or has a black level, or else [dataset.NoClass].
func (c MaskClasses) Background() int {
	if class := slices.IndexFunc(c, func(c MaskClass) bool { return strings.EqualFold(c.Label, "background") }); class >= 0 {
		return class
	}
	return slices.IndexFunc(c, func(c MaskClass) bool { return c.Level.Colour == color.RGBA{A: 255} })
}

// Shares returns the fraction of a mask's pixels that each class has. Those of [dataset.NoClass] are left out.
func (c MaskClasses) Shares(mask dataset.Mask) []float64 {
	shares := make([]float64, len(c))
	counted := 0.0
	for _, class := range mask.Classes {
		if class != dataset.NoClass {
			shares[class]++
			counted++
		}
	}
	for class := range shares {
		shares[class] /= max(counted, 1)
	}
	return shares
}

// SegmentationMetrics scores a segmenter. Pixels are counted on the model's own grid, over all samples together.
type SegmentationMetrics struct {
	// MeanIoU is the mean over the classes that the masks have.
	MeanIoU float64
	// Classes follows [Trainer.MaskClasses].
	Classes []PixelMetrics
}

// PixelMetrics scores one of a segmenter's classes. A fraction of no pixels is zero.
type PixelMetrics struct {
	// Pixels counts those that the masks give the class.
	Pixels int64
	// IoU is the intersection of those and the ones that the model gives it, over their union.
	IoU, Precision, Recall float64
}

func segmentationOf(s feed.Scores) *SegmentationMetrics {
	meanIoU, classes := segment.Summary(s.Metrics)
	if classes == nil {
		return nil
	}
	m := &SegmentationMetrics{MeanIoU: meanIoU}
	for _, c := range classes {
		m.Classes = append(m.Classes,
			PixelMetrics{Pixels: c.Wanted, IoU: c.IoU(), Precision: c.Precision(), Recall: c.Recall()})
	}
	return m
}

// segments reports whether a model is to be taken for a segmenter, before any data is known.
func (c *Config) segments(model *modelfile.Model) bool {
	return c.Task == Segment || c.Task == AutoTask && segment.Recognizes(model)
}

// maskClasses is nil unless the model is to be taken for a segmenter.
func (c *Config) maskClasses(model *modelfile.Model) (classes MaskClasses) {
	m, err := segment.ClassMapOf(model.Base())
	if err != nil || !c.segments(model) {
		return nil
	}
	for _, class := range segment.Classes(model, m) {
		classes = append(classes, MaskClass(class))
	}
	return classes
}

func (t *Trainer) newSegmenter(head task.HeadChoice) (*segment.Task, error) {
	c := &t.config
	classes := c.Classes
	if c.Task != AutoTask && c.Task != Segment {
		classes = nil
	}
	return segment.New(t.network, segment.Options{
		Choice: c.lossChoice(), Chosen: c.Task == Segment, Head: head, Classes: classes,
		Positive: c.Positive, BatchSize: c.BatchSize,
		BindInputs: func(data dataset.Dataset) (feed.Subset, error) { return t.binder.BindInputs(data) },
	})
}

// MaskClasses returns a segmenter's classes. It is nil unless the model's graph or its tuning shows it to be one, or
// Config.Task says so.
func (t *Trainer) MaskClasses() MaskClasses {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.config.maskClasses(t.network.Model)
}

// MaskClassesFor returns, for each class index in the masks of some data, the model's class or [dataset.NoClass].
func (t *Trainer) MaskClassesFor(ctx context.Context, data dataset.Dataset) (classes []int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return nil, err
	}
	err = t.withPrepared(ctx, data, "", func(data dataset.Dataset) error {
		classes, err = t.segmenter.ClassesFor(data)
		return err
	})
	return classes, err
}

// Segment is [Trainer.PredictEach] for a segmenter. It gives each sample's mask at the size of its upright photo, or for
// arrays at that of the model's grid. The mask's classes are those of [Trainer.MaskClasses], and visit may keep it.
func (t *Trainer) Segment(
	ctx context.Context, data dataset.Dataset, visit func(sample int, mask dataset.Mask) error,
) error {
	var photos dataset.Placed
	bind := func(data dataset.Dataset) (feed.Subset, error) {
		photos, _ = data.(dataset.Placed)
		return t.binder.BindInputs(data)
	}
	return t.withSamples(ctx, data, bind, func(control loop.Control, samples feed.Subset) error {
		m, err := segment.ClassMapOf(samples.Loader.Variant)
		if err != nil {
			return err
		}
		return t.network.EachOutput(control, samples, func(i int, outputs [][]float32) error {
			sample, placement := samples.Loader.Sample(i), segment.WholeInput(m)
			if photos != nil {
				placement = photos.Placement(sample)
			}
			return t.callUser(func() error { return visit(sample, segment.MaskOf(m, outputs[0], placement)) })
		})
	})
}

// maskOutput is a predictor's output as a segmenter's. The error of its photos also says why it cannot be one.
type maskOutput struct {
	classMap modelfile.ClassMap
	classes  MaskClasses
	photos   photoInput
}

func newMaskOutput(model *modelfile.Model, c *Config, photos photoInput) maskOutput {
	m, err := segment.ClassMapOf(model.Base())
	if err != nil {
		return maskOutput{photos: photoInput{err: err}}
	}
	photos = photos.completed(func(format *dataset.Format) { segment.CompleteFormat(model, format) })
	return maskOutput{classMap: m, classes: c.maskClasses(model), photos: photos}
}

// MaskClasses is as [Trainer.MaskClasses].
func (p *Predictor) MaskClasses() MaskClasses { return slices.Clone(p.masks.classes) }

// Segment returns a segmenter's mask for an upright photo, at the photo's size. The photo is resized and scaled as the
// model's metadata or the Config says.
func (p *Predictor) Segment(photo image.Image) (dataset.Mask, error) {
	outputs, placement, err := p.predictPhoto(photo, p.masks.photos)
	if err != nil {
		return dataset.Mask{}, err
	}
	return segment.MaskOf(p.masks.classMap, outputs[0], placement), nil
}
