package segment

import (
	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/modelfile"
)

// answers reads the classes of pixels from one sample's output.
type answers struct {
	values                           []float32
	channels, pixelStep, channelStep int
	areClasses                       bool
	// cutoff is the score above which a single channel says yes.
	cutoff float32
}

func newAnswers(m modelfile.ClassMap, output []float32) *answers {
	a := &answers{
		values: output, channels: m.Channels, pixelStep: m.PixelStep, channelStep: m.ChannelStep, areClasses: m.ArgMax,
	}
	if m.Final.Activation != nil {
		a.cutoff = 0.5
	}
	return a
}

// at returns the class of one of the grid's pixels, which are numbered row by row.
func (a *answers) at(pixel int) int {
	if a.areClasses {
		return int(a.values[pixel])
	}
	scores := a.values[pixel*a.pixelStep:]
	if a.channels == 1 && scores[0] > a.cutoff {
		return 1
	}
	best, highest := 0, scores[0]
	for class := 1; class < a.channels; class++ {
		if score := scores[class*a.channelStep]; score > highest {
			best, highest = class, score
		}
	}
	return best
}

// between returns the class that a weighted sum of four pixels' scores gives. Of classes it takes the heaviest.
func (a *answers) between(pixels [4]int, weights [4]float32) int {
	best, highest := 0, float32(0)
	for class := range a.channels {
		var score float32
		for i, pixel := range pixels {
			if !a.areClasses {
				score += weights[i] * a.values[pixel*a.pixelStep+class*a.channelStep]
			} else if int(a.values[pixel]) == class {
				score += weights[i]
			}
		}
		if class == 0 || score > highest {
			best, highest = class, score
		}
	}
	if a.channels == 1 && !a.areClasses && highest > a.cutoff {
		return 1
	}
	return best
}

// span is where the centre of a photo's pixel lies along one axis of the grid: a fraction of the way from low to high.
type span struct {
	low, high int
	fraction  float32
	// outside says that a crop has left the pixel out.
	outside bool
}

// spans places a photo's pixels along an axis of that many cells, of whose length the photo takes from start to end.
func spans(pixels, cells int, start, end float32) []span {
	placed := make([]span, pixels)
	for i := range placed {
		along := start + (float32(i)+0.5)/float32(pixels)*(end-start)
		position := min(max(along*float32(cells)-0.5, 0), float32(cells-1))
		low := int(position)
		placed[i] = span{
			low: low, high: min(low+1, cells-1), fraction: position - float32(low), outside: along < 0 || along > 1,
		}
	}
	return placed
}

// MaskOf turns one sample's output into a mask of the photo's size, by interpolating its scores bilinearly. What a crop
// has left out gets dataset.NoClass.
func MaskOf(m modelfile.ClassMap, output []float32, photo dataset.Placement) dataset.Mask {
	a := newAnswers(m, output)
	cells := make([]int16, m.Pixels())
	for pixel := range cells {
		cells[pixel] = int16(a.at(pixel))
	}
	mask := dataset.Mask{Width: photo.Width, Height: photo.Height}
	mask.Classes = make([]int16, 0, photo.Width*photo.Height)
	columns := spans(photo.Width, m.Width, photo.Left, photo.Right)
	for _, y := range spans(photo.Height, m.Height, photo.Top, photo.Bottom) {
		above, below := y.low*m.Width, y.high*m.Width
		for _, x := range columns {
			pixels := [4]int{above + x.low, above + x.high, below + x.low, below + x.high}
			class := cells[pixels[0]]
			// A class that wins at all four corners wins between them.
			agree := cells[pixels[1]] == class && cells[pixels[2]] == class && cells[pixels[3]] == class
			switch {
			case x.outside || y.outside:
				class = dataset.NoClass
			case !agree:
				class = int16(a.between(pixels, bilinear(x.fraction, y.fraction)))
			}
			mask.Classes = append(mask.Classes, class)
		}
	}
	return mask
}

// bilinear returns the weights of a cell's corners, row by row.
func bilinear(x, y float32) [4]float32 {
	return [4]float32{(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y}
}

// WholeInput is the placement of an image that has the size of a class map's grid.
func WholeInput(m modelfile.ClassMap) dataset.Placement {
	return dataset.Placement{Width: m.Width, Height: m.Height, Right: 1, Bottom: 1}
}
