package dataset

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// marks is the annotations of one photo.
type marks struct {
	boxes []Box
	mask  string // its path from the root
}

// bytes returns the memory that the marks take. They may be nil.
func (m *marks) bytes() int64 {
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

// catalogueAnnotated returns the photos of a folder with their boxes or masks. It returns nil if there are none, or if
// the folder is rather one of classes.
func (s settings) catalogueAnnotated(l listing) (*catalog, error) {
	if !slices.ContainsFunc(l.files, func(file entry) bool { return file.kind == Images }) {
		return nil, nil
	}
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

// finish splits the photos, settles those with no marks, and adds the annotations that have no photo as bad files.
func (v *survey) finish(c *catalog, orphans []entry) *catalog {
	if v.settings.unsplit {
		c.forgoFaultyAnnotations()
		return c
	}
	if c.splitNames == nil {
		c.splitByFolders()
	}
	if lists := v.splitLists(c.annotation); lists != nil && c.splitNames == nil {
		c.skipNamesakes()
		c.splitByLists(lists)
	}
	c.settleUnmarked()
	first, files := c.bySplit()
	for _, orphan := range orphans {
		orphan.split = v.places.of(orphan.name).split
		if files[orphan.split] == nil {
			orphan.split = first
		}
		c.files = append(c.files, orphan)
	}
	return c
}

// forgoFaultyAnnotations keeps every photo, as predictions need. They keep their marks only if all have sound ones.
func (c *catalog) forgoFaultyAnnotations() {
	sound := true
	for i, file := range c.files {
		_, faulty := errors.AsType[annotationError](file.err)
		if faulty {
			c.files[i].err = nil
		}
		sound = sound && !faulty && (file.marks != nil || file.err != nil)
	}
	if !sound {
		c.annotation = 0
		c.notes = nil
	}
}

// splitLists returns the names of the text files that may list a split's photos. A VOCdevkit has a set for each task.
func (v *survey) splitLists(annotation Annotation) (names []string) {
	bySet := map[string][]string{}
	for _, file := range v.others {
		_, rest, isSplit := parseSplit(file.stem)
		switch {
		case !isSplit || file.kind != plainText:
		case !isImageSet(file):
			names = append(names, file.name)
		case rest == "":
			set := strings.ToLower(path.Base(path.Dir(file.name)))
			bySet[set] = append(bySet[set], file.name)
		}
	}
	if annotation == Masks && bySet["segmentation"] != nil {
		return bySet["segmentation"]
	}
	return slices.Concat(names, bySet["main"], bySet["imagesets"])
}

// skipNamesakes skips the images with no marks that have the stem of a photo with some, as those in a VOCdevkit's
// SegmentationObject do. A list of stems could not tell the two apart.
func (c *catalog) skipNamesakes() {
	marked := map[string]bool{}
	for _, file := range c.files {
		marked[file.stem] = marked[file.stem] || file.marks != nil
	}
	c.skip("the images that only share a name with annotated photos", func(file entry) bool {
		return file.marks == nil && file.err == nil && marked[file.stem]
	})
}

// backgroundFolders are the usual names of a folder of photos that show no object.
var backgroundFolders = strings.Fields("background backgrounds negative negatives empty")

// settleUnmarked makes a photo with no file of boxes one of the background, if it lies among photos that have one. It
// skips the others, but leaves a held-out split with no annotations as it is.
func (c *catalog) settleUnmarked() {
	first, _ := c.bySplit()
	annotatedFolders := map[string]bool{}
	annotatedSplits := map[Split]bool{first: true}
	marked := 0
	for _, file := range c.files {
		if _, faulty := errors.AsType[annotationError](file.err); faulty || file.marks != nil {
			annotatedFolders[path.Dir(file.name)] = true
			annotatedSplits[file.split] = true
			marked++
		}
	}
	if marked == 0 {
		return
	}
	isUnmarked := func(file entry) bool { return file.marks == nil && file.err == nil && annotatedSplits[file.split] }
	if c.annotation == Masks {
		c.skip("the photos that have no mask", isUnmarked)
		return
	}
	isAmongMarked := func(file entry) bool { return isUnmarked(file) && annotatedFolders[path.Dir(file.name)] }
	if len(distinct(c.files, nameIf(isAmongMarked))) > marked {
		c.skip("the photos that have no annotations, as they are most (if they show no object, put them in a "+
			"folder named background)", isAmongMarked)
	}
	isBackground := func(file entry) bool {
		folder := strings.ToLower(path.Base(path.Dir(file.name)))
		return isAmongMarked(file) || isUnmarked(file) && slices.Contains(backgroundFolders, folder)
	}
	if names := distinct(c.files, nameIf(isBackground)); names != nil {
		c.addf("photos with no annotations teach the background: %s", quoteSome(names))
	}
	for i, file := range c.files {
		if isBackground(file) {
			c.files[i].marks = &marks{}
		}
	}
	c.skip("the photos in folders that have no annotations", isUnmarked)
}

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
