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

	"github.com/hone/hone/dataset/internal/photo"
	"github.com/hone/hone/dataset/internal/wav"
)

// maxFiles bounds the files and folders under one folder.
const maxFiles = 1 << 20

var (
	photoExtensions   = strings.Fields(".jpg .jpeg .jpe .jfif .png .bmp .webp .gif")
	unsupportedPhotos = strings.Fields(".heic .heif .avif .jxl .jp2 .tif .tiff .ppm .pgm .dng .cr2 .cr3 .nef .arw")
	unsupportedSounds = strings.Fields(".mp3 .m4a .aac .flac .ogg .opus .aif .aiff .wma .amr")
	systemFiles       = strings.Fields("thumbs.db desktop.ini __macosx")
	splitNames        = strings.Fields("train training test testing val valid validation dev eval")
)

// kindOfFile tells a photo from a sound, by its name or else its content. It is zero for other files.
func kindOfFile(path string) (Kind, error) {
	switch suffix := extension(path); {
	case slices.Contains(photoExtensions, suffix):
		return Images, nil
	case suffix == ".wav":
		return Sounds, nil
	case slices.Contains(unsupportedPhotos, suffix):
		return 0, fmt.Errorf("%s photos are not supported; convert them to JPEG or PNG", suffix)
	case slices.Contains(unsupportedSounds, suffix):
		return 0, fmt.Errorf("%s sounds are not supported; convert them to WAV", suffix)
	}
	start, err := readStart(path)
	switch {
	case photo.Is(start):
		return Images, nil
	case wav.Is(start):
		return Sounds, nil
	}
	return 0, err
}

// listing gathers the photos or sounds under a folder, in byte order of their names.
type listing struct {
	root            string
	entries         int // seen so far
	kind            Kind
	files           []mediaFile
	others, repeats []string // skipped
}

func openFolder(root string) (Source, error) {
	l := listing{root: root}
	classes, err := l.scan(".", 0)
	if err != nil {
		return nil, err
	}
	loose := l.files
	if len(classes) > 0 {
		l.files, l.kind = nil, 0
	}
	for class, name := range classes {
		before := len(l.files)
		if err := l.walk(name, class, map[string]bool{}); err != nil {
			return nil, err
		}
		if len(l.files) == before {
			return nil, fmt.Errorf("the class folder %q holds no photos or WAV files; fill it or remove it", name)
		}
	}
	if len(l.files) == 0 {
		return nil, errors.New("the folder holds no photos, WAV files or class folders")
	}
	if holdsSplits(classes, l.files) {
		return nil, fmt.Errorf("%s look like parts of a data set, not classes; pass one of those folders", sampleOf(classes))
	}

	var told notes
	if len(classes) > 0 && len(loose) > 0 {
		var names []string
		for _, file := range loose {
			names = append(names, file.name)
		}
		if len(loose) >= len(l.files) {
			return nil, fmt.Errorf("%s lie outside the class folders (%s); move each into its class", sampleOf(names), sampleOf(classes))
		}
		told.addf("skipped what is in no class folder: %s", sampleOf(names))
	}
	if len(l.others) > 0 {
		told.addf("skipped what is neither a photo nor a WAV file: %s", sampleOf(l.others))
	}
	if len(l.repeats) > 0 {
		told.addf("skipped folders that links lead to again: %s", sampleOf(l.repeats))
	}
	return newFolder(l.kind, root, l.files, classes, told), nil
}

// holdsSplits reports whether the folders are like train/ and test/, with the real classes inside.
func holdsSplits(classes []string, files []mediaFile) bool {
	return !slices.ContainsFunc(classes, func(name string) bool { return !slices.Contains(splitNames, strings.ToLower(name)) }) &&
		slices.ContainsFunc(files, func(file mediaFile) bool { return strings.Count(file.name, "/") > 1 })
}

// walk adds the files under folder to a class, whose folders so far are visited.
func (l *listing) walk(folder string, class int, visited map[string]bool) error {
	root, rootErr := resolve(l.root)
	place, err := resolve(filepath.Join(l.root, folder))
	if err := errors.Join(rootErr, err); err != nil {
		return err
	}
	if visited[place] || strings.HasPrefix(root, place) {
		l.repeats = append(l.repeats, folder)
		return nil
	}
	visited[place] = true
	inner, err := l.scan(folder, class)
	for i := 0; i < len(inner) && err == nil; i++ {
		err = l.walk(inner[i], class, visited)
	}
	return err
}

// resolve returns the one true path of a folder, ending in a separator.
func resolve(folder string) (string, error) {
	const separator = string(filepath.Separator)
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	folder, err = filepath.EvalSymlinks(folder)
	return strings.TrimSuffix(folder, separator) + separator, err
}

// scan adds the files directly in folder to a class, and returns the folders in it.
func (l *listing) scan(folder string, class int) (folders []string, err error) {
	entries, err := os.ReadDir(filepath.Join(l.root, folder))
	if err != nil {
		return nil, err
	}
	if l.entries += len(entries); l.entries > maxFiles {
		return nil, fmt.Errorf("the folder holds over the limit of %d files", maxFiles)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || slices.Contains(systemFiles, strings.ToLower(entry.Name())) {
			continue
		}
		name, mode := path.Join(folder, entry.Name()), entry.Type()
		if mode&fs.ModeSymlink != 0 {
			target, err := os.Stat(filepath.Join(l.root, name))
			if err != nil {
				return nil, fmt.Errorf("the link %q is broken: %w", name, err)
			}
			mode = target.Mode()
		}
		switch {
		case mode.IsDir():
			folders = append(folders, name)
		case !mode.IsRegular():
			l.others = append(l.others, name)
		default:
			if err := l.add(mediaFile{name, class}); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return folders, nil
}

func (l *listing) add(file mediaFile) error {
	kind, err := kindOfFile(filepath.Join(l.root, file.name))
	switch {
	case err != nil:
		return err
	case kind == 0:
		l.others = append(l.others, file.name)
	case l.kind != 0 && kind != l.kind:
		return fmt.Errorf("a folder holds photos or sounds, but this file and %q are one of each", l.files[0].name)
	default:
		l.kind, l.files = kind, append(l.files, file)
	}
	return nil
}

// sampleOf quotes the first few names, and counts the rest.
func sampleOf(names []string) string {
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
