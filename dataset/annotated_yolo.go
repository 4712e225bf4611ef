package dataset

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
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
var classLists = strings.Fields("data.yaml dataset.yaml classes.txt *.names _darknet.labels *.yaml *.yml labels.txt")

// findClassNames reads the list of classes in a folder, or else the nearest above it. There may be none.
func findClassNames(root, folder string) (boxfile.Config, error) {
	for _, folder := range foldersAbove(root, folder) {
		files, _ := os.ReadDir(filepath.Join(root, folder)) // none, if it cannot be read
		for _, pattern := range classLists {
			for _, file := range files {
				matches, _ := path.Match(pattern, strings.ToLower(file.Name())) // the patterns are well formed
				mayBeModels := pattern == "labels.txt" && path.Base(folder) == ".."
				if !matches || mayBeModels || strings.HasPrefix(file.Name(), ".") {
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
