package simd

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd/guardtest"
)

// bench hands out operands that lie against a guard page, at one end or the other, with a sentinel at the far end.
// A kernel that touches anything outside its slices faults, or changes the sentinel.
type bench struct {
	regions [][]float32
	atEnd   bool
	random  *rand.Rand
	// watched has each operand with its sentinel.
	watched [][]float32
}

const (
	regionFloats   = 1 << 15
	sentinelFloats = 16
)

// floats returns random values from -2 to 2.
func (b *bench) floats(count int) []float32 {
	region := b.regions[len(b.watched)]
	whole, start := region[:count+sentinelFloats], 0
	if b.atEnd {
		whole, start = region[len(region)-len(whole):], sentinelFloats
	}
	for i := range whole {
		whole[i] = 4*b.random.Float32() - 2
	}
	b.watched = append(b.watched, whole)
	return whole[start:][:count:count]
}

// comparer runs calls on a native instruction set and on a reference, and compares all the memory that they were
// given. The reference is the portable code. For an in-order schedule it is the other one, whose bits it must match.
type comparer struct {
	t              *testing.T
	isa, reference *ISA
	benches        [2]bench
	seed           uint64
}

func eachNativeISA(t *testing.T, test func(c *comparer)) {
	if len(nativeISAs()) == 0 {
		t.Skip("this build has only the portable kernels")
	}
	var isas []*ISA
	for _, isa := range nativeISAs() {
		isas = append(isas, isa.Schedules()...)
	}
	for _, isa := range isas {
		t.Run(isa.name+"/"+isa.Schedule(), func(t *testing.T) {
			c := &comparer{t: t, isa: isa, reference: &portable}
			if isa.schedule != "" {
				c.reference = isa.Schedules()[0]
			}
			for range 10 {
				for i := range c.benches {
					region := dtype.View[float32](guardtest.Memory(t, 4*regionFloats))
					c.benches[i].regions = append(c.benches[i].regions, region)
				}
			}
			test(c)
		})
	}
}

// compare allows an error of tolerance, relative for magnitudes above 1.
func (c *comparer) compare(tolerance float64, what any, call func(s *ISA, b *bench)) {
	for _, atEnd := range []bool{false, true} {
		c.seed++
		for i, isa := range []*ISA{c.reference, c.isa} {
			b := &c.benches[i]
			b.atEnd = atEnd
			b.random = rand.New(rand.NewPCG(c.seed, 0))
			b.watched = nil
			call(isa, b)
		}
		for operand, want := range c.benches[0].watched {
			for i, got := range c.benches[1].watched[operand] {
				if !c.agree(want[i], got, tolerance) {
					require.Failf(c.t, "kernels differ", "%+v: operand %d, float %d: %s %v, not %v",
						what, operand, i, c.reference.name, want[i], got)
				}
			}
		}
	}
}

func (c *comparer) agree(want, got float32, tolerance float64) bool {
	if c.reference != &portable {
		return math.Float32bits(want) == math.Float32bits(got)
	}
	return near(float64(want), float64(got), tolerance*max(1, math.Abs(float64(want))))
}

func near(want, got, tolerance float64) bool {
	if math.IsNaN(want) || math.IsInf(want, 0) {
		return want == got || math.IsNaN(want) && math.IsNaN(got)
	}
	return math.Abs(want-got) <= tolerance
}
