package hone_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hone/hone"
	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir"
)

// endingIn is a model of four inputs, whose output is a rectified layer in the given shape.
func endingIn(shape ...int) *modeltest.Model {
	m := &modeltest.Model{}
	size := ir.Shape(shape).Size()
	filter := m.Constant("filter", []int{size, 4}, slices.Repeat([]float32{1}, 4*size)...)
	x := m.Op("FULLY_CONNECTED", modeltest.Options{"fused_activation": "RELU"}, m.Input("x", 1, 4), filter)
	output := m.Op("RESHAPE", nil, x, m.Ints([]int{len(shape)}, shape...))
	m.Tensors[output].Shape = shape
	m.Output(output)
	return m
}

func TestOnlyAClassifierOrABackboneGetsAHeadUnasked(t *testing.T) {
	named, numbered := openTable(t, cornerRows("cat", "dog")), openTable(t, cornerRows("0", "1"))
	for _, shape := range [][]int{{1, 30}, {1, 1, 1, 30}, {1, 3, 3, 64}, {1, 64, 3, 3}} {
		trainer := honetest.NewTrainer(t, endingIn(shape...).Bytes(t), hone.Config{})
		require.NoError(t, trainer.AdaptHead(named), shape)
		assert.Equal(t, []string{"cat", "dog"}, trainer.Outputs()[0].Labels)
	}
	for name, shape := range map[string][]int{
		"YOLOv8": {1, 84, 336}, "YOLOv5": {1, 192, 85}, "a grid": {1, 4, 4, 85}, "a mask": {1, 16, 16, 1},
		"a planar mask": {1, 8, 16, 16}, "a wide planar mask": {1, 1, 9, 16}, "a pose": {1, 1, 17, 3},
	} {
		file := endingIn(shape...).Bytes(t)
		assert.ErrorContains(t, honetest.NewTrainer(t, file, hone.Config{}).AdaptHead(named), "no classifier", name)
		assert.ErrorContains(t, honetest.NewTrainer(t, file, hone.Config{}).AdaptHead(numbered), "no classifier", name)
		_, err := hone.NewTrainer(must(hone.OpenBytes(file))(t), hone.Config{Classes: []string{"cat", "dog"}})
		assert.ErrorContains(t, err, `Config.Head = "replace"`, name)
		assert.NoError(t, honetest.NewTrainer(t, file, hone.Config{Head: hone.ReplaceHead}).AdaptHead(named), name)
	}
}

func TestClassFoldersAreRefusedForOtherKindsOfModel(t *testing.T) {
	pointwise := func(m *modeltest.Model, x int) int {
		options := modeltest.Options{"padding": "SAME", "stride_w": 1, "stride_h": 1}
		filter := m.Constant("head", []int{2, 1, 1, 1}, 1, -1)
		return m.Op("CONV_2D", options, x, filter, m.Constant("bias", []int{2}, 0, 0))
	}
	segmenter, detector := &modeltest.Model{}, &modeltest.Model{}
	segmenter.Output(pointwise(segmenter, segmenter.Input("image", 1, 8, 8, 1)))
	boxes := pointwise(detector, detector.Input("image", 1, 8, 8, 1))
	detector.Output(boxes, detector.Op("LOGISTIC", nil, boxes))
	for _, model := range []*modeltest.Model{segmenter, detector} {
		err := fitError(t, model.Bytes(t), hone.Config{InputRange: [2]float32{0, 1}}, stripeImages(t, "cat", "dog"))
		assert.ErrorContains(t, err, "the model is no classifier")
	}
}

func TestNamedClassesAreRefusedForAnAutoencoder(t *testing.T) {
	m := &modeltest.Model{}
	m.Output(m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, 8), m.Constant("f", []int{8, 8}, make([]float32, 64)...)))
	data := openTable(t, "a,b,c,d,e,f,g,h,label\n1,2,3,4,5,6,7,8,normal\n8,7,6,5,4,3,2,1,worn\n")
	require.ErrorContains(t, honetest.NewTrainer(t, m.Bytes(t), hone.Config{}).AdaptHead(data), "like an autoencoder")
	require.NoError(t, honetest.NewTrainer(t, m.Bytes(t), hone.Config{Head: hone.ReplaceHead}).AdaptHead(data))
}
