package dataset

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hone/hone/dataset/internal/edgeimpulse"
	"github.com/hone/hone/dataset/internal/imagefile"
	"github.com/hone/hone/dataset/internal/wav"
)

// maxFiles bounds the files and folders under one folder.
const maxFiles = 1 << 20

// The kinds of file that are no [Media].
const (
	tables    Kind = -1 - iota // CSV, TSV or Edge Impulse's JSON
	plainText                  // which may be a table
)

var (
	imageExtensions   = strings.Fields(".jpg .jpeg .jpe .jfif .png .bmp .webp .gif")
	unsupportedImages = strings.Fields(".heic .heif .avif .jxl .jp2 .tif .tiff .ppm .pgm .dng .cr2 .cr3 .nef .arw")
	unsupportedAudio  = strings.Fields(".mp3 .m4a .aac .flac .ogg .opus .aif .aiff .wma .amr")
	systemFiles       = strings.Fields("thumbs.db desktop.ini __macosx")
)

// kindOfName returns the kind that a file's extension shows, or noKind. It fails for a format that must be converted.
func kindOfName(name string) (Kind, error) {
	switch suffix := extension(name); {
	case slices.Contains(imageExtensions, suffix):
		return Images, nil
	case suffix == ".wav":
		return Audio, nil
	case suffix == ".csv", suffix == ".tsv", suffix == ".json":
		return tables, nil
	case slices.Contains(unsupportedImages, suffix):
		return Images, fmt.Errorf("%s images are not supported; convert them to JPEG or PNG", suffix)
	case slices.Contains(unsupportedAudio, suffix):
		return Audio, fmt.Errorf("%s audio is not supported; convert it to WAV", suffix)
	case suffix == ".cbor":
		return tables, errors.New("CBOR is not supported; export the samples as JSON or CSV")
	}
	return noKind, nil
}

// kindOfFile tells what a file holds, by its name or else its content. It returns noKind for other files.
func kindOfFile(path string) (Kind, error) {
	kind, err := kindOfName(path)
	suffix := extension(path)
	if kind != noKind && suffix != ".json" {
		return kind, err
	}
	start, err := readStart(path)
	switch {
	case err != nil:
		return kind, err
	case suffix == ".json" && (len(start) == 0 || edgeimpulse.IsSample(start)):
		return tables, nil
	case imagefile.Is(start):
		return Images, nil
	case wav.Is(start):
		return Audio, nil
	case suffix == ".txt", suffix == ".log", suffix == ".dat":
		return plainText, nil
	}
	return noKind, nil
}

// entry is a file of a data set.
type entry struct {
	name string // from the root, with slashes
	kind Kind
	err  error // why it cannot be read, if its name or its listing shows that

	// folders and stem are the parts of the name that may give a label: those that name no split.
	folders []string
	stem    string
	label   string
	split   Split
	// marks is nil unless the file is a photo that is annotated, if only as background.
	marks *marks
}

func newEntry(name string, kind Kind, err error) entry {
	parts := strings.Split(name, "/")
	base := parts[len(parts)-1]
	stem := strings.TrimSuffix(base, path.Ext(base))
	return entry{name: name, kind: kind, err: err, folders: parts[:len(parts)-1], stem: stem}
}

// listing gathers the files under a folder: those of each folder in byte order, and then those of its subfolders.
type listing struct {
	root string
	// maxDepth, if not zero, makes it a quick search: of folders so far below the root, which opens no file.
	maxDepth int
	entries  int // seen so far
	files    []entry
	folders  []string
	// repeatedFolders were skipped, as links lead to them again.
	repeatedFolders []string
}

// has reports whether some file is of a kind.
func (l *listing) has(kind Kind) bool {
	return slices.ContainsFunc(l.files, func(file entry) bool { return file.kind == kind })
}

func (l *listing) list() error {
	folders, err := l.scan(".")
	if err != nil {
		return err
	}
	for _, folder := range folders {
		if err := l.walk(folder, map[string]bool{}); err != nil {
			return err
		}
	}
	return nil
}

// walk adds the files under folder. It skips the folders that have been visited, and those that hold the root.
func (l *listing) walk(folder string, visited map[string]bool) error {
	root, err := resolve(l.root)
	if err != nil {
		return err
	}
	resolved, err := resolve(filepath.Join(l.root, folder))
	if err != nil {
		return err
	}
	if visited[resolved] || strings.HasPrefix(root, resolved) {
		l.repeatedFolders = append(l.repeatedFolders, folder)
		return nil
	}
	visited[resolved] = true
	l.folders = append(l.folders, folder)
	subfolders, err := l.scan(folder)
	if err != nil || strings.Count(folder, "/")+1 == l.maxDepth {
		return err
	}
	for _, subfolder := range subfolders {
		if err := l.walk(subfolder, visited); err != nil {
			return err
		}
	}
	return nil
}

// resolve returns the absolute path of a folder, with no links, ending in a separator.
func resolve(folder string) (string, error) {
	const separator = string(filepath.Separator)
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	folder, err = filepath.EvalSymlinks(folder)
	return strings.TrimSuffix(folder, separator) + separator, err
}

// scan adds the files directly in folder, and returns the folders in it.
func (l *listing) scan(folder string) (folders []string, err error) {
	entries, err := os.ReadDir(filepath.Join(l.root, folder))
	if err != nil {
		return nil, err
	}
	l.entries += len(entries)
	l.files = slices.Grow(l.files, len(entries))
	if l.entries > maxFiles {
		return nil, fmt.Errorf("the folder holds over the limit of %d files", maxFiles)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || slices.Contains(systemFiles, strings.ToLower(entry.Name())) {
			continue
		}
		name := path.Join(folder, entry.Name())
		mode, err := modeOf(filepath.Join(l.root, name), entry)
		kind, _ := kindOfName(name)
		switch {
		case mode.IsDir():
			folders = append(folders, name)
			continue
		case err != nil:
		case mode.IsRegular() && l.maxDepth > 0:
			kind, err = kindOfName(name)
		case mode.IsRegular():
			kind, err = kindOfFile(filepath.Join(l.root, name))
		default:
			kind = noKind
		}
		l.files = append(l.files, newEntry(name, kind, err))
	}
	return folders, nil
}

// modeOf returns the type of a folder's entry, or of what it links to.
func modeOf(path string, entry fs.DirEntry) (fs.FileMode, error) {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.Type(), nil
	}
	target, err := os.Stat(path)
	if err != nil {
		return 0, fmt.Errorf("the link is broken: %w", errors.Unwrap(err))
	}
	return target.Mode(), nil
}

// quoteSome quotes the first few names, and counts the rest.
func quoteSome(names []string) string {
	const shown = 5
	var quoted []string
	for _, name := range names[:min(shown, len(names))] {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-shown)
	}
	return strings.Join(quoted, ", ")
}
