package dataset

import (
	"encoding/binary"
	"fmt"
	"image"
	"math/rand/v2"
	"slices"
)

// The extent of augmentation.
const (
	smallestCrop  = 0.7 // of each side
	maxContrast   = 0.1 // either way, about mid-grey
	maxBrightness = 12  // either way, in levels of 255
	aliasedShare  = 0.5 // of the samples
)

// Linear interpolation works on four bytes at once, each in its own 16-bit lane of a word, with weights out of 256.
const (
	laneMask = 0x00ff00ff00ff00ff
	laneHalf = 0x0080008000800080
)

// tap is a position between the pixel at index and the next, which has the given weight out of 256.
type tap struct{ index, weight uint32 }

// crop maps the pixels along one side of the result to positions in the source image.
type crop struct {
	first, step float32
	last        int // the source's last pixel
}

// randomCrop picks a crop of one side from two random numbers, each from 0 to 1.
func randomCrop(side int, size, offset float32) crop {
	step := smallestCrop + (1-smallestCrop)*size
	return crop{first: offset*(1-step)*float32(side) + step/2 - 0.5, step: step, last: side - 1}
}

func (c crop) at(i int) tap {
	position := max(int64((c.first+c.step*float32(i))*256), 0)
	if index := position >> 8; index < int64(c.last) {
		return tap{uint32(index), uint32(position & 255)}
	}
	return tap{uint32(c.last - 1), 256}
}

// imageTransform is what an Augmentation does to an image.
type imageTransform struct {
	// window is the part of the result that the image covers. The crops count from its corner.
	window               image.Rectangle
	across, down         crop
	contrast, brightness float32
	mirror               bool
	// aliased takes the image that was shrunk without antialiasing, so that a model learns to accept either.
	aliased bool
}

// draws gives the random numbers of an Augmentation. Their order is part of what a seed means.
type draws struct{ random rand.PCG }

func newDraws(augmentation Augmentation) (d draws) {
	// A mirrored image gets a crop of its own.
	seed := augmentation.Seed &^ 1
	if augmentation.Mirror {
		seed++
	}
	d.random.Seed(seed, seed)
	return d
}

// uniform returns a number from 0 to 1, and signed one from -1 to 1.
func (d *draws) uniform() float32 { return float32(d.random.Uint64()>>40) / (1 << 24) }
func (d *draws) signed() float32  { return 2*d.uniform() - 1 }

// newImageTransform draws the transform of an image that has no annotations.
func newImageTransform(augmentation Augmentation, height, width int) imageTransform {
	d := newDraws(augmentation)
	transform := imageTransform{
		window: image.Rect(0, 0, width, height),
		across: randomCrop(width, d.uniform(), d.uniform()),
		down:   randomCrop(height, d.uniform(), d.uniform()),
		mirror: augmentation.Mirror,
	}
	transform.drawLook(&d)
	return transform
}

// drawLook draws the parts of a transform that move nothing.
func (t *imageTransform) drawLook(d *draws) {
	t.contrast = 1 + maxContrast*d.signed()
	t.brightness = maxBrightness * d.signed()
	t.aliased = d.uniform() < aliasedShare
}

// ReadAugmented takes either rendition of the image, mirrors it if asked, crops it and scales it back, and shifts its
// brightness and contrast.
func (s *imageSource) ReadAugmented(field, sample int, augmentation Augmentation, dst []float32) error {
	if field != 0 {
		return s.Read(field, sample, dst)
	}
	if err := s.check(field, sample, dst); err != nil {
		return err
	}
	return s.readTransformed(sample, newImageTransform(augmentation, s.layout.Height, s.layout.Width), dst)
}

func (s *imageSource) readTransformed(sample int, transform imageTransform, dst []float32) error {
	w := s.acquireWorkspace()
	defer s.releaseWorkspace(w)
	rendition := antialiased
	if transform.aliased {
		rendition = aliased
	}
	if _, err := s.cache.ReadAt(w.pixels[:len(dst)], s.offset(rendition, sample)); err != nil {
		return fmt.Errorf("%s: %w", s.Name(sample), err)
	}
	s.jitterScaling(&w.scaling, transform.contrast, transform.brightness)
	s.padAround(dst, transform.window)
	s.resample(dst, w, transform)
	return nil
}

