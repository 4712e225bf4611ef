package tflite_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/tflite"
)

// storageCase is a filter [2, 2], which comes through an operator if one is named.
type storageCase struct {
	through                string
	filter                 tensor
	loaded, trained, saved []float32
}

func (c storageCase) model() *model {
	m := &model{}
	c.filter.Name, c.filter.Shape = "w", dims{2, 2}
	x, filter := m.Input("x", 1, 2), m.Add(c.filter)
	if c.through != "" {
		filter = m.Op(c.through, nil, filter)
	}
	m.Output(m.Op("FULLY_CONNECTED", nil, x, filter))
	return m
}

func stored(typeName string, zeroPoint int, scales []float32, data ...float32) tensor {
	return tensor{Type: typeName, ZeroPoint: zeroPoint, Scales: scales, Data: data}
}

func storageCases() map[string]storageCase {
	type list = []float32
	type levels = []modeltest.Level
	rows := func(trained, saved list) storageCase {
		filter := stored("int8", 0, list{1, 2}, 127, 1, -127, 1)
		filter.QuantizedDimension = 3 // as some files have it
		return storageCase{"", filter, list{127, 1, -254, 2}, trained, saved}
	}
	compressed := tensor{Type: "float16", Data: list{5, 7}, Sparsity: &modeltest.Sparsity{
		Order: dims{0, 1}, Levels: levels{{Size: 2}, {Segments: dims{0, 1, 2}, Indices: dims{1, 0}}}}}
	blocks := tensor{Data: list{5, 7}, Sparsity: &modeltest.Sparsity{ // one block of 2x1
		Order: dims{0, 1, 2}, Blocked: dims{0}, Levels: levels{{Size: 1}, {Segments: dims{0, 1}, Indices: dims{1}}, {Size: 2}}}}
	return map[string]storageCase{
		"float64":  {"CAST", stored("float64", 0, nil, 1, 2, 3, 4), ramp(4), list{0.1, 2, 3, 4}, list{0.1, 2, 3, 4}},
		"float16":  {"DEQUANTIZE", stored("float16", 0, nil, 1, 2, 3, 4), ramp(4), list{2049.5, -2, 1e-9, 4}, list{2050, -2, 0, 4}},
		"bfloat16": {"CAST", stored("bfloat16", 0, nil, 1, 2, 3, 4), ramp(4), list{257.5, -256.5, 3, 4}, list{258, -256, 3, 4}},
		"int4":     {"", stored("int4", 0, list{0.5}, -7, 1, 0, 7), list{-3.5, 0.5, 0, 3.5}, list{14, -2.2, 3.1, -14}, list{14, -2, 4, -14}},
		"int16":    {"DEQUANTIZE", stored("int16", 0, list{1}, 300, -2, 3, 4), list{300, -2, 3, 4}, list{-65534, 2.9, 0, 4}, list{-65534, 2, 0, 4}},
		"uint8":    {"DEQUANTIZE", stored("uint8", 100, list{1}, 0, 255, 100, 101), list{-100, 155, 0, 1}, list{-10, 500, 0, 2.9}, list{-10, 500, 0, 2}},

		"uint8 that is int8":          {"", stored("uint8", 0, list{1}, 1, 254, 3, 252), list{1, -2, 3, -4}, list{1.2, 2.9, -254, 0.9}, list{2, 2, -254, 0}},
		"scales of zero":              {"", stored("int8", 0, list{0, 0}, 127, 1, -127, 1), list{0, 0, 0, 0}, list{0, 0, 127, 1}, list{0, 0, 127, 1}},
		"small moves keep the scales": rows(list{120.2, 3.4, -254.9, 9.1}, list{120, 3, -254, 10}),
		"a channel outgrows its own":  rows(list{127, 3, -508, 9}, list{127, 3, -508, 8}),
		"a channel shrinks":           rows(list{31.75, 0.3, 254, 2}, list{31.75, 0.25, 254, 2}),
		"denormals":                   rows(list{1e-44, 0, 254, 2}, list{0, 0, 254, 2}),
		"compressed rows":             {"DENSIFY", compressed, list{0, 5, 7, 0}, ramp(4), list{0, 2, 3, 0}},
		"sparse blocks":               {"", blocks, list{0, 5, 0, 7}, ramp(4), list{0, 2, 0, 4}},
	}
}

func TestStorageRoundTrips(t *testing.T) {
	for name, c := range storageCases() {
		t.Run(name, func(t *testing.T) {
			data := c.model().Bytes(t)
			_, graph := load(t, data)
			assert.Equal(t, c.loaded, weightsOf(graph)["w"])
			saved, weights := tune(t, data, values{"w": c.trained})
			assert.Equal(t, c.saved, weights["w"])
			assert.Len(t, saved, len(data))
		})
	}
}

func TestDepthwiseScalesRunAlongTheLastAxis(t *testing.T) {
	filter := stored("int8", 0, []float32{1, 10}, 1, -2, 3, -4)
	filter.Shape = dims{1, 2, 1, 2}
	m, _ := check("DEPTHWISE_CONV_2D", window("VALID", nil), vec(), counting(1, 2, 1, 2), filter).model()
	got, _, err := predict(t, m, hone.Config{}, []float32{1, 1, 1, 1})
	assert.NoError(t, err)
	assert.Equal(t, [][]float32{{4, -60}}, got)
}

func TestFloat16RefusesWhatItCannotHold(t *testing.T) {
	file, _ := load(t, storageCases()["float16"].model().Bytes(t))
	_, err := file.Save(tflite.Changes{Values: values{"w": {1, 2, 3, 1e5}}})
	assert.ErrorContains(t, err, "finite as float16")
}

func TestDamagedSparseEncodings(t *testing.T) {
	for name, spoil := range map[string]func(*modeltest.Sparsity){
		"order":            func(s *modeltest.Sparsity) { s.Order = dims{0, 0, 2} },
		"block's axis":     func(s *modeltest.Sparsity) { s.Blocked = dims{2} },
		"block's size":     func(s *modeltest.Sparsity) { s.Levels[2].Size = 3 },
		"too few segments": func(s *modeltest.Sparsity) { s.Levels[1].Segments = dims{0} },
		"segment's end":    func(s *modeltest.Sparsity) { s.Levels[1].Segments = dims{0, 2} },
		"index":            func(s *modeltest.Sparsity) { s.Levels[1].Indices = dims{2} },
		"more than stored": func(s *modeltest.Sparsity) { s.Levels[1] = modeltest.Level{Size: 2} },
	} {
		c := storageCases()["sparse blocks"]
		spoil(c.filter.Sparsity)
		assert.ErrorContains(t, loadError(c.model().Bytes(t)), `"w": its sparse encoding is damaged`, name)
	}
}
