package quantized

import (
	"math"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
)

// The assembly takes whole vectors. The Go loop that specifies each kernel does what is left over.

// The keys of the elementwise kernels. That of an image has its width in vectors added.
const (
	quantizeKey = iota
	dequantizeKey
	bilinearKey
	maximumKey
	multiplyKey
	lookUpKey
	extentKey
	stageKey
	dequantizeImageKey
)

type elementwiseArgs struct {
	dst, a, b                               *byte
	count                                   int
	rows, pixelStride, srcStride, dstStride int
	parameters                              [6]float32
}

// inVectors returns how many of count elements the assembly takes.
func (s *Set) inVectors(count int) int {
	if s == &portable {
		return 0
	}
	return count &^ (s.lanes - 1)
}

// Rounding turns floats into levels: x*Factor + Offset, within Bounds, rounded down.
type Rounding struct {
	Factor, Offset float32
	Bounds         simd.Range
}

// NewRounding returns the rounding to the nearest level, with ties going up, of values that are limited to low..high.
func NewRounding(scale float32, zeroPoint uint8, low, high float32) Rounding {
	r := Rounding{Factor: 1 / scale, Offset: float32(zeroPoint) + 0.5}
	r.Bounds = simd.Range{Min: low*r.Factor + r.Offset, Max: high*r.Factor + r.Offset}
	return r
}

// Quantize rounds src into dst.
func (s *Set) Quantize(dst []uint8, src []float32, r Rounding) {
	done := s.inVectors(len(src))
	if done > 0 {
		s.runElementwise(quantizeKey, &elementwiseArgs{
			dst: first(dst, done), a: &dtype.AsBytes(src)[0], count: done,
			parameters: [6]float32{r.Factor, r.Offset, r.Bounds.Min, r.Bounds.Max},
		})
	}
	for i := done; i < len(src); i++ {
		dst[i] = level(clamped(float32(src[i]*r.Factor)+r.Offset, &r.Bounds))
	}
}

// Dequantize writes (level - zeroPoint) * scale for each level of src.
func (s *Set) Dequantize(dst []float32, src []uint8, scale, zeroPoint float32) {
	done := s.inVectors(len(src))
	if done > 0 {
		s.runElementwise(dequantizeKey, &elementwiseArgs{
			dst: first(dtype.AsBytes(dst), 4*done), a: &src[0], count: done, parameters: [6]float32{scale, zeroPoint},
		})
	}
	for i := done; i < len(src); i++ {
		dst[i] = (float32(src[i]) - zeroPoint) * scale
	}
}

// Bilinear is a function of two levels a and b that covers their sum, difference and product:
// a*b*OfBoth + a*OfA + b*OfB + Offset, within Bounds, rounded down.
type Bilinear struct {
	OfBoth, OfA, OfB, Offset float32
	Bounds                   simd.Range
}

// Bilinear applies f to each pair of a and b. dst may be either of them.
func (s *Set) Bilinear(dst, a, b []uint8, f *Bilinear) {
	done := s.inVectors(len(dst))
	if done > 0 {
		s.runElementwise(bilinearKey, &elementwiseArgs{
			dst: &dst[0], a: first(a, done), b: first(b, done), count: done,
			parameters: [6]float32{f.OfBoth, f.OfA, f.OfB, f.Offset, f.Bounds.Min, f.Bounds.Max},
		})
	}
	for i := done; i < len(dst); i++ {
		dst[i] = s.bilinearOne(float32(a[i]), float32(b[i]), f)
	}
}

func (s *Set) bilinearOne(x, y float32, f *Bilinear) uint8 {
	return level(clamped(s.mulAdd(y, s.mulAdd(x, f.OfBoth, f.OfB), s.mulAdd(x, f.OfA, f.Offset)), &f.Bounds))
}

// Maximum writes the higher of each pair of a and b. dst may be either of them.
func (s *Set) Maximum(dst, a, b []uint8) {
	words := s.inVectors(len(dst) / 4)
	if words > 0 {
		args := elementwiseArgs{dst: &dst[0], a: first(a, 4*words), b: first(b, 4*words), count: words}
		s.runElementwise(maximumKey, &args)
	}
	for i := 4 * words; i < len(dst); i++ {
		dst[i] = max(a[i], b[i])
	}
}

