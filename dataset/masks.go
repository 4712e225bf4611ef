package dataset

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"math"
	"path/filepath"
	"slices"

	"github.com/hone/hone/dataset/internal/imagefile"
	"github.com/hone/hone/internal/colname"
)

// ignoredByte is [NoClass] in the cache, where a pixel is a byte. It is also the most classes that masks may have.
const ignoredByte = 255

// classMap is a mask whose pixels are indices into a table of bytes for the cache.
type classMap struct {
	size    image.Point
	pixels  []byte
	classOf [256]byte
}

// at returns the class at a position in fractions of the sides, which must be from 0 to under 1.
func (m *classMap) at(x, y float32) byte {
	column := min(int(x*float32(m.size.X)), m.size.X-1)
	row := min(int(y*float32(m.size.Y)), m.size.Y-1)
	return m.classOf[m.pixels[row*m.size.X+column]]
}

// maskSource is decoded images with their masks, which are cached after them at the input's size.
type maskSource struct {
	*imageSource
	height, width int // of the field
	load          maskLoader
	// handed says that a class is named for a side, so that mirroring would turn it into another.
	handed bool
}

// maskLoader returns the mask of a sample, whose photo is given.
type maskLoader func(sample int, photo *imagefile.File) (*classMap, error)

func newMaskSource(images *imageSource, y Field, format Format, load maskLoader) (*maskSource, error) {
	s := &maskSource{
		imageSource: images,
		load:        load,
		handed:      slices.ContainsFunc(y.Classes, namesSide),
		height:      cmp.Or(format.MaskHeight, images.layout.Height),
		width:       cmp.Or(format.MaskWidth, images.layout.Width),
	}
	y.Shape = []int{s.height, s.width}
	y.Integer = true
	y.Type = "int32"
	values, err := sampleWidth(y.Shape)
	if err != nil {
		return nil, err
	}
	s.setTargets(y, values, func(sample int, dst []float32) error {
		return s.readMask(sample, &affine{{1, 0}, {0, 1}}, dst)
	})
	return s, nil
}

func namesSide(class string) bool {
	words := colname.Words(class)
	return slices.Contains(words, "left") || slices.Contains(words, "right")
}

// fillWithMasks decodes every image and its mask.
func (f *folder) fillWithMasks(ctx context.Context, images *imageSource, format Format) (Source, error) {
	levels, err := f.levels.get(ctx, format)
	if err != nil {
		return nil, err
	}
	y := f.y
	y.Classes, y.Levels = levels.names, levels.levels
	s, err := newMaskSource(images, y, format, func(sample int, photo *imagefile.File) (*classMap, error) {
		name := f.files[sample].mask
		mask, err := readMaskFile(filepath.Join(f.root, name), photo, levels)
		if err != nil {
			return nil, fmt.Errorf("its mask %s: %w", name, err)
		}
		return mask, nil
	})
	if err != nil {
		return nil, err
	}
	budget := newDecodeBudget(format)
	err = f.eachImage(ctx, format.threads(), func(sample int, file *imagefile.File) error {
		return budget.spend(ctx, f.memoryWithMask(sample, file), func() error { return s.store(sample, file) })
	})
	budget.note(&s.notes)
	if f.parts != nil { // the other splits need not repeat them
		s.notes = append(s.notes, levels.notes...)
	}
	return s, err
}

// memoryWithMask returns what decoding a photo and then its mask takes.
func (f *folder) memoryWithMask(sample int, photo *imagefile.File) int64 {
	need := photo.Memory()
	_ = withImage(filepath.Join(f.root, f.files[sample].mask), func(mask *imagefile.File) error {
		need += mask.MaskMemory()
		return nil
	}) // decoding will report the error
	return need
}

