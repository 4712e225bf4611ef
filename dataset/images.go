package dataset

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"path/filepath"
	"slices"

	"github.com/hone/hone/dataset/internal/imagefile"
	"github.com/hone/hone/internal/imagelayout"
	"github.com/hone/hone/internal/npz"
)

// Resize is how an image gets a model's input size, if their aspect ratios differ.
type Resize string

// The ways to resize.
const (
	// Stretch distorts the whole image.
	Stretch Resize = "stretch"
	// Crop keeps the largest part about the image's centre that has the input's aspect ratio.
	Crop Resize = "crop"
	// Letterbox centres the whole image between bars, which are black unless [Format.Padding] is set.
	Letterbox Resize = "letterbox"
)

var fits = map[Resize]imagefile.Fit{Stretch: imagefile.Stretch, Crop: imagefile.Crop, Letterbox: imagefile.Letterbox}

// imageSource is a folder's images, decoded at a model's size.
type imageSource struct {
	table
	notes
	files      []mediaFile
	open       imageOpener
	placements []Placement

	fit     imagefile.Fit
	anyFit  bool // the application may stretch or letterbox
	padding byte
	layout  imagelayout.Layout // of a sample as it is read
	scaling pixelTable
	uniform bool   // every channel is scaled alike
	cache   *cache // bytes [renditions, samples, height, width, channels] whatever the layout, then masks

	idle chan *workspace // not a sync.Pool, which would drop them at each collection
}

// imageOpener calls use with a sample's image.
type imageOpener func(sample int, use func(*imagefile.File) error) error

// pixelTable holds, by channel, the value that each byte becomes.
type pixelTable [imagelayout.MaxChannels][256]float32

// workspace is the memory that reading one image takes.
type workspace struct {
	pixels []byte

	// Only ReadAugmented uses these.
	scaling pixelTable
	columns []tap
	row     []byte
}

// The cache has two renditions of each image, for the two ways in which applications shrink one.
const (
	antialiased = iota // as by Pillow
	aliased            // as by OpenCV and MediaPipe
	renditions
)

const (
	overrun           = 8 // spare bytes after pixels, so that they can be read eight at a time
	maxIdleWorkspaces = 256
)

func (f *folder) decodeImages(ctx context.Context, format Format) (Source, error) {
	s, err := f.newImageSource(format, func(sample int, use func(*imagefile.File) error) error {
		return withImage(filepath.Join(f.root, f.files[sample].name), use)
	})
	if err != nil {
		return nil, err
	}
	source, err := f.fill(ctx, s, format)
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return source, nil
}

// fill decodes every image into s, and returns it with the annotations.
func (f *folder) fill(ctx context.Context, s *imageSource, format Format) (Source, error) {
	if f.y.Annotation == Masks {
		return f.fillWithMasks(ctx, s, format)
	}
	budget := newDecodeBudget(format)
	err := f.eachImage(ctx, format.threads(), func(sample int, file *imagefile.File) error {
		return budget.spend(ctx, file.Memory(), func() error { return s.store(sample, file) })
	})
	budget.note(&s.notes)
	if f.y.Annotation == Boxes {
		return newBoxSource(s, f.y), err
	}
	return s, err
}

// newImageSource returns a source for the folder's images, with an empty cache.
func (f *folder) newImageSource(format Format, open imageOpener) (*imageSource, error) {
	x, err := format.soleInput("images")
	if err != nil {
		return nil, err
	}
	layout, ok := imageLayout(x.Shape)
	if !ok {
		return nil, fmt.Errorf("the model's input %v is not an image, which is [height, width, channels], "+
			"[channels, height, width] or [height, width], with 1, 3 or 4 channels", x.Shape)
	}
	fit, known := fits[cmp.Or(format.Resize, Stretch)]
	if !known {
		return nil, fmt.Errorf("the way to resize must be stretch, crop or letterbox, not %q", format.Resize)
	}
	s := &imageSource{
		notes:      slices.Clone(f.notes),
		files:      f.files,
		open:       open,
		placements: make([]Placement, len(f.files)),
		fit:        fit,
		anyFit:     format.Resize == "" || format.AnyResize && fit != imagefile.Crop,
		padding:    format.Padding,
		layout:     layout,
		idle:       make(chan *workspace, maxIdleWorkspaces),
	}
	if err := s.setScaling(format.Mean, format.Std); err != nil {
		return nil, err
	}
	s.table = f.labelledTable(len(f.files), x, column{width: s.size().Bytes(), read: s.read}, oneSampleAFile)
	s.cache, err = newCache(len(f.files), f.cachedBytes(layout), format.memoryLimit())
	return s, err
}

// cachedBytes is what one image takes in the cache, with its mask if it has one.
func (f *folder) cachedBytes(layout imagelayout.Layout) int {
	planes := renditions * layout.Channels
	if f.y.Annotation == Masks {
		planes++
	}
	return planes * layout.Height * layout.Width
}

// imageLayout returns the layout of a model's input, and whether image files can fill it. That asks more than
// [imagelayout.Of] does: no file has two channels, and an input with a very short side, such as [128, 3], is a series.
func imageLayout(shape []int) (imagelayout.Layout, bool) {
	layout, ok := imagelayout.Of(shape)
	if !ok || layout.Channels == 2 {
		return layout, false
	}
	interleavedColour := layout.PixelStep > 1
	return layout, interleavedColour || min(layout.Height, layout.Width) > imagelayout.MaxChannels
}

