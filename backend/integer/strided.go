package integer

// This file has the strided copies of levels.

// copyLoops runs an outer loop around one or more inner ones.
func copyLoops(dst, src []uint8, to, from int, outer loop, inner []loop) {
	if len(inner) == 1 && outer.count > 0 {
		copyPlane(dst[to:], src, from, outer, inner[0])
		return
	}
	for range outer.count {
		copyLoops(dst, src, to, from, inner[0], inner[1:])
		to += outer.dstStep
		from += outer.srcStep
	}
}

// copyPlane runs the two innermost loops. They start at from in src, where their steps may be negative.
func copyPlane(dst, src []uint8, from int, outer, inner loop) {
	makesPixels := outer.count == colours && outer.dstStep == 1 && inner.dstStep == colours && inner.srcStep == 1 &&
		outer.srcStep > 0
	switch {
	case isTranspose(outer, inner):
		transposeLevels(dst, src[from:], outer, inner)
	case inner.isDense():
		copyRuns(dst, src, from, outer, inner.count)
	case isRepeat(inner):
		repeatLevels(dst, src, from, outer, inner.count)
	case makesPixels:
		interleaveColours(dst[:colours*inner.count], src[from:], outer.srcStep)
	default:
		for row := range outer.count {
			copyApart(dst, src, row*outer.dstStep, from+row*outer.srcStep, inner)
		}
	}
}

// copyRuns copies a run of that length in each turn. A short one takes less time than a call of copy does, so it is
// moved as two chunks, which may overlap.
func copyRuns(dst, src []uint8, start int, outer loop, length int) {
	const chunk = 16
	type block = [chunk]uint8
	isShort := length >= chunk && length <= 2*chunk
	for row := range outer.count {
		to, from := dst[row*outer.dstStep:][:length], src[start+row*outer.srcStep:][:length]
		if !isShort {
			copy(to, from)
			continue
		}
		head, tail := block(from), block(from[length-chunk:])
		*(*block)(to) = head
		*(*block)(to[length-chunk:]) = tail
	}
}

// isRepeat reports whether a loop suits [repeatLevels].
func isRepeat(l loop) bool { return l.srcStep == 0 && l.dstStep == 1 && l.count >= side }

// repeatLevels writes one level that many times in each turn, a word at a time.
func repeatLevels(dst, src []uint8, start int, outer loop, length int) {
	const everyByte = 0x0101010101010101
	for at := 0; at < length; at += side {
		to, from := min(at, length-side), start
		for range outer.count {
			setRow(dst, to, uint64(src[from])*everyByte)
			to += outer.dstStep
			from += outer.srcStep
		}
	}
}

// colours is the number of an image's planes.
const colours = 3

// interleaveColours makes pixels of planes that lie stride apart.
func interleaveColours(dst, src []uint8, stride int) {
	reds := src[:len(dst)/colours]
	greens, blues := src[stride:][:len(reds)], src[2*stride:][:len(reds)]
	for i, red := range reds {
		*(*[colours]uint8)(dst[colours*i:]) = [colours]uint8{red, greens[i], blues[i]}
	}
}

func copyApart(dst, src []uint8, to, from int, l loop) {
	for range l.count {
		dst[to] = src[from]
		to += l.dstStep
		from += l.srcStep
	}
}