// padAround fills what lies outside a window with the padding.
func (s *imageSource) padAround(dst []float32, window image.Rectangle) {
	width, pixelStep := s.layout.Width, s.layout.PixelStep
	pad := func(first, end int) { // pixels, in row-major order
		for c := range s.layout.Channels {
			value, channel := s.scaling[c][s.padding], dst[c*s.layout.ChannelStep:]
			for i := first * pixelStep; i < end*pixelStep; i += pixelStep {
				channel[i] = value
			}
		}
	}
	first := 0
	for y := window.Min.Y; y < window.Max.Y; y++ {
		pad(first, y*width+window.Min.X)
		first = y*width + window.Max.X
	}
	pad(first, s.layout.Height*width)
}

// jitterScaling fills dst with the model's scaling after a change of contrast and brightness, which spares alpha.
func (s *imageSource) jitterScaling(dst *pixelTable, contrast, brightness float32) {
	const alpha = 3
	for b := range 256 {
		level := min(max(int((float32(b)-127.5)*contrast+128+brightness), 0), 255)
		for c := range alpha {
			dst[c][b] = s.scaling[c][level]
		}
	}
	dst[alpha] = s.scaling[alpha]
}

// resample fills the window of dst with the crop of the workspace's pixels, by bilinear interpolation: first down,
// then across.
func (s *imageSource) resample(dst []float32, w *workspace, transform imageTransform) {
	width, channels := s.layout.Width, s.layout.Channels
	rowBytes := width * channels
	if w.row == nil {
		w.columns = make([]tap, width)
		w.row = make([]byte, rowBytes+overrun)
	}
	window := transform.window
	columns := w.columns[:window.Dx()]
	for x := range columns {
		columns[x] = transform.across.at(x)
		columns[x].index *= uint32(channels)
	}
	if transform.mirror {
		slices.Reverse(columns)
	}

	pixelStep, channelStep := s.layout.PixelStep, s.layout.ChannelStep
	for y := range window.Dy() {
		rows := transform.down.at(y)
		upper := w.pixels[int(rows.index)*rowBytes:]
		lerpRows(w.row[:(rowBytes+7)&^7], upper, upper[rowBytes:], uint64(rows.weight))
		out := dst[((window.Min.Y+y)*width+window.Min.X)*pixelStep:]
		if channels == 3 {
			lerpColumnsRGB(out, pixelStep, channelStep, w.row, columns, &w.scaling)
			continue
		}
		for c := range channels {
			lerpColumns(out[c*channelStep:], pixelStep, w.row[c:], channels, columns, &w.scaling[c])
		}
	}
}

// lerpRows interpolates between two rows of bytes. The length of dst is a multiple of 8.
func lerpRows(dst, upper, lower []byte, weight uint64) {
	upper, lower = upper[:len(dst)], lower[:len(dst)]
	for i := 0; i+8 <= len(dst); i += 8 {
		a := binary.LittleEndian.Uint64(upper[i : i+8])
		b := binary.LittleEndian.Uint64(lower[i : i+8])
		even := lerpLanes(a&laneMask, b&laneMask, weight)
		odd := lerpLanes(a>>8&laneMask, b>>8&laneMask, weight)
		binary.LittleEndian.PutUint64(dst[i:i+8], even>>8&laneMask|odd&^laneMask)
	}
}

// lerpLanes interpolates each lane, and leaves the result in the lane's upper byte. Borrows between lanes cancel.
func lerpLanes(a, b, weight uint64) uint64 { return a<<8 + (b-a)*weight + laneHalf }

// lerpColumns interpolates one channel of a row at each tap, and stores it scaled.
func lerpColumns(dst []float32, pixelStep int, row []byte, channels int, columns []tap, scaling *[256]float32) {
	for x, at := range columns {
		left, right := row[at.index], row[int(at.index)+channels]
		dst[x*pixelStep] = scaling[byte(lerpLanes(uint64(left), uint64(right), uint64(at.weight))>>8)]
	}
}

// lerpColumnsRGB interpolates all three channels of a row at each tap, and stores them scaled.
func lerpColumnsRGB(dst []float32, pixelStep, channelStep int, row []byte, columns []tap, scaling *pixelTable) {
	blues := dst[2*channelStep:]
	reds := dst[:len(blues)]
	greens := dst[channelStep:][:len(blues)]
	to := 0
	for _, at := range columns {
		i := int(at.index)
		pair := binary.LittleEndian.Uint64(row[i : i+8 : i+8])
		left, right := pair&0xffffff, pair>>24&0xffffff
		// The lanes hold red, blue and green, in that order.
		mixed := lerpLanes((left|left<<24)&laneMask, (right|right<<24)&laneMask, uint64(at.weight))
		red := scaling[0][byte(mixed>>8)]
		green := scaling[1][byte(mixed>>40)]
		blue := scaling[2][byte(mixed>>24)]
		reds[to] = red
		greens[to] = green
		blues[to] = blue
		to += pixelStep
	}
}
