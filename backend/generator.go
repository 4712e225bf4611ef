package backend

import (
	"math"
	"sync"
)

// Generator hands out stretches of one sequence of random numbers. Its zero value has the seed 0.
// Many goroutines may use it at once.
type Generator struct {
	mu   sync.Mutex
	next Draws
}

// State returns all that there is to save of the generator.
func (g *Generator) State() Draws { return g.Reserve(0) }

// Restore goes on from a saved state. Draws{Seed: s} is the start of a sequence.
func (g *Generator) Restore(state Draws) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.next = state
}

// Reserve returns the next count numbers, which no other caller gets.
func (g *Generator) Reserve(count int) Draws {
	g.mu.Lock()
	defer g.mu.Unlock()
	reserved := g.next
	g.next = reserved.Skip(count)
	return reserved
}

// Uint64 draws one number, which makes the generator a source for math/rand/v2.
func (g *Generator) Uint64() uint64 { return g.Reserve(1).Uint64(0) }

// Draws is a seed's random numbers from an offset on. Each depends only on the seed and its own position,
// so workers that Skip to their parts of a tensor fill it as one worker would.
type Draws struct{ Seed, Offset uint64 }

// Skip returns the numbers after the first count.
func (d Draws) Skip(count int) Draws { return Draws{d.Seed, d.Offset + uint64(count)} }

// Uint64 returns the i-th number.
func (d Draws) Uint64(i int) uint64 { return scramble(d.Skip(i).counter()) }

// Uniform fills dst with values spread evenly from low to high, one for each number. From 0 to 1, it never gives 1.
func (d Draws) Uniform(dst []float32, low, high float32) {
	counter, unit := d.counter(), (high-low)/(1<<24)
	for i := range dst {
		dst[i] = low + float32(unit*float32(int32(scramble(counter)>>40))) // rounded apart, or arm64 would fuse them
		counter += counterStep
	}
}

// Normal fills dst with normally distributed values, one for each number.
func (d Draws) Normal(dst []float32, mean, deviation float32) {
	counter := d.counter()
	for i := range dst {
		centred := (float64(int64(scramble(counter))>>12) + 0.5) / (1 << 51) // strictly between -1 and 1
		dst[i] = mean + float32(deviation*float32(math.Sqrt2*math.Erfinv(centred)))
		counter += counterStep
	}
}

// The sequence is SplitMix64's, from a start that the seed picks: a counter of odd step, scrambled.
const counterStep = 0x9e3779b97f4a7c15

func (d Draws) counter() uint64 { return scramble(d.Seed) + (d.Offset+1)*counterStep }

func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
