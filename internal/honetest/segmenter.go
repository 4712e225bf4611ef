package honetest

import (
	"fmt"
	"image"
	"image/color"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hone/hone/internal/modeltest"
	"github.com/hone/hone/ir/irtest"
)

// The size of the input of a [Segmenter], and that of the photos of [WritePatches].
const (
	SegmenterHeight = 16
	SegmenterWidth  = 24
	PatchesHeight   = 32
	PatchesWidth    = 48
)

// Segmenter is a tiny untrained model under construction, whose methods each add an operator to its end.
type Segmenter struct {
	model  modeltest.Model
	random irtest.Random
	last   int
}

// NewSegmenter starts with a convolution of an RGB image to 12 features, at half its size.
func NewSegmenter() *Segmenter {
	s := &Segmenter{random: irtest.NewRandom(1)}
	s.last = s.model.Input("image", 1, SegmenterHeight, SegmenterWidth, 3)
	options := modeltest.Options{"padding": "SAME", "stride_h": 2, "stride_w": 2, "fused_activation": "RELU"}
	shape := []int{1, SegmenterHeight / 2, SegmenterWidth / 2, 12}
	return s.add("CONV_2D", options, shape, s.last, s.weight(12, 2, 2, 3), s.weight(12))
}

func (s *Segmenter) shape() []int { return slices.Clone(s.model.Tensors[s.last].Shape) }

func (s *Segmenter) weight(shape ...int) int {
	size := 1
	for _, dim := range shape {
		size *= dim
	}
	return s.model.Constant(fmt.Sprint("weight", len(s.model.Tensors)), shape, s.random.Uniform(size, -0.5, 0.5)...)
}

func (s *Segmenter) add(name string, options modeltest.Options, shape []int, inputs ...int) *Segmenter {
	s.last = s.model.Op(name, options, inputs...)
	s.model.Tensors[s.last].Shape = shape
	return s
}

// Conv adds a head with a square window.
func (s *Segmenter) Conv(window, classes int) *Segmenter {
	in := s.shape()
	options := modeltest.Options{"padding": "SAME", "stride_h": 1, "stride_w": 1}
	filter := s.weight(classes, window, window, in[3])
	return s.add("CONV_2D", options, []int{1, in[1], in[2], classes}, s.last, filter, s.weight(classes))
}

// TransposedConv adds a head that doubles the size, and whose bias is added apart.
func (s *Segmenter) TransposedConv(classes int) *Segmenter {
	in := s.shape()
	shape := []int{1, 2 * in[1], 2 * in[2], classes}
	options := modeltest.Options{"padding": "SAME", "stride_h": 2, "stride_w": 2}
	s.add("TRANSPOSE_CONV", options, shape, s.model.Ints([]int{4}, shape...), s.weight(classes, 2, 2, in[3]), s.last)
	return s.add("ADD", nil, shape, s.last, s.weight(classes))
}

// Resize goes back to the input's size.
func (s *Segmenter) Resize() *Segmenter {
	shape := []int{1, SegmenterHeight, SegmenterWidth, s.shape()[3]}
	size := s.model.Ints([]int{2}, SegmenterHeight, SegmenterWidth)
	return s.add("RESIZE_BILINEAR", modeltest.Options{"half_pixel_centers": true}, shape, s.last, size)
}

// Softmax adds one over the channels.
func (s *Segmenter) Softmax() *Segmenter {
	return s.add("SOFTMAX", modeltest.Options{"beta": 1}, s.shape(), s.last)
}

// Sigmoid adds one for each value.
func (s *Segmenter) Sigmoid() *Segmenter { return s.add("LOGISTIC", nil, s.shape(), s.last) }

// ChannelsFirst transposes to [1, channels, height, width].
func (s *Segmenter) ChannelsFirst() *Segmenter {
	in := s.shape()
	return s.add("TRANSPOSE", nil, []int{1, in[3], in[1], in[2]}, s.last, s.model.Ints([]int{4}, 0, 3, 1, 2))
}

// Flatten reshapes to [1, pixels, channels].
func (s *Segmenter) Flatten() *Segmenter {
	in := s.shape()
	shape := []int{1, in[1] * in[2], in[3]}
	return s.add("RESHAPE", nil, shape, s.last, s.model.Ints([]int{3}, shape...))
}

// ArgMax picks the best along an axis.
func (s *Segmenter) ArgMax(axis int) *Segmenter {
	s.add("ARG_MAX", nil, slices.Delete(s.shape(), axis, axis+1), s.last, s.model.Ints(nil, axis))
	s.model.As(s.last, "int64", 0, 0)
	return s
}

// Bytes returns the file whose output is the last operator's.
func (s *Segmenter) Bytes(t testing.TB) []byte {
	s.model.Outputs = []int{s.last}
	return s.model.Bytes(t)
}

// Patches returns a grey photo with a red and a blue rectangle that the seed places, and each pixel's class: 0 for grey,
// 1 for red and 2 for blue.
func Patches(seed int) (*image.RGBA, []int) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	patch := func(left int) image.Rectangle {
		return image.Rect(0, 0, 16, 20).Add(image.Pt(left+4*random.IntN(2), 4+4*random.IntN(2)))
	}
	patches := []image.Rectangle{patch(4), patch(24)}
	if seed%2 == 1 {
		slices.Reverse(patches)
	}
	colours := []color.RGBA{{110, 120, 110, 255}, {220, 40, 40, 255}, {40, 40, 220, 255}}
	photo := image.NewRGBA(image.Rect(0, 0, PatchesWidth, PatchesHeight))
	classes := make([]int, PatchesWidth*PatchesHeight)
	for i := range classes {
		at := image.Pt(i%PatchesWidth, i/PatchesWidth)
		classes[i] = 1 + slices.IndexFunc(patches, at.In)
		photo.SetRGBA(at.X, at.Y, colours[classes[i]])
	}
	return photo, classes
}

// WritePatches writes 20 of the [Patches] to the folders images and masks of root, which it returns. levels has what
// stands for each of the three classes in the masks: a color.Gray, or else any colour.
func WritePatches(t testing.TB, root string, levels ...color.Color) string {
	for seed := range 20 {
		photo, classes := Patches(seed)
		var mask interface {
			image.Image
			Set(x, y int, c color.Color)
		} = image.NewRGBA(photo.Rect)
		if _, isGrey := levels[0].(color.Gray); isGrey {
			mask = image.NewGray(photo.Rect)
		}
		for i, class := range classes {
			mask.Set(i%PatchesWidth, i/PatchesWidth, levels[class])
		}
		name := fmt.Sprintf("%02d.png", seed)
		WritePNG(t, filepath.Join(root, "images", name), photo)
		WritePNG(t, filepath.Join(root, "masks", name), mask)
	}
	return root
}

// Greys returns grey levels, for [WritePatches].
func Greys(levels ...uint8) (greys []color.Color) {
	for _, level := range levels {
		greys = append(greys, color.Gray{Y: level})
	}
	return greys
}
