//go:build purego || !(amd64 || arm64)

package simd

// With no native set, nothing calls the methods below.
func nativeSets() []*Set { return nil }

func (*Set) runProduct(int, *productArgs)     {}
func (*Set) runMap(int, *mapArgs)             {}
func (*Set) runReduce(int, *reduceArgs)       {}
func (*Set) runTranspose(int, *transposeArgs) {}
func (*Set) runWinograd(int, *winogradArgs)   {}
func (*Set) runBackprop(int, *backpropArgs)   {}
func (*Set) runSlide(int, *slideArgs)         {}

func (s *Set) fitted(int) *Set { return s }