// readMaskFile returns a photo's upright mask. It may have another size than the photo, but not another shape.
func readMaskFile(path string, photo *imagefile.File, levels *levelSet) (*classMap, error) {
	var mask imagefile.Mask
	err := withImage(path, func(file *imagefile.File) (err error) {
		mask, err = file.DecodeMask()
		return err
	})
	if err != nil {
		return nil, err
	}
	upright := photo.Upright()
	switch width, height := float64(mask.Size.X), float64(mask.Size.Y); {
	case sameShape(width, height, upright):
	case sameShape(width, height, photo.Stored()):
		mask = mask.TurnedLike(photo)
	default:
		return nil, fmt.Errorf("it has %d×%d pixels, and the photo %d×%d", mask.Size.X, mask.Size.Y, upright.X, upright.Y)
	}
	classOf, err := levels.classesOf(mask)
	return &classMap{size: mask.Size, pixels: mask.Pixels, classOf: classOf}, err
}

// sameShape reports whether one size is the other scaled, to within the rounding of either to whole pixels.
func sameShape(width, height float64, size image.Point) bool {
	otherWidth, otherHeight := float64(size.X), float64(size.Y)
	return math.Abs(width*otherHeight-height*otherWidth) <= max(width, height, otherWidth, otherHeight)
}

// store decodes one image and its mask into the cache.
func (s *maskSource) store(sample int, photo *imagefile.File) error {
	if err := s.imageSource.store(sample, photo); err != nil {
		return err
	}
	mask, err := s.load(sample, photo)
	if err != nil {
		return err
	}
	w := s.acquireWorkspace()
	defer s.releaseWorkspace(w)
	p, height, width := s.placements[sample], s.layout.Height, s.layout.Width
	pixels := w.pixels[:height*width]
	for i := range pixels {
		x, y := p.ToPhoto(centreOf(i%width, width), centreOf(i/width, height))
		x, y = x/float32(p.Width), y/float32(p.Height)
		pixels[i] = ignoredByte
		if min(x, y) >= 0 && max(x, y) < 1 {
			pixels[i] = mask.at(x, y)
		}
	}
	_, err = s.cache.WriteAt(pixels, s.maskOffset(sample))
	return err
}

// maskOffset returns where a mask starts in the cache.
func (s *maskSource) maskOffset(sample int) int64 {
	return s.offset(renditions, 0) + int64(sample)*int64(s.layout.Height*s.layout.Width)
}

// readMask gives each pixel of dst the class that lies under its centre.
func (s *maskSource) readMask(sample int, a *affine, dst []float32) error {
	w := s.acquireWorkspace()
	defer s.releaseWorkspace(w)
	height, width := s.layout.Height, s.layout.Width
	pixels := w.pixels[:height*width]
	if _, err := s.cache.ReadAt(pixels, s.maskOffset(sample)); err != nil {
		return err
	}
	for row := range s.height {
		l := a.row(row, s.height, s.width)
		for column := range s.width {
			x, y := l.at(column)
			under := min(int(y*float32(height)), height-1)*width + min(int(x*float32(width)), width-1)
			dst[row*s.width+column] = float32(classOfByte(pixels[under]))
		}
	}
	return nil
}

func classOfByte(b byte) int16 {
	if b == ignoredByte {
		return NoClass
	}
	return int16(b)
}

// Mask implements [Masked].
func (s *maskSource) Mask(sample int) (Mask, error) {
	var loaded *classMap
	err := s.open(sample, func(photo *imagefile.File) (err error) {
		loaded, err = s.load(sample, photo)
		return err
	})
	if err != nil {
		return Mask{}, fmt.Errorf("%s: %w", s.Name(sample), err)
	}
	p := s.placements[sample]
	mask := Mask{Width: p.Width, Height: p.Height, Classes: make([]int16, 0, p.Width*p.Height)}
	for y := range p.Height {
		for x := range p.Width {
			class := loaded.at(centreOf(x, p.Width), centreOf(y, p.Height))
			mask.Classes = append(mask.Classes, classOfByte(class))
		}
	}
	return mask, nil
}
