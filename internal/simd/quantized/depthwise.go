package quantized

import (
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/internal/simd"
)

// A depthwise layer goes through its channels a block at a time: [Set.DequantizeImage] makes a small image of floats
// of each, which stays in cache, and [Set.Depthwise] slides the filter over that.

// MaxDepthwiseStride is the largest stride along a row.
const MaxDepthwiseStride = 2

// BlockWidth returns the channels of a depthwise block, for a layer that has at least MinColumns and that the set is
// [Set.Fitted] to.
func (s *Set) BlockWidth(channels int) int {
	if s == &portable || channels < 2*s.lanes {
		return s.lanes
	}
	return 2 * s.lanes
}

// Image is a block of Channels of an image of levels. Strides count levels.
type Image struct {
	Levels                 []uint8
	Rows, Pixels, Channels int
	RowStride, PixelStride int
}

func (m *Image) first() *uint8 {
	return first(m.Levels, (m.Rows-1)*m.RowStride+(m.Pixels-1)*m.PixelStride+m.Channels)
}

// DequantizeImage is [Set.Dequantize] for a block of channels. In dst the pixels of a row touch, and the rows are
// rowStride floats apart.
func (s *Set) DequantizeImage(dst []float32, rowStride int, src *Image, scale, zeroPoint float32) {
	if s == &portable {
		for row := range src.Rows {
			for pixel := range src.Pixels {
				levels := src.Levels[row*src.RowStride+pixel*src.PixelStride:][:src.Channels]
				s.Dequantize(dst[row*rowStride+pixel*src.Channels:], levels, scale, zeroPoint)
			}
		}
		return
	}
	extent := (src.Rows-1)*rowStride + src.Pixels*src.Channels
	s.runElementwise(dequantizeImageKey+s.vectors(src.Channels), &elementwiseArgs{
		dst: first(dtype.AsBytes(dst), 4*extent), a: src.first(), count: src.Pixels, rows: src.Rows,
		pixelStride: src.PixelStride, srcStride: src.RowStride, dstStride: 4 * rowStride,
		parameters: [6]float32{scale, zeroPoint},
	})
}

// Depthwise gives each level of Dst the sum of its channel's Offset and of the products of its window with the filter.
type Depthwise struct {
	// Src is an image from [Set.DequantizeImage]. The windows of neighbouring pixels are Stride pixels apart,
	// and those of neighbouring rows RowStride floats.
	Src               []float32
	Stride, RowStride int
	// Taps ascends, and has the place of each tap in a window, in bytes.
	Taps []int32
	// Filter has the block's weights for each tap, FilterStride apart.
	Filter       []float32
	FilterStride int
	Offsets      []float32
	// Clamp may be nil, if no level can pass the range of int32.
	Clamp *simd.Range
	Dst   Image
}

type depthwiseArgs struct {
	src, filter, offsets                            *float32
	dst                                             *uint8
	taps, lastTap                                   *int32
	clamp                                           *simd.Range
	rows, tiles                                     int
	srcStride, dstStride, pixelStride, filterStride int
}

// Depthwise runs p.
func (s *Set) Depthwise(p *Depthwise) {
	if s == &portable {
		p.portable()
		return
	}
	dst := &p.Dst
	lastTap := &p.Taps[len(p.Taps)-1]
	step := p.Stride * dst.Channels
	args := depthwiseArgs{
		src:     first(p.Src, (dst.Rows-1)*p.RowStride+(dst.Pixels-1)*step+int(*lastTap)/4+dst.Channels),
		filter:  first(p.Filter, (len(p.Taps)-1)*p.FilterStride+dst.Channels),
		offsets: first(p.Offsets, dst.Channels), dst: dst.first(), taps: &p.Taps[0], lastTap: lastTap, clamp: p.Clamp,
		rows: dst.Rows, srcStride: 4 * p.RowStride, dstStride: dst.RowStride, pixelStride: dst.PixelStride,
		filterStride: 4 * p.FilterStride,
	}
	key := p.Stride*formKeys + s.vectors(dst.Channels)*widthKeys
	tiles, length, longer := evenTiles(dst.Pixels, s.depthwisePixels)
	if longer > 0 {
		args.tiles = longer
		s.runDepthwise(key+length+1, &args)
		done := longer * (length + 1)
		args.src, args.dst = &p.Src[done*step], &dst.Levels[done*dst.PixelStride]
	}
	args.tiles = tiles - longer
	s.runDepthwise(key+length, &args)
}

func (p *Depthwise) portable() {
	dst := &p.Dst
	for row := range dst.Rows {
		for pixel := range dst.Pixels {
			window := p.Src[row*p.RowStride+pixel*p.Stride*MinColumns:]
			sums := [MinColumns]float32(p.Offsets)
			for i, tap := range p.Taps {
				values := (*[MinColumns]float32)(window[tap/4:])
				weights := (*[MinColumns]float32)(p.Filter[i*p.FilterStride:])
				for channel := range sums {
					sums[channel] = fma(values[channel], weights[channel], sums[channel])
				}
			}
			levels := dst.Levels[row*dst.RowStride+pixel*dst.PixelStride:]
			for channel, sum := range sums {
				levels[channel] = level(clamped(sum, p.Clamp))
			}
		}
	}
}
