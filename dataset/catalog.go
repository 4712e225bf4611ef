package dataset

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hone/hone/dataset/internal/edgeimpulse"
)

// catalog is the files of a data set, all of one kind, as they get their splits and their labels.
type catalog struct {
	notes
	settings settings
	root     string
	kind     Kind
	files    []entry
	// wasListed says that the files are those under root, and not those of a table that was opened.
	wasListed bool

	// splitNames has the split that each folder, stem or cell stands for. It is nil if there are none.
	splitNames map[string]Split
	labels     labelOrigin

	// annotation is what the files' marks are. Boxes have classes, and masks levels, which all splits share.
	annotation Annotation
	classes    []string
	levels     *levelScan
}

// labelOrigin is where the files' labels have come from.
type labelOrigin int

const (
	unlabelled labelOrigin = iota
	fromFolders
	fromNames
	fromExport // info.labels
	fromTable
	fromFlags // a table with a column of 0 and 1 for each class
)

// proseStems are the names of text files that come with a data set, and hold no samples.
var proseStems = strings.Fields("readme license licence source labels classes notes info description " +
	"requirements metadata")

func isProse(file entry) bool {
	firstWord, _, _ := strings.Cut(strings.ToLower(file.stem), ".")
	return (file.kind == plainText || file.kind == tables) && slices.Contains(proseStems, firstWord)
}

// sensorStems are the names of the files that a phone's logger exports side by side.
var sensorStems = strings.Fields("accelerometer gyroscope magnetometer gravity orientation barometer location")

func (s settings) openFolder(root string) (Source, error) {
	l := listing{root: root}
	if err := l.list(); err != nil {
		return nil, err
	}
	c, err := s.catalogueAnnotated(l)
	if c == nil && err == nil {
		c, err = s.catalogue(l)
	}
	if err != nil {
		return nil, err
	}
	return c.open()
}

// catalogue gives the files of a listing their splits and labels. It takes the listing's files over.
func (s settings) catalogue(l listing) (*catalog, error) {
	c := &catalog{settings: s, root: l.root, files: l.files, wasListed: true}
	manifests := c.takeManifests()
	others, err := c.keepOneKind()
	if err != nil {
		return nil, err
	}
	if err := c.checkOneSensor(); err != nil {
		return nil, err
	}
	c.splitByFolders()
	if c.splitNames == nil && c.kind == tables {
		c.splitByStems()
	}
	if err := c.label(manifests); err != nil {
		return nil, err
	}
	if err := c.checkClassFolders(l.folders); err != nil {
		return nil, err
	}
	others = c.splitByLists(others)
	if err := c.skipUnlabelled(); err != nil {
		return nil, err
	}
	if len(others) > 0 {
		c.addf("skipped what is %s: %s", c.otherKinds(), quoteSome(others))
	}
	if len(l.repeatedFolders) > 0 {
		c.addf("skipped folders that links lead to again: %s", quoteSome(l.repeatedFolders))
	}
	return c, nil
}

// ByTopFolders opens the folder again, with a class for each folder in it, whatever that is called, and with no splits.
// A run that goes on from an older checkpoint has read it so. It returns nil if the folder cannot be read in that way.
func (s *fileSet) ByTopFolders() Dataset {
	l := listing{root: s.root}
	if !s.catalog.wasListed || l.list() != nil {
		return nil
	}
	c := &catalog{settings: s.catalog.settings, root: s.root, kind: s.kind, files: l.files}
	c.remove(func(file entry) bool { return file.kind != c.kind || len(file.folders) == 0 })
	if len(c.files) == 0 {
		return nil
	}
	c.setLabels(fromFolders, folderAt(0))
	return c.newFileSet(c.files, nil)
}

func (c *catalog) otherKinds() string {
	if c.kind == tables {
		return "not a table"
	}
	return "neither an image nor a WAV file"
}

// remove takes some files out, and returns their names.
func (c *catalog) remove(unwanted func(entry) bool) (names []string) {
	c.files = slices.DeleteFunc(c.files, func(file entry) bool {
		if !unwanted(file) {
			return false
		}
		names = append(names, file.name)
		return true
	})
	return names
}

