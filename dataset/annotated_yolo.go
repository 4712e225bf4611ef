package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/dataset/internal/boxfile"
)

// readYOLO reads the text files that are rows of boxes. Each takes the names of its classes from the nearest list.
func (v *survey) readYOLO() (*reading, error) {
	configs := map[string]boxfile.Config{}
	return v.readRows(func(folder string) (config boxfile.Config, err error) {
		config, known := configs[folder]
		if !known {
			config, err = findClassNames(v.root, folder)
			configs[folder] = config
		}
		return config, err
	})
}

// readRows reads the text files that have a photo, or that are rows of boxes. configOf describes a folder's files.
func (v *survey) readRows(configOf func(folder string) (boxfile.Config, error)) (*reading, error) {
	r := newReading("YOLO")
	var withBoxes, faulty int
	meant := v.settings.annotation == Boxes // and not captions, say
	declared := map[string]bool{}
	for _, file := range v.withExtension(".txt") {
		hasPhoto := v.photos.byName[nameKey(file.stem)] != nil
		if !hasPhoto && !v.hasRows(file) {
			continue
		}
		folder := path.Dir(file.name)
		config, err := configOf(folder)
		if err != nil {
			return nil, err
		}
		if !declared[folder] {
			declared[folder] = true
			r.classes = append(r.classes, config.Names...)
		}
		photo, err := parseRows(filepath.Join(v.root, file.name), config)
		photo.Err = err
		switch {
		case err != nil:
			faulty++
		case len(photo.Objects) > 0:
			withBoxes++
		}
		meant = meant || v.places.of(file.name).role > photoRole || config.Names != nil && v.hasRows(file)
		r.pair(v.photos, record{Photo: photo, source: file.name}, file.stem)
	}
	if !meant && withBoxes <= faulty {
		clear(r.records)
	}
	if r.classes == nil {
		r.numberClasses()
	}
	return r, nil
}

func parseRows(path string, config boxfile.Config) (boxfile.Photo, error) {
	return parseFile(path, func(r io.Reader) (boxfile.Photo, error) { return boxfile.ParseYOLO(r, config) })
}

// hasRows reports whether a file starts with a row of a box.
func (v *survey) hasRows(file entry) bool {
	photo, _ := parseRows(filepath.Join(v.root, file.name), boxfile.Config{}) // a fault may follow
	return len(photo.Objects) > 0
}

// numberClasses declares a class for each number up to the highest, so that the numbers stay the indices.
func (r *reading) numberClasses() {
	for _, used := range r.usedClasses() {
		number, _ := strconv.Atoi(used) // as the parser has written it
		for len(r.classes) <= number {
			r.classes = append(r.classes, strconv.Itoa(len(r.classes)))
		}
	}
	r.addf("the classes are called by their numbers, as no data.yaml or classes.txt names them")
}

// classLists are the patterns of the files that may name YOLO's classes, in order of preference.
var classLists = strings.Fields("data.yaml dataset.yaml classes.txt *.names _darknet.labels *.yaml *.yml")

// findClassNames reads the list of classes in a folder, or else the nearest above it. There may be none.
func findClassNames(root, folder string) (boxfile.Config, error) {
	for _, folder := range foldersAbove(root, folder) {
		files, _ := os.ReadDir(filepath.Join(root, folder)) // none, if it cannot be read
		for _, pattern := range classLists {
			for _, file := range files {
				matches, _ := path.Match(pattern, strings.ToLower(file.Name())) // the patterns are well formed
				if !matches || strings.HasPrefix(file.Name(), ".") {
					continue
				}
				name := path.Join(folder, file.Name())
				config, err := readClassNames(filepath.Join(root, name))
				isAnyYAML := strings.HasPrefix(pattern, "*.y")
				switch {
				case err == nil:
					return config, nil
				case !isAnyYAML && !errors.Is(err, boxfile.ErrOtherFormat):
					return config, err
				}
			}
		}
	}
	return boxfile.Config{}, nil
}

func readClassNames(path string) (boxfile.Config, error) {
	if suffix := extension(path); suffix != ".yaml" && suffix != ".yml" {
		names, err := ReadLabels(path)
		return boxfile.Config{Names: names}, err
	}
	config, err := parseFile(path, boxfile.ParseConfig)
	if err != nil {
		err = fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	return config, err
}

// catalogueOwnYAML goes by the data.yaml in a folder, if its paths lead to photos with rows. It is nil otherwise.
func (v *survey) catalogueOwnYAML() (*catalog, error) {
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
			return c, nil
		}
	}
	return nil, nil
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
