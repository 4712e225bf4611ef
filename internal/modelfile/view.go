package modelfile

import (
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/tflite"
)

// View is how a task sees a model whose outputs cannot be compared with a target one by one, as a detector's cannot.
// It puts one output in their place, which a [train.Objective] gives. It changes nothing in the file.
type View struct {
	// Loss is that of the objective.
	Loss train.Loss
	// Emit adds to a copy of shown's graph. That is source, or a file that was saved from it. It returns the output, and
	// a smooth inner tensor that stands for its logits.
	Emit func(b *ir.Builder, shown, source *Variant) (output, logits ir.OperandID, err error)
}

// View returns the model's view, or nil.
func (m *Model) View() *View { return m.view }

// SetView gives the model a view, in the place of any other.
func (m *Model) SetView(view *View) {
	m.view = view
	m.viewed = nil
}

// Viewed returns a variant as the model's view shows it. Its operands keep their IDs.
func (m *Model) Viewed(source *Variant) (*Variant, error) {
	if m.viewed != nil && m.viewed.Source == source {
		return m.viewed, nil
	}
	viewed, err := m.view.show(source, source)
	if err != nil {
		return nil, err
	}
	m.viewed = viewed
	return viewed, nil
}

// IsBase reports whether a variant is the base variant, as it is or as the model's view shows it.
func (m *Model) IsBase(v *Variant) bool {
	return v == m.Base() || v != nil && v == m.viewed && v.Source == m.Base()
}

// BaseFor returns the base variant that has some losses, which may be as the model's view shows it.
func (m *Model) BaseFor(losses []train.Loss) (*Variant, error) {
	if m.view != nil && len(losses) == 1 && losses[0] == m.view.Loss {
		return m.Viewed(m.Base())
	}
	return m.Base(), nil
}

func (view *View) show(shown, source *Variant) (*Variant, error) {
	b := ir.NewBuilder(shown.Clone())
	output, logits, err := view.Emit(b, shown, source)
	if err != nil {
		return nil, err
	}
	graph := *shown.Graph
	graph.Graph = b.Graph
	graph.Outputs = []ir.OperandID{output}
	graph.Out = []tflite.Port{{TensorInfo: shown.Out[0].TensorInfo}}
	return &Variant{
		Graph: &graph, File: shown.File, Layout: shown.Layout, Quantized: shown.Quantized, operands: shown.operands,
		Final: []train.FinalActivation{{Logits: logits}}, View: view, Source: source,
		detector: shown.detector, noDetector: shown.noDetector,
	}, b.Err()
}
