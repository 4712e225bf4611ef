// Api imports only the training API, to show what that adds to a program: api MODEL TUNED.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: api MODEL TUNED")
	}
	if err := tune(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func tune(modelPath, tunedPath string) error {
	model, modelErr := hone.Open(modelPath)
	data, dataErr := dataset.FromArrays(
		dataset.Array{Name: "x", Shape: []int{2, 1}, Floats: []float32{0, 1}},
		dataset.Array{Name: "y", Shape: []int{2, 1}, Floats: []float32{1, 0}})
	if err := errors.Join(modelErr, dataErr); err != nil {
		return err
	}
	trainer, err := hone.NewTrainer(model, hone.Config{})
	if err != nil {
		return err
	}
	defer trainer.Close()
	if _, err := trainer.Fit(context.Background(), data); err != nil {
		return err
	}
	return trainer.Save(tunedPath)
}
