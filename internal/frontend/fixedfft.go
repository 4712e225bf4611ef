package frontend

import "math"

// q15 is a complex number whose parts have 15 fractional bits. Each part is within the range of an int16.
type q15 struct{ re, im int32 }

const q15One = math.MaxInt16

func roundQ15(product int32) int32 { return (product + 1<<14) >> 15 }

// phasor returns the point of the unit circle at an angle.
func phasor(angle float64) q15 {
	sin, cos := math.Sincos(angle)
	return q15{int32(math.Floor(0.5 + q15One*cos)), int32(math.Floor(0.5 + q15One*sin))}
}

func (a q15) plus(b q15) q15  { return q15{a.re + b.re, a.im + b.im} }
func (a q15) minus(b q15) q15 { return q15{a.re - b.re, a.im - b.im} }
func (a q15) conjugate() q15  { return q15{a.re, -a.im} }
func (a q15) halved() q15     { return q15{a.re >> 1, a.im >> 1} }

func (a q15) times(b q15) q15 {
	return q15{roundQ15(a.re*b.re - a.im*b.im), roundQ15(a.re*b.im + a.im*b.re)}
}

func (a q15) over(divisor int32) q15 {
	return q15{roundQ15(a.re * (q15One / divisor)), roundQ15(a.im * (q15One / divisor))}
}

// wrapped is the number as two int16 hold it.
func (a q15) wrapped() q15 { return q15{int32(int16(a.re)), int32(int16(a.im))} }

// fixedFFT is a real FFT that rounds wherever KISS FFT does in 16 bits, which is TFLite Micro's. Each pass divides by
// its radix. The even and odd samples are transformed as one complex sequence of half the length, and then parted.
type fixedFFT struct {
	// order has the pair of samples that starts at each place of work.
	order             []int
	twiddles, parting []q15
	work              []q15
}

// newFixedFFT takes a power of two, from 8.
func newFixedFFT(size int) *fixedFFT {
	half := size / 2
	f := &fixedFFT{order: decimate(half), work: make([]q15, half)}
	for i := range half {
		f.twiddles = append(f.twiddles, phasor(-2*math.Pi*float64(i)/float64(half)))
	}
	for i := range half/2 + 1 {
		f.parting = append(f.parting, phasor(-math.Pi*(float64(i)/float64(half)+0.5)))
	}
	return f
}

// decimate returns the order in which passes of radix 4, after at most one of radix 2, take a sequence.
func decimate(size int) (order []int) {
	if size == 1 {
		return []int{0}
	}
	radix := min(size, 4)
	inner := decimate(size / radix)
	for phase := range radix {
		for _, index := range inner {
			order = append(order, phase+radix*index)
		}
	}
	return order
}

// transform fills spectrum, which has len(samples)/2 + 1 bins, from bin 1 on.
func (f *fixedFFT) transform(spectrum []q15, samples []int16) {
	work, half := f.work, len(f.work)
	for i, pair := range f.order {
		work[i] = q15{int32(samples[2*pair]), int32(samples[2*pair+1])}
	}
	span := 1
	if powerOfFour := half&0x55555555 != 0; !powerOfFour {
		f.radix2()
		span = 2
	}
	for ; span < half; span *= 4 {
		f.radix4(span)
	}

	ends := work[0].over(2)
	spectrum[half] = q15{re: ends.re - ends.im}.wrapped()
	for k := 1; k <= half/2; k++ {
		a, b := work[k].over(2), work[half-k].conjugate().wrapped().over(2)
		even, odd := a.plus(b).wrapped(), a.minus(b).wrapped().times(f.parting[k]).wrapped()
		spectrum[k] = even.plus(odd).halved()
		spectrum[half-k] = even.conjugate().minus(odd.conjugate()).halved()
	}
}

// radix2 transforms each pair.
func (f *fixedFFT) radix2() {
	for i := 0; i < len(f.work); i += 2 {
		a, b := f.work[i].over(2), f.work[i+1].over(2).times(f.twiddles[0])
		f.work[i], f.work[i+1] = a.plus(b).wrapped(), a.minus(b).wrapped()
	}
}

// radix4 joins each four neighbouring transforms of length span.
func (f *fixedFFT) radix4(span int) {
	work := f.work
	stride := len(work) / (4 * span)
	for k := range span {
		first := f.twiddles[k*stride]
		second := f.twiddles[2*k*stride]
		third := f.twiddles[3*k*stride]
		for i := k; i < len(work); i += 4 * span {
			a := work[i].over(4)
			b := work[i+span].over(4).times(first)
			c := work[i+2*span].over(4).times(second)
			d := work[i+3*span].over(4).times(third)
			evenSum, evenDifference := a.plus(c), a.minus(c)
			oddSum := b.plus(d)
			turned := q15{b.im - d.im, d.re - b.re} // b - d, times -i
			work[i] = evenSum.plus(oddSum).wrapped()
			work[i+span] = evenDifference.plus(turned).wrapped()
			work[i+2*span] = evenSum.minus(oddSum).wrapped()
			work[i+3*span] = evenDifference.minus(turned).wrapped()
		}
	}
}
