package hone_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/tools/hone/demo"
)

func Example() {
	if err := tune(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: the file grew by at most a tenth: true
}

func tune(ctx context.Context) error {
	model, err := hone.OpenBytes(demo.Model) // or hone.Open(path)
	if err != nil {
		return err
	}
	data, err := dataset.OpenBytes(demo.Test) // or dataset.Open(path)
	if err != nil {
		return err
	}
	defer data.Close()
	trainer, err := hone.NewTrainer(model, hone.Config{Epochs: 2, Train: "last:1"})
	if err != nil {
		return err
	}
	defer trainer.Close()
	if _, err := trainer.Fit(ctx, data); err != nil {
		return err
	}
	tuned, err := trainer.Bytes() // or trainer.Save(path)
	if err != nil {
		return err
	}
	fmt.Println("the file grew by at most a tenth:", len(tuned) <= len(demo.Model)*11/10)
	return nil
}
