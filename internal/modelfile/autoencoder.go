package modelfile

// MayBeAutoencoder reports whether an output of that width would sooner give the input back than score classes. A
// classifier may well have as few classes as inputs.
func (v *Variant) MayBeAutoencoder(width int) bool {
	const leastWidth = 8
	_, reconstructs := v.Reconstruction()
	return reconstructs && width >= leastWidth
}
