package metadata

import (
	"fmt"
	"slices"

	"github.com/hone/hone/tflite/internal/flat"
	"github.com/hone/hone/tflite/schema"
)

// The extras are what hone records about inputs and outputs that the standard schema has no place for. They are a
// flatbuffer of their own, in the custom metadata of this name.
const extrasName, extrasIdentifier = "HONE_TENSORS", "HON1"

// The slots of the extras, a table a line. Files hold them, so a new one goes at the end of its table.
const (
	extrasInputs, extrasOutputs                                                     = 0, 1
	inputColumns, inputResize, inputScalesArrays, inputChannelMean, inputChannelStd = 0, 1, 2, 3, 4
	inputLabelColumn, inputFrontend                                                 = 5, 6
	columnName                                                                      = 0
	outputMultiLabel, outputMaskLevels                                              = 0, 1
	levelValue, levelColour, levelClass                                             = 0, 1, 2
)

var (
	extrasLayout = &schema.Layout{Name: "Extras", Fields: []schema.Field{
		extrasInputs:  tables("inputs", inputLayout),
		extrasOutputs: tables("outputs", outputLayout),
	}}
	inputLayout = &schema.Layout{Name: "Input", Fields: []schema.Field{
		inputColumns:      tables("columns", schema.NewLayout("Column", schema.Text.Named("name"))),
		inputResize:       schema.Text.Named("resize"),
		inputScalesArrays: schema.Byte.Named("scales_arrays"),
		inputChannelMean:  schema.Floats.Named("channel_mean"),
		inputChannelStd:   schema.Floats.Named("channel_std"),
		inputLabelColumn:  schema.Text.Named("label_column"),
		inputFrontend:     schema.Text.Named("frontend"),
	}}
	outputLayout = schema.NewLayout("Output", schema.Byte.Named("multi_label"), tables("mask_levels", levelLayout))
	levelLayout  = schema.NewLayout("MaskLevel",
		schema.Int.Named("value"), schema.Int.Named("colour"), schema.Int.Named("class"))
)

var resizeModes = []string{"", "stretch", "crop", "letterbox"}

// openExtras returns the extras, which are empty if the metadata has none.
func (d *document) openExtras() (*flat.Document, error) {
	data := d.custom(extrasName).Bytes(customData)
	if len(data) == 0 {
		return flat.New(extrasIdentifier, extrasLayout), nil
	}
	extras, err := flat.Open(data, extrasLayout)
	if err != nil {
		return nil, fmt.Errorf("the model's metadata %s: %w", extrasName, err)
	}
	return extras, nil
}

// readExtras fills in the fields of info that the extras hold.
func (d *document) readExtras(info Info) error {
	extras, err := d.openExtras()
	if err != nil {
		return err
	}
	for i, table := range atMost(extras.Root.Nodes(extrasInputs), len(info.Inputs)) {
		in := &info.Inputs[i]
		for _, column := range table.Nodes(inputColumns) {
			in.Columns = append(in.Columns, column.Text(columnName))
		}
		in.LabelColumn = table.Text(inputLabelColumn)
		in.Frontend = table.Text(inputFrontend)
		in.Resize = table.Text(inputResize)
		in.ScalesArrays = table.Int(inputScalesArrays) != 0
		in.ChannelMean = flat.Values[float32](table, inputChannelMean)
		in.ChannelStd = flat.Values[float32](table, inputChannelStd)
	}
	for i, table := range atMost(extras.Root.Nodes(extrasOutputs), len(info.Outputs)) {
		out := &info.Outputs[i]
		out.MultiLabel = table.Int(outputMultiLabel) != 0
		for _, level := range table.Nodes(outputMaskLevels) {
			out.MaskLevels = append(out.MaskLevels,
				MaskLevel{Value: level.Int(levelValue), Colour: level.Int(levelColour), Class: level.Int(levelClass)})
		}
	}
	return nil
}

func (w *writer) setInputExtras(i int, old, in Input) error {
	sameScaling := in.ScalesArrays == old.ScalesArrays &&
		identical(in.ChannelMean, old.ChannelMean) && identical(in.ChannelStd, old.ChannelStd)
	sameColumns := slices.Equal(in.Columns, old.Columns) && in.LabelColumn == old.LabelColumn
	if sameScaling && sameColumns && in.Resize == old.Resize && in.Frontend == old.Frontend {
		return nil
	}
	if !slices.Contains(resizeModes, in.Resize) {
		return fmt.Errorf("the way to resize is %q, and must be one of %q", in.Resize, resizeModes[1:])
	}
	return w.changeExtras(func(extras *flat.Node) {
		table := ensureAt(extras, extrasInputs, i)
		table.Remove(inputColumns)
		for _, name := range in.Columns {
			table.Append(inputColumns).SetText(columnName, name)
		}
		table.SetText(inputResize, in.Resize)
		setOptionalText(table, inputLabelColumn, in.LabelColumn)
		setOptionalText(table, inputFrontend, in.Frontend)
		setFlag(table, inputScalesArrays, in.ScalesArrays)
		flat.SetValues(table, inputChannelMean, in.ChannelMean...)
		flat.SetValues(table, inputChannelStd, in.ChannelStd...)
	})
}

func (w *writer) setOutputExtras(i int, old, out Output) error {
	if out.MultiLabel == old.MultiLabel && slices.Equal(out.MaskLevels, old.MaskLevels) {
		return nil
	}
	return w.changeExtras(func(extras *flat.Node) {
		table := ensureAt(extras, extrasOutputs, i)
		setFlag(table, outputMultiLabel, out.MultiLabel)
		table.Remove(outputMaskLevels)
		for _, level := range out.MaskLevels {
			stored := table.Append(outputMaskLevels)
			stored.SetInt(levelValue, level.Value)
			stored.SetInt(levelColour, level.Colour)
			stored.SetInt(levelClass, level.Class)
		}
	})
}

// changeExtras calls change on the root of the extras, and stores the result.
func (w *writer) changeExtras(change func(extras *flat.Node)) error {
	extras, err := w.openExtras()
	if err != nil {
		return err
	}
	change(extras.Root)
	custom := w.ensureCustom(extrasName)
	data, err := extras.Plan().Rewrite(len(custom.Bytes(customData)), 0)
	if err != nil {
		return err
	}
	custom.SetBytes(customData, data)
	return nil
}

// ensureAt returns a table of a vector, which it lengthens if need be.
func ensureAt(parent *flat.Node, slot, index int) *flat.Node {
	for len(parent.Nodes(slot)) <= index {
		parent.Append(slot)
	}
	return parent.Nodes(slot)[index]
}

func setOptionalText(table *flat.Node, slot int, text string) {
	table.Remove(slot)
	if text != "" {
		table.SetText(slot, text)
	}
}

func setFlag(table *flat.Node, slot int, value bool) {
	table.Remove(slot)
	if value {
		table.SetInt(slot, 1)
	}
}
