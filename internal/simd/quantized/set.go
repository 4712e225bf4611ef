// Package quantized holds the micro-kernels of 8-bit arithmetic: assembly that tools/kernelgen writes for each kernel
// set, and the portable Go that specifies it.
//
// Activations are levels: uint8 whose real value is (level - zero point) * scale. Weights are int8. Sums are exact in
// int32, and are scaled in float32 with fused multiply-adds, so all sets give the same levels. The exception is
// neon-vfpv3, for cores that cannot fuse: a value within float32's precision of a tie may get the other level there.
// A float becomes a level by rounding down, after the caller has put the zero point and a half into its offset.
//
// As in package simd, each call checks its extents before it enters assembly, and no kernel touches a byte outside
// its slices.
package quantized

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/hone/hone/internal/simd"
)

// staging is the form in which a set's dot product takes activations.
type staging uint8

const (
	stagedUnsigned staging = iota
	// stagedSigned is the level less 128.
	stagedSigned
	// stagedWide is the level as an int16.
	stagedWide
)

// Set is the kernels for one kind of processor.
type Set struct {
	name string
	// lanes is the number of int32 or float32 in a vector.
	lanes int
	// group is the number of consecutive terms that one lane of a dot product sums.
	group   int
	staging staging
	// tileRows gives the tallest GEMM tile by its width in vectors, or zero where there is no tile of that width.
	tileRows []int
	// depthwisePixels is the length of the longest depthwise tile.
	depthwisePixels int
	// unfused says that the processor has no fused multiply-add.
	unfused bool
}

// A kernel's key is form*formKeys + width*widthKeys + rows.
const (
	widthKeys = 16
	formKeys  = 8 * widthKeys
)

// MinColumns is the narrowest GEMM panel and depthwise block that every processor has a kernel for.
const MinColumns = 8

var portable = Set{name: "portable", lanes: MinColumns, group: 4, tileRows: []int{0, 1}}

// Available returns the sets that this processor can run, fastest first.
func Available() []*Set { return append(nativeSets(), &portable) }

// Select returns the set of that name, or the fastest for the empty name.
func Select(name string) (*Set, error) {
	var names []string
	for _, set := range Available() {
		if name == "" || name == set.name {
			return set, nil
		}
		names = append(names, set.name)
	}
	return nil, fmt.Errorf("this processor has no integer kernels %q; it has %s", name, strings.Join(names, ", "))
}

// For returns the fastest set whose vectors are no wider than an instruction set's. The portable one gets portable Go.
func For(isa *simd.ISA) *Set {
	for _, set := range nativeSets() {
		if isa.Name() != portable.name && set.lanes <= isa.Lanes() {
			return set
		}
	}
	return &portable
}

// Name is avx512vnni, avxvnni, avx2, neondot, neon, neon-vfpv3, rvv256, rvv128 or portable.
func (s *Set) Name() string { return s.name }

// Fitted returns s, or a set with narrower vectors if that many columns do not fill one of its own.
func (s *Set) Fitted(columns int) *Set {
	for _, set := range nativeSets() {
		if columns < s.lanes && set.lanes < s.lanes {
			return set
		}
	}
	return s
}

// vectors returns the whole vectors in that many elements.
func (s *Set) vectors(count int) int { return count >> log2(s.lanes) }

// log2 takes a power of two. Shifting by it spares a division, which is slow beside a small kernel.
func log2(power int) int { return bits.TrailingZeros(uint(power)) }

// evenTiles cuts count into the fewest tiles of at most limit. Some of them are longer than length by one.
func evenTiles(count, limit int) (tiles, length, longer int) {
	if count <= limit {
		return 1, count, 0
	}
	tiles = (count + limit - 1) / limit
	return tiles, count / tiles, count % tiles
}

// first returns the address of data, which must hold at least extent elements.
func first[T any](data []T, extent int) *T {
	_ = data[extent-1]
	return &data[0]
}

// mulAdd is a*b + c, rounded as the set's kernels round it. The product is exact in float64.
func (s *Set) mulAdd(a, b, c float32) float32 {
	if s.unfused {
		return float32(a*b) + c
	}
	return fma(a, b, c)
}

func fma(a, b, c float32) float32 { return float32(float64(a)*float64(b) + float64(c)) }

// level rounds a float down to a level, and saturates. NaN gives 0.
func level(x float32) uint8 {
	if x >= 1 {
		return uint8(min(x, 255))
	}
	return 0
}

// clamped limits x to bounds, which may be nil.
func clamped(x float32, bounds *simd.Range) float32 {
	if bounds == nil {
		return x
	}
	return min(max(x, bounds.Min), bounds.Max)
}
