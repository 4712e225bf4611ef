package quantized

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
	"github.com/hone/hone/internal/simd/guardtest"
)

// These tests compare every set with plain loops, for equality. Each operand ends at a guard page.

type bench struct {
	*testing.T
	*rand.Rand
	set     *Set
	regions [][]byte
	used    int
}

func eachSet(t *testing.T, test func(b *bench)) {
	for _, set := range Available() {
		t.Run(set.name, func(t *testing.T) { test(&bench{T: t, Rand: rand.New(rand.NewPCG(1, 2)), set: set}) })
	}
}

// bytes returns random ones, which last until used is set to zero.
func (b *bench) bytes(count int) []byte {
	if b.used == len(b.regions) {
		b.regions = append(b.regions, guardtest.Memory(b.T, 1<<16))
	}
	region := b.regions[b.used]
	b.used++
	memory := region[len(region)-count:]
	for i := range memory {
		memory[i] = byte(b.Uint32())
	}
	return memory
}

func (b *bench) floats(count int, low, high float32) []float32 {
	values := dtype.View[float32](b.bytes(4 * count))
	for i := range values {
		values[i] = low + (high-low)*b.Float32()
	}
	return values
}

func (b *bench) coin() bool { return b.IntN(2) == 0 }

func (b *bench) clamp() *simd.Range { return []*simd.Range{nil, {Min: 20.5, Max: 200.5}}[b.IntN(2)] }

func (b *bench) weights(rows, columns int) Weights {
	w := Weights{Rows: rows, Columns: columns, Stride: columns + b.IntN(3), Unsigned: b.coin()}
	w.Data = b.bytes((rows-1)*w.Stride + columns)
	return w
}

func (w Weights) at(row, column int) int32 {
	return int32(int8(w.Data[row*w.Stride+column] ^ w.Flip()))
}

func TestGEMM(t *testing.T) {
	eachSet(t, func(b *bench) {
		for columns := 1; b.set.PanelWidth(columns) >= columns; columns++ {
			if columns%MinColumns > 1 {
				continue
			}
			for _, rows := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 19, 24} {
				b.checkGEMM(rows, columns, false)
				b.checkGEMM(rows, columns, true)
			}
		}
	})
}

// checkGEMM stages, packs and multiplies random operands.
func (b *bench) checkGEMM(rows, columns int, toFloats bool) {
	b.used = 0
	s := b.set
	terms, width := 1+b.IntN(40), s.PanelWidth(columns)
	p := &GEMM{Columns: width, Panels: 1 + b.IntN(2), Depth: PanelBytes(terms, 1), Prefetch: b.bytes(b.IntN(2))}
	all := p.Panels * width
	const rowStep, segmentStep = 7, 5
	segments := 1 + b.IntN(2)
	levels := b.bytes((rows-1)*rowStep + (segments-1)*segmentStep + p.Depth)
	p.A = b.bytes(len(levels) * s.ValueBytes())
	s.Stage(p.A, levels)
	for row := range rows {
		p.Rows = append(p.Rows, int32(row*rowStep*s.ValueBytes()))
	}
	for segment := range segments {
		p.Segments = append(p.Segments, int32(segment*segmentStep*s.ValueBytes()))
	}
	p.B = b.bytes(segments * PanelBytes(terms, all))
	sums := make([]int32, rows*all)
	for piece := range p.Panels * segments {
		panel, segment := piece/segments, piece%segments
		weight := b.packPanel(p.B[piece*PanelBytes(terms, width):], width, terms, columns)
		for i := range rows * columns {
			row, column := i/columns, i%columns
			for term, level := range levels[row*rowStep+segment*segmentStep:][:terms] {
				sums[row*all+panel*width+column] += s.Staged(int32(level)) * weight(term, column)
			}
		}
	}
	b.addEpilogue(p, all, toFloats)
	p.Accumulates = toFloats && b.coin()
	b.checkResults(p, sums, s.GEMM)
}

func TestDot(t *testing.T) {
	eachSet(t, func(b *bench) {
		s := b.set
		for _, terms := range []int{s.dotChunk(), s.dotChunk() + 1, 3*s.dotChunk() - 1, 1024} {
			for _, columns := range []int{s.dotBlock(), s.dotBlock() + 1, 3 * s.dotBlock()} {
				require.True(b, s.HasDot(terms, columns))
				for rows := 1; rows <= 3; rows += 2 {
					b.checkDot(rows, terms, columns, false)
					b.checkDot(rows, terms, columns, true)
				}
			}
		}
	})
}

