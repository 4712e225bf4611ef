package tflite

// ownsGrid says that a decoded constant is stored as narrow integers, with scales that follow its values alone.
func (c *constant) ownsGrid() bool {
	g := c.tensor.group
	return c == c.tensor.constant && c.grid != nil && c.bits < 32 && (g == nil || len(g.tensors) == 1 && !g.Fixed)
}

// Rounds reports whether [File.Lost] knows how a constant is rounded to integers.
func (f *File) Rounds(name string) bool {
	c := f.constants[name]
	if c == nil {
		return false
	}
	_, err := f.decode(c)
	return err == nil && c.ownsGrid()
}

// Lost returns new values of a constant less those that [File.Save] would store. It is nil unless that [File.Rounds] them.
func (f *File) Lost(name string, values []float32) []float32 {
	if !f.Rounds(name) || len(values) != len(f.constants[name].values) {
		return nil
	}
	stored := *f.constants[name].storage
	stored.grid = stored.grid.fit(values)
	data := make([]byte, stored.bytes())
	stored.write(data, values)
	lost := stored.read(data, len(values))
	for i, x := range values {
		lost[i] = x - lost[i]
	}
	return lost
}
