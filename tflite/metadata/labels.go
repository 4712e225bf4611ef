package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hone/hone/tflite/internal/flat"
)

const (
	// labelBudget bounds the memory of all labels read. A file costs its size, fileCost, and lineCost for each line.
	labelBudget = 64 << 20
	fileCost    = 16 << 10
	lineCost    = 16

	byteOrderMark = "\uFEFF"
)

// isLabelFile reports whether an associated file holds class names.
func isLabelFile(file *flat.Node) bool { return file.Int(fileType) == axisLabels }

// labelFiles returns a tensor's files of class names of one type, one a locale. The first is the default.
func labelFiles(tensor *flat.Node, kind int) (files []*flat.Node) {
	for _, file := range tensor.Nodes(tensorFiles) {
		if file.Int(fileType) == kind {
			files = append(files, file)
		}
	}
	return files
}

// labels reads the lines of a label file.
func (d *document) labels(file *flat.Node) ([]string, error) {
	text, err := d.text(file.Text(fileName))
	return linesOf(text), err
}

// text reads a file of the zip, at a cost to the budget.
func (d *document) text(name string) (string, error) {
	data, err := d.model.File(name)
	// A file that cannot be read costs too.
	lines := min(bytes.Count(data, []byte("\n")), labelBudget/lineCost)
	d.budget -= fileCost + len(data) + lineCost*lines
	if d.budget < 0 {
		return "", fmt.Errorf("the model's labels are past the limit of %d MiB", labelBudget>>20)
	}
	return strings.TrimPrefix(string(data), byteOrderMark), err
}

func linesOf(text string) (lines []string) {
	for line := range strings.Lines(strings.TrimRight(text, "\r\n")) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines
}

// checkLines says why labels would not read back from a file with a line for each.
func checkLines(labels []string) error {
	if i := slices.IndexFunc(labels, func(label string) bool { return strings.ContainsAny(label, "\r\n") }); i >= 0 {
		return fmt.Errorf("the label %q has a line break", labels[i])
	}
	if labels[len(labels)-1] == "" {
		return errors.New("the last label is empty, and would read as the end of the list")
	}
	return nil
}

// setLabels writes a tensor's files of class names of one type.
func (w *writer) setLabels(tensor *flat.Node, kind int, old, labels []string) error {
	if len(labels) == 0 {
		w.removeFiles(tensor, isLabelFile)
		return nil
	}
	if err := checkLines(labels); err != nil {
		return err
	}
	files := labelFiles(tensor, kind)
	if len(files) == 0 {
		files = append(files, tensor.Append(tensorFiles))
		files[0].SetInt(fileType, kind)
	}
	stale := map[*flat.Node]bool{}
	for _, file := range files[1:] {
		// A locale that cannot be read or does not match goes: the stock tools refuse one of the wrong length.
		names, _ := w.labels(file)
		names = translate(labels, old, names)
		if names != nil {
			w.setLines(file, names)
		} else {
			stale[file] = true
		}
	}
	w.removeFiles(tensor, func(file *flat.Node) bool { return stale[file] })
	w.setLines(files[0], labels)
	return nil
}

// translate returns new labels in a locale that has names for the old ones. A label that is not among the old ones
// stays as it is. The result is nil if no label has a name.
func translate(labels, old, names []string) []string {
	if len(names) != len(old) {
		return nil
	}
	known := map[string]string{}
	for i, label := range slices.Backward(old) {
		known[label] = names[i]
	}
	translated := slices.Clone(labels)
	stays := false
	for i, label := range labels {
		name, ok := known[label]
		if i < len(old) && old[i] == label { // two classes can have one label
			name = names[i]
		}
		if ok && name != "" {
			translated[i] = name
			stays = true
		}
	}
	if !stays {
		return nil
	}
	return translated
}

// setLines writes a label file, under a new name unless it is the only user of its own.
func (w *writer) setLines(file *flat.Node, lines []string) {
	name := file.Text(fileName)
	if name == "" || w.users[name] > 1 {
		w.users[name]--
		packed, _ := w.model.Files() // SetFile fails on the same error
		name = "labels.txt"
		for n := 2; w.users[name] > 0 || slices.Contains(packed, name); n++ {
			name = fmt.Sprintf("labels_%d.txt", n)
		}
		w.users[name] = 1
		file.SetText(fileName, name)
	}
	w.model.SetFile(name, joinLines(lines))
}

func joinLines(lines []string) []byte {
	text := strings.Join(lines, "\n") + "\n"
	if strings.HasPrefix(text, byteOrderMark) {
		text = byteOrderMark + text
	}
	return []byte(text)
}

// removeFiles takes files from a tensor, and from the zip unless they have another user.
func (w *writer) removeFiles(tensor *flat.Node, match func(file *flat.Node) bool) {
	for _, file := range tensor.Nodes(tensorFiles) {
		if !match(file) {
			continue
		}
		name := file.Text(fileName)
		w.users[name]--
		if w.users[name] == 0 {
			w.model.RemoveFile(name)
		}
	}
	tensor.Delete(tensorFiles, match)
}

func (w *writer) countUsers() {
	w.users = map[string]int{}
	w.Root.Each(fileLayout, func(file *flat.Node) { w.users[file.Text(fileName)]++ })
}
