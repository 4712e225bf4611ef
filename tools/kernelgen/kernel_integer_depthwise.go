package main

import (
	"fmt"
	"slices"
)

// depthwiseTile is one kernel of quantized.Depthwise: it keeps pixels by width vectors of a row in registers. It works
// in floats: with one product a value, a dot product has nothing to sum.
type depthwiseTile struct{ pixels, width, stride int }

// The limits that package quantized has too. Seven pixels divide the rows of most image models.
const (
	maxDepthwisePixels = 7
	maxDepthwiseWidth  = 2
	maxDepthwiseStride = 2
)

// depthwisePixels is the length of the longest tile. The weights take the registers of one more pixel. So do the
// values, except on x86, which multiplies them from memory.
func depthwisePixels(t target) int {
	if t.arch == "amd64" {
		return maxDepthwisePixels
	}
	return min(maxDepthwisePixels, t.vectors/maxDepthwiseWidth-2)
}

func integerDepthwiseKernels(t target) (kernels []kernel) {
	for stride := 1; stride <= maxDepthwiseStride; stride++ {
		for width := 1; width <= maxDepthwiseWidth; width++ {
			for pixels := 1; pixels <= depthwisePixels(t); pixels++ {
				kernels = append(kernels, integerKernel(
					fmt.Sprintf("%dx%d_stride%d", pixels, width*t.lanes, stride),
					fmt.Sprintf("%d*formKeys + %d*widthKeys + %d", stride, width, pixels),
					depthwiseTile{pixels: pixels, width: width, stride: stride}.emit,
				))
			}
		}
	}
	return kernels
}

func (t depthwiseTile) emit(m integerMachine) {
	srcRow, dstRow := loaded(m, m.Arg("src")), loaded(m, m.Arg("dst"))
	src, dst := m.Reg(), m.Reg()
	rows, tiles := m.Reg(), m.Reg()
	tap, window, filter := m.Reg(), m.Reg(), m.Reg()
	filterStride, pixelStride := m.Hold(m.Arg("filterStride")), m.Hold(m.Arg("pixelStride"))
	// Neighbouring outputs read windows this far apart.
	step := t.stride * t.width * m.Target().vectorBytes()
	sums := make([][]vec, t.pixels)
	for i := range sums {
		sums[i] = m.Vecs(t.width)
	}
	accumulate := func() {
		next := m.NewLabel("tap")
		m.Set(tap, m.Arg("taps"))
		m.Set(filter, m.Arg("filter"))
		m.Place(next)
		m.SetInt32(window, mem{base: tap})
		m.AddTo(window, src)
		weights := m.Vecs(t.width)
		m.Load(weights, mem{base: filter}, false)
		for i, pixel := range sums {
			m.MulAddLoad(pixel, weights, mem{base: window, offset: i * step})
		}
		m.Release(weights...)
		m.AddTo(filter, filterStride)
		m.AddTo(tap, imm(4))
		m.JumpIf(tap, atMost, m.Arg("lastTap"), next)
	}
	repeat(m, rows, m.Arg("rows"), func() {
		m.Set(src, srcRow)
		m.Set(dst, dstRow)
		repeat(m, tiles, m.Arg("tiles"), func() {
			m.Set(window, m.Arg("offsets"))
			m.Load(sums[0], mem{base: window}, false)
			for _, pixel := range sums[1:] {
				for i, sum := range pixel {
					m.Move(sum, sums[0][i])
				}
			}
			accumulate()
			ifSet(m, window, m.Arg("clamp"), func() { clampAll(m, slices.Concat(sums...), mem{base: window}) })
			for _, pixel := range sums {
				storeLevels(m, mem{base: dst}, pixel)
				m.AddTo(dst, pixelStride)
			}
			m.AddTo(src, imm(t.pixels*step))
		})
		m.AddTo(srcRow, m.Arg("srcStride"))
		m.AddTo(dstRow, m.Arg("dstStride"))
	})
}
