package dataset

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// This file finds the files that a manifest lists.

// mediaFolders are the usual names of a folder that holds a data set's files.
var mediaFolders = strings.Fields("audio audios wav wavs clips sounds recordings images img imgs photos pictures " +
	"data dataset files samples")

// locator finds files by their base names, with or without the extension.
type locator struct {
	files  []entry
	byName map[string][]int
}

func nameKey(name string) string { return strings.ToLower(norm.NFC.String(path.Base(name))) }

func newLocator(files []entry) locator {
	l := locator{files: files, byName: map[string][]int{}}
	for i, file := range files {
		key := nameKey(file.name)
		l.byName[key] = append(l.byName[key], i)
		if stem := strings.TrimSuffix(key, path.Ext(key)); stem != key {
			l.byName[stem] = append(l.byName[stem], i)
		}
	}
	return l
}

var errNotFound = errors.New("there is no such file")

// find returns the index of a row's file. Of several with its name it takes the one whose path agrees best.
func (l locator) find(m manifest, row manifestRow) (int, error) {
	var best, bestScore int
	tied := -1
	for _, i := range l.byName[nameKey(row.file)] {
		switch score := agreement(l.files[i].name, m.name, row); {
		case score > bestScore:
			best, bestScore = i, score
			tied = -1
		case score == bestScore:
			tied = i
		}
	}
	switch {
	case bestScore == 0:
		return 0, errNotFound
	case tied >= 0:
		return 0, fmt.Errorf("it may be %q or %q; list it with its folder", l.files[best].name, l.files[tied].name)
	}
	return best, nil
}

// hasAnyOf reports whether some row of a manifest may be one of the files, other than itself.
func (l locator) hasAnyOf(m manifest) bool {
	return slices.ContainsFunc(m.rows, func(row manifestRow) bool {
		i, err := l.find(m, row)
		return !errors.Is(err, errNotFound) && (err != nil || l.files[i].name != m.name)
	})
}

// agreement scores how likely a file is the one in a manifest's row. It is zero if it cannot be.
func agreement(file, manifest string, row manifestRow) int {
	const exactScore, folderScore = 1 << 20, 1 << 10
	home := path.Dir(manifest)
	if file == path.Join(home, row.file) {
		return exactScore
	}
	folders, listed := strings.Split(path.Dir(file), "/"), strings.Split(path.Dir(row.file), "/")
	_, _, belongsToSplit := parseSplit(path.Base(home))
	if belongsToSplit && !strings.HasPrefix(file, home+"/") {
		return 0
	}
	shared := 0
	for shared < min(len(folders), len(listed)) && folders[len(folders)-1-shared] == listed[len(listed)-1-shared] {
		shared++
	}
	lastFolder := strings.ToLower(folders[len(folders)-1])
	hasMoved := lastFolder == "." || slices.Contains(mediaFolders, lastFolder)
	if shared == 0 && listed[len(listed)-1] != "." && !hasMoved {
		return 0
	}
	score := 1 + shared*folderScore
	manifestSplit, _, namesSplit := parseSplit(path.Base(manifest))
	for _, folder := range folders {
		split, _, isSplit := parseSplit(folder)
		sharesSplit := namesSplit && isSplit && split == manifestSplit
		if sharesSplit || slices.Contains(row.hints, folder) {
			score++
		}
	}
	return score
}

// labelledBy returns the catalog with the labels of some manifests, and with their splits if it has none. It is nil if
// they label none of its files.
func (c *catalog) labelledBy(manifests []manifest) (*catalog, error) {
	if manifests == nil {
		return nil, nil
	}
	listed := *c
	listed.files, listed.notes = slices.Clone(c.files), slices.Clone(c.notes)
	files := newLocator(c.files)
	partOf := map[string]string{}
	var used, missing []string
	var unusable error
	for _, m := range manifests {
		if m.err != nil {
			unusable = fmt.Errorf("%s: %w", m.name, m.err)
			if !m.lacksLabels() {
				return nil, unusable
			}
			continue
		}
		before := len(partOf)
		for _, row := range m.rows {
			i, err := files.find(m, row)
			if errors.Is(err, errNotFound) {
				missing = append(missing, row.file)
				continue
			}
			if err == nil {
				err = listed.files[i].adopt(row)
			}
			if err != nil {
				return nil, fmt.Errorf("%s lists %q: %w", m.name, row.file, err)
			}
			partOf[c.files[i].name] = m.partOf(row)
			listed.labels = m.origin
		}
		if len(partOf) > before {
			used = append(used, m.name)
		}
	}
	if distinct(listed.files, labelOf) == nil {
		return nil, unusable
	}
	listed.addf("labels: from %s", quoteSome(used))
	if missing != nil {
		listed.addf("skipped what is listed, but is not there: %s", quoteSome(slices.Compact(missing)))
	}
	if c.splitNames == nil {
		listed.splitBy(func(file entry) string { return partOf[file.name] })
	}
	return &listed, nil
}

