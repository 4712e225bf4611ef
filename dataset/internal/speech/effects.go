package speech

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hone/hone/internal/simd"
)

var kernels = simd.Available()[0]

// Margin is the frames of the source that [Stretch] needs before the first position, and after the last.
const Margin = 2

// Stretch fills dst with the source at positions that are speed apart, from Margin on, by Catmull-Rom interpolation.
func Stretch(dst, source []float32, speed float64) {
	clear(dst)
	start, end := Unpadded(source)
	first, last := max(int(float64(start-2*Margin)/speed), 0), min(int(float64(end)/speed), len(dst)-1)
	for i := first; i <= last; i++ {
		position := float64(i) * speed
		whole := int(position)
		t := float32(position - float64(whole))
		near := source[whole+Margin-1:][:4]
		a, b := near[0], near[1]
		c, d := near[2], near[3]
		dst[i] = b + 0.5*t*(c-a+t*(2*a-5*b+4*c-d+t*(3*(b-c)+d-a)))
	}
}

// StretchSource is the frames that [Stretch] needs to make that many.
func StretchSource(frames int, speed float64) int { return int(float64(frames)*speed) + 2*Margin + 1 }

// Retime fills dst with the source at another tempo and the same pitch, by waveform-similarity overlap-add. Each piece
// of that many frames fades from the course of the piece before into the part of the source, near its own time, that
// is most like it. The source must have [RetimeSource] frames, and scores room for a piece.
func Retime(dst, source []float32, tempo float64, piece int, scores []float32) {
	copy(dst, source[:piece])
	previous := 0
	for at := piece; at < len(dst); at += piece {
		course := source[previous+piece:][:piece]
		next := mostAlike(source, course, int(float64(at)*tempo), scores)
		for i := range min(piece, len(dst)-at) {
			dst[at+i] = course[i] + (source[next+i]-course[i])*float32(i)/float32(piece)
		}
		previous = next
	}
}

// mostAlike returns where the source is most like a piece, within a third of its length of near.
func mostAlike(source, piece []float32, near int, scores []float32) int {
	if start, end := Unpadded(piece); start == end {
		return near
	}
	const stride = 2 // a voice's pitch needs no finer search
	reach := len(piece) / 3 / stride
	first, scores := near-stride*reach, scores[:2*reach+1]
	kernels.RowDot(scores, simd.Matrix{Data: source[first:], Stride: stride}, simd.Matrix{Data: piece}, len(piece))
	if best := slices.Max(scores); best > 0 {
		return first + stride*slices.Index(scores, best)
	}
	return near
}

// RetimeSource is the frames that [Retime] needs to make that many, at a tempo of at least one half.
func RetimeSource(frames int, tempo float64, piece int) int {
	return int(float64(frames)*tempo) + 3*piece
}

// Band is a range of frequencies whose level changes.
type Band struct {
	// Centre is a fraction of the sample rate, below one half. Quality is the centre over the width.
	Centre, Quality float64
	// Gain is the factor on the amplitude at the centre.
	Gain float64
}

// Apply filters sound in place, with a peaking biquad.
func (b Band) Apply(sound []float32) {
	sin, cos := math.Sincos(2 * math.Pi * b.Centre)
	alpha, root := sin/(2*b.Quality), math.Sqrt(b.Gain)
	scale := 1 / (1 + alpha/root)
	b0, b2 := (1+alpha*root)*scale, (1-alpha*root)*scale
	a1, a2 := -2*cos*scale, (1-alpha/root)*scale // b1 equals a1
	// The offset is far below one step of a 24-bit recording. It keeps the state from decaying into denormals.
	const offset = 1e-20
	var first, second float64
	for i, value := range sound {
		x := float64(value) + offset
		y := b0*x + first
		first = a1*(x-y) + second
		second = b2*x - a2*y
		sound[i] = float32(y)
	}
}

// FillNoise fills dst with noise whose colour runs from white at 0 towards brown at 1.
func FillNoise(dst []float32, colour float32, random *rand.PCG) {
	var level float32
	for i := range dst {
		level = colour*level + float32(int32(random.Uint64()>>32))/(1<<31)
		dst[i] = level
	}
}

// AddNoise adds noise to sound, scaled to the given power.
func AddNoise(sound, noise []float32, power float32) {
	own := Power(noise)
	if own == 0 {
		return
	}
	factor := float32(math.Sqrt(float64(power) / float64(own)))
	for i, value := range noise {
		sound[i] += factor * value
	}
}

// Unpadded returns the bounds of some sound without the zeros at its ends, which pad a recording.
func Unpadded(sound []float32) (start, end int) {
	end = len(sound)
	for start < end && sound[start] == 0 {
		start++
	}
	for start < end && sound[end-1] == 0 {
		end--
	}
	return start, end
}

// Peak is the greatest magnitude in some sound.
func Peak(sound []float32) (peak float32) {
	for _, value := range sound {
		if value > peak {
			peak = value
		} else if -value > peak {
			peak = -value
		}
	}
	return peak
}
