package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hone/hone/dataset/internal/delimited"
	"github.com/hone/hone/internal/npz"
)

// Open opens the data at path, whose inputs become the field "x" and whose targets "y":
//
//   - an .npz file, whose arrays keep their names, or an .npy file;
//   - a CSV or TSV file, an Edge Impulse sample in JSON, or a folder of either, as a [Table];
//   - a folder of images or WAV files, or one such file;
//   - a table that lists such files with their labels;
//   - photos with [Boxes] or [Masks]: a folder, YOLO's data.yaml or a COCO file;
//   - a raw file, which is any that comes with [Targets] or is named .bin or .raw.
//
// The last four are [Media], and must be decoded for a model. A folder's labels come from a table or an info.labels
// in it, or from class folders, or from names such as cat.12.jpg. With splits or folds, the result has the samples for
// training, and is [Partitioned]. Memory does not grow with a file: samples are read from it as they are needed, or
// from a temporary file that Open fills.
func Open(path string, options ...Option) (Source, error) {
	var s settings
	for _, option := range options {
		option(&s)
	}
	if err := s.resolve(); err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	var source Source
	switch {
	case !info.IsDir():
		source, err = s.openFile(path)
	case s.targets != "":
		err = errors.New("a file of targets goes with a raw file of inputs, not with a folder")
	default:
		source, err = s.openFolder(path)
	}
	if _, namesFiles := errors.AsType[badFiles](err); err != nil && !namesFiles {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return source, err
}

// openFile picks the reader for a file by its first bytes and its extension. A new format gets its case here.
func (s settings) openFile(path string) (Source, error) {
	start, err := readStart(path)
	if err != nil {
		return nil, err
	}
	suffix := extension(path)
	startsLikeNumpy := npz.IsNPY(start) || npz.IsZip(start)
	isNumpy := startsLikeNumpy || suffix == ".npy" || suffix == ".npz"
	holdsOwnTargets := isNumpy || suffix == ".csv" || suffix == ".tsv"
	switch {
	case len(start) == 0:
		return nil, errors.New("the file is empty")
	case s.targets != "" && holdsOwnTargets:
		return nil, errors.New("a file of targets goes only with a raw file of inputs; put the targets in this file")
	case isNumpy:
		file, content, err := openRegular(path)
		if err != nil {
			return nil, err
		}
		return openNumpy(content, file)
	case s.targets != "" || suffix == ".bin" || suffix == ".raw":
		return openRaw(path, s.targets)
	}
	annotated, err := s.catalogueFrom(path)
	switch {
	case err != nil:
		return nil, err
	case annotated != nil:
		return annotated.open()
	}
	kind, err := kindOfFile(path)
	switch {
	case err != nil:
		return nil, err
	case kind == Images || kind == Audio:
		file := entry{name: filepath.Base(path), kind: kind}
		return (&catalog{settings: s, root: filepath.Dir(path), kind: kind, files: []entry{file}}).open()
	case !delimited.IsText(start):
		return nil, errors.New("it has binary bytes, so it is not CSV, nor is it an .npz, .npy, image or WAV file; " +
			"name a file of raw values .bin")
	}
	return s.openText(path)
}

// openText opens a table of numbers, or the files that a table lists.
func (s settings) openText(path string) (Source, error) {
	files, filesErr := s.openListed(path)
	index, isIndex := files.(*indexedSet)
	if files != nil && !isIndex {
		return files, nil
	}
	rows, err := s.openTable(path)
	switch {
	case isIndex && err == nil:
		index.rows = rows
		return index, nil
	case isIndex:
		return index, nil
	case err != nil:
		return nil, cmp.Or(filesErr, err)
	}
	rows.asIndex = filesErr
	return rows, nil
}

// openListed returns nil for a table that lists no files.
func (s settings) openListed(path string) (Source, error) {
	if s.layout.Columns != nil || extension(path) == ".json" {
		return nil, nil
	}
	// A long table of features may name files that are not at hand. Its first rows show that, with little memory.
	const firstRows = 2048
	root, name := filepath.Dir(path), filepath.Base(path)
	m := readManifestRows(root, name, s.layout, firstRows)
	if m != nil && len(m.rows) == firstRows && newLocator(listNearby(root, *m)).hasAnyOf(*m) {
		m = readManifest(root, name, s.layout)
	}
	if m == nil {
		return nil, nil
	}
	isUsable := m.err == nil || s.unsplit && m.lacksLabels()
	if m.rows == nil || !isUsable {
		return nil, m.err
	}
	return s.openManifest(root, *m)
}

func (s settings) openTable(path string) (*csvSource, error) {
	file, content, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return s.readTable(path, content)
}

// extension returns a path's extension in lower case, with its dot.
func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

// openRegular opens a file, and returns its content too. It refuses a pipe, whose opening can block.
// Reading the content fails once the file has been written to.
func openRegular(path string) (io.Closer, *io.SectionReader, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, errors.New("expected a file, not a folder, pipe or device")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	opened, err := stampOf(file)
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, io.NewSectionReader(&watchedFile{file: file, opened: opened}, 0, opened.size), nil
}

// readStart returns enough of a file to tell its format.
func readStart(path string) ([]byte, error) {
	file, content, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(content, 512))
}
