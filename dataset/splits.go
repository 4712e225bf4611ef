package dataset

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hone/hone/internal/colname"
)

// Split is a part of a data set that is set aside for one use.
type Split int

// The splits.
const (
	Training Split = iota
	Validation
	Test
	splitCount
)

// String returns the split's name.
func (s Split) String() string { return []string{"training", "validation", "test"}[s] }

// Partitioned is a Dataset that may have come with splits or folds. Its own samples are those for training.
type Partitioned interface {
	// Part returns the Validation or the Test split, or nil. It lasts until the Source that was opened is closed.
	Part(split Split) Dataset
}

// Part returns the first of the splits that came with some data, or nil. It passes over one that lacks the labels of
// the others, as a competition's test split does.
func Part(data Dataset, splits ...Split) Dataset {
	partitioned, ok := data.(Partitioned)
	if !ok {
		return nil
	}
	for _, split := range splits {
		if part := partitioned.Part(split); part != nil && (hasTargets(part) || !hasTargets(data)) {
			return part
		}
	}
	return nil
}

func hasTargets(data Dataset) bool {
	return slices.ContainsFunc(data.Fields(), func(field Field) bool { return field.Name == "y" })
}

// parts implements [Partitioned].
type parts map[Split]Source

func (p parts) Part(split Split) Dataset { return p[split] }

var (
	splitWords = [splitCount]string{
		Training:   "train training learn learning entrenamiento treino treinamento entrainement entraînement",
		Validation: "val valid validate validation validating dev devel development validacion validación validacao",
		Test:       "test testing tests eval evaluation holdout prueba teste",
	}
	// splitFiller is the end of a word that says nothing of a split, as in "trainset" and "test_images".
	splitFiller = regexp.MustCompile(`(data|datasets?|sets?|split|images?|imgs?|files|samples)$`)
	foldName    = regexp.MustCompile(`(?i)^(?:k?fold|cv|split)[-_ ]?(\d{1,6})$`)
)

// parseSplit returns the split that a name speaks of, and its other words: "seg" for "seg_train".
func parseSplit(name string) (split Split, rest string, found bool) {
	var others []string
	for _, word := range colname.Words(name) {
		word = splitFiller.ReplaceAllString(word, "")
		named := slices.IndexFunc(splitWords[:], func(words string) bool {
			return slices.Contains(strings.Fields(words), word)
		})
		switch {
		case named >= 0 && !found:
			split, found = Split(named), true
		case word != "":
			others = append(others, word)
		}
	}
	return split, strings.Join(others, " "), found
}

// splitsAmong returns the split of each of some sibling names that is one, or nil if they are not splits. A lone
// "train" among other names is a class, as of vehicles. Some two splits' names differ only in the word for the split.
func splitsAmong(names []string) map[string]Split {
	all := map[string]Split{}
	byRest := map[string]map[string]Split{}
	for _, name := range names {
		if split, rest, found := parseSplit(name); found {
			if byRest[rest] == nil {
				byRest[rest] = map[string]Split{}
			}
			byRest[rest][name] = split
			all[name] = split
		}
	}
	for rest, splits := range byRest {
		kinds := slices.Compact(slices.Sorted(maps.Values(splits)))
		hasTrainingAndMore := kinds[0] == Training && len(kinds) > 1
		areAll := len(splits) == len(names) && (rest == "" || len(kinds) > 1)
		if hasTrainingAndMore || areAll {
			return all
		}
	}
	return nil
}

// foldsAmong returns the split of each of some sibling names that is a fold: the last validates, and the others train.
// It is nil unless most are folds.
func foldsAmong(names []string) map[string]Split {
	numbers := map[string]int{}
	for _, name := range names {
		if match := foldName.FindStringSubmatch(name); match != nil {
			numbers[name], _ = strconv.Atoi(match[1]) // at most six digits
		}
	}
	if 2*len(numbers) <= len(names) {
		return nil
	}
	last := slices.Max(slices.Collect(maps.Values(numbers)))
	splits := map[string]Split{}
	for name, number := range numbers {
		splits[name] = Training
		if number == last && len(numbers) > 1 {
			splits[name] = Validation
		}
	}
	return splits
}

// partsAmong is [splitsAmong] for folds too.
func partsAmong(names []string) map[string]Split {
	if folds := foldsAmong(names); folds != nil {
		return folds
	}
	return splitsAmong(names)
}

// distinct returns, sorted, what some files have for a key, less "".
func distinct(files []entry, key func(entry) string) []string {
	seen := map[string]bool{}
	for _, file := range files {
		seen[key(file)] = true
	}
	delete(seen, "")
	return slices.Sorted(maps.Keys(seen))
}

