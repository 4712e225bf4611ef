// Step trains a model for two steps of Adam on one thread, and marks the second for count.c: step MODEL BATCH.
package main

import (
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"github.com/hone/hone"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: step MODEL BATCH")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(path, batchText string) error {
	batch, err := strconv.Atoi(batchText)
	if err != nil {
		return err
	}
	model, err := hone.Open(path)
	if err != nil {
		return err
	}
	config := hone.Config{BatchSize: batch, Threads: 1, Optimizer: hone.Adam, LearningRate: 1e-5, NoStatistics: true}
	trainer, err := hone.NewTrainer(model, config)
	if err != nil {
		return err
	}
	defer trainer.Close()
	inputs, targets := randomBatch(trainer.Inputs(), batch), randomBatch(trainer.Outputs(), batch)
	runtime.LockOSThread()
	for range 2 {
		if _, err := trainer.Step(inputs, targets); err != nil {
			return err
		}
		mark()
	}
	return nil
}

// randomBatch returns values from 0 to 1 for each tensor.
func randomBatch(tensors []hone.Tensor, batch int) [][]float32 {
	random := rand.New(rand.NewPCG(0, 0))
	values := make([][]float32, len(tensors))
	for i, tensor := range tensors {
		for range batch * tensor.Size() {
			values[i] = append(values[i], random.Float32())
		}
	}
	return values
}

// mark closes a descriptor that is never open. The plugin watches for its number.
func mark() { _ = syscall.Close(0x686f6e65) }
