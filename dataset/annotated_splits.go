package dataset

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// This file gives annotated photos their splits, and settles those that have no annotations.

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
