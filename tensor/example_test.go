package tensor_test

import (
	"fmt"
	"log"

	"github.com/hone/hone/exec"
	"github.com/hone/hone/tensor"
)

func open() *tensor.Context {
	c, err := tensor.NewContext(tensor.Options{Seed: 1})
	if err != nil {
		log.Fatal(err)
	}
	return c
}

func Example() {
	c := open()
	defer c.Close()
	x := tensor.From(c, []float32{1, 2, 3, 4, 5, 6}, 2, 3)
	fmt.Println(tensor.Values[float32](c, c.Tril(c.MatMul(x, c.Transpose(x)), 0)))

	// An error passes through later ops, so one check at the end will do.
	fmt.Println(c.Sum(c.ReLU(c.Add(x, c.Ones(tensor.Float32, 2)))).Err())
	// Output:
	// [14 0 32 77] <nil>
	// Add of [2,3], [2]: [2,3] and [2] do not broadcast
}

func ExampleWrap() {
	c := open()
	defer c.Close()
	pixels := []uint8{1, 2}
	copied, borrowed := tensor.From(c, pixels, 2), tensor.Wrap(c, pixels, 2)
	pixels[0] = 9
	fmt.Println(tensor.Values[uint8](c, c.Concat([]*tensor.Tensor{copied, borrowed}, 0)))
	fmt.Println(c.FromData(borrowed.Data(), 2, 1))
	// Output:
	// [1 2 9 2] <nil>
	// uint8 [2,1]
}

func ExampleContext_Gradients() {
	c := open()
	defer c.Close()
	sum, gradients := c.Gradients(func(c *tensor.Context, in ...*tensor.Tensor) *tensor.Tensor {
		return c.Multiply(in[0], in[0])
	}, tensor.From(c, []float32{1, 2, 3}, 3))
	fmt.Println(tensor.Values[float32](c, sum))
	fmt.Println(tensor.Values[float32](c, gradients[0]))
	// Output:
	// [14] <nil>
	// [2 4 6] <nil>
}

func ExampleContext_WithPhase() {
	c := open()
	defer c.Close()
	for _, c := range []*tensor.Context{c.WithPhase(tensor.Train), c} {
		values, _ := tensor.Values[float32](c, c.Dropout(c.Ones(tensor.Float32, 6), 0.5))
		fmt.Println(c.Phase(), c.InTraining(), values)
	}
	// Output:
	// train true [0 0 2 0 0 0]
	// eval false [1 1 1 1 1 1]
}

func ExampleContext_WithSink() {
	c := open()
	defer c.Close()
	traced := c.WithSink(func(r tensor.Record) { fmt.Println(r.Op, r.Ints, r.In, "->", r.Out) })
	graph, err := traced.Trace(func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor {
		return c.Softmax(c.Linear(x, c.Parameter("filter", c.GlorotUniform(3, 8)), nil), -1)
	}, 1, 8)
	fmt.Println(len(graph.Nodes), "nodes", err)
	// Output:
	// Linear [] [float32 [1,8] float32 [3,8]] -> float32 [1,3]
	// Softmax [-1] [float32 [1,3]] -> float32 [1,3]
	// 2 nodes <nil>
}

// An observer of layers is a forward hook.
func ExampleContext_Layer() {
	c := open()
	defer c.Close()
	remove := c.Observe(func(e exec.Event) {
		if e.Kind == exec.LayerBegan || e.Kind == exec.LayerEnded {
			fmt.Println(e.Source.Name, e.Kind, e.Values)
		}
	})
	defer remove()
	c.Layer("rectify", (*tensor.Context).ReLU, tensor.From(c, []float32{-1, 2}, 2))
	// Output:
	// rectify layer began [-1 2]
	// rectify layer ended [0 2]
}

// A profile has the statistics, and tracks the copies.
func ExampleContext_Tidy() {
	c := open()
	defer c.Close()
	var profile exec.Profile
	c.Observe(profile.Record)
	x := tensor.From(c, make([]float32, 1000), 1000)
	y := c.Tidy(func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor { return c.Tanh(c.Exp(x)) }, x)
	stats, held := profile.Stats(), c.Memory().Held
	fmt.Println(stats.Ops, "ops;", "tensors", stats.Tensors, "copies", stats.Copies)
	fmt.Println(x, "and", y, "hold", held[exec.ForTensors], "bytes, and", held[exec.ForReuse], "wait for reuse")
	// Output:
	// 2 ops; tensors {3 12000} copies map[From:{1 4000}]
	// float32 [1000] and float32 [1000] hold 8000 bytes, and 4000 wait for reuse
}
