package dataset

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

func labelOf(file entry) string { return file.label }

// label gives the files their labels: from manifests, or else class folders, or else their names. What is wrong with a
// manifest matters only where there are no class folders.
func (c *catalog) label(manifests []manifest) error {
	c.dropWrappers()
	classFolders := distinct(c.files, classFolder)
	listed, err := c.labelledBy(manifests)
	needsManifest := len(classFolders) < 2 || c.settings.layout.LabelColumn != ""
	allHeaded := !slices.ContainsFunc(manifests, func(m manifest) bool { return m.unheaded })
	outweighs := listed != nil && allHeaded && listed.outweighsFolders()
	switch {
	case err != nil && needsManifest:
		return err
	case listed != nil && needsManifest, outweighs:
		*c = *listed
		return nil
	}
	for _, m := range manifests {
		c.addf("skipped %q, which is not needed for the labels; to go by it, pass it as the data", m.name)
	}
	named := func(entry) string { return "" }
	if len(classFolders) < 2 || c.areOfSubjects(classFolders) {
		named = c.namedLabels()
	}
	switch names := distinct(c.files, named); {
	case classFolders != nil && len(names) < 2:
		c.setLabels(fromFolders, classFolder)
	case names != nil:
		c.setLabels(fromNames, named)
	}
	if c.labels == unlabelled {
		c.labelFromBeside()
	}
	if classes := distinct(c.files, labelOf); len(classes) > 1 && 2*len(partsAmong(classes)) > len(classes) {
		return fmt.Errorf("%s look like parts of a data set, not classes; pass the folder that holds one set of them",
			quoteSome(classes))
	}
	return nil
}

// labelFromBeside takes the labels of a folder such as audio/ from a table in a folder such as meta/ beside it, if that
// lists every file.
func (c *catalog) labelFromBeside() {
	root, _ := filepath.Abs(c.root) // whose name is then no usual one
	if !slices.Contains(mediaFolders, strings.ToLower(filepath.Base(root))) {
		return
	}
	names, _ := fs.Glob(os.DirFS(filepath.Dir(root)), "[Mm]eta*/*.csv") // the pattern is well formed
	for _, name := range names {
		m := readManifest(c.root, "../"+name, c.settings.layout)
		if m == nil {
			continue
		}
		listed, _ := c.labelledBy([]manifest{*m}) // passed as the data, it would show its error
		if listed != nil && !slices.ContainsFunc(listed.files, func(file entry) bool { return file.label == "" }) {
			*c = *listed
			return
		}
	}
}

func (c *catalog) setLabels(origin labelOrigin, label func(entry) string) {
	c.labels = origin
	for i, file := range c.files {
		c.files[i].label = label(file)
	}
}

// classFolder returns the class that a file's folder gives it. OpenMV calls that folder NAME.class.
func classFolder(file entry) string { return strings.TrimSuffix(folderAt(0)(file), ".class") }

// dropWrappers takes out a folder such as images/ that holds all the class folders.
func (c *catalog) dropWrappers() {
	for {
		outer := distinct(c.files, folderAt(0))
		wraps := len(outer) == 1 && slices.Contains(mediaFolders, strings.ToLower(outer[0]))
		if !wraps || len(distinct(c.files, folderAt(1))) < 2 {
			return
		}
		for i, file := range c.files {
			c.files[i].folders = file.folders[min(1, len(file.folders)):]
		}
	}
}

// outweighsFolders reports whether a manifest's labels are to be taken although the files lie in several folders: it
// labels most files, and the folders are not its classes. They are if they have its labels' names, or nearly tell its
// labels apart, as with a stale list or a model's predictions.
func (c *catalog) outweighsFolders() bool {
	counts := map[[2]string]int{}    // by folder and label
	commonest := map[string]string{} // each folder's label
	labelled := 0
	for _, file := range c.files {
		folder := classFolder(file)
		if file.label == "" {
			continue
		}
		if strings.EqualFold(folder, file.label) {
			return false
		}
		labelled++
		counts[[2]string{folder, file.label}]++
		if counts[[2]string{folder, file.label}] > counts[[2]string{folder, commonest[folder]}] {
			commonest[folder] = file.label
		}
	}
	usual, labels := 0, map[string]bool{}
	for folder, label := range commonest {
		usual += counts[[2]string{folder, label}]
		labels[label] = true
	}
	nearlyTell := 4*usual > 3*labelled && len(labels) == len(commonest)
	return usual < labelled && !nearlyTell && 2*labelled > len(c.files)
}

// areOfSubjects reports whether folders such as subject1/ and subject2/ hold tables such as walk.csv and sit.csv.
func (c *catalog) areOfSubjects(folders []string) bool {
	isOther := func(folder string) bool { return !subjectFolder.MatchString(folder) }
	if c.kind != tables || slices.ContainsFunc(folders, isOther) {
		return false
	}
	return !strings.ContainsAny(strings.Join(distinct(c.files, c.namedLabels()), ""), "0123456789")
}

