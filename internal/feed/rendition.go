package feed

// Rendition stands for the inputs that a loader of fixed data gives for a sample. Where two are equal, so are those.
type Rendition struct {
	// inputs is common to the forks of one loader.
	inputs  *Source
	sample  int32
	aliased bool
}

// Unaugmented is [Subset.Fork], but keeps a transform that does not vary, and so finds what is cached of the samples.
func (s Subset) Unaugmented() Subset {
	fork := s.Fork()
	if transform, isFixed := s.Loader.Sampling.Transform.(bothFilters); isFixed {
		fork.Loader.Sampling.Transform = transform
	}
	return fork
}

// Rendition returns that of a sample, or false if its inputs vary at random.
func (l *Loader) Rendition(sample int) (Rendition, bool) {
	r := Rendition{inputs: &l.inputs[0], sample: int32(sample)}
	switch l.Sampling.Transform.(type) {
	case nil:
	case bothFilters:
		r.aliased = isAliased(sample)
	default:
		return r, false
	}
	return r, true
}