// LookUp replaces each level by its entry of the table. dst may be src.
func (s *Set) LookUp(dst, src []uint8, table *[256]uint8) {
	done := 0
	if words := s.inVectors(len(src) / 4); words > 0 && s.looksUp() {
		done = 4 * words
		s.runElementwise(lookUpKey, &elementwiseArgs{dst: first(dst, done), a: &src[0], b: &table[0], count: words})
	}
	// The loop is unrolled, as its upkeep would cost as much as its work.
	for ; done+8 <= len(src); done += 8 {
		to, from := (*[8]uint8)(dst[done:]), (*[8]uint8)(src[done:])
		to[0], to[1], to[2], to[3] = table[from[0]], table[from[1]], table[from[2]], table[from[3]]
		to[4], to[5], to[6], to[7] = table[from[4]], table[from[5]], table[from[6]], table[from[7]]
	}
	for ; done < len(src); done++ {
		dst[done] = table[src[done]]
	}
}

// Multiply writes the product of each pair of a and b.
func (s *Set) Multiply(dst, a, b []float32) {
	done := s.inVectors(len(dst))
	if done > 0 {
		s.runElementwise(multiplyKey, &elementwiseArgs{
			dst: &dtype.AsBytes(dst)[0], a: &dtype.AsBytes(a[:done])[0], b: &dtype.AsBytes(b[:done])[0], count: done,
		})
	}
	for i := done; i < len(dst); i++ {
		dst[i] = a[i] * b[i]
	}
}

// Extent returns the range of the values, with zero included. Both ends are NaN if any value is not finite.
func (s *Set) Extent(values []float32) simd.Range {
	args := elementwiseArgs{count: s.inVectors(len(values))}
	if args.count > 0 {
		args.a = &dtype.AsBytes(values)[0]
		s.runElementwise(extentKey, &args)
	}
	extent := simd.Range{Min: -args.parameters[1], Max: args.parameters[0]}
	poison := args.parameters[2]
	for _, x := range values[args.count:] {
		extent = simd.Range{Min: min(extent.Min, x), Max: max(extent.Max, x)}
		poison += 0 * x
	}
	if math.IsNaN(float64(poison)) {
		return simd.Range{Min: poison, Max: poison}
	}
	return extent
}

// ValueBytes is the size of a staged activation.
func (s *Set) ValueBytes() int {
	if s.staging == stagedWide {
		return 2
	}
	return 1
}

// Staged returns the integer that a GEMM multiplies for a level.
func (s *Set) Staged(level int32) int32 {
	if s.staging == stagedSigned {
		return level - 128
	}
	return level
}

// TakesLevels reports whether [Set.Stage] only copies.
func (s *Set) TakesLevels() bool { return s.staging == stagedUnsigned }

// Stage writes levels in the form that a GEMM takes. dst must be aligned for it.
func (s *Set) Stage(dst []byte, levels []uint8) {
	if s.TakesLevels() {
		copy(dst[:len(levels)], levels)
		return
	}
	if len(levels) < quadBytes {
		for i, level := range levels {
			s.stageOne(dst, i, level)
		}
		return
	}
	size := s.ValueBytes()
	args := elementwiseArgs{dst: first(dst, size*len(levels)), a: &levels[0], count: len(levels) &^ (quadBytes - 1)}
	s.runElementwise(stageKey, &args)
	if args.count < len(levels) { // one more quad, moved back to end with the levels
		last := len(levels) - quadBytes
		s.runElementwise(stageKey, &elementwiseArgs{dst: &dst[size*last], a: &levels[last], count: quadBytes})
	}
}

// StageRepeated is Stage for count copies of one level.
func (s *Set) StageRepeated(dst []byte, level uint8, count int) {
	if count == 0 {
		return
	}
	dst = dst[:count*s.ValueBytes()]
	s.stageOne(dst, 0, level)
	repeatStart(dst, s.ValueBytes())
}

// Fill sets all of dst, which must not be empty, to one level.
func Fill(dst []uint8, level uint8) {
	dst[0] = level
	repeatStart(dst, 1)
}

// repeatStart fills dst with copies of its first bytes.
func repeatStart(dst []byte, bytes int) {
	for bytes < len(dst) {
		bytes += copy(dst[bytes:], dst[:bytes])
	}
}

func (s *Set) stageOne(dst []byte, i int, level uint8) {
	if s.staging == stagedWide {
		dst[2*i], dst[2*i+1] = level, 0
		return
	}
	dst[i] = byte(s.Staged(int32(level)))
}
