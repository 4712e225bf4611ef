package dataset

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hone/hone/dataset/internal/delimited"
)

// Index is [Media] whose labels come from a table of file names.
type Index interface {
	Media
	// Rows returns the table as one of numbers, or nil if it is none. Features may well come with their files' names.
	Rows() Table
}

// fileSet is the [Media] of one split's images or recordings, of which some may turn out to be unreadable.
type fileSet struct {
	*folder // of the files that may be good
	catalog *catalog
	entries []entry
	heldOut []*fileSet // the splits that do not train
}

// indexedSet implements [Index].
type indexedSet struct {
	*fileSet
	rows Table
}

func (s *indexedSet) Rows() Table { return s.rows }

func (s *indexedSet) Close() error {
	if s.rows == nil {
		return nil
	}
	return s.rows.Close()
}

// openMedia returns the first split, which holds the others.
func (c *catalog) openMedia(first Split, files map[Split][]entry) (Source, error) {
	if bad := listedAsBad(c.root, c.files); len(bad) == len(c.files) {
		return nil, bad
	}
	set := c.newFileSet(files[first], c.notes)
	set.parts = parts{}
	var others []*fileSet
	for split := first + 1; split < splitCount; split++ {
		if files[split] != nil {
			other := c.newFileSet(files[split], nil)
			set.parts[split] = other
			others = append(others, other)
		}
	}
	for _, each := range append(others, set) {
		each.heldOut = others
	}
	if c.labels == fromTable || c.labels == fromFlags {
		return &indexedSet{fileSet: set}, nil
	}
	return set, nil
}

func (c *catalog) newFileSet(files []entry, notes notes) *fileSet {
	good := listedAsBad(c.root, files).without(files)
	return &fileSet{folder: c.newFolder(good, notes, nil), catalog: c, entries: files}
}

// newFolder returns some files with their targets.
func (c *catalog) newFolder(files []entry, notes notes, others parts) *folder {
	f := &folder{notes: notes, kind: c.kind, root: c.root, progress: c.settings.progress}
	classes, classOf := numberClasses(files)
	f.files = make([]mediaFile, 0, len(files))
	for _, file := range files {
		number, _ := delimited.Number(file.label)
		f.files = append(f.files, mediaFile{name: file.name, class: classOf[file.label], number: number, marks: file.marks})
	}
	switch {
	case c.isAnnotated(files):
		f.y = Field{Name: "y", Annotation: c.annotation, Classes: c.classes}
		f.levels = c.levels
	case classes == nil:
	case c.hasNumericLabels():
		f.y = numericTargets(!slices.ContainsFunc(f.files, func(file mediaFile) bool {
			return !isExactInteger(float64(file.number))
		}))
	default:
		f.classes = classes
		f.y = namedTargets(classes)
		f.y.MultiLabel = c.labels == fromFlags && strings.Contains(strings.Join(classes, ""), ";")
	}
	f.parts = others
	f.table = f.labelledTable(len(files), Field{Name: "x", Err: errNotDecoded}, column{}, oneSampleAFile)
	return f
}

// hasNumericLabels reports whether a table gives each file a number: a class index, or a value to regress on.
func (c *catalog) hasNumericLabels() bool {
	return c.labels == fromTable && !slices.ContainsFunc(c.files, func(file entry) bool {
		_, isNumber := delimited.Number(file.label)
		return !isNumber && file.label != ""
	})
}

func (s *fileSet) Decode(ctx context.Context, format Format) (Source, error) {
	var decoded Source
	bad, err := s.sift(func(f *folder) (err error) {
		decoded, err = f.Decode(ctx, format)
		return err
	})
	if err != nil || bad == nil || s.catalog.settings.skipBad {
		return decoded, err
	}
	if err := decoded.Close(); err != nil {
		return nil, err
	}
	for _, set := range s.heldOut {
		if set != s {
			bad = append(bad, set.findBad(ctx, format)...)
		}
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return nil, bad.refusal()
}

// findBad decodes the files only to learn which are bad.
func (s *fileSet) findBad(ctx context.Context, format Format) badFiles {
	bad, _ := s.sift(func(f *folder) error { // decoding this split will report any other error
		decoded, err := f.Decode(ctx, format)
		if err != nil {
			return err
		}
		return decoded.Close()
	})
	return bad
}

// Estimate leaves the bad files to Decode.
func (s *fileSet) Estimate(ctx context.Context, format Format) (demand Demand, err error) {
	_, err = s.sift(func(f *folder) (err error) {
		demand, err = f.Estimate(ctx, format)
		return err
	})
	const entryBytes = 320 // in the catalog and in a split, with its folders
	demand.Held += entryBytes * int64(len(s.entries))
	return demand, err
}

// sift calls try on the files, and again without those that it finds bad, until it finds none. If no file is left, the
// bad ones are the error too.
func (s *fileSet) sift(try func(*folder) error) (badFiles, error) {
	bad := listedAsBad(s.root, s.entries)
	f := s.folder
	for len(bad) < len(s.entries) {
		if bad != nil {
			notes := slices.Clone(s.notes)
			bad.note(&notes)
			f = s.catalog.newFolder(bad.without(s.entries), notes, s.parts)
		}
		err := try(f)
		more, found := errors.AsType[badFiles](err)
		if !found {
			return bad, err
		}
		bad = append(bad, more...)
	}
	return bad, bad.sorted()
}