// size returns the shape of an image in the cache.
func (s *imageSource) size() imagefile.Size {
	return imagefile.Size{
		Height: s.layout.Height, Width: s.layout.Width, Channels: s.layout.Channels, Fit: s.fit, Padding: s.padding,
	}
}

// setScaling fills the table for (pixel - mean) / std.
func (s *imageSource) setScaling(mean, std []float32) error {
	channels := s.layout.Channels
	fits := func(values []float32) bool { return len(values) <= 1 || len(values) == channels }
	if !fits(mean) || !fits(std) {
		return fmt.Errorf("the mean %v and the std %v must each have one value, or one for each of %d channels",
			mean, std, channels)
	}
	s.uniform = true
	for c := range channels {
		channelMean, channelStd := channelValue(mean, c, 0), channelValue(std, c, 1)
		if channelMean != channelValue(mean, 0, 0) || channelStd != channelValue(std, 0, 1) {
			s.uniform = false
		}
		for b := range s.scaling[c] {
			s.scaling[c][b] = (float32(b) - channelMean) / channelStd
		}
		if !finite(channelStd) || checkFinite(s.scaling[c][:]) != nil {
			return fmt.Errorf("the mean %v and the std %v do not give finite values", mean, std)
		}
	}
	return nil
}

// channelValue picks a channel's value from a list that has one for each channel, one for all, or none.
func channelValue(values []float32, channel int, ifNone float32) float32 {
	if len(values) == 0 {
		return ifNone
	}
	return values[channel%len(values)]
}

// store decodes one image into the cache.
func (s *imageSource) store(sample int, file *imagefile.File) error {
	w := s.acquireWorkspace()
	defer s.releaseWorkspace(w)
	size := s.size().Bytes()
	if err := file.Decode(w.pixels[:renditions*size], s.size()); err != nil {
		return err
	}
	upright, edges := file.Upright(), file.Edges(s.size())
	s.placements[sample] = Placement{upright.X, upright.Y, edges[0], edges[1], edges[2], edges[3]}
	for rendition := range renditions {
		if _, err := s.cache.WriteAt(w.pixels[rendition*size:][:size], s.offset(rendition, sample)); err != nil {
			return err
		}
	}
	return nil
}

// offset returns where an image starts in the cache.
func (s *imageSource) offset(rendition, sample int) int64 {
	return int64(rendition*len(s.files)+sample) * int64(s.size().Bytes())
}

// Placement implements [Placed].
func (s *imageSource) Placement(sample int) Placement { return s.placements[sample] }

// Photo implements [Placed].
func (s *imageSource) Photo(sample int) (*image.RGBA, error) {
	p := s.placements[sample]
	return s.Thumbnail(sample, max(p.Width, p.Height))
}

// Thumbnail implements [Placed].
func (s *imageSource) Thumbnail(sample, side int) (photo *image.RGBA, err error) {
	err = s.open(sample, func(file *imagefile.File) (err error) {
		photo, err = file.Image(side)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Name(sample), err)
	}
	return photo, nil
}

// ReadAliased implements [Aliaser].
func (s *imageSource) ReadAliased(field, sample int, dst []float32) error {
	if field != 0 {
		return s.Read(field, sample, dst)
	}
	if err := s.check(field, sample, dst); err != nil {
		return err
	}
	return s.read(dst, s.offset(aliased, sample))
}

// read scales one cached image into the model's layout.
func (s *imageSource) read(dst []float32, first int64) error {
	w := s.acquireWorkspace()
	defer s.releaseWorkspace(w)
	pixels := w.pixels[:len(dst)]
	if _, err := s.cache.ReadAt(pixels, first); err != nil {
		return err
	}
	channels, pixelStep := s.layout.Channels, s.layout.PixelStep
	inCacheOrder := pixelStep == channels
	if s.uniform && inCacheOrder {
		npz.DecodeBytes(dst, pixels, &s.scaling[0])
		return nil
	}
	for c := range channels {
		scaling := &s.scaling[c]
		to := c * s.layout.ChannelStep
		for from := c; from < len(pixels); from += channels {
			dst[to] = scaling[pixels[from]]
			to += pixelStep
		}
	}
	return nil
}

func (s *imageSource) acquireWorkspace() *workspace {
	select {
	case w := <-s.idle:
		return w
	default:
		return &workspace{pixels: make([]byte, renditions*s.size().Bytes()+overrun)}
	}
}

func (s *imageSource) releaseWorkspace(w *workspace) {
	select {
	case s.idle <- w:
	default:
	}
}

func (s *imageSource) Name(sample int) string { return s.files[sample].name }
func (s *imageSource) Close() error           { return s.cache.Close() }

// setTargets makes y the second field, with annotations of that many values, which read fills in.
func (s *imageSource) setTargets(y Field, width int, read func(sample int, dst []float32) error) {
	s.fields, s.columns = s.fields[:1], s.columns[:1]
	s.add(y, column{width: width, read: func(dst []float32, first int64) error {
		return read(int(first/int64(width)), dst)
	}})
}
