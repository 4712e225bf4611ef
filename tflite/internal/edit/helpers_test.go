package edit

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite/internal/flat"
)

// dense is y = x·w + b. Its tensors are x, w, b and y.
func dense() *modeltest.Model {
	m := new(modeltest.Model)
	x := m.Input("x", 1, 2)
	w := m.Constant("w", []int{2, 2}, 1, 2, 3, 4)
	b := m.Constant("b", []int{2}, 5, 6)
	m.Output(m.Op("FULLY_CONNECTED", modeltest.Options{"fused_activation": "RELU"}, x, w, b))
	return m
}

var w, b = Tensor{0, 1}, Tensor{0, 2}

func open(t testing.TB, data []byte) *Model {
	t.Helper()
	m, err := Open(data)
	require.NoError(t, err)
	return m
}

// edited returns a changed file, and checks that the old one is as it was.
func edited(t testing.TB, data []byte, change func(m *Model)) []byte {
	t.Helper()
	before := bytes.Clone(data)
	m := open(t, data)
	change(m)
	out, err := m.Bytes()
	require.NoError(t, err)
	require.True(t, bytes.Equal(before, data), "the original was written")
	return out
}

func forceRewrite(m *Model) { m.rewrite = true }

func floats(values ...float32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

func setFloats(m *Model, t Tensor, values ...float32) {
	m.SetData(t, 4*len(values), func(dst []byte) { copy(dst, floats(values...)) })
}

// fields maps the path of each field, such as "/2/0/3" for a subgraph's slot 3, to its bytes. It reads with the
// stock library, checks alignment, takes unknown fields for strings, and shows outside data as if it were inside.
func fields(data []byte) map[string]string {
	all := map[string]string{}
	var walk func(path string, pos flatbuffers.UOffsetT, layout *flat.Layout)
	walk = func(path string, pos flatbuffers.UOffsetT, layout *flat.Layout) {
		table := flatbuffers.Table{Bytes: data, Pos: pos}
		aligned := func(at flatbuffers.UOffsetT, to int) {
			if int(at)%to != 0 {
				all["misaligned"] = path
			}
		}
		aligned(pos, 4)
		all[path] = layout.Name
		letters := layout.Slots + "s"
		for slot := 0; slot < len(letters); slot++ {
			offset := flatbuffers.UOffsetT(table.Offset(flatbuffers.VOffsetT(4 + 2*slot)))
			if offset == 0 {
				continue
			}
			at, key := pos+offset, fmt.Sprint(path, "/", slot)
			size := map[byte]int{'b': 1, 'i': 4, 'l': 8, 'B': 1, 'D': 1, 's': 1, 'H': 2, 'I': 4, 'L': 8}[letters[slot]]
			switch letters[slot] {
			case 'b', 'i', 'l':
				aligned(at, size)
				all[key] = string(data[at:][:size])
			case 'p':
				slot++
				if start := table.GetUint64(at); start > 1 {
					all[fmt.Sprint(path, "/", strings.IndexByte(letters, 'D'))] =
						string(data[start:][:table.GetUint64Slot(flatbuffers.VOffsetT(4+2*slot), 0)])
				}
			case 't':
				walk(key, table.Indirect(at), layout.Tables[slot])
			case 'u':
				member := layout.Unions[slot][table.GetByteSlot(flatbuffers.VOffsetT(2+2*slot), 0)]
				if member == nil {
					member = new(flat.Layout)
				}
				walk(key, table.Indirect(at), member)
			case 'T':
				for i := range table.VectorLen(offset) {
					walk(fmt.Sprint(key, "/", i), table.Indirect(table.Vector(offset)+flatbuffers.UOffsetT(4*i)), layout.Tables[slot])
				}
			default:
				all[key] = string(data[table.Vector(offset):][:size*table.VectorLen(offset)])
				if letters[slot] == 'D' {
					size = 16
				}
				if all[key] != "" {
					aligned(table.Vector(offset), size)
				}
			}
		}
	}
	walk("", flatbuffers.GetUOffsetT(data), formats[string(data[4:8])].model)
	return all
}

// dataOf returns a tensor's data as the stock library reads it.
func dataOf(data []byte, tensor Tensor) []byte {
	all := fields(data)
	index := binary.LittleEndian.Uint32([]byte(all[fmt.Sprintf("/2/%d/0/%d/2", tensor.Subgraph, tensor.Index)] + "\x00\x00\x00\x00"))
	return []byte(all[fmt.Sprintf("/4/%d/0", index)])
}

// zipped returns the files of the appended zip, if there is one.
func zipped(t testing.TB, data []byte) map[string]string {
	reader, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil
	}
	files := map[string]string{}
	for _, file := range reader.File {
		content, err := file.Open()
		require.NoError(t, err)
		text, err := io.ReadAll(content)
		require.NoError(t, err)
		files[file.Name] = string(text)
	}
	return files
}
