package train

import (
	"github.com/hone/hone/backend"
	"github.com/hone/hone/internal/simd"
)

// imageSize is the dimensions of one NHWC image.
type imageSize struct{ height, width, channels int }

// line is the floats in a row.
func (m imageSize) line() int { return m.width * m.channels }

// domain is the layout of a block's tiles after a transform, [position][tile][channel], as the distances between
// tiles and between positions.
type domain struct{ tile, position int }

func newDomain(tiles, channels, lanes int) domain {
	tile := roundUp(channels, lanes)
	// An odd number of lines between positions spreads them over the cache's sets.
	position := (ceilDiv(tiles*tile, lineFloats) | 1) * lineFloats
	return domain{tile, position}
}

// tiling is a Winograd convolution from src to dst. It works on strips, which are rows of tiles numbered
// through all images, a block of them at a time. Each transform is a pass down the columns of a
// strip, which runs along whole rows of the image, and a pass across each tile.
type tiling struct {
	isa   *simd.ISA
	cache cache
	variant
	src, dst imageSize
	// top and left are the padding of src.
	top, left              int
	tilesDown, tilesAcross int
	// strips is the most in a block.
	strips               int
	source, result       domain
	srcPanels, dstPanels []panel
	rows                 simd.Index
	// blank stands for the rows outside an image.
	blank []float32
}

func newTiling(isa *simd.ISA, c cache, v variant, src, dst imageSize, top, left int) *tiling {
	t := &tiling{isa: isa, cache: c, variant: v, src: src, dst: dst, top: top, left: left}
	t.tilesDown, t.tilesAcross = ceilDiv(dst.height, t.tile), ceilDiv(dst.width, t.tile)
	t.strips = ceilDiv(blockTiles(c, src.channels+dst.channels), t.tilesAcross)
	tiles := t.strips * t.tilesAcross
	t.source = newDomain(tiles, src.channels, isa.Lanes())
	t.result = newDomain(tiles, dst.channels, isa.Lanes())
	t.srcPanels = panelsOf(isa, src.channels, 1, positions, dst.channels)
	t.dstPanels = panelsOf(isa, dst.channels, 1, positions, src.channels)
	t.rows = simd.Sequence(max(tiles, dst.channels))
	t.blank = make([]float32, max(src.line(), dst.line()))
	return t
}

// blockTiles is about how many tiles a block has, whose two domains have that many channels together. They should stay
// in cache, yet the block must repay streaming the filter. So it shrinks with the cache only if it then fits.
func blockTiles(c cache, channels int) int {
	const timed, fewest = 32, 16
	if tiles := max(c.scaleRows(timed), fewest); tiles*positions*channels <= int(c) {
		return tiles
	}
	return timed
}

// blocks is the number of blocks in a range of strips.
func (t *tiling) blocks(strips span) int { return ceilDiv(strips.len(), t.strips) }

// block returns the strips of the block with that index. The blocks of a range are of even size.
func (t *tiling) block(strips span, index int) span {
	from, to := backend.Partition(strips.len(), index, t.blocks(strips))
	return span{strips.from + from, strips.from + to}
}

// prefetchAfterBlock restarts the queue with the rows of src and dst that go with the block after the given one,
// unless the two are small enough to be in cache already.
func (t *tiling) prefetchAfterBlock(queue *simd.PrefetchQueue, strips span, index int, src, dst []float32) {
	*queue = simd.PrefetchQueue{}
	if len(src)+len(dst) <= 2*t.cache.scale(prefetchFloats) || index+1 == t.blocks(strips) {
		return
	}
	next := t.block(strips, index+1)
	rows := func(data []float32, m imageSize, lead int) []float32 {
		start := func(strip int) int {
			row := strip/t.tilesDown*m.height + min(strip%t.tilesDown*t.tile+lead, m.height)
			return min(row*m.line(), len(data))
		}
		return data[start(next.from):start(next.to)]
	}
	queue.Add(rows(src, t.src, max(patchSize-t.tile-t.top, 0)))
	queue.Add(rows(dst, t.dst, 0))
}

// workspace is a worker's scratch. other is a result domain that is never the source's memory, and
// between holds a strip between the two passes of a transform.
type workspace struct{ source, result, other, between []float32 }

// betweenLine is the length of a line of a strip with that many channels, padding included.
func (t *tiling) betweenLine(channels int) int {
	return roundUp((t.tilesAcross*t.tile+patchSize-t.tile)*channels, lineFloats)
}

// scratch returns the floats of a workspace.
func (t *tiling) scratch() int {
	between := patchSize * t.betweenLine(max(t.src.channels, t.dst.channels))
	return positions*(t.source.position+t.result.position) + between
}

// workspace divides a worker's scratch.
func (t *tiling) workspace(scratch []float32) workspace {
	source, result := positions*t.source.position, positions*t.result.position
	s := workspace{source: scratch[:source], other: scratch[source:][:result], between: scratch[source+result:]}
	s.result = s.other
	if len(t.dstPanels) == 1 && t.source == t.result {
		s.result = s.source // a GEMM stores each tile of rows after it has read them
	}
	return s
}

// transformSource takes some strips of src into the source domain.
func (t *tiling) transformSource(s *workspace, strips span, src []float32) {
	t.transform(simd.Input, s.source, t.source, s.between, strips, src, t.src, t.top, t.left)
}

