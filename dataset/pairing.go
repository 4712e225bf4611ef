package dataset

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// This file finds the photo that an annotation or a mask belongs to, by their paths.

// role is what the name of a folder or a file says that it holds. Of several words, the highest role counts.
type role int

const (
	noRole role = iota
	photoRole
	boxRole
	maskRole // which may be boxes too, as "labels" is
)

var roleWords = map[role][]string{
	photoRole: strings.Fields("images image imgs img jpegimages pngimages photos pictures frames rgb"),
	boxRole:   strings.Fields("xml xmls txt txts boxes bboxes voc yolo"),
	maskRole: strings.Fields("masks mask labels label annotations annotation annot ann anns gt groundtruth ground " +
		"truth seg segs segmentation segmentations segmentationclass segmentationclasspng trimaps trimap"),
	noRole: {"dir", "default"}, // the second is the subset of a CVAT task that has none
}

// roleOf returns the role that a name speaks of, and its other words: "train" for "train_masks".
func roleOf(name string) (highest role, rest string) {
	name = strings.ToLower(norm.NFC.String(name))
	if before, found := strings.CutSuffix(name, "annot"); found { // as in CamVid's trainannot
		name = before + " annot"
	}
	words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	words = slices.DeleteFunc(words, func(word string) bool {
		for role, known := range roleWords {
			if slices.Contains(known, word) {
				highest = max(highest, role)
				return true
			}
		}
		return false
	})
	return highest, strings.Join(words, " ")
}

// folderRole is the role of a folder whose name says no more, or only adds a split. "with_mask" has none.
func folderRole(name string) role {
	role, rest := roleOf(name)
	if _, more, isSplit := parseSplit(rest); rest != "" && (!isSplit || more != "") {
		return noRole
	}
	return role
}

// place describes a folder.
type place struct {
	// key is its path without the words for roles. images/train and train_masks have the same.
	key string
	// role is that of the deepest folder under the root that has one.
	role role
	// split is the last that a folder names, or splitCount.
	split Split
}

// places describes folders by their paths from a root.
type places struct {
	root  string // absolute, with slashes
	known map[string]place
}

func newPlaces(root string) places {
	absolute, _ := filepath.Abs(root) // without which only the folders beside the root fail to match
	return places{root: filepath.ToSlash(absolute), known: map[string]place{}}
}

// of returns the place of a file.
func (p places) of(file string) place {
	folder := path.Dir(file)
	if known, found := p.known[folder]; found {
		return known
	}
	described := place{split: splitCount}
	for name := range strings.SplitSeq(path.Join(p.root, folder), "/") {
		if _, rest := roleOf(name); rest != "" {
			described.key += "/" + rest
		}
	}
	for name := range strings.SplitSeq(folder, "/") {
		if role := folderRole(name); role != noRole {
			described.role = role
		}
		if split, _, found := parseSplit(name); found {
			described.split = split
		}
	}
	p.known[folder] = described
	return described
}

// album is photos that annotations can be matched with.
type album struct {
	locator
	places places
}

func newAlbum(places places, photos []entry) album { return album{newLocator(photos), places} }

var errNoPhoto = errors.New("its photo is missing")

// photoOf returns the photo that has the first of some names, and belongs with a file, and whether the two lie in one
// place. Elsewhere it must be the only photo of that name, and not in another split.
func (a album) photoOf(file string, names ...string) (photo int, inPlace bool, err error) {
	home := a.places.of(file)
	var elsewhere []int
	err = errNoPhoto
	for _, name := range names {
		var here []int
		for _, i := range a.byName[nameKey(name)] {
			switch other := a.places.of(a.files[i].name); {
			case other.key == home.key:
				here = append(here, i)
			case max(other.split, home.split) == splitCount || other.split == home.split:
				elsewhere = append(elsewhere, i)
			}
		}
		// Names are matched in any case, unless that alone tells photos apart.
		exact := slices.DeleteFunc(slices.Clone(here), func(i int) bool { return a.files[i].stem != name })
		switch {
		case len(here) == 1:
			return here[0], true, nil
		case len(exact) == 1:
			return exact[0], true, nil
		case len(here) > 1:
			err = fmt.Errorf("its photo may be %q or %q", a.files[here[0]].name, a.files[here[1]].name)
		}
	}
	slices.Sort(elsewhere)
	if elsewhere = slices.Compact(elsewhere); len(elsewhere) == 1 && errors.Is(err, errNoPhoto) {
		return elsewhere[0], false, nil
	}
	return 0, false, err
}

// listBeside returns the files of the folders that mirror a folder of photos: labels/train for images/train, say, and
// masks for images. Their names are paths from it.
func listBeside(root string) (files []entry) {
	absolute, _ := filepath.Abs(root) // whose name then has no role
	up, within := "..", "."
	if folderRole(filepath.Base(absolute)) != photoRole {
		up, within = "../..", filepath.Base(absolute)
		absolute = filepath.Dir(absolute)
	}
	_, split := roleOf(filepath.Base(absolute))
	if folderRole(filepath.Base(absolute)) != photoRole {
		return nil
	}
	siblings, _ := os.ReadDir(filepath.Dir(absolute)) // none, if it cannot be read
	for _, sibling := range siblings {
		if _, rest := roleOf(sibling.Name()); rest == split && folderRole(sibling.Name()) > photoRole {
			found, _ := listUnder(root, path.Join(up, sibling.Name(), within)) // what it has reached may do
			files = append(files, found...)
		}
	}
	return files
}

// listUnder returns the files under a folder, by their paths from root.
func listUnder(root, folder string) ([]entry, error) {
	l := listing{root: filepath.Join(root, folder)}
	err := l.list()
	for i, file := range l.files {
		l.files[i] = newEntry(path.Join(folder, file.name), file.kind, file.err)
	}
	return l.files, err
}

// foldersAbove returns a folder and those above it that belong to the same data set, as paths from root. Above the
// root, it goes on only from a folder that is named for a role or a split.
func foldersAbove(root, folder string) []string {
	const most = 12
	folders := []string{folder}
	for len(folders) < most {
		absolute, _ := filepath.Abs(filepath.Join(root, folder))
		name := filepath.Base(absolute)
		_, _, isSplit := parseSplit(name)
		isUnderRoot := folder != "." && path.Base(folder) != ".."
		if !isUnderRoot && !isSplit && folderRole(name) == noRole {
			break
		}
		folder = path.Join(folder, "..")
		folders = append(folders, folder)
	}
	return folders
}
