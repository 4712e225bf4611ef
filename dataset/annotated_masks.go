package dataset

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// maskPairs is the images that are masks. Its zero value has none.
type maskPairs struct {
	isMask map[string]bool
	// maskOf has the name of each photo's mask.
	maskOf map[string]string
	// secondOf has another, for a photo that has several.
	secondOf map[string]string
	// orphans are the masks with no photo.
	orphans []entry
}

// mayBeMask reports whether an image's folder or its own name speaks of masks.
func mayBeMask(places places, file entry) bool {
	role, _ := roleOf(file.stem)
	return file.kind == Images && (role == maskRole || places.of(file.name).role == maskRole)
}

// pairMasks matches the images that may be masks with the others: by stem, or else by what a stem has beside words
// such as "mask" and "image". They are masks if most find a photo, or if masks are asked for and any does.
func (v *survey) pairMasks(images []entry) maskPairs {
	var candidates, photos []entry
	inFolders := slices.ContainsFunc(images, func(file entry) bool { return v.places.of(file.name).role == maskRole })
	for _, file := range images {
		if v.places.of(file.name).role == maskRole || !inFolders && mayBeMask(v.places, file) {
			candidates = append(candidates, file)
		} else {
			photos = append(photos, file)
		}
	}
	if candidates == nil {
		return maskPairs{}
	}
	album := newAlbum(v.places, photos)
	const barePrefix = "\x00" // which no file's name has
	for i, photo := range photos {
		_, bare := roleOf(photo.stem)
		album.byName[barePrefix+bare] = append(album.byName[barePrefix+bare], i)
	}
	pairs := maskPairs{isMask: map[string]bool{}, maskOf: map[string]string{}, secondOf: map[string]string{}}
	for _, mask := range candidates {
		_, bare := roleOf(mask.stem)
		i, inPlace, err := album.photoOf(mask.name, mask.stem, barePrefix+bare, strings.TrimSuffix(mask.stem, "_L"))
		if err == nil && !inPlace && v.settings.annotation != Masks && v.places.of(photos[i].name).role != photoRole {
			err = errNoPhoto // two classes, such as mask and normal, may number their photos alike
		}
		pairs.isMask[mask.name] = true
		switch {
		case err != nil:
			pairs.orphans = append(pairs.orphans, newEntry(mask.name, Images, err))
		case pairs.maskOf[photos[i].name] != "":
			pairs.secondOf[photos[i].name] = mask.name
		default:
			pairs.maskOf[photos[i].name] = mask.name
		}
	}
	mostAreOrphans := len(pairs.maskOf) < min(len(pairs.orphans), len(photos)/2)
	if len(pairs.maskOf) == 0 || mostAreOrphans && v.settings.annotation != Masks {
		return maskPairs{}
	}
	return pairs
}

// catalogueMasks gives the photos their masks.
func (v *survey) catalogueMasks() *catalog {
	c := v.newCatalog(Masks)
	for i, file := range c.files {
		mask, found := v.masks.maskOf[file.name]
		if !found {
			continue
		}
		c.files[i].marks = &marks{mask: mask}
		if _, err := kindOfName(mask); err != nil {
			c.files[i].fail("its mask "+mask, errors.New("its format is not supported; convert it to PNG"))
		}
		if second, found := v.masks.secondOf[file.name]; found {
			c.files[i].fail("its masks "+mask+" and "+second, errors.New("keep one, with a level for each class"))
		}
	}
	v.finish(c, v.masks.orphans)
	masks := &folder{root: v.root, progress: v.settings.progress}
	for _, file := range c.files {
		if file.marks != nil && file.err == nil {
			masks.files = append(masks.files, mediaFile{name: file.marks.mask})
		}
	}
	first := slices.Min(slices.Collect(maps.Values(v.masks.maskOf)))
	c.levels = &levelScan{masks: masks, legend: readLegend(v.root, first)}
	return c
}