// transform takes some strips of src, which holds images of size m padded by top and left, into a domain in dst.
func (t *tiling) transform(
	kind simd.Transform, dst []float32, into domain, between []float32,
	strips span, src []float32, m imageSize, top, left int,
) {
	count, _ := kind.Sizes()
	line, margin := t.betweenLine(m.channels), left*m.channels
	down := simd.Lines{Dst: between[margin:], DstLine: line, Planes: 1, Rows: 1, Length: m.line()}
	across := simd.Lines{
		DstLine: into.position, Planes: patchSize, Rows: t.tilesAcross, Length: m.channels,
		SrcPlane: line, SrcRow: t.tile * m.channels, DstPlane: patchSize * into.position, DstRow: into.tile,
	}
	for i := range patchSize {
		across.Src[i] = between[i*m.channels:]
		clear(between[i*line:][:margin])
		clear(between[i*line+margin+m.line() : (i+1)*line])
	}
	for strip := strips.from; strip < strips.to; strip++ {
		first, row := strip/t.tilesDown*m.height, strip%t.tilesDown*t.tile-top
		for i := range count {
			down.Src[i] = t.blank
			if row+i >= 0 && row+i < m.height {
				down.Src[i] = src[(first+row+i)*m.line():]
			}
		}
		t.isa.Transform(kind, &down)
		across.Dst = dst[(strip-strips.from)*t.tilesAcross*into.tile:]
		t.isa.Transform(kind, &across)
	}
}

// multiply takes the source domain to the result domain. bias may be nil.
func (t *tiling) multiply(s *workspace, strips span, filter, bias []float32, queue *simd.PrefetchQueue) {
	tiles := strips.len() * t.tilesAcross
	gemm := simd.IndirectGEMM{
		A: s.source, ARows: t.rows, AStride: t.source.tile, CRows: t.rows.Slice(0, tiles), CStride: t.result.tile,
		Segments: oneSegment, Depth: t.src.channels, AStep: 1,
		Repeats: positions - 1, NextA: t.source.position, NextC: t.result.position,
	}
	for _, panel := range t.dstPanels {
		gemm.Columns = panel.width
		gemm.C = s.result[panel.start:]
		gemm.B, gemm.BStep = filter[panel.offset:], panel.stride
		gemm.NextB = t.src.channels * panel.stride
		queue.Urgent = nextPositions(gemm.B, gemm.NextB, positions)
		t.isa.IndirectGEMM(&gemm, queue)
	}
	if bias != nil {
		// The output transform adds position (1, 1) to every pixel of a tile.
		everywhere := simd.Operand{Data: s.result[(patchSize+1)*t.result.position:], Stride: t.result.tile}
		t.isa.Map(simd.Add, nil, tiles, t.dst.channels, everywhere, everywhere, simd.Operand{Data: bias})
	}
}

// transformBack takes the result domain to the strips of dst.
func (t *tiling) transformBack(s *workspace, strips span, dst []float32, epilogue *simd.Epilogue) {
	m, line := t.dst, t.betweenLine(t.dst.channels)
	across := simd.Lines{
		Dst: s.between, DstLine: m.channels, Planes: patchSize, Rows: t.tilesAcross, Length: m.channels,
		SrcPlane: patchSize * t.result.position, SrcRow: t.result.tile, DstPlane: line, DstRow: t.tile * m.channels,
	}
	down := simd.Lines{DstLine: m.line(), Planes: 1, Rows: 1, Length: m.line()}
	for i := range patchSize {
		down.Src[i] = s.between[i*line:]
	}
	for strip := strips.from; strip < strips.to; strip++ {
		for i := range patchSize {
			across.Src[i] = s.result[i*t.result.position+(strip-strips.from)*t.tilesAcross*t.result.tile:]
		}
		t.isa.Transform(t.output, &across)
		row := strip % t.tilesDown * t.tile
		at := (strip/t.tilesDown*m.height + row) * m.line()
		var here simd.Epilogue
		here.SetEpilogue(epilogue, at)
		down.Dst = dst[at:]
		t.isa.TransformAndStore(t.output, &down, min(t.tile, m.height-row), &here)
	}
}

// weightGrad adds to the given positions of the filter's gradient, or without adds overwrites them. The source
// domain holds dy. x is shaped like dst, and goes through the workspace's other domain.
func (t *tiling) weightGrad(s *workspace, strips, own span, grad, x []float32, adds bool, queue *simd.PrefetchQueue) {
	if own.len() == 0 {
		return
	}
	t.transform(t.outputGrad, s.other, t.result, s.between, strips, x, t.dst, 0, 0)
	gemm := simd.IndirectGEMM{
		A: s.other[own.from*t.result.position:], ARows: t.rows, AStride: 1, CRows: t.rows.Slice(0, t.dst.channels),
		Segments: oneSegment, Depth: strips.len() * t.tilesAcross, AStep: t.result.tile, BStep: t.source.tile,
		Repeats: own.len() - 1, NextA: t.result.position, NextB: t.source.position,
	}
	for _, panel := range t.srcPanels {
		gemm.Columns = panel.width
		gemm.B = s.source[own.from*t.source.position+panel.start:]
		gemm.CStride = panel.stride
		gemm.NextC = t.dst.channels * panel.stride
		gemm.C = grad[panel.offset+own.from*gemm.NextC:]
		queue.Urgent = nextPositions(gemm.C, gemm.NextC, own.len())
		if adds {
			gemm.Residual = gemm.C
		}
		t.isa.IndirectGEMM(&gemm, queue)
	}
}

// nextPositions returns what to prefetch during the GEMMs of count positions, each with size floats of a filter:
// always the next position's floats.
func nextPositions(filter []float32, size, count int) []float32 {
	return filter[size:min(len(filter), (count+1)*size)]
}