func (b *bench) checkDot(rows, terms, columns int, toFloats bool) {
	b.used = 0
	s := b.set
	levels := b.bytes(rows * terms)
	p := &GEMM{A: b.bytes(len(levels) * s.ValueBytes()), Depth: terms, B: b.bytes(columns * terms), Columns: columns}
	s.Stage(p.A, levels)
	sums := make([]int32, rows*columns)
	for row := range rows {
		p.Rows = append(p.Rows, int32(row*terms*s.ValueBytes()))
		for i, weight := range p.B {
			sums[row*columns+i/terms] += s.Staged(int32(levels[row*terms+i%terms])) * int32(int8(weight))
		}
	}
	b.addEpilogue(p, columns, toFloats)
	b.checkResults(p, sums, s.Dot)
}

// checkResults runs a product whose sums are known.
func (b *bench) checkResults(p *GEMM, sums []int32, run func(*GEMM)) {
	columns := len(sums) / len(p.Rows)
	want := *p
	want.Levels, want.Floats = slices.Clone(p.Levels), slices.Clone(p.Floats)
	for i, sum := range sums {
		want.store(b.set, i/columns, i%columns, float32(sum+p.Base[i%columns]))
	}
	run(p)
	require.Equal(b, want.Levels, p.Levels, "%d rows, %d columns, %d terms", len(p.Rows), columns, p.Depth)
	require.Equal(b, want.Floats, p.Floats, "%d rows, %d columns, %d terms", len(p.Rows), columns, p.Depth)
}

// packPanel packs random weights in one of the two ways, and returns them.
func (b *bench) packPanel(dst []byte, width, terms, columns int) func(term, column int) int32 {
	if b.coin() {
		w := b.weights(terms, columns)
		b.set.PackColumns(dst, width, w)
		return w.at
	}
	w := b.weights(columns, terms)
	b.set.PackRows(dst, width, w)
	return func(term, column int) int32 { return w.at(column, term) }
}

func (b *bench) addEpilogue(p *GEMM, columns int, toFloats bool) {
	rows := len(p.Rows)
	p.Stride, p.Clamp = columns+b.IntN(3), b.clamp()
	p.Scales, p.Offsets = b.floats(columns, 0, 0.004), b.floats(columns, 0, 255)
	p.Base = dtype.View[int32](b.bytes(4 * columns))
	for i := range p.Base {
		p.Base[i] %= 1000
	}
	if toFloats || b.coin() {
		p.RowStride = b.IntN(4)
		p.RowParameters, p.Terms = b.floats((rows-1)*p.RowStride+2, -2, 2), b.floats(columns, -50, 50)
	}
	if extent := (rows-1)*p.Stride + columns; toFloats {
		p.Floats = b.floats(extent, 0, 255)
	} else {
		p.Levels = b.bytes(extent)
	}
}

// The largest products must not saturate on the way, as they would in 16 bits.
func TestGEMMSumsExtremes(t *testing.T) {
	eachSet(t, func(b *bench) {
		const terms = 64
		s, width := b.set, b.set.PanelWidth(1)
		for _, level := range []uint8{0, 255} {
			p := &GEMM{
				A: make([]byte, 2*terms), Rows: []int32{0}, Segments: []int32{0}, Depth: terms,
				B: slices.Repeat([]byte{0x80}, terms*width), Columns: width, Panels: 1,
				Base: make([]int32, width), Scales: slices.Repeat([]float32{1}, width),
				Terms: make([]float32, width), Offsets: make([]float32, width), RowParameters: []float32{1, 0},
				Floats: make([]float32, width),
			}
			s.StageRepeated(p.A, level, terms)
			s.GEMM(p)
			require.EqualValues(b, -128*terms*s.Staged(int32(level)), p.Floats[width-1])
		}
	})
}

func TestWidenNibbles(t *testing.T) {
	eachSet(t, func(b *bench) {
		for _, pairs := range []int{1, 15, 16, 17, 48} {
			b.used = 0
			w := b.weights(3, pairs)
			wide := b.set.WidenNibbles(b.bytes(3*2*pairs), w)
			for i := range 3 * 2 * pairs {
				row, column := i/wide.Columns, i%wide.Columns
				require.EqualValues(b, NibbleScale*dtype.Int4.Get(w.Data[row*w.Stride:], column), wide.at(row, column))
			}
		}
	})
}