// folderAt returns the key for a file's folder at some depth.
func folderAt(depth int) func(entry) string {
	return func(file entry) string {
		if depth >= len(file.folders) {
			return ""
		}
		return file.folders[depth]
	}
}

// splitByFolders finds the first level of folders that are splits or folds, and takes it out of the files' folders.
func (c *catalog) splitByFolders() {
	const deepest = 4
	for depth := range deepest {
		names := distinct(c.files, folderAt(depth))
		splits := partsAmong(names)
		if splits == nil {
			continue
		}
		inOneTree := depth == 0 || len(distinct(c.files, folderAt(depth-1))) == 1
		mayBeClass := len(splits) == 1 && distinct(c.files, folderAt(depth+1)) == nil && c.kind != tables
		isStray := len(splits) == 1 && !inOneTree
		if mayBeClass || isStray {
			continue
		}
		if c.mostAreIn(splits, folderAt(depth)) || inOneTree && c.shareFolder(splits, depth) {
			c.assignSplits(splits, folderAt(depth))
			c.dropSplitFolders(depth)
			return
		}
	}
}

// shareFolder reports whether two splits at some depth hold a folder of the same name, as they do each class's.
func (c *catalog) shareFolder(splits map[string]Split, depth int) bool {
	splitOf := map[string]Split{}
	for _, file := range c.files {
		split, isSplit := splits[folderAt(depth)(file)]
		inner := folderAt(depth + 1)(file)
		if !isSplit || inner == "" {
			continue
		}
		if other, seen := splitOf[inner]; seen && other != split {
			return true
		}
		splitOf[inner] = split
	}
	return false
}

// mostAreIn reports whether most files have a key that is one of the splits.
func (c *catalog) mostAreIn(splits map[string]Split, key func(entry) string) bool {
	count := 0
	for _, file := range c.files {
		if _, found := splits[key(file)]; found {
			count++
		}
	}
	return 2*count > len(c.files)
}

// dropSplitFolders takes the splits at a depth out of the files' folders, with what only wraps them: the folders above
// that all files share, and one within that repeats a split's name and holds all of it.
func (c *catalog) dropSplitFolders(depth int) {
	shared := 0
	for shared < depth && len(distinct(c.files, folderAt(shared))) == 1 {
		shared++
	}
	holdsMore := map[string]bool{}
	for _, file := range c.files {
		if inner := folderAt(depth + 1)(file); inner != file.folders[depth] {
			holdsMore[file.folders[depth]] = true
		}
	}
	for i, file := range c.files {
		inner := file.folders[depth+1:]
		if !holdsMore[file.folders[depth]] {
			inner = inner[1:]
		}
		c.files[i].folders = slices.Concat(file.folders[shared:depth], inner)
	}
}

// splitByStems finds splits in the names of tables, as in train.csv or walk_test.csv, and takes them out of the stems.
func (c *catalog) splitByStems() {
	stem := func(file entry) string { return file.stem }
	stems := distinct(c.files, stem)
	splits := partsAmong(stems)
	if len(splits) < 2 || !c.mostAreIn(splits, stem) {
		return
	}
	c.assignSplits(splits, stem)
	for i, file := range c.files {
		words := strings.FieldsFunc(file.stem, func(r rune) bool { return r == '_' || r == '-' || r == ' ' })
		words = slices.DeleteFunc(words, func(word string) bool {
			_, _, isSplit := parseSplit(word)
			return isSplit || foldName.MatchString(file.stem)
		})
		c.files[i].stem = strings.Join(words, "_")
	}
}

// assignSplits gives each file the split of its key, and skips those that have none.
func (c *catalog) assignSplits(splits map[string]Split, key func(entry) string) {
	c.skip("what is in no split", func(file entry) bool {
		_, found := splits[key(file)]
		return !found
	})
	for i, file := range c.files {
		c.files[i].split = splits[key(file)]
	}
	c.splitNames = splits
}

// describeSplits says which folders, files or values of a column serve for what.
func describeSplits(splits map[string]Split) string {
	var names [splitCount][]string
	for _, name := range slices.Sorted(maps.Keys(splits)) {
		names[splits[name]] = append(names[splits[name]], name)
	}
	var texts []string
	for split := range splitCount {
		if names[split] != nil {
			texts = append(texts, fmt.Sprintf("%s for %v", quoteSome(names[split]), split))
		}
	}
	return "splits: " + strings.Join(texts, "; ")
}
