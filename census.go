package hone

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash"

	"github.com/hone/hone/dataset"
)

// checker reads a feed's samples outside of training, to find what is wrong with them.
type checker struct {
	*feed
	// inputs and targets have room for one sample. An entry is nil if it is not read.
	inputs, targets [][]float32
	// digest, if set, takes all that is read.
	digest hash.Hash
	bytes  []byte
}

func (t *Trainer) newChecker(f *feed) *checker {
	c := &checker{feed: f, targets: make([][]float32, len(f.losses))}
	for _, id := range f.view.Inputs {
		c.inputs = append(c.inputs, make([]float32, f.view.Shape(id).Size()))
	}
	for i, loss := range f.losses {
		if loss != "" {
			c.targets[i] = make([]float32, t.targetShape(f.view, i).Size())
		}
	}
	return c
}

// batch checks the samples that are selected.
func (c *checker) batch() (err error) {
	for i := 0; err == nil && i < c.count; i++ {
		err = c.check(i)
	}
	return err
}

func (c *checker) check(i int) error {
	for side, buffers := range [2][][]float32{c.inputs, c.targets} {
		for index, values := range buffers {
			var err error
			switch {
			case values == nil:
				continue
			case side == 0:
				err = c.Input(i, index, values)
			default:
				err = c.Target(i, index, values)
			}
			if err == nil && !allFinite(values) {
				err = fmt.Errorf("sample %d: %s %d holds NaN or infinity", c.sample(i), [2]string{"input", "target"}[side], index)
			}
			if err != nil {
				return err
			}
			if c.digest != nil {
				c.bytes, _ = binary.Append(c.bytes[:0], binary.LittleEndian, values) // floats have a fixed size
				c.digest.Write(c.bytes)
			}
		}
	}
	return nil
}

// census is what one pass over a data set shows.
type census struct {
	// classes has each sample's, and counts each class's samples. Both are nil unless a sample has one class.
	classes []int32
	counts  []int
}

// scan reads all samples, so that a bad one is named before training starts. Of data that changes from one reading
// to the next it reads only the classes. Photos were checked as they were decoded, and are read only for a digest.
func (t *Trainer) scan(ctx context.Context, f *feed, data dataset.Dataset, digest hash.Hash) (found census, err error) {
	c := t.newChecker(f.fork())
	_, photos := data.(dataset.Augmenter)
	if c.digest = digest; !isFixed(data) || photos && digest == nil {
		c.inputs = nil
	}
	if !isFixed(data) {
		c.digest = nil
	}
	first := &c.feed.targets[0]
	if len(c.targets) == 1 && len(c.targets[0]) == first.classes {
		found = census{make([]int32, 0, data.Len()), make([]int, max(first.classes, 2))}
	}
	if found.counts == nil && !isFixed(data) {
		return found, nil
	}
	err = t.eachBatch(ctx, samples{c.feed, data.Len(), nil}, func() error {
		for i := range c.count {
			if err := c.check(i); err != nil {
				return err
			}
			if found.counts != nil {
				class := first.best(c.targets[0], 0.5)
				found.classes = append(found.classes, int32(class))
				found.counts[class]++
			}
		}
		return nil
	})
	return found, err
}

func isFixed(data dataset.Dataset) bool {
	fixed, ok := data.(dataset.Fixed)
	return ok && fixed.Fixed()
}
