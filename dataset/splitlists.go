package dataset

import (
	"bufio"
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// unlisted is the name of the split of the files that no list has.
const unlisted = "unlisted"

// splitByLists finds splits in text files with a path on each line, such as Speech Commands' validation_list.txt.
// Without a list for training, the files that none has train. It returns the names that are not those of such lists.
func (c *catalog) splitByLists(names []string) (others []string) {
	isCandidate := func(name string) bool {
		_, _, namesSplit := parseSplit(newEntry(name, plainText, nil).stem)
		return namesSplit && extension(name) == ".txt"
	}
	if c.splitNames != nil || !slices.ContainsFunc(names, isCandidate) {
		return names
	}
	files := newLocator(c.files)
	splits, listOf := map[string]Split{}, map[string]string{}
	hasTraining := false
	for _, name := range names {
		if !isCandidate(name) {
			continue
		}
		split, _, _ := parseSplit(newEntry(name, plainText, nil).stem)
		for _, file := range c.listedIn(name, files) {
			if other, found := listOf[file]; found && splits[other] != split {
				return names // they are several ways to split the files
			}
			listOf[file], splits[name] = name, split
			hasTraining = hasTraining || split == Training
		}
	}
	if len(splits) == 0 || hasTraining && len(splits) == 1 {
		return names
	}
	if !hasTraining {
		splits[unlisted] = Training
	}
	c.assignSplits(splits, func(file entry) string { return cmp.Or(listOf[file.name], unlisted) })
	return slices.DeleteFunc(names, func(name string) bool {
		_, isList := splits[name]
		return isList
	})
}

// listedIn returns the names of the files that the lines of a text file stand for.
func (c *catalog) listedIn(list string, files locator) (names []string) {
	file, content, err := openRegular(filepath.Join(c.root, list))
	if err != nil {
		return nil
	}
	defer file.Close()
	for lines := bufio.NewScanner(content); lines.Scan(); {
		listed := strings.ReplaceAll(strings.Trim(lines.Text(), " \ufeff"), `\`, "/")
		if i, err := files.find(manifest{name: list}, manifestRow{file: listed}); err == nil {
			names = append(names, files.files[i].name)
		}
	}
	return names
}