func TestElementwise(t *testing.T) {
	eachSet(t, func(b *bench) {
		bounds := simd.Range{Min: 3.5, Max: 250.5}
		for count := 1; count <= 6*b.set.lanes; count++ {
			b.used = 0
			values, x, y := b.floats(count, -3, 3), b.bytes(count), b.bytes(count)
			levels, wantLevels := b.bytes(count), make([]uint8, count)
			values[b.IntN(count)] = []float32{1e30, -1e30, 0}[b.IntN(3)]

			rounding := Rounding{Factor: 50, Offset: 120.5, Bounds: bounds}
			portable.Quantize(wantLevels, values, rounding)
			b.set.Quantize(levels, values, rounding)
			require.Equal(b, wantLevels, levels)

			f := &Bilinear{OfBoth: 0.004, OfA: -0.3, OfB: 0.7, Offset: -9.5, Bounds: bounds}
			for i := range wantLevels {
				wantLevels[i] = b.set.bilinearOne(float32(x[i]), float32(y[i]), f)
			}
			b.set.Bilinear(levels, x, y, f)
			require.Equal(b, wantLevels, levels)

			products := b.floats(count, 0, 1)
			b.set.Multiply(products, values, values)
			for i := range count {
				require.Equal(b, values[i]*values[i], products[i])
			}

			table := (*[256]uint8)(b.bytes(256))
			indices := b.bytes(4*count + 1)
			entries := b.bytes(len(indices))
			b.set.LookUp(entries, indices, table)
			highest := b.bytes(len(indices))
			b.set.Maximum(highest, indices, entries)
			for i, index := range indices {
				require.Equal(b, table[index], entries[i])
				require.Equal(b, max(index, entries[i]), highest[i])
			}

			extent := simd.Range{Min: min(slices.Min(values), 0), Max: max(slices.Max(values), 0)}
			require.Equal(b, extent, b.set.Extent(values))
			values[b.IntN(count)] = float32([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[b.IntN(3)])
			require.True(b, math.IsNaN(float64(b.set.Extent(values).Max)))

			b.set.Dequantize(values, x, 0.25, 100)
			for i, level := range x {
				require.Equal(b, float32(level)/4-25, values[i])
			}
		}
	})
}

func TestQuantizeRoundsTiesUp(t *testing.T) {
	eachSet(t, func(b *bench) {
		levels := make([]uint8, 4*5)
		values := slices.Repeat([]float32{-1.5, -0.5, 0.5, 1.5}, 5)
		b.set.Quantize(levels, values, Rounding{Factor: 1, Offset: 10.5, Bounds: simd.Range{Max: 255}})
		require.Equal(b, slices.Repeat([]uint8{9, 10, 11, 12}, 5), levels)
	})
}

func TestDepthwise(t *testing.T) {
	eachSet(t, func(b *bench) {
		for pixels := 1; pixels <= 2*max(b.set.depthwisePixels, 7)+2; pixels++ {
			for stride := 1; stride <= MaxDepthwiseStride; stride++ {
				b.checkDepthwise(pixels, stride, b.set.BlockWidth(b.set.lanes))
				b.checkDepthwise(pixels, stride, b.set.BlockWidth(100))
			}
		}
	})
}

func (b *bench) image(rows, pixels, channels int) Image {
	m := Image{Rows: rows, Pixels: pixels, Channels: channels, PixelStride: channels + b.IntN(3)}
	m.RowStride = pixels*m.PixelStride + b.IntN(3)
	m.Levels = b.bytes((rows-1)*m.RowStride + (pixels-1)*m.PixelStride + channels)
	return m
}

// checkDepthwise slides a window of two rows and three columns to give two rows.
func (b *bench) checkDepthwise(pixels, stride, channels int) {
	b.used = 0
	const taps, scale, zeroPoint = 6, 0.5, 100
	src := b.image(3, (pixels-1)*stride+3, channels)
	p := &Depthwise{
		Stride: stride, RowStride: src.Pixels * channels, FilterStride: channels + 1,
		Offsets: b.floats(channels, 0, 255), Clamp: b.clamp(), Dst: b.image(2, pixels, channels),
	}
	p.Src, p.Filter = b.floats(3*p.RowStride, 0, 1), b.floats((taps-1)*p.FilterStride+channels, -1, 1)
	for tap := range taps {
		p.Taps = append(p.Taps, int32(4*(tap/3*p.RowStride+tap%3*channels)))
	}
	want := slices.Clone(p.Dst.Levels)
	for i := range 2 * pixels * channels {
		row, pixel, channel := i/channels/pixels, i/channels%pixels, i%channels
		sum := p.Offsets[channel]
		for tap := range taps {
			x := src.Levels[(row+tap/3)*src.RowStride+(pixel*stride+tap%3)*src.PixelStride+channel]
			sum = b.set.mulAdd((float32(x)-zeroPoint)*scale, p.Filter[tap*p.FilterStride+channel], sum)
		}
		want[row*p.Dst.RowStride+pixel*p.Dst.PixelStride+channel] = level(clamped(sum, p.Clamp))
	}
	b.set.DequantizeImage(p.Src, p.RowStride, &src, scale, zeroPoint)
	b.set.Depthwise(p)
	require.Equal(b, want, p.Dst.Levels, "%d pixels, stride %d, %d channels", pixels, stride, channels)
}