var (
	subjectFolder = regexp.MustCompile(`(?i)^(sub|subject|participant|person|user|session|day|trial)[-_ ]?\d+$`)
	// takeNumber is the end of the name of one of several recordings, as in walk_02 or walk (2).
	takeNumber = regexp.MustCompile(`(\D)[-_ (]*\d[-_ :.T\d]*\)?$`)
	// decimalPoint matches a name whose only dot is within a number, as in load_0.5kg.
	decimalPoint = regexp.MustCompile(`^[^.]*\d\.\d[^.]*$`)
	// serial matches a date or a camera's count, as in "Screenshot 2024-01-31 at 10".
	serial = regexp.MustCompile(`\d{4}`)
)

// namedLabels returns the label that a file's name gives it, which is what precedes its first dot. An image or a
// recording must have another dot, as cat.12.jpg has.
func (c *catalog) namedLabels() func(entry) string {
	allDotted := !slices.ContainsFunc(c.files, func(file entry) bool { return !strings.Contains(file.stem, ".") })
	beforeDot := func(file entry) string {
		label, rest, _ := strings.Cut(file.stem, ".")
		isSerial := strings.HasPrefix(rest, "rf.") || serial.MatchString(label) // rf. starts Roboflow's hash
		isAbbreviation := strings.HasPrefix(rest, " ")
		namesClass := rest != "" && !isSerial && !isAbbreviation
		isDecimal := !allDotted && decimalPoint.MatchString(file.stem)
		switch {
		case c.kind != tables && !namesClass:
			return ""
		case c.kind == tables && (isAbbreviation || isDecimal):
			return file.stem
		}
		return label
	}
	labels := distinct(c.files, beforeDot)
	if c.kind == tables && numbersAreTakes(labels) {
		return func(file entry) string { return withoutTake(beforeDot(file)) }
	}
	if c.kind == tables {
		return beforeDot
	}
	first, files := c.bySplit()
	allNamed := !slices.ContainsFunc(files[first], func(file entry) bool { return beforeDot(file) == "" })
	areSerials := 2*len(labels) > len(c.files) && strings.ContainsAny(strings.Join(labels, ""), "0123456789")
	if !allNamed || areSerials {
		return func(entry) string { return "" }
	}
	return beforeDot
}

func withoutTake(name string) string {
	return strings.TrimRight(takeNumber.ReplaceAllString(name, "$1"), "-_ (")
}

// numbersAreTakes reports whether the numbers that end some names count recordings, as in walk_1 and run_1, and do not
// tell classes apart, as in speed_1, speed_2 and off.
func numbersAreTakes(names []string) bool {
	takes := map[string]int{}
	allNumbered := true
	repeated := 0
	for _, name := range names {
		class := withoutTake(name)
		allNumbered = allNumbered && class != name
		takes[class]++
		if takes[class] == 2 {
			repeated++
		}
	}
	return len(takes) > 1 && (allNumbered || repeated > 1)
}

// checkClassFolders refuses a class folder for training that has no images or recordings.
// folders lists all under the root.
func (c *catalog) checkClassFolders(folders []string) error {
	if c.labels != fromFolders || c.kind == tables {
		return nil
	}
	first, _ := c.bySplit()
	parents, filled := map[string]bool{}, map[string]bool{}
	for i, file := range c.files {
		if i > 0 && path.Dir(file.name) == path.Dir(c.files[i-1].name) {
			continue
		}
		parts := strings.Split(file.name, "/")
		for depth := range len(parts) {
			filled[path.Join(parts[:depth]...)] = true
		}
		if file.split == first && file.label != "" {
			depth := slices.Index(parts, file.folders[0])
			parents[path.Join(append([]string{"."}, parts[:depth]...)...)] = true
		}
	}
	for _, folder := range folders {
		_, isSplit := c.splitNames[path.Base(folder)]
		if parents[path.Dir(folder)] && !filled[folder] && !isSplit {
			return fmt.Errorf("the class folder %q holds no images or WAV files; fill it or remove it", folder)
		}
	}
	return nil
}

// skipUnlabelled takes out the files with no label, from each split where others have one.
func (c *catalog) skipUnlabelled() error {
	var labelled [splitCount]int
	for _, file := range c.files {
		if file.label != "" {
			labelled[file.split]++
		}
	}
	count := len(c.files)
	strays := c.remove(func(file entry) bool {
		return file.label == "" && labelled[file.split] > 0 && file.err == nil
	})
	switch {
	case strays == nil:
	case c.labels != fromFolders:
		c.addf("skipped what has no label: %s", quoteSome(strays))
	case 2*len(strays) >= count:
		return fmt.Errorf("%s lie outside the class folders (%s); move each into its class",
			quoteSome(strays), quoteSome(distinct(c.files, labelOf)))
	default:
		c.addf("skipped what is in no class folder: %s", quoteSome(strays))
	}
	return nil
}

// numberClasses returns the sorted labels of some files, and each label's index. Those that differ only in how Unicode
// composes them, as one from macOS does, are one class.
func numberClasses(files []entry) (classes []string, classOf map[string]int) {
	classOf = map[string]int{}
	byComposed := map[string]int{}
	for _, label := range distinct(files, labelOf) {
		class, seen := byComposed[norm.NFC.String(label)]
		if !seen {
			class = len(classes)
			byComposed[norm.NFC.String(label)] = class
			classes = append(classes, label)
		}
		classOf[label] = class
	}
	return classes, classOf
}
