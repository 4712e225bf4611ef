package detectortest

import (
	"slices"
	"strings"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/hone/hone/internal/modeltest"
)

// The types of a file of labels.
const axisLabels, valueLabels uint8 = 2, 3

// describe gives the model metadata, with any labels for one of its outputs and any options for MediaPipe.
func (b *builder) describe(outputs, labelled int, kind uint8, labels []string, options []byte) {
	tensors := make([]table, outputs)
	if labels != nil {
		b.Files = map[string]string{"labels.txt": strings.Join(labels, "\n")}
		tensors[labelled] = table{6: []table{{0: "labels.txt", 2: kind}}}
	}
	graph := table{2: []table{{}}, 3: tensors, 9: nil}
	if options != nil {
		graph[9] = []table{{"DETECTOR_METADATA", options}}
	}
	stored := modeltest.Tensor{Type: "uint8", Buffer: "metadata"}
	for _, value := range encode("M001", table{3: []table{graph}}) {
		stored.Data = append(stored.Data, float32(value))
	}
	stored.Shape = []int{len(stored.Data)}
	b.Add(stored)
	b.Metadata = map[string]string{"TFLITE_METADATA": stored.Buffer}
}

// detectorOptions is MediaPipe's flatbuffer of anchors, which has x before y, and of the way to decode them.
func detectorOptions(anchors []float32, columns int) []byte {
	var fixed []table
	for anchor := range slices.Chunk(anchors, 4) {
		fixed = append(fixed, table{anchor[1], anchor[0], anchor[3], anchor[2]})
	}
	const centreScale, sizeScale float32 = 4, 2
	decoding := table{columns, len(fixed), 4, 6: centreScale, centreScale, sizeScale, sizeScale, uint8(1)}
	return encode("V001", table{1: table{table{fixed}}, 2: decoding})
}

// table has a flatbuffer's fields by slot. Nil is an absent one.
type table []any

func encode(identifier string, root table) []byte {
	w := flatbuffers.NewBuilder(0)
	w.FinishWithFileIdentifier(root.write(w), []byte(identifier))
	return w.FinishedBytes()
}

func (t table) write(w *flatbuffers.Builder) flatbuffers.UOffsetT {
	offsets := make([]flatbuffers.UOffsetT, len(t))
	for slot, field := range t {
		switch field := field.(type) {
		case string:
			offsets[slot] = w.CreateString(field)
		case []byte:
			offsets[slot] = w.CreateByteVector(field)
		case table:
			offsets[slot] = field.write(w)
		case []table:
			var list []flatbuffers.UOffsetT
			for _, element := range field {
				list = append(list, element.write(w))
			}
			offsets[slot] = w.CreateVectorOfTables(list)
		}
	}
	w.StartObject(len(t))
	for slot, field := range t {
		switch field := field.(type) {
		case int:
			w.PrependInt32Slot(slot, int32(field), 0)
		case uint8:
			w.PrependUint8Slot(slot, field, 0)
		case float32:
			w.PrependFloat32Slot(slot, field, 0)
		default:
			w.PrependUOffsetTSlot(slot, offsets[slot], 0)
		}
	}
	return w.EndObject()
}
