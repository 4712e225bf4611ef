package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hone/hone/dataset/internal/boxfile"
)

// This file finds the photos that the paths in a data.yaml lead to.

// catalogueOwnYAML goes by the data.yaml in a folder, if its paths lead to photos with rows. It is nil otherwise.
func (v *survey) catalogueOwnYAML() *catalog {
	for _, file := range v.withExtension(".yaml", ".yml") {
		if stem := strings.ToLower(file.stem); len(file.folders) > 0 || stem != "data" && stem != "dataset" {
			continue
		}
		// Reading the folder as it lies reports what is wrong with the names.
		c, err := v.settings.catalogueYAML(filepath.Join(v.root, file.name))
		leavesFolder := err == nil && slices.ContainsFunc(c.files, func(file entry) bool {
			return strings.HasPrefix(file.name, "../")
		})
		if err == nil && !leavesFolder {
			return c
		}
	}
	return nil
}

// catalogueYAML returns the photos of the splits that a data.yaml gives.
func (s settings) catalogueYAML(file string) (*catalog, error) {
	config, err := parseFile(file, boxfile.ParseConfig)
	if errors.Is(err, boxfile.ErrOtherFormat) {
		return nil, errors.New("it has no names of classes, so it is not the data.yaml of a YOLO data set")
	}
	if err != nil {
		return nil, err
	}
	found := yamlFiles{root: filepath.Dir(file), base: config.Root, splitOf: map[string]string{}, splits: map[string]Split{}}
	for split, paths := range [...][]string{config.Training, config.Validation, config.Test} {
		for _, listed := range paths {
			if err := found.addSplit(Split(split), listed); err != nil {
				return nil, err
			}
		}
	}
	s.annotation = Boxes
	v := s.newSurvey(found.root, found.files)
	r, err := v.readRows(func(string) (boxfile.Config, error) { return config, nil })
	switch {
	case err != nil:
		return nil, err
	case len(found.splits) == 0:
		return nil, errors.New("it leads to no photos: give their folder as train")
	case len(r.records) == 0:
		return nil, errors.New("no photo has a .txt file of boxes beside it, or in a folder labels beside images")
	}
	r.notes = append(r.notes, found.notes...)
	c, err := v.mark(r)
	if err != nil {
		return nil, err
	}
	c.assignSplits(found.splits, func(file entry) string { return found.splitOf[file.name] })
	return v.finish(c, r.orphans), nil
}

// yamlFiles gathers the photos and rows that a data.yaml leads to.
type yamlFiles struct {
	notes
	root, base string // the file's folder, and its path
	files      []entry
	// splitOf has the path, as listed, that has led to each file. splits has those that have led to a photo.
	splitOf map[string]string
	splits  map[string]Split
}

// addSplit adds the files of a folder, or those that a text file lists. Only training cannot do without.
func (y *yamlFiles) addSplit(split Split, listed string) error {
	name, info := y.locate(listed, y.base, ".")
	var files []entry
	var err error
	switch {
	case info == nil && split == Training:
		return fmt.Errorf("train is %q, but there is no such folder or file", listed)
	case info == nil:
		y.addf("skipped %q, which is not there", listed)
		return nil
	case info.IsDir():
		files, err = listUnder(y.root, name)
		for _, file := range listBeside(filepath.Join(y.root, name)) {
			files = append(files, newEntry(path.Join(name, file.name), file.kind, file.err))
		}
	default:
		files, err = y.readList(name)
	}
	var repeated []string
	for _, file := range files {
		_, seen := y.splitOf[file.name]
		switch {
		case !seen:
			y.splitOf[file.name] = listed
			y.files = append(y.files, file)
			if file.kind == Images {
				y.splits[listed] = split
			}
		case file.kind == Images:
			repeated = append(repeated, file.name)
		}
	}
	y.noteNames(fmt.Sprintf("skipped for %v what is listed before:", split), repeated)
	return err
}

// readList returns the photos on the lines of a text file, each with its file of rows.
func (y *yamlFiles) readList(list string) (files []entry, err error) {
	text, err := readLabelText(filepath.Join(y.root, list))
	for line := range strings.Lines(text) {
		listed := strings.ReplaceAll(strings.TrimSpace(line), `\`, "/")
		if listed == "" {
			continue
		}
		name, info := y.locate(listed, path.Dir(list), y.base)
		if info == nil {
			files = append(files, newEntry(listed, Images, fmt.Errorf("%s lists it, but %w", list, errNotFound)))
			continue
		}
		_, err := kindOfName(name)
		files = append(files, newEntry(name, Images, err))
		beside := "/" + strings.TrimSuffix(name, path.Ext(name)) + ".txt"
		candidates := []string{beside[1:]}
		if i := strings.LastIndex(beside, "/images/"); i >= 0 {
			candidates = []string{(beside[:i] + "/labels/" + beside[i+len("/images/"):])[1:], beside[1:]}
		}
		if rows, info := y.firstExisting(candidates); info != nil {
			files = append(files, newEntry(rows, plainText, nil))
		}
	}
	return files, err
}

// locate returns the path from the root, and the description, of what is listed: from one of some folders, or else by
// the end of its path from the root. That finds a data set that has moved.
func (y *yamlFiles) locate(listed string, folders ...string) (string, os.FileInfo) {
	var candidates []string
	if within, found := strings.CutPrefix(listed, "../"); found && y.base == "" && strings.Contains(within, "/") {
		candidates = append(candidates, path.Clean(within)) // as Roboflow means it
	}
	for _, folder := range folders {
		if filepath.IsAbs(listed) {
			folder = "/"
		}
		candidates = append(candidates, path.Join(cmp.Or(folder, "."), listed))
	}
	for _, rest, found := strings.Cut(listed, "/"); found; _, rest, found = strings.Cut(rest, "/") {
		if _, other := roleOf(rest); other != "" { // "images" alone could be any split's
			candidates = append(candidates, path.Clean(rest))
		}
	}
	if !filepath.IsAbs(y.base) && y.base != "" { // Ultralytics starts from a folder of data sets
		candidates = append(candidates, path.Join("..", y.base, listed), path.Join(path.Base(y.base), listed))
	}
	return y.firstExisting(candidates)
}

// firstExisting takes paths that are absolute or from the root, and returns one from the root.
func (y *yamlFiles) firstExisting(names []string) (string, os.FileInfo) {
	for _, name := range names {
		name = pathFrom(y.root, name)
		if info, err := os.Stat(filepath.Join(y.root, name)); err == nil {
			return name, info
		}
	}
	return "", nil
}
