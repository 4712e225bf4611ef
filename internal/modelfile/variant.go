package modelfile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/internal/detector"
	"github.com/hone/hone/internal/setting"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/ir/train"
	"github.com/hone/hone/tflite"
)

// Layout is what a model leaves open about its samples. The zero value takes them as the file states them.
type Layout struct {
	// Shapes has each input's shape, or is nil.
	Shapes []ir.Shape
	// TimeSteps, if positive, makes a sample of a streaming model a sequence of that many inputs.
	// It has outputs for each, or only for the LastStep.
	TimeSteps int
	LastStep  bool
}

func (l Layout) equal(other Layout) bool {
	sameShapes := slices.EqualFunc(l.Shapes, other.Shapes, ir.Shape.Equal)
	return sameShapes && l.TimeSteps == other.TimeSteps && l.LastStep == other.LastStep
}

// Variant is a model's graph for one layout. Nothing changes it. Its constants have the file's values, and the same
// names in all variants.
type Variant struct {
	*tflite.Graph
	File   *File
	Layout Layout
	// Final has each output's final activation and logits.
	Final []train.FinalActivation
	// Quantized says that saving rounds weights or moves ranges, so that the saved model is not the one that trains.
	Quantized bool
	// View is nil unless the variant is Source as that view shows it.
	View   *View
	Source *Variant

	operands map[string]ir.OperandID
	// detector is nil if noDetector says why.
	detector   *detector.Detector
	noDetector error
}

func (m *Model) newVariant(file *File, graph *tflite.Graph, layout Layout) (*Variant, error) {
	v := &Variant{Graph: graph, File: file, Layout: layout, operands: map[string]ir.OperandID{}}
	if len(v.Inputs) == 0 {
		return nil, errors.New("the model has no inputs")
	}
	// Dynamic dimensions are 1 in the file, which may be too small for the model until data gives the real ones.
	shapesAreFinal := layout.Shapes != nil || !slices.ContainsFunc(v.In, isDynamic)
	if shapesAreFinal && slices.Max(v.Outputs) == ir.None {
		return nil, v.CheckOutputs()
	}
	for _, output := range v.Outputs {
		v.Final = append(v.Final, train.FinalActivationOf(graph.Graph, output))
	}
	v.Quantized = len(graph.Ranges) > 0
	for _, c := range v.Constants {
		v.operands[c.Name] = c.Operand
		v.Quantized = v.Quantized || c.Type != "float32"
	}
	m.recogniseDetector(v)
	return v, nil
}

// isDynamic reports whether an input has a dynamic dimension other than its batch axis.
func isDynamic(p tflite.Port) bool {
	return slices.Contains(p.Signature[min(1, len(p.Signature)/2):], -1)
}

// Operand returns the constant of that name.
func (v *Variant) Operand(name string) (ir.OperandID, bool) {
	id, ok := v.operands[name]
	return id, ok
}

// NameOf returns a constant's name, or "" for any other operand.
func (v *Variant) NameOf(id ir.OperandID) string {
	for _, c := range v.Constants {
		if c.Operand == id {
			return c.Name
		}
	}
	return ""
}

// InputShape is the shape of one sample of an input.
func (v *Variant) InputShape(input int) ir.Shape { return v.Shape(v.Inputs[input]) }

// OutputShape is the shape of one sample of an output, or nil if that cannot be computed.
func (v *Variant) OutputShape(output int) ir.Shape { return v.Shape(v.Outputs[output]) }

// LogitsShape is the shape of what goes into an output's final activation, or of the output if it has none.
func (v *Variant) LogitsShape(output int) ir.Shape { return v.Shape(v.Final[output].Logits) }

// Classes is the length of an output's class axis, were it read as scores.
func (v *Variant) Classes(output int) int { return v.LogitsShape(output).Last() }

// EndsInSoftmax reports whether an output's final activation is a softmax.
func (v *Variant) EndsInSoftmax(output int) bool {
	_, softmax := v.Final[output].Activation.(ir.Softmax)
	return softmax
}

// IsOneSigmoid reports whether an output is a single sigmoid, as a wake word's is.
func (v *Variant) IsOneSigmoid(output int) bool {
	return v.Final[output].Activation == ir.Op(ir.Logistic) && v.OutputShape(output).Size() == 1
}

// Reconstruction returns the first output that is shaped like the model's only input, as an autoencoder's is.
func (v *Variant) Reconstruction() (output int, found bool) {
	output = slices.IndexFunc(v.Outputs, func(id ir.OperandID) bool {
		return len(v.Inputs) == 1 && id != ir.None && v.Shape(id).Equal(v.InputShape(0))
	})
	return output, output >= 0
}

// FirstUse returns the first node that does more with an input than rearrange it, or a node with no op.
func (v *Variant) FirstUse(input int) ir.Node {
	id := v.Inputs[input]
	for _, node := range v.Nodes {
		if !slices.Contains(node.In, id) {
			continue
		}
		switch node.Op.(type) {
		case ir.Reshape, ir.Transpose, ir.Crop:
			id = node.Out[0]
		default:
			return node
		}
	}
	return ir.Node{}
}

// Vocabulary is the length of the constant table that an input indexes, such as an embedding, or zero.
func (v *Variant) Vocabulary(input int) int {
	node := v.FirstUse(input)
	gather, ok := node.Op.(ir.Gather)
	if !ok || v.Scope(node.In[0]) != ir.Shared {
		return 0
	}
	return v.Shape(node.In[0])[gather.Axis]
}

// CheckOutput says why an output cannot be computed, or returns nil.
func (v *Variant) CheckOutput(output int) error {
	port := v.Out[output]
	if port.Err == nil {
		return nil
	}
	if err := compiledError(port.Err); err != nil {
		return err
	}
	return v.WithAdvice(output, fmt.Errorf("output %q: %w", port.Name, port.Err))
}

// CheckOutputs says why some output cannot be computed, or returns nil.
func (v *Variant) CheckOutputs() error {
	for output := range v.Out {
		if err := v.CheckOutput(output); err != nil {
			return err
		}
	}
	return nil
}

// WithAdvice adds to an error about an output that has no gradient the tensors that could take its place.
func (v *Variant) WithAdvice(output int, err error) error {
	before := v.Out[output].Before
	if before == nil {
		return err
	}
	return setting.Errorf("%w: use what comes before that, with %v", err, setting.Config("Outputs", before...))
}
