package detect

// box is a rectangle's x1, y1, x2 and y2.
type box [4]float32

// boxAt returns one of the rows of [N, 4].
func boxAt(boxes []float32, row int) box { return box(boxes[4*row:]) }

func (a box) area() float32 { return max(a[2]-a[0], 0) * max(a[3]-a[1], 0) }

// hullOf returns the box that encloses all the rows of [N, 4].
func hullOf(boxes []float32) box {
	hull := box(boxes)
	for row := range len(boxes) / 4 {
		b := boxAt(boxes, row)
		hull = box{min(hull[0], b[0]), min(hull[1], b[1]), max(hull[2], b[2]), max(hull[3], b[3])}
	}
	return hull
}

func (a box) meets(b box) bool { return a[1] < b[3] && b[1] < a[3] && a[0] < b[2] && b[0] < a[2] }

func (a box) intersection(b box) float32 {
	if !a.meets(b) { // as most do not, and this is quicker
		return 0
	}
	return box{max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])}.area()
}

// iou is the intersection over the union.
func (a box) iou(b box) float32 {
	shared := a.intersection(b)
	if shared <= 0 {
		return 0
	}
	return shared / (a.area() + b.area() - shared)
}

func (a box) centre() (x, y float32) { return (a[0] + a[2]) / 2, (a[1] + a[3]) / 2 }

func (a box) contains(x, y float32) bool { return a[0] <= x && x < a[2] && a[1] <= y && y < a[3] }

// giou returns the generalized IoU, which is the IoU less the part of the enclosing box that the union leaves empty.
// It also returns its gradient by a's corners.
func (a box) giou(b box) (value float32, gradient box) {
	const epsilon = 1e-9
	var own, shared, hull [2]float32 // widths and heights
	for axis := range 2 {
		low, high := axis, axis+2
		own[axis] = max(a[high]-a[low], 0)
		shared[axis] = max(min(a[high], b[high])-max(a[low], b[low]), 0)
		hull[axis] = max(a[high], b[high]) - min(a[low], b[low])
	}
	intersection := shared[0] * shared[1]
	union := own[0]*own[1] + b.area() - intersection + epsilon
	enclosure := hull[0]*hull[1] + epsilon
	value = intersection/union - 1 + union/enclosure

	byOwnArea := 1/enclosure - intersection/(union*union)
	byIntersection := 1/union - byOwnArea
	byEnclosure := -union / (enclosure * enclosure)
	for corner := range gradient {
		axis, other := corner%2, 1-corner%2
		outwards := float32(1)
		if corner < 2 {
			outwards = -1
		}
		var slope float32
		if own[axis] > 0 {
			slope += byOwnArea * own[other]
		}
		switch liesInside := outwards*a[corner] < outwards*b[corner]; {
		case !liesInside:
			slope += byEnclosure * hull[other]
		case shared[axis] > 0:
			slope += byIntersection * shared[other]
		}
		gradient[corner] = outwards * slope
	}
	return value, gradient
}
