package dataset

// leastBoxLeft is the share of a box's area that must stay in view, or the box is dropped.
const leastBoxLeft = 0.25

// boxSource is decoded images with their boxes.
type boxSource struct{ *imageSource }

func newBoxSource(images *imageSource, y Field) boxSource {
	s := boxSource{images}
	most := 1
	for _, file := range s.files {
		most = max(most, len(file.boxes))
	}
	y.Shape = []int{most, BoxValues}
	y.Type = "float32"
	s.setTargets(y, most*BoxValues, func(sample int, dst []float32) error {
		s.readBoxes(sample, unwarped(s.placements[sample]), dst)
		return nil
	})
	return s
}

// Boxes implements [Boxed].
func (s boxSource) Boxes(sample int) []Box { return s.files[sample].boxes }

// readBoxes fills dst with the rows of [Boxes].
func (s boxSource) readBoxes(sample int, w warp, dst []float32) {
	placement := s.placements[sample]
	for _, box := range s.Boxes(sample) {
		x1, y1 := placement.ToInput(box.X1, box.Y1)
		x2, y2 := placement.ToInput(box.X2, box.Y2)
		x1, x2, shareAcross := w.across.clip(x1, x2)
		y1, y2, shareDown := w.down.clip(y1, y2)
		if inView := shareAcross*shareDown >= leastBoxLeft; box.Crowd || !inView {
			continue
		}
		if w.mirror {
			x1, x2 = 1-x2, 1-x1
		}
		*(*[BoxValues]float32)(dst) = [...]float32{float32(box.Class), x1, y1, x2, y2}
		dst = dst[BoxValues:]
	}
	for ; len(dst) > 0; dst = dst[BoxValues:] {
		*(*[BoxValues]float32)(dst) = [BoxValues]float32{NoClass}
	}
}

// clip moves one side of a box, and returns the part that stays in view, with its share of the whole.
func (a warpAxis) clip(from, to float32) (start, end, share float32) {
	from, to = a.apply(from), a.apply(to)
	start, end = a.shown()
	start, end = max(start, from), min(end, to)
	return start, end, max(end-start, 0) / (to - from)
}
