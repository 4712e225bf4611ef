package dataset

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// marks is the annotations of one photo.
type marks struct {
	boxes []Box
	mask  string // its path from the root
}

// annotationBytes returns the memory that the marks take. They may be nil.
func (m *marks) annotationBytes() int64 {
	const fixedBytes, boxBytes = 48, 32
	if m == nil {
		return 0
	}
	return fixedBytes + boxBytes*int64(cap(m.boxes)) + int64(len(m.mask))
}

// survey is the files of a data set that may be of annotated photos.
type survey struct {
	settings settings
	root     string
	places   places
	// photos has the images that are not masks, and others all that are no images.
	photos album
	others []entry
	masks  maskPairs
}

func (s settings) newSurvey(root string, files []entry) *survey {
	v := &survey{settings: s, root: root, places: newPlaces(root)}
	var images []entry
	for _, file := range files {
		if file.kind == Images {
			images = append(images, file)
		} else {
			v.others = append(v.others, file)
		}
	}
	v.masks = v.pairMasks(images)
	images = slices.DeleteFunc(images, func(file entry) bool { return v.masks.isMask[file.name] })
	v.photos = newAlbum(v.places, images)
	return v
}

// catalogueAnnotated returns the photos of a folder with their boxes or masks. It returns nil if the folder is rather
// one of classes, or has no annotations and none are asked for.
func (s settings) catalogueAnnotated(l listing) (*catalog, error) {
	asked := s.annotation != 0 && !s.unsplit
	switch {
	case l.has(Images):
	case asked && !l.has(tables) && !l.has(Audio):
		return nil, errors.New("the folder holds no photos: if a labelling tool has left them out of its export, " +
			"copy them into it")
	default:
		return nil, nil
	}
	c, err := s.findAnnotations(l)
	if c == nil && err == nil && asked && !s.hasClasses(l) {
		return nil, s.explainNoAnnotations(l)
	}
	return c, err
}

// annotationLayout says where a kind of annotation is looked for.
func annotationLayout(a Annotation) string {
	if a == Masks {
		return "put the photos in a folder images, and their masks in a folder masks, as PNG files of the same names"
	}
	return "give each photo a Pascal VOC or YOLO file of its own name, or list the photos in a COCO file"
}

// explainNoAnnotations names the files that the user may have meant as annotations.
func (s settings) explainNoAnnotations(l listing) error {
	places := newPlaces(l.root)
	meant := distinct(l.files, nameIf(func(file entry) bool {
		return mayBeMask(places, file) || file.kind != Images && !isProse(file)
	}))
	problem := fmt.Sprintf("the photos have no %v: %s", s.annotation, annotationLayout(s.annotation))
	if meant == nil {
		return errors.New(problem)
	}
	return fmt.Errorf("%s. These are in another format, or have the name of no photo: %s", problem, quoteSome(meant))
}

// findAnnotations returns nil if the photos have none, or are sorted into classes and no annotations are asked for.
func (s settings) findAnnotations(l listing) (*catalog, error) {
	files := l.files
	if !s.unsplit {
		files = append(slices.Clip(files), listBeside(l.root)...)
	}
	if !mayBeAnnotated(l.root, files) || s.annotation == 0 && s.hasClasses(l) {
		return nil, nil
	}
	v := s.newSurvey(l.root, files)
	if s.annotation == Masks && v.masks.maskOf != nil {
		return v.catalogueMasks(), nil
	}
	c, err := v.catalogueBoxes()
	if c == nil && v.masks.maskOf != nil && (err == nil || s.annotation != Boxes) {
		return v.catalogueMasks(), nil
	}
	if err != nil && s.unsplit {
		return nil, nil // the photos can do without
	}
	return c, err
}

// mayBeAnnotated is a quick test by the files' names, which spares most folders of classes a survey.
func mayBeAnnotated(root string, files []entry) bool {
	places := newPlaces(root)
	return slices.ContainsFunc(files, func(file entry) bool {
		return slices.Contains([]string{".xml", ".txt", ".json"}, extension(file.name)) || mayBeMask(places, file)
	})
}

// hasClasses reports whether a folder's photos are sorted into classes, whatever annotations they have too.
func (s settings) hasClasses(l listing) bool {
	l.files = slices.DeleteFunc(slices.Clone(l.files), isImageSet)
	c, err := s.catalogue(l)
	if err != nil {
		return false
	}
	// VOC2007/JPEGImages is no class, and nor is masks.
	isStructure := func(folder string) bool { return folderRole(folder) != noRole }
	inStructure := 0
	for _, file := range c.files {
		if c.labels == fromFolders && slices.ContainsFunc(file.folders, isStructure) {
			inStructure++
		}
	}
	classes := distinct(c.files, labelOf)
	if len(classes) == 1 {
		_, _, isSplit := parseSplit(classes[0])
		if isSplit || slices.Contains(mediaFolders, strings.ToLower(classes[0])) {
			classes = nil
		}
	}
	return c.kind != Images || classes != nil && 2*inStructure <= len(c.files)
}

// isImageSet reports whether a file is one of the lists in a VOCdevkit's ImageSets.
func isImageSet(file entry) bool {
	return slices.ContainsFunc(file.folders, func(folder string) bool { return strings.EqualFold(folder, "ImageSets") })
}

// catalogueFrom returns the photos that a data.yaml or a COCO file describes, or nil for any other file.
func (s settings) catalogueFrom(path string) (*catalog, error) {
	switch extension(path) {
	case ".yaml", ".yml":
		return s.catalogueYAML(path)
	case ".json":
		return s.catalogueCOCO(path)
	case ".xml":
		return nil, errors.New("for Pascal VOC annotations, pass the folder that holds them and the photos")
	}
	return nil, nil
}

// withExtension returns the files, other than images, that have one of some extensions.
func (v *survey) withExtension(extensions ...string) []entry {
	return slices.DeleteFunc(slices.Clone(v.others), func(file entry) bool {
		return !slices.Contains(extensions, extension(file.name))
	})
}

// newCatalog returns the photos, with no marks yet.
func (v *survey) newCatalog(annotation Annotation) *catalog {
	return &catalog{
		settings: v.settings, root: v.root, kind: Images, files: slices.Clone(v.photos.files), annotation: annotation,
	}
}

// fail says what is wrong with a photo's annotations, unless the photo cannot be read anyway.
func (e *entry) fail(source string, err error) {
	if e.err == nil {
		e.err = annotationError{fmt.Errorf("%s: %w", source, err)}
	}
}

// annotationError is what is wrong with the annotations of a photo that may well be sound.
type annotationError struct{ error }

func (e annotationError) Unwrap() error { return e.error }

// nameIf returns the key that is a file's name if it meets a condition.
func nameIf(condition func(entry) bool) func(entry) string {
	return func(file entry) string {
		if condition(file) {
			return file.name
		}
		return ""
	}
}

// isAnnotated reports whether some of the catalog's photos all have marks.
func (c *catalog) isAnnotated(files []entry) bool {
	return c.annotation != 0 && !slices.ContainsFunc(files, func(file entry) bool { return file.marks == nil })
}
