//go:build !purego

package simd

// NEON is part of every processor that Go's arm64 port runs on.
func nativeSets() []*Set { return []*Set{&neon} }

func (*Set) runProduct(key int, args *productArgs)     { productNEON(key, args) }
func (*Set) runMap(key int, args *mapArgs)             { mapNEON(key, args) }
func (*Set) runReduce(key int, args *reduceArgs)       { reduceNEON(key, args) }
func (*Set) runTranspose(key int, args *transposeArgs) { transposeNEON(key, args) }
func (*Set) runWinograd(key int, args *winogradArgs)   { winogradNEON(key, args) }
func (*Set) runBackprop(key int, args *backpropArgs)   { backpropNEON(key, args) }
func (*Set) runSlide(key int, args *slideArgs)         { slideNEON(key, args) }

func (s *Set) fitted(int) *Set { return s }
