package main

// staging is the form in which a dot product takes activations, which lie in memory as uint8. Its values are the names
// of constants in package quantized.
type staging string

const (
	stagedUnsigned staging = "stagedUnsigned"
	stagedSigned   staging = "stagedSigned" // less 128
	stagedWide     staging = "stagedWide"   // as int16
)

// valueBytes is the size of a staged activation.
func (s staging) valueBytes() int {
	if s == stagedWide {
		return 2
	}
	return 1
}

// dotProduct describes how a target multiplies 8-bit integers.
type dotProduct struct {
	// group is the number of products that one lane of a sum gains at once: 1, 2 or 4.
	group   int
	staging staging
}

// quadBytes is the size of the vectors that rearrange bytes. All targets have it, and zip it alike.
const quadBytes = 16

// integerMachine is what the kernels of package quantized are written against.
type integerMachine interface {
	machine

	// LoadWeights loads a group of int8 for each lane, and LoadValues one group of staged activations for all lanes.
	// Both are for DotAdd alone.
	LoadWeights(dst []vec, src mem)
	LoadValues(dst vec, base, index reg)
	// DotAdd adds to each int32 lane of each sum the products of its group of weights with the values.
	DotAdd(sums, weights []vec, values vec)
	// LoadRun loads a group of staged activations for each lane, and DotAddRun is DotAdd for those.
	LoadRun(dst vec, src mem)
	DotAddRun(sums, weights []vec, run vec)
	// SumLanes takes as many vectors of int32 as one has lanes, and returns one whose i-th lane is the sum of the
	// i-th's. It releases the others.
	SumLanes(vectors []vec) vec
	// Stager returns a function that writes quadBytes activations in the target's staging.
	Stager() func(dst, src mem)

	// LoadBytes loads consecutive uint8 into the int32 lanes of the vectors.
	LoadBytes(dst []vec, src mem)
	// StoreBytes stores the int32 lanes of the vectors, which it overwrites, as uint8. It saturates.
	StoreBytes(dst mem, src []vec)
	// MulAddLoad is MulAdd with a factor from memory.
	MulAddLoad(sums, factors []vec, others mem)

	// LoadQuad and StoreQuad move the first quadBytes of a vector.
	LoadQuad(dst vec, src mem)
	StoreQuad(dst mem, src vec)
	// ZipQuads interleaves the units of that many bytes of a's first quadBytes with b's, into low and high.
	// high may be a or b.
	ZipQuads(unit int, low, high, a, b vec)
}

// tableMachine is a machine that can look bytes up in a table of 256.
type tableMachine interface {
	// LoadTable keeps the table in registers, and returns a function that replaces each byte of a vector by its entry.
	LoadTable(at mem) func(v vec)
}

// integerKernel is a kernel for the integer targets.
func integerKernel(name, key string, emit func(m integerMachine)) kernel {
	return kernel{name: name, key: key, emit: func(m machine) { emit(m.(integerMachine)) }}
}

// signedStager is the Stager of a machine whose vectors have quadBytes, and whose staging is stagedSigned.
func signedStager(m machine) func(dst, src mem) {
	signBits, values := m.Vec(), m.Vecs(1)
	m.Constant(signBits, 0x80808080)
	return func(dst, src mem) {
		m.Load(values, src, false)
		m.Do(bitXor, values[0], values[0], signBits)
		m.Store(dst, values, false)
	}
}

// loadAndMulAdd is the MulAddLoad of a machine whose arithmetic takes only registers.
func loadAndMulAdd(m machine, sums, factors []vec, others mem) {
	values := m.Vecs(len(sums))
	m.Load(values, others, false)
	for i, sum := range sums {
		m.MulAdd(sum, factors[i], values[i])
	}
	m.Release(values...)
}

// splatted takes a vector and fills it with a field of the arguments.
func splatted(m machine, field mem) vec {
	v := m.Vec()
	m.Splat(v, field)
	return v
}

// clampAll limits each vector to the two floats at bounds. It leaves NaN as it is.
func clampAll(m machine, vectors []vec, bounds mem) {
	bound := m.Vec()
	for i, op := range []arithmetic{maximum, minimum} {
		m.Splat(bound, bounds.plus(4*i))
		for _, v := range vectors {
			m.Do(op, v, bound, v)
		}
	}
	m.Release(bound)
}

// storeLevels stores floats as uint8, rounded down. The callers have added a half, so ties go up.
func storeLevels(m integerMachine, dst mem, levels []vec) {
	for _, v := range levels {
		m.Do(toInt, v, v, noVec)
	}
	m.StoreBytes(dst, levels)
}
