package hone_test

import (
	"errors"
	"fmt"
	"log"
	"math"
	"sync"
	"sync/atomic"

	"github.com/hone/hone"
	"github.com/hone/hone/backend"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tensor"
	"github.com/hone/hone/tflite"
	"github.com/hone/hone/tools/hone/demo"
)

// orExit keeps the examples short. A real program would handle the error.
func orExit[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// modelOf traces a network whose samples have that shape.
func modelOf(network tensor.Func, shape ...int) *hone.Model {
	c := orExit(tensor.NewContext(tensor.Options{}))
	defer c.Close()
	return orExit(hone.NewModel(orExit(c.Trace(network, shape...))))
}

// straightLine is slope * x + offset.
func straightLine(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor {
	slope := c.Parameter("slope", c.Ones(tensor.Float32, 1, 1))
	offset := c.Parameter("offset", c.Zeros(tensor.Float32, 1))
	return c.Linear(x, slope, offset)
}

func steps(trainer *hone.Trainer, count int, x, y []float32) {
	for range count {
		orExit(trainer.Step([][]float32{x}, [][]float32{y}))
	}
}

func ExampleNewModel() {
	c := orExit(tensor.NewContext(tensor.Options{}))
	defer c.Close()
	graph := orExit(c.Trace(straightLine, 1, 1))
	model := orExit(hone.NewModel(graph))
	trainer := orExit(hone.NewTrainer(model, hone.Config{Optimizer: hone.SGD, LearningRate: 0.1}))
	defer trainer.Close()
	steps(trainer, 200, []float32{0, 1, 2}, []float32{1, 4, 7})
	fmt.Printf("%.2f %.2f\n", orExit(trainer.Weight("slope")), orExit(trainer.Weight("offset")))
	fmt.Println(orExit(hone.OpenBytes(orExit(trainer.Bytes()))).Summary().Ops)
	// Output:
	// [3.00] [1.00]
	// map[FULLY_CONNECTED:1]
}

func ExampleModel_WithHead() {
	c := orExit(tensor.NewContext(tensor.Options{}))
	defer c.Close()
	head := func(c *tensor.Context, features *tensor.Tensor) *tensor.Tensor {
		hidden := c.GELU(c.Linear(features, c.Parameter("hidden", c.HeNormal(16, features.Dim(-1))), nil))
		return c.Softmax(c.Linear(hidden, c.Parameter("scores", c.GlorotUniform(7, 16)), nil), -1)
	}
	backbone := orExit(hone.OpenBytes(demo.Model))
	model := orExit(backbone.WithHead(c, "", head))
	trainer := orExit(hone.NewTrainer(model, hone.Config{Train: "last:2"}))
	defer trainer.Close()
	for _, weight := range trainer.Weights() {
		if weight.Trains {
			fmt.Println(weight.Name, "trains")
		}
	}
	fmt.Println(trainer.Outputs()[0].Classes, "classes")
	// Output:
	// hidden trains
	// scores trains
	// 7 classes
}

// A loss that costs nine times as much below the target as above it fits the 90th percentile.
func ExampleCustomLoss() {
	pinball := func(c *tensor.Context, output, target *tensor.Tensor) *tensor.Tensor {
		short := c.Subtract(target, output)
		return c.Subtract(c.ReLU(short), c.MulScalar(short, 0.1))
	}
	config := hone.Config{Optimizer: hone.SGD, LearningRate: 0.1, CustomLoss: hone.CustomLoss{Func: pinball}}
	trainer := orExit(hone.NewTrainer(modelOf(straightLine, 1, 1), config))
	defer trainer.Close()
	steps(trainer, 1000, make([]float32, 11), []float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10})
	fmt.Printf("%.0f\n", orExit(trainer.Weight("offset")))
	// Output: [9]
}

// A batch-level loss compares samples. This one draws those of one label to the same output, and holds the
// others 4 apart.
func ExampleCustomLoss_overBatch() {
	contrastive := func(c *tensor.Context, outputs, labels *tensor.Tensor) *tensor.Tensor {
		distances := func(column *tensor.Tensor) *tensor.Tensor {
			return c.Abs(c.Subtract(column, c.Transpose(column)))
		}
		target := c.MulScalar(c.GE(distances(labels), 0.5), 4)
		residual := c.Subtract(distances(outputs), target)
		return c.Multiply(residual, residual)
	}
	loss := hone.CustomLoss{Func: contrastive, TargetShape: []int{1, 1}, OverBatch: true}
	config := hone.Config{Optimizer: hone.SGD, LearningRate: 0.1, CustomLoss: loss}
	trainer := orExit(hone.NewTrainer(modelOf(straightLine, 1, 1), config))
	defer trainer.Close()
	steps(trainer, 100, []float32{0, 0, 2, 2}, []float32{7, 7, 31, 31})
	fmt.Printf("%.2f\n", orExit(trainer.Weight("slope")))
	// Output: [2.00]
}

// sine is the op sin(frequency * x), with one frequency for all elements.
var sine = &ir.Custom{
	Code: "Sine",
	Shape: func(in []ir.Shape) (ir.Shape, error) {
		if len(in) != 2 || in[1].Size() != 1 {
			return nil, errors.New("it takes x and one frequency")
		}
		return in[0], nil
	},
	Kernel: func(c *ir.Call) error {
		for i, x := range c.In[0] {
			c.Out[i] = float32(math.Sin(float64(c.In[1][0] * x)))
		}
		return nil
	},
	Gradient: func(c *ir.Call, input int, dst []float32) error {
		for i, x := range c.In[0] {
			grad := c.Grad[i] * float32(math.Cos(float64(c.In[1][0]*x)))
			if input == 0 {
				dst[i] = grad * c.In[1][0]
			} else {
				dst[0] += grad * x
			}
		}
		return nil
	},
}

func ExampleConfig_customOps() {
	// The model could as well come from a file that has this operator.
	model := modelOf(func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor {
		return c.Custom(sine, x, c.Parameter("frequency", c.Ones(tensor.Float32, 1)))
	}, 1)
	_, err := hone.NewTrainer(model, hone.Config{})
	if missing, ok := errors.AsType[*tflite.UnsupportedOpError](err); ok {
		fmt.Println(missing)
	}

	ops := map[string]tflite.CustomOp{"Sine": tflite.CustomOpOf(sine, 1)} // its second input trains
	trainer := orExit(hone.NewTrainer(model, hone.Config{CustomOps: ops, Optimizer: hone.SGD, LearningRate: 1}))
	defer trainer.Close()
	steps(trainer, 200, []float32{0.25, 0.5}, []float32{float32(math.Sin(0.5)), float32(math.Sin(1))})
	fmt.Printf("%.2f\n", orExit(trainer.Weight("frequency")))
	// Output:
	// the operator CUSTOM:Sine is not supported
	// [2.00]
}

// counting is an allocator that knows how many bytes are out.
type counting struct {
	backend.Host
	bytes atomic.Int64
}

func (c *counting) Alloc(bytes int) ([]byte, error) {
	c.bytes.Add(int64(bytes))
	return c.Host.Alloc(bytes)
}

func (c *counting) Free(memory []byte) error {
	c.bytes.Add(-int64(len(memory)))
	return c.Host.Free(memory)
}

func ExampleConfig_device() {
	allocator := &counting{}
	monitor := &exec.Monitor{}
	config := hone.Config{Device: &backend.DeviceContext{Allocator: allocator}, Monitor: monitor}
	trainer := orExit(hone.NewTrainer(modelOf(straightLine, 1, 1), config))
	steps(trainer, 1, []float32{1}, []float32{2})
	allocated := allocator.bytes.Load()
	fmt.Println("in use:", allocated > 0, "all in the account:", allocated == monitor.Memory().Used)
	fmt.Println(trainer.Close(), allocator.bytes.Load())
	// Output:
	// in use: true all in the account: true
	// <nil> 0
}

// An observer of layers is a forward hook, and a profile adds up the ops.
func ExampleConfig_monitor() {
	var (
		monitor exec.Monitor
		profile exec.Profile
	)
	config := hone.Config{Optimizer: hone.SGD, Monitor: &monitor}
	trainer := orExit(hone.NewTrainer(modelOf(straightLine, 1, 1), config))
	defer trainer.Close()
	monitor.Observe(profile.Record)
	remove := monitor.Observe(func(e exec.Event) {
		if e.Kind == exec.LayerEnded {
			fmt.Println("a layer gave", e.Values)
		}
	})
	steps(trainer, 1, []float32{5}, []float32{2})
	remove()
	steps(trainer, 2, []float32{5}, []float32{2})
	for _, timing := range profile.Stats().Timings {
		if timing.Op == "FullyConnected" {
			fmt.Println(timing.Op, "ran", timing.Calls, "times")
		}
	}
	// Output:
	// a layer gave [5]
	// FullyConnected ran 3 times
}

func ExamplePredictor() {
	predictor := orExit(hone.NewPredictor(modelOf(straightLine, 1, 1), hone.Config{}))
	defer predictor.Close()
	var (
		answers [4]float32
		running sync.WaitGroup
	)
	for i := range answers {
		running.Go(func() { answers[i] = orExit(predictor.Predict([][]float32{{float32(i)}}))[0][0] })
	}
	running.Wait()
	fmt.Println(answers)
	// Output: [0 1 2 3]
}