// skip takes some files out, with a note that describes them.
func (c *catalog) skip(description string, unwanted func(entry) bool) {
	if names := c.remove(unwanted); names != nil {
		c.addf("skipped %s: %s", description, quoteSome(names))
	}
}

// keepOneKind settles which kind of file the samples are in, and returns the names of the other files. A file of no
// known kind that cannot be read stays, as it may be a sample, or a link to a class's folder.
func (c *catalog) keepOneKind() (others []string, err error) {
	others = c.remove(func(file entry) bool {
		return isProse(file) || path.Base(file.name) == edgeimpulse.LabelsName
	})
	if err := c.chooseKind(); err != nil {
		return nil, err
	}
	others = append(others, c.remove(func(file entry) bool {
		return file.kind != c.kind && (file.kind != noKind || file.err == nil)
	})...)
	if c.kind == plainText {
		c.kind = tables
	}
	return others, nil
}

// chooseKind takes images or audio, unless they are a few among many tables, as plots are.
func (c *catalog) chooseKind() error {
	counts := map[Kind]int{}
	loose := map[Kind]bool{} // all its files lie in the root
	var media []entry        // the first of each kind, of those in folders if any are
	for _, file := range slices.Backward(c.files) {
		if counts[file.kind] == 0 {
			loose[file.kind] = len(file.folders) == 0
			if file.kind == Images || file.kind == Audio {
				media = append(media, file)
			}
		}
		counts[file.kind]++
	}
	if len(media) == 2 && loose[media[0].kind] != loose[media[1].kind] {
		media = media[:1]
	}
	switch {
	case len(media) == 2:
		return fmt.Errorf("a folder holds images or audio, but %q and %q are one of each", media[1].name, media[0].name)
	case len(media) == 1 && (counts[media[0].kind] > counts[tables]/2 || counts[tables] < 2):
		c.kind = media[0].kind
	case counts[tables] > 0:
		c.kind = tables
	case counts[plainText] > 0:
		c.kind = plainText
	default:
		return errors.New("the folder holds no images, WAV files or tables")
	}
	return nil
}

// checkOneSensor refuses a recording whose sensors each have a table. Their columns are alike, so they would pass for
// classes, or for more samples of one.
func (c *catalog) checkOneSensor() error {
	sensors := distinct(c.files, func(file entry) string {
		if stem := strings.ToLower(file.stem); c.kind == tables && slices.Contains(sensorStems, stem) {
			return stem
		}
		return ""
	})
	if len(sensors) < 2 {
		return nil
	}
	return fmt.Errorf("%s are tables of different sensors; keep only those of the model's sensor, or join each "+
		"recording's tables side by side", quoteSome(sensors))
}

// bySplit returns the files of each split that has any. The first of those splits is the one to train on.
func (c *catalog) bySplit() (first Split, files map[Split][]entry) {
	if c.splitNames == nil || c.settings.unsplit {
		return Training, map[Split][]entry{Training: c.files}
	}
	files = map[Split][]entry{}
	for _, file := range c.files {
		files[file.split] = append(files[file.split], file)
	}
	return slices.Min(slices.Collect(maps.Keys(files))), files
}

// open returns the training split, which holds the others.
func (c *catalog) open() (Source, error) {
	if c.settings.unsplit {
		c.joinSplits()
	}
	first, files := c.bySplit()
	if len(files) > 1 {
		c.notes = slices.Insert(c.notes, 0, describeSplits(c.splitNames))
	}
	if c.kind == tables {
		return c.openTables(first, files)
	}
	return c.openMedia(first, files)
}

// joinSplits puts all files in one split. They keep their labels only if each has one.
func (c *catalog) joinSplits() {
	partlyLabelled := slices.ContainsFunc(c.files, func(file entry) bool { return file.label == "" })
	for i := range c.files {
		c.files[i].split = Training
		if partlyLabelled {
			c.files[i].label = ""
		}
	}
}
