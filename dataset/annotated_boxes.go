package dataset

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/text/unicode/norm"

	"github.com/hone/hone/dataset/internal/boxfile"
	"github.com/hone/hone/dataset/internal/imagefile"
)

// reading is the annotations of one format in a survey.
type reading struct {
	notes
	format string
	// classes has those that are declared, in their order.
	classes []string
	// records is by the photos' indices in the survey.
	records map[int]record
	orphans []entry
	// sources is for a format whose files list many photos. It has the file that lists each, by the photo's name.
	sources map[string]string
}

// record is the annotations of one photo.
type record struct {
	boxfile.Photo
	source  string // the file that has them
	inPlace bool   // it lies where its photo does
}

func newReading(format string) *reading {
	return &reading{format: format, records: map[int]record{}, sources: map[string]string{}}
}

// pair gives a record to the photo that has the first of some names. Of two for one photo, that in its place stays.
func (r *reading) pair(photos album, added record, names ...string) {
	photo, inPlace, err := photos.photoOf(added.source, names...)
	if err != nil {
		r.orphans = append(r.orphans, newEntry(added.source, Images, err))
		return
	}
	added.inPlace = inPlace
	kept, taken := r.records[photo]
	if !taken || inPlace && !kept.inPlace {
		r.records[photo] = added
		kept, added = added, kept
	}
	switch {
	case taken && kept.inPlace == added.inPlace:
		r.addf("skipped %q, as %q annotates the same photo", added.source, kept.source)
	case taken:
		r.orphans = append(r.orphans, newEntry(added.source, Images, errNoPhoto))
	}
}

// parseFile returns what a parser makes of a file.
func parseFile[T any](path string, parse func(io.Reader) (T, error)) (parsed T, err error) {
	err = visitFile(0, path, func(_ int, content *io.SectionReader) (err error) {
		parsed, err = parse(content)
		return err
	})
	return parsed, err
}

// readVOC reads each XML file. A file's own name finds its photo first, as copying leaves the one inside it stale.
func (v *survey) readVOC() (*reading, error) {
	r := newReading("Pascal VOC")
	files := v.withExtension(".xml")
	stems := map[string]bool{}
	for _, file := range files {
		stems[file.stem] = true
	}
	sound := false
	for _, file := range files {
		photo, err := parseFile(filepath.Join(v.root, file.name), boxfile.ParseVOC)
		if errors.Is(err, boxfile.ErrOtherFormat) || err != nil && v.photos.byName[nameKey(file.stem)] == nil {
			continue
		}
		sound = sound || err == nil
		photo.Err = err
		names := []string{file.stem}
		if stem := newEntry(photo.File, Images, nil).stem; stem == file.stem || !stems[stem] {
			names = append(names, photo.File)
		}
		r.pair(v.photos, record{Photo: photo, source: file.name}, names...)
	}
	if !sound && v.settings.annotation != Boxes {
		clear(r.records)
	}
	return r, nil
}

// catalogueBoxes takes the format that annotates the most photos. It returns nil if none annotates any.
func (v *survey) catalogueBoxes() (*catalog, error) {
	if c := v.catalogueOwnYAML(); c != nil {
		return c, nil
	}
	var readings []*reading
	var failure error
	for _, read := range []func() (*reading, error){v.readCOCO, v.readVOC, v.readYOLO} {
		r, err := read()
		switch {
		case err != nil:
			failure = err
		case len(r.records) > 0:
			readings = append(readings, r)
		}
	}
	if readings == nil {
		return nil, failure
	}
	best := slices.MaxFunc(readings, func(a, b *reading) int { return len(a.records) - len(b.records) })
	c, err := v.mark(best)
	if err != nil {
		return nil, err
	}
	if len(best.sources) > 0 && !v.settings.unsplit {
		c.splitBySources(best.sources)
	}
	inOtherFormat := map[string]bool{}
	for _, r := range readings {
		for photo := range r.records {
			_, taken := best.records[photo]
			inOtherFormat[v.photos.files[photo].name] = !taken && !v.settings.unsplit
		}
	}
	c.skip("the photos whose annotations are not "+best.format, func(file entry) bool { return inOtherFormat[file.name] })
	return v.finish(c, best.orphans), nil
}

// mark returns the photos with the boxes of a reading.
func (v *survey) mark(r *reading) (*catalog, error) {
	c := v.newCatalog(Boxes)
	classOf := map[string]int{}
	for _, name := range slices.Concat(r.classes, r.usedClasses()) {
		if _, seen := classOf[norm.NFC.String(name)]; !seen {
			classOf[norm.NFC.String(name)] = len(c.classes)
			c.classes = append(c.classes, name)
		}
	}
	if len(c.classes) > boxfile.MaxClasses {
		return nil, fmt.Errorf("the boxes have over the limit of %d classes", boxfile.MaxClasses)
	}
	var boxes int
	var flat, scaled []string
	for _, i := range slices.Sorted(maps.Keys(r.records)) {
		file, record := &c.files[i], r.records[i]
		if record.Err != nil {
			file.fail(record.source, record.Err)
		}
		if file.err != nil {
			continue
		}
		var f frame
		file.err = withImage(filepath.Join(v.root, file.name), func(photo *imagefile.File) (err error) {
			f, err = frameOf(record.Photo, photo)
			if err != nil {
				return annotationError{fmt.Errorf("%s: %w", record.source, err)}
			}
			return nil
		})
		if file.err != nil {
			continue
		}
		file.marks = &marks{boxes: f.boxes(record.Objects, classOf)}
		boxes += len(file.marks.boxes)
		if len(file.marks.boxes) < len(record.Objects) {
			flat = append(flat, file.name)
		}
		if f.isScaled {
			scaled = append(scaled, file.name)
		}
	}
	if !v.settings.unsplit {
		c.addf("annotations: %s, with %d boxes in all", r.format, boxes)
		c.notes = append(c.notes, r.notes...)
		c.noteNames("skipped the boxes of no area in", flat)
		c.noteNames("scaled the boxes of photos that were annotated at another size:", scaled)
	}
	return c, nil
}

// usedClasses returns the classes that have boxes, sorted.
func (r *reading) usedClasses() []string {
	used := map[string]bool{}
	for _, record := range r.records {
		for _, object := range record.Objects {
			used[object.Class] = true
		}
	}
	return slices.Sorted(maps.Keys(used))
}

// noteNames adds a note that ends in some names, if there are any.
func (n *notes) noteNames(text string, names []string) {
	if len(names) > 0 {
		n.addf("%s %s", text, quoteSome(names))
	}
}
