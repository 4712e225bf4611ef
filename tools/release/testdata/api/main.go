// Api imports only the training API, to show what that adds to a program: api MODEL DATA TUNED.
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
	if len(os.Args) != 4 {
		log.Fatal("usage: api MODEL DATA TUNED")
	}
	if err := tune(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func tune(modelPath, dataPath, tunedPath string) error {
	model, modelErr := hone.Open(modelPath)
	data, dataErr := dataset.Open(dataPath)
	if err := errors.Join(modelErr, dataErr); err != nil {
		return err
	}
	defer data.Close()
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
