package quantized

import (
	"fmt"
	"math"
	"testing"
)

func BenchmarkGEMM(b *testing.B) {
	const rows = 96
	for _, set := range Available() {
		for _, depth := range []int{16, 96, 384} {
			width := set.PanelWidth(math.MaxInt)
			p := &GEMM{
				A: make([]byte, rows*depth*set.ValueBytes()), Segments: []int32{0}, Depth: depth,
				B: make([]byte, depth*width), Columns: width, Panels: 1,
				Base: make([]int32, width), Scales: make([]float32, width),
				Offsets: make([]float32, width), Levels: make([]uint8, rows*width), Stride: width,
			}
			for row := range rows {
				p.Rows = append(p.Rows, int32(row*depth*set.ValueBytes()))
			}
			b.Run(fmt.Sprintf("%s/depth%d", set.name, depth), func(b *testing.B) {
				for b.Loop() {
					set.GEMM(p)
				}
				b.ReportMetric(float64(b.N*rows*depth*width)/float64(b.Elapsed()), "products/ns")
			})
		}
	}
}

func BenchmarkPack(b *testing.B) {
	const side = 384
	set := Available()[0]
	width := set.PanelWidth(math.MaxInt)
	data, dst := make([]byte, side*side), make([]byte, side*width)
	b.Run("rows", func(b *testing.B) {
		b.SetBytes(int64(len(dst)))
		for b.Loop() {
			set.PackRows(dst, width, Weights{Data: data, Rows: width, Columns: side, Stride: side})
		}
	})
	b.Run("columns", func(b *testing.B) {
		b.SetBytes(int64(len(dst)))
		for b.Loop() {
			set.PackColumns(dst, width, Weights{Data: data, Rows: side, Columns: width, Stride: side})
		}
	})
}
