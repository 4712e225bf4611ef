package dataset

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"
	"strconv"

	"github.com/hone/hone/dataset/internal/boxfile"
	"github.com/hone/hone/dataset/internal/imagefile"
)

// Photo is an upright image in memory, with its annotations.
type Photo struct {
	// Name is for messages and reports. The default is the photo's index.
	Name  string
	Image image.Image
	// Boxes is empty for a photo of the background.
	Boxes []Box
	// Mask may have another size than the image, over which it is stretched.
	Mask Mask
}

// FromPhotos returns images as [Media], which are resized and augmented as those of a folder are. annotation says
// whether their targets are their boxes or their masks, whose classes index the given names. With zero they have none,
// as for predictions. It borrows the images and the masks, which must not change while the result is in use.
func FromPhotos(photos []Photo, annotation Annotation, classes []string) (Media, error) {
	switch {
	case len(photos) == 0:
		return nil, errors.New("a data set needs at least one photo")
	case annotation != 0 && len(classes) == 0:
		return nil, fmt.Errorf("%v need the names of their classes", annotation)
	case annotation == Masks && len(classes) > ignoredByte:
		return nil, fmt.Errorf("masks may have %d classes, not %d", ignoredByte, len(classes))
	}
	s := &photoSet{folder: folder{kind: Images}, photos: slices.Clone(photos)}
	if annotation != 0 {
		s.y = Field{Name: "y", Annotation: annotation, Classes: slices.Clone(classes)}
	}
	for i, photo := range photos {
		file := mediaFile{name: photo.Name, marks: &marks{}}
		if file.name == "" {
			file.name = strconv.Itoa(i)
		}
		if err := photo.check(s.y, file.marks); err != nil {
			return nil, fmt.Errorf("photo %s: %w", file.name, err)
		}
		s.files = append(s.files, file)
	}
	s.table = s.labelledTable(len(photos), Field{Name: "x", Err: errNotDecoded}, column{}, oneSampleAFile)
	return s, nil
}

// check reports what is wrong with the photo for some targets, and fills in its boxes as a file's would be.
func (p Photo) check(y Field, marked *marks) error {
	if p.Image == nil {
		return errors.New("it has no image")
	}
	file, err := imagefile.FromImage(p.Image)
	switch {
	case err != nil:
	case y.Annotation == Boxes:
		marked.boxes, err = checkedBoxes(p.Boxes, file, len(y.Classes))
	case y.Annotation == Masks:
		err = p.Mask.check(len(y.Classes))
	}
	return err
}

func checkedBoxes(boxes []Box, photo *imagefile.File, classes int) ([]Box, error) {
	var marked boxfile.Photo
	classOf := map[string]int{}
	for _, box := range boxes {
		if box.Class < 0 || box.Class >= classes {
			return nil, fmt.Errorf("a box has the class %d, but there are %d classes", box.Class, classes)
		}
		name := fmt.Sprint("class ", box.Class)
		classOf[name] = box.Class
		object := boxfile.Bounding(name, []float64{float64(box.X1), float64(box.Y1), float64(box.X2), float64(box.Y2)})
		object.Crowd = box.Crowd
		if err := marked.Add(object); err != nil {
			return nil, err
		}
	}
	f, err := frameOf(marked, photo)
	if err != nil {
		return nil, err
	}
	return f.boxes(marked.Objects, classOf), nil
}

func (m Mask) check(classes int) error {
	if min(m.Width, m.Height) < 1 || int64(m.Width)*int64(m.Height) != int64(len(m.Classes)) {
		return fmt.Errorf("its mask of %d×%d pixels has %d values", m.Width, m.Height, len(m.Classes))
	}
	for _, class := range m.Classes {
		if class < NoClass || int(class) >= classes {
			return fmt.Errorf("its mask has the class %d, but there are %d classes", class, classes)
		}
	}
	return nil
}

func (m Mask) classMap() *classMap {
	mapped := &classMap{size: image.Pt(m.Width, m.Height), pixels: make([]byte, len(m.Classes))}
	for i, class := range m.Classes {
		mapped.pixels[i] = byte(class) // NoClass becomes ignoredByte
	}
	for i := range mapped.classOf {
		mapped.classOf[i] = byte(i)
	}
	return mapped
}

// photoSet is the [Media] of photos in memory. Its folder only describes them.
type photoSet struct {
	folder
	photos []Photo
}

func (s *photoSet) open(sample int, use func(*imagefile.File) error) error {
	file, err := imagefile.FromImage(s.photos[sample].Image)
	if err != nil {
		return err
	}
	return use(file)
}

// Estimate implements [Estimator].
func (s *photoSet) Estimate(_ context.Context, format Format) (Demand, error) {
	d, err := s.listedDemand(format)
	for i, photo := range s.photos {
		const copyBytes = 4 + 1 // of a pixel and its class
		size := photo.Image.Bounds().Size()
		if need := copyBytes * int64(size.X) * int64(size.Y); need > d.Working {
			d.Working = need
			d.Largest = s.files[i].name
		}
	}
	return d, err
}

// Decode resizes one photo at a time.
func (s *photoSet) Decode(ctx context.Context, format Format) (Source, error) {
	images, err := s.newImageSource(format, s.open)
	if err != nil {
		return nil, err
	}
	var source Source = images
	store := images.store
	switch s.y.Annotation {
	case Boxes:
		source = newBoxSource(images, s.y)
	case Masks:
		var masks *maskSource
		masks, err = newMaskSource(images, s.y, format, func(sample int, _ *imagefile.File) (*classMap, error) {
			return s.photos[sample].Mask.classMap(), nil
		})
		source, store = masks, masks.store
	}
	for sample := 0; sample < len(s.photos) && err == nil; sample++ {
		err = s.open(sample, func(file *imagefile.File) error { return store(sample, file) })
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		return nil, errors.Join(err, images.Close())
	}
	return source, nil
}
