package modelfile

import (
	"errors"
	"slices"
	"weak"

	"github.com/hone/hone/internal/machine"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tflite/metadata"
)

// Fold computes the outputs of a graph that has no inputs.
type Fold = func(*ir.Graph) ([][]float32, error)

// Options says which part of a file to use, and how.
type Options struct {
	// Signature is the key of the entry point, and Outputs replaces its outputs by inner tensors.
	Signature string
	Outputs   []string
	// Layout is that of the base variant.
	Layout    Layout
	CustomOps map[string]tflite.CustomOp
	Fold      Fold
	// MaxDetections, unless it is zero, replaces the limit of a detector that has one.
	MaxDetections int
	// Note tells the user something.
	Note func(format string, args ...any)
}

// Model is a file in use. Its head and its metadata may change.
type Model struct {
	options Options
	// file is the one that was given, with any new head.
	file *File
	// changed says that it is no longer the one that was given.
	changed bool
	// source is zero until it is needed. heldBytes is the result of [Model.SourceBytes], unless unchecked points to the
	// source's content.
	source    Source
	heldBytes int64
	unchecked weak.Pointer[byte]
	// variants starts with the base variant. The others are those that data sets have asked for, oldest first.
	variants []*Variant
	// view may be nil. viewed is nil, or the last variant that it has shown.
	view   *View
	viewed *Variant
	// newClasses marks the classes of a changed head that the source lacks. It is nil if the head has not changed.
	newClasses []bool

	// info has an entry for each input and output. infoChanged says that the file's own differs.
	info        metadata.Info
	infoChanged bool
	// sharedLabels, if not nil, has the first output's labels from before [Model.NameFromMasks].
	sharedLabels *[]string
	// notedScaling says that the user knows of the scaling that saving builds into the model.
	notedScaling bool
}

// maxVariants bounds the variants that are kept beside the base.
const maxVariants = 4

// New imports a file's base variant, and reads its metadata.
func New(source *File, options Options) (*Model, error) {
	m := &Model{options: options}
	if err := m.load(source); err != nil {
		return nil, err
	}
	m.readMetadata()
	if options.MaxDetections != 0 {
		if err := m.setMaxDetections(); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (m *Model) load(file *File) error {
	base, err := m.importVariant(file, m.options.Layout)
	if errors.Is(err, tflite.ErrChoice) {
		return setting.Invalidf("%w", err)
	}
	if err != nil {
		return err
	}
	m.adopt(base)
	return nil
}

// adopt goes on with a base variant and its file.
func (m *Model) adopt(base *Variant) {
	if m.file != nil && !m.changed {
		m.letGoOfSource()
		m.changed = true
	}
	m.file = base.File
	m.variants = []*Variant{base}
	m.viewed = nil
}

// HasNewHead reports whether the model's file is no longer the one that it was opened from.
func (m *Model) HasNewHead() bool { return m.changed }

// File returns the source with any new head.
func (m *Model) File() *File { return m.file }

// Base returns the variant that the options describe. It is another one after the head has changed.
func (m *Model) Base() *Variant { return m.variants[0] }

// HasInnerOutputs reports whether the options put inner tensors in the place of the model's outputs.
func (m *Model) HasInnerOutputs() bool { return m.options.Outputs != nil }

// Fold computes the outputs of a graph that has no inputs, on the model's backends.
func (m *Model) Fold(g *ir.Graph) ([][]float32, error) { return m.options.Fold(g) }

// Variant returns the model's graph for a layout. It imports the graph unless it has done so lately.
func (m *Model) Variant(layout Layout) (*Variant, error) {
	for _, v := range m.variants {
		if v.Layout.equal(layout) {
			return v, nil
		}
	}
	v, err := m.importVariant(m.file, layout)
	if err != nil {
		return nil, err
	}
	m.variants = append(m.variants, v)
	if len(m.variants) > 1+maxVariants {
		m.variants = slices.Delete(m.variants, 1, 2)
	}
	return v, nil
}

func (m *Model) importVariant(file *File, layout Layout) (*Variant, error) {
	// That covers the copies for a new head, and the constants that are decoded.
	if err := machine.CheckAddressSpace(4 * int64(len(file.Data))); err != nil {
		return nil, err
	}
	graph, err := file.Parsed.Import(m.importOptions(layout))
	if err != nil {
		return nil, err
	}
	return m.newVariant(file, graph, layout)
}

// ImportStreaming imports the base variant so that its state is carried from one run to the next.
func (m *Model) ImportStreaming() (*tflite.Graph, error) {
	options := m.importOptions(m.options.Layout)
	options.KeepState = true
	return m.file.Parsed.Import(options)
}

// ImportSaved imports a file that [Model.Encode] has returned, for a variant's layout.
func (m *Model) ImportSaved(data []byte, v *Variant) (*ir.Graph, error) {
	saved, err := tflite.Parse(data)
	if err != nil {
		return nil, err
	}
	graph, err := saved.Import(m.importOptions(v.Layout))
	if err != nil {
		return nil, err
	}
	if v.View == nil {
		return graph.Graph, nil
	}
	shown, err := m.newVariant(&File{Data: data, Parsed: saved}, graph, v.Layout)
	if err != nil {
		return nil, err
	}
	viewed, err := v.View.show(shown, v.Source)
	if err != nil {
		return nil, err
	}
	return viewed.Graph.Graph, nil
}

func (m *Model) importOptions(layout Layout) tflite.Options {
	return tflite.Options{
		Signature:   m.options.Signature,
		Outputs:     m.options.Outputs,
		InputShapes: layout.Shapes,
		Steps:       layout.TimeSteps,
		LastStep:    layout.LastStep,
		CustomOps:   m.options.CustomOps,
		Fold:        m.options.Fold,
	}
}
