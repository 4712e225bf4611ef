package model_test

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite/internal/filetest"
)

func TestFloatsAliasTheFileWhenAligned(t *testing.T) {
	aligned := filetest.DenseChain(nil, tensor{Name: "w", Data: filetest.Ramp(4)}).Bytes(t)
	shifted := append([]byte{0}, aligned...)[1:]
	for _, data := range [][]byte{aligned, shifted} {
		_, graph := filetest.Load(t, data)
		w := graph.Operands[graph.Constants[0].Operand].Values()
		assert.Equal(t, filetest.Ramp(4), w)
		inside := uintptr(unsafe.Pointer(&w[0]))-uintptr(unsafe.Pointer(&data[0])) < uintptr(len(data))
		assert.Equal(t, &data[0] == &aligned[0], inside)
	}
}

func TestBadModels(t *testing.T) {
	const x, w, y = 0, 1, 2
	quantize := func(zeroPoint int, scales ...float32) func(*model) {
		return func(m *model) {
			m.Tensors[w].Type = "int8"
			m.Tensors[w].Scales = scales
			m.Tensors[w].ZeroPoint = zeroPoint
		}
	}
	for want, spoil := range map[string]func(*model){
		`"x" is string`:                func(m *model) { m.Tensors[x].Type = "string" },
		`"w" is int2`:                  func(m *model) { m.Tensors[w].Type = "int2" },
		"sparse encoding is damaged":   func(m *model) { m.Tensors[w].Sparsity = &modeltest.Sparsity{} },
		`"w" has 12 bytes of data`:     func(m *model) { m.Tensors[w].Data = filetest.Ramp(3) },
		`"w" is read before`:           func(m *model) { m.Tensors[w].Data = nil },
		`"FULLY_CONNECTED_0" is read`:  func(m *model) { m.Operators[0].Inputs[0] = y },
		`"w" is written`:               func(m *model) { m.Operators[0].Outputs[0], m.Outputs[0] = w, w },
		`"x" is written`:               func(m *model) { m.Operators[0].Outputs[0], m.Outputs[0] = x, x },
		`"w" has a zero point`:         quantize(3, 1),
		"negative or non-finite scale": quantize(0, float32(math.NaN())),
		`"w" is uint16`: func(m *model) {
			m.Tensors[w].Type = "uint16"
			m.Tensors[w].Scales = filetest.Ramp(1)
		},
		"has 0 scales":        quantize(0),
		"has 3 scales":        quantize(0, 1, 1, 1),
		"has no outputs":      func(m *model) { m.Outputs = nil },
		"refers to tensor 9":  func(m *model) { m.Operators[0].Inputs[0] = 9 },
		"refers to tensor -1": func(m *model) { m.Inputs[0] = -1 },
		"below 1":             func(m *model) { m.Tensors[x].Shape = dims{-1, 2} },
		"elements":            func(m *model) { m.Tensors[w].Shape = dims{1 << 30, 1 << 30} },
		"has rank 40":         func(m *model) { m.Tensors[y].Shape = make(dims, 40) },
	} {
		m := filetest.DenseChain(nil, tensor{Name: "w", Data: filetest.Ramp(4)})
		spoil(m)
		assert.ErrorContains(t, filetest.LoadError(m.Bytes(t)), want)
	}
}

func TestBadFiles(t *testing.T) {
	good := filetest.AwkwardModel(false).Bytes(t)
	assert.ErrorContains(t, filetest.LoadError(nil), "not a .tflite")
	assert.ErrorContains(t, filetest.LoadError(slices.Concat(good[:4], []byte("JFIF"), good[8:])), "not a .tflite")
	assert.ErrorContains(t, filetest.LoadError(good[:len(good)/2]), "cut short")

	// Point the root's slot for external buffers at its list of ordinary ones.
	root := int(binary.LittleEndian.Uint32(good))
	slots := good[root-int(int32(binary.LittleEndian.Uint32(good[root:])))+4:]
	copy(slots[2*9:2*10], slots[2*4:])
	assert.ErrorContains(t, filetest.LoadError(good), "external buffers")
}

func TestTooManyTensorsAreRefusedUnread(t *testing.T) {
	if testing.Short() {
		t.Skip("the model is long")
	}
	data := (&model{Tensors: make([]tensor, 1_000_001)}).Bytes(t)
	assert.Less(t, filetest.Allocated(func() {
		assert.ErrorContains(t, filetest.LoadError(data), "1000000 tables")
	}), float64(1<<20))
}

func TestSharingIsBounded(t *testing.T) {
	var m model
	x := m.Input("x", 1, 512)
	for range 200 {
		x = m.Op("FULLY_CONNECTED", nil, x, m.Add(tensor{Shape: dims{512, 512}, Buffer: "one"}))
	}
	m.Tensors[1].Data = filetest.Ramp(512 * 512)
	m.Output(x)
	assert.ErrorContains(t, filetest.LoadError(m.Bytes(t)), "out of proportion")

	m = model{ShareVectors: true}
	inputs := slices.Repeat([]int{m.Input("x", 1)}, 5000)
	for range 200 {
		m.Output(m.Op("CONCATENATION", nil, inputs...))
	}
	assert.ErrorContains(t, filetest.LoadError(m.Bytes(t)), "too many times")
}