// partOf returns what may name the split of a row's file: a cell, or else the manifest's own name, as train.csv does.
func (m manifest) partOf(row manifestRow) string {
	if row.part != "" {
		return row.part
	}
	return strings.TrimSuffix(path.Base(m.name), path.Ext(m.name))
}

// splitBy gives the files the splits that their keys name, if they name several.
func (c *catalog) splitBy(key func(entry) string) {
	if splits := partsAmong(distinct(c.files, key)); len(splits) > 1 {
		c.assignSplits(splits, key)
	}
}

// adopt gives a file the label of its row.
func (e *entry) adopt(row manifestRow) error {
	if e.label != "" && row.label != "" && e.label != row.label {
		return fmt.Errorf("it has the label %q already, and now %q; give each file one row", e.label, row.label)
	}
	if row.label != "" {
		e.label = row.label
	}
	if row.err != nil {
		e.err = row.err
	}
	return nil
}

// openManifest opens the files that a manifest lists. It fails if it finds none of them.
func (s settings) openManifest(root string, m manifest) (Source, error) {
	nearby := listNearby(root, m)
	files := newLocator(nearby)
	c := &catalog{settings: s, root: root, labels: m.origin}
	places, partOf := map[string]int{}, map[string]string{}
	for _, row := range m.rows {
		i, err := files.find(m, row)
		isRemark := row.label == "" && !namesFile(row.file) && c.files != nil // such as a total, below the files
		if isRemark && errors.Is(err, errNotFound) {
			continue
		}
		file := newEntry(row.file, noKind, err)
		if err == nil {
			file = nearby[i]
		}
		if c.kind == noKind {
			c.kind = file.kind
		}
		if _, seen := places[file.name]; !seen {
			places[file.name] = len(c.files)
			c.files = append(c.files, file)
		}
		if err := c.files[places[file.name]].adopt(row); err != nil {
			return nil, fmt.Errorf("it lists %q: %w", row.file, err)
		}
		partOf[file.name] = row.part
	}
	if c.kind == noKind {
		first := c.files[0]
		return nil, fmt.Errorf("it lists files such as %q, but %w in or beside its folder; list them by their paths "+
			"from there", first.name, first.err)
	}
	c.splitBy(func(file entry) string { return partOf[file.name] })
	if c.splitNames == nil {
		c.splitByFolders()
	}
	if err := c.skipUnlabelled(); err != nil {
		return nil, err
	}
	return c.open()
}

// listNearby returns the files that a manifest in root may mean: those at its paths from root or from the folder above,
// and if some are not there, those under root and under the folders beside it that have a usual name.
func listNearby(root string, m manifest) (files []entry) {
	seen := map[string]bool{m.name: true}
	add := func(file entry) {
		if file.kind != noKind && file.kind != plainText && !seen[file.name] {
			seen[file.name] = true
			files = append(files, file)
		}
	}
	allFound := true
	for _, row := range m.rows {
		file, found := atListedPath(root, row.file)
		allFound = allFound && found
		add(file)
	}
	if allFound {
		return files
	}
	for _, folder := range nearbyFolders(root) {
		l := listing{root: filepath.Join(root, folder), maxDepth: 3}
		_ = l.list() // what it has reached may do
		for _, file := range l.files {
			add(newEntry(path.Join(folder, file.name), file.kind, file.err))
		}
	}
	return files
}

// atListedPath returns the file at an absolute path, or at one from root or from the folder above.
func atListedPath(root, listed string) (entry, bool) {
	names := []string{path.Clean(listed), path.Join("..", listed)}
	if filepath.IsAbs(listed) {
		names = []string{pathFrom(root, listed)}
	}
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(root, name)); err == nil && info.Mode().IsRegular() {
			kind, err := kindOfFile(filepath.Join(root, name))
			return newEntry(name, kind, err), true
		}
	}
	return entry{}, false
}

// pathFrom turns an absolute path into one from root, with slashes. It leaves any other as it is.
func pathFrom(root, name string) string {
	if !filepath.IsAbs(name) {
		return name
	}
	absoluteRoot, _ := filepath.Abs(root) // without which Rel fails
	name, _ = filepath.Rel(absoluteRoot, name)
	return filepath.ToSlash(name)
}

// nearbyFolders returns root, and the folders beside it that may hold a data set's files, as paths from root.
func nearbyFolders(root string) []string {
	folders := []string{"."}
	self, _ := filepath.Abs(root)
	siblings, _ := os.ReadDir(filepath.Join(root, "..")) // none, if it cannot be read
	for _, sibling := range siblings {
		name := sibling.Name()
		_, _, isSplit := parseSplit(name)
		isUsual := isSplit || slices.Contains(mediaFolders, strings.ToLower(name))
		if isUsual && name != filepath.Base(self) {
			folders = append(folders, "../"+name)
		}
	}
	return folders
}
