package metadata

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hone/hone/tflite/internal/flat"
)

// A detector's class names lie in its zip: in files with a line for each, which may start with one for the background,
// or in a YOLO's dictionary. The metadata may name those files, or there may be none.

// classList is a file of the zip that names a detector's classes.
type classList struct {
	file  string
	names []string
	// dictionary is nil for a file of lines.
	dictionary *dictionary
	// tensor is the output that has a file of lines as its labels, of that kind, or nil.
	tensor *flat.Node
	kind   int
}

// ofClasses returns the list's names without a background's, or nil if they are not of that many classes.
func (l classList) ofClasses(classes int) []string {
	extra := len(l.names) - classes
	if extra == 0 || extra == 1 && l.dictionary == nil {
		return l.names[extra:]
	}
	return nil
}

// classLists returns the files that can be read, those of the outputs first. It leaves out other locales.
func (d *document) classLists() (lists []classList) {
	seen := map[string]bool{}
	add := func(list classList) {
		text, err := d.text(list.file)
		if err != nil {
			return
		}
		list.names = linesOf(text)
		if list.dictionary = parseDictionary(text); list.dictionary != nil {
			list.names = list.dictionary.names
		}
		lists = append(lists, list)
	}
	for _, tensor := range atMost(d.graph().Nodes(graphOutputs), len(d.outputs)) {
		for _, kind := range []int{valueLabels, axisLabels} {
			if files := labelFiles(tensor, kind); len(files) > 0 {
				add(classList{file: files[0].Text(fileName), tensor: tensor, kind: kind})
			}
		}
		for _, file := range tensor.Nodes(tensorFiles) {
			seen[file.Text(fileName)] = file.Int(fileType) != unknownFile
		}
	}
	packed, _ := d.model.Files() // a zip that cannot be read has no names
	for _, name := range packed {
		if !seen[name] && slices.Contains([]string{".txt", ".json", ".names"}, strings.ToLower(path.Ext(name))) {
			add(classList{file: name})
		}
	}
	// Of the files that nothing points to, only a name tells labels from notes or a licence.
	return slices.DeleteFunc(lists, func(l classList) bool {
		name := strings.ToLower(l.file)
		isNamedSo := strings.Contains(name, "label") || strings.Contains(name, "class") || path.Ext(name) == ".names"
		return l.dictionary == nil && l.tensor == nil && (!isNamedSo || path.Ext(name) == ".json")
	})
}

// ReadClassNames returns the names of a detector's classes, or nil if the model has no list of that many.
func ReadClassNames(model []byte, classes int) []string {
	d, err := open(model)
	if err != nil {
		return nil
	}
	for _, list := range d.classLists() {
		if names := list.ofClasses(classes); names != nil {
			return names
		}
	}
	return nil
}

// LabelPlace says where the applications of a detector that has no class names would look for them.
type LabelPlace struct {
	// ImageSize, the input's height and width, is set for a YOLO, which gets a dictionary.
	ImageSize []int
	// Any other gets a file of lines for an Output. ByValue says that this holds the classes' numbers, and not scores.
	Output  int
	ByValue bool
}

// WriteClassNames returns a copy of a detector's model with new names wherever it has those of its old classes. All
// else in those files stays, such as a background's line. A model that has none gets them in the given place.
func WriteClassNames(model []byte, oldClasses int, names []string, place LabelPlace) ([]byte, error) {
	d, err := open(model)
	if err != nil {
		return nil, err
	}
	w := &writer{document: d}
	written := false
	for _, list := range d.classLists() {
		old := list.ofClasses(oldClasses)
		if old == nil && list.dictionary == nil && list.tensor == nil {
			continue
		}
		lines := names
		if old != nil {
			lines = slices.Concat(list.names[:len(list.names)-len(old)], names)
		}
		if err := w.rewriteList(list, lines); err != nil {
			return nil, err
		}
		written = true
	}
	if !written {
		if err := w.addList(place, names); err != nil {
			return nil, err
		}
	}
	return w.finish()
}

func (w *writer) rewriteList(list classList, names []string) error {
	switch {
	case slices.Equal(names, list.names):
	case list.dictionary != nil:
		w.model.SetFile(list.file, []byte(list.dictionary.with(names)))
	case list.tensor != nil:
		w.begin()
		return w.setLabels(list.tensor, list.kind, list.names, names)
	default:
		w.model.SetFile(list.file, joinLines(names))
		return checkLines(names)
	}
	return nil
}

func (w *writer) addList(place LabelPlace, names []string) error {
	if size := place.ImageSize; size != nil {
		// YOLOv5's and Ultralytics's loaders read the zip's first file as a Python dictionary with these keys.
		const empty = "{'stride': 32, 'task': 'detect', 'batch': 1, 'imgsz': [%d, %d], 'names': {}}"
		w.model.SetFile("meta.txt", []byte(parseDictionary(fmt.Sprintf(empty, size[0], size[1])).with(names)))
		return nil
	}
	kind := axisLabels
	if place.ByValue {
		kind = valueLabels
	}
	return w.setLabels(w.entry(graphOutputs, place.Output), kind, nil, names)
}
