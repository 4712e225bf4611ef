package dataset

import (
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hone/hone/dataset/internal/boxfile"
)

// cocoFile is a parsed COCO file, with its path from the root.
type cocoFile struct {
	boxfile.COCO
	name string
}

// parseCOCO returns nil for a file of another kind.
func parseCOCO(root, name string) (*cocoFile, error) {
	path := filepath.Join(root, name)
	// A file that cannot be opened may be of any kind.
	mayBe, _ := parseFile(path, func(r io.Reader) (bool, error) { return boxfile.StartsLikeCOCO(r), nil })
	if !mayBe {
		return nil, nil
	}
	parsed, err := parseFile(path, boxfile.ParseCOCO)
	switch {
	case errors.Is(err, boxfile.ErrOtherFormat):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return &cocoFile{parsed, name}, nil
}

// manifest returns the file as a list of photos.
func (f *cocoFile) manifest() manifest {
	m := manifest{name: f.name}
	for _, photo := range f.Photos {
		m.rows = append(m.rows, manifestRow{file: photo.File})
	}
	return m
}

// catalogueCOCO returns the photos that a COCO file lists, or nil for another file.
func (s settings) catalogueCOCO(path string) (*catalog, error) {
	root := filepath.Dir(path)
	file, err := parseCOCO(root, filepath.Base(path))
	if file == nil {
		return nil, err
	}
	if len(file.Photos) == 0 {
		return nil, errors.New("it lists no images")
	}
	nearby := slices.DeleteFunc(listNearby(root, file.manifest()), func(file entry) bool { return file.kind != Images })
	v := s.newSurvey(root, nearby)
	r := newReading("COCO")
	v.addCOCO(r, file)
	if len(r.records) == 0 {
		return nil, fmt.Errorf("it lists photos such as %q, but there is no such file in or beside its folder",
			file.Photos[0].File)
	}
	c, err := v.mark(r)
	if err != nil {
		return nil, err
	}
	c.remove(func(file entry) bool { return r.sources[file.name] == "" })
	return v.finish(c, r.orphans), nil
}

// readCOCO reads the COCO files of a folder. If some are named for splits, the others are left out, as they repeat
// those. So are COCO's own files of keypoints.
func (v *survey) readCOCO() (*reading, error) {
	r := newReading("COCO")
	files := slices.DeleteFunc(v.withExtension(".json"), func(file entry) bool {
		return file.kind == tables || strings.HasPrefix(file.stem, "person_keypoints")
	})
	splits := partsAmong(distinct(files, func(file entry) string { return file.stem }))
	for _, file := range files {
		if _, isSplit := splits[file.stem]; splits != nil && !isSplit {
			continue
		}
		parsed, err := parseCOCO(v.root, file.name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.name, err)
		}
		if parsed != nil {
			v.addCOCO(r, parsed)
		}
	}
	return r, nil
}

// addCOCO adds the photos of a file to a reading. A photo that is listed again keeps what it has.
func (v *survey) addCOCO(r *reading, file *cocoFile) {
	r.classes = append(r.classes, file.Classes...)
	r.noteNames(fmt.Sprintf("skipped the annotations of images that %q does not list, with the ids", file.name), file.Strays)
	var repeated []string
	for _, photo := range file.Photos {
		i, err := v.findListed(file.name, photo.File)
		if err != nil {
			r.orphans = append(r.orphans, newEntry(file.name, Images, fmt.Errorf("it lists %q, but %w", photo.File, err)))
			continue
		}
		if _, seen := r.records[i]; seen {
			repeated = append(repeated, photo.File)
			continue
		}
		r.records[i] = record{Photo: photo, source: file.name}
		r.sources[v.photos.files[i].name] = file.name
	}
	r.noteNames(fmt.Sprintf("skipped what %q lists again:", file.name), repeated)
}

// findListed returns the photo that a file lists. A tool's own path to it may have nothing in common with today's.
func (v *survey) findListed(list, photo string) (int, error) {
	i, err := v.photos.find(manifest{name: list}, manifestRow{file: photo})
	if !errors.Is(err, errNotFound) {
		return i, err
	}
	i, _, err = v.photos.photoOf(list, path.Base(photo))
	if errors.Is(err, errNoPhoto) {
		return 0, errNotFound
	}
	return i, err
}

// splitBySources keeps the photos that some file lists, and splits them by their folders or else by those files' names.
func (c *catalog) splitBySources(sources map[string]string) {
	c.skip("the photos that the annotations do not list", func(file entry) bool { return sources[file.name] == "" })
	c.splitByFolders()
	if c.splitNames == nil {
		c.splitBy(func(file entry) string { return newEntry(sources[file.name], tables, nil).stem })
	}
}
