package feed

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/dataset"
)

// Sampling is what training adds to a data set's samples. Each part may be nil.
type Sampling struct {
	// Transform stands in for the data, for every field of a real sample. It must give all fields of a sample the
	// same transform until the epoch ends, since inputs and targets are read at different times.
	Transform Reader
	// Weight gives a real sample's factor on its loss.
	Weight    func(sample int) float32
	Synthetic Synthetic
}

// Synthetic is samples that are made up. They are numbered after the data's own, and count in no score.
type Synthetic interface {
	// Reader gives their inputs.
	Reader
	// Has reports whether a sample is one of them.
	Has(sample int) bool
	// SoftLabel returns a sample's target for the model's only output.
	SoftLabel(sample int) []float32
}

// IsSynthetic reports whether a sample is made up.
func (s *Sampling) IsSynthetic(sample int) bool { return s.Synthetic != nil && s.Synthetic.Has(sample) }

// WeightOf returns any sample's factor on its loss.
func (s *Sampling) WeightOf(sample int) float32 {
	if s.Weight == nil || s.IsSynthetic(sample) {
		return 1
	}
	return s.Weight(sample)
}

// bothFilters is the transform that shrinks every other image without antialiasing.
type bothFilters struct {
	plain   Reader
	aliased dataset.Aliaser
}

// Read implements [Reader].
func (b bothFilters) Read(field, sample int, dst []float32) error {
	if isAliased(sample) {
		return b.aliased.ReadAliased(field, sample, dst)
	}
	return b.plain.Read(field, sample, dst)
}

func isAliased(sample int) bool { return sample%2 == 1 }

// Mirroring says which samples augmentation flips from left to right.
type Mirroring int

// The choices.
const (
	MirrorHalf Mirroring = iota
	MirrorNone
	MirrorAll
)

// Augmentation is the transform that varies each sample at random.
type Augmentation struct {
	Data      dataset.Augmenter
	Mirroring Mirroring
	// Seeds has a number for each sample. Others give another epoch's variations.
	Seeds backend.Draws
}

// Read implements [Reader].
func (a *Augmentation) Read(field, sample int, dst []float32) error {
	seed := a.Seeds.Uint64(sample)
	mirror := a.Mirroring == MirrorAll || a.Mirroring == MirrorHalf && seed%2 == 1
	return a.Data.ReadAugmented(field, sample, dataset.Augmentation{Seed: seed, Mirror: mirror}, dst)
}
