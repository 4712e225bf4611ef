package main

import (
	"fmt"

	"github.com/hone/hone"
	"github.com/hone/hone/tensor"
)

type namedModel struct {
	name  string
	model *hone.Model
}

// builtInModels returns a model with random weights for each of the main kinds of layer. Reports can be compared only
// while these stay as they are.
func builtInModels() (models []namedModel, err error) {
	c, err := tensor.NewContext(tensor.Options{})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for _, m := range []struct {
		name  string
		body  func(l *layers, x *tensor.Tensor) *tensor.Tensor
		shape []int
	}{
		{"dense", denseBody, []int{1, 640}},
		{"convolutional", convolutionalBody, []int{1, 3, 32, 32}},
		{"depthwise-separable", separableBody, []int{1, 3, 64, 64}},
	} {
		const classes = 10
		graph, err := c.Trace(func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor {
			l := &layers{Context: c}
			return c.Softmax(l.dense(m.body(l, x), classes), -1)
		}, m.shape...)
		if err != nil {
			return nil, err
		}
		model, err := hone.NewModel(graph)
		if err != nil {
			return nil, err
		}
		models = append(models, namedModel{m.name, model})
	}
	return models, nil
}

func denseBody(l *layers, x *tensor.Tensor) *tensor.Tensor {
	for range 4 {
		x = l.ReLU(l.dense(x, 128))
	}
	return x
}

func convolutionalBody(l *layers, x *tensor.Tensor) *tensor.Tensor {
	for _, channels := range []int{16, 32, 64} {
		x = l.conv(x, channels, 3, 2, 1)
		x = l.conv(x, channels, 3, 1, 1)
	}
	return l.Mean(x, 2, 3)
}

func separableBody(l *layers, x *tensor.Tensor) *tensor.Tensor {
	x = l.conv(x, 16, 3, 2, 1)
	for i, channels := range []int{32, 64, 64, 128, 128} {
		x = l.conv(x, x.Dim(1), 3, 1+i%2, x.Dim(1))
		x = l.conv(x, channels, 1, 1, 1)
	}
	return l.Mean(x, 2, 3)
}

// layers adds layers to a trace, and numbers their weights.
type layers struct {
	*tensor.Context
	count int
}

func (l *layers) weights(shape ...int) (filter, bias *tensor.Tensor) {
	l.count++
	filter = l.Parameter(fmt.Sprint("filter", l.count), l.HeNormal(shape...))
	return filter, l.Parameter(fmt.Sprint("bias", l.count), l.Zeros(tensor.Float32, shape[0]))
}

func (l *layers) dense(x *tensor.Tensor, units int) *tensor.Tensor {
	filter, bias := l.weights(units, x.Dim(-1))
	return l.Linear(x, filter, bias)
}

// conv is a convolution with a square window, and a ReLU.
func (l *layers) conv(x *tensor.Tensor, channels, taps, stride, groups int) *tensor.Tensor {
	filter, bias := l.weights(channels, x.Dim(1)/groups, taps, taps)
	window := tensor.Window{Stride: []int{stride, stride}, Padding: []int{taps / 2, taps / 2}, Groups: groups}
	return l.ReLU(l.Conv2D(x, filter, bias, window))
}
