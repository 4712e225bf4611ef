package boxfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Config is what a data.yaml says, or a list of classes alone.
type Config struct {
	// Names is nil if the classes have none. They are then called by their numbers.
	Names []string
	// Keypoints says that rows go on after their box with points, which are then no polygon.
	Keypoints bool
	// Root is the folder that the splits' paths start from. Each of those is a folder of photos, or a list of them.
	Root                       string
	Training, Validation, Test []string
}

// ParseConfig reads a data.yaml. Its names are a list, or a map from their numbers.
func ParseConfig(r io.Reader) (Config, error) {
	text, err := readSmall(r)
	if err != nil {
		return Config{}, err
	}
	var file struct {
		Path                                string
		Names                               yaml.Node
		Count                               string    `yaml:"nc"`
		Keypoints                           yaml.Node `yaml:"kpt_shape"`
		Train, Val, Valid, Validation, Test paths
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return Config{}, err
	}
	if countKeys(&document) > maxKeys {
		return Config{}, fmt.Errorf("it has over the limit of %d keys", maxKeys)
	}
	lowerKeys(&document)
	if err := document.Decode(&file); err != nil {
		return Config{}, err
	}
	count, _ := strconv.Atoi(file.Count) // which may be left out
	if file.Names.IsZero() && count == 0 {
		return Config{}, ErrOtherFormat
	}
	names, err := namesOf(file.Names)
	switch {
	case err != nil:
		return Config{}, err
	case count < 0 || max(count, len(names)) > MaxClasses:
		return Config{}, fmt.Errorf("it must have from 1 to %d classes", MaxClasses)
	case names != nil && count != 0 && count != len(names):
		return Config{}, fmt.Errorf("nc is %d, but there are %d names", count, len(names))
	}
	for len(names) < count {
		names = append(names, strconv.Itoa(len(names)))
	}
	return Config{
		Names: names, Keypoints: !file.Keypoints.IsZero(), Root: withSlashes(file.Path),
		Training: file.Train, Validation: slices.Concat(file.Val, file.Valid, file.Validation), Test: file.Test,
	}, nil
}

// maxKeys bounds the keys of all maps together, as decoding a map takes time in the square of its length.
const maxKeys = MaxClasses + 1000

func countKeys(node *yaml.Node) (count int) {
	if node.Kind == yaml.MappingNode {
		count = len(node.Content) / 2
	}
	for _, child := range node.Content {
		count += countKeys(child)
	}
	return count
}

// lowerKeys puts a document's own keys in lower case. CVAT spells those of the splits as a project does, as in "Train".
func lowerKeys(document *yaml.Node) {
	for _, root := range document.Content {
		for key := 0; key < len(root.Content); key += 2 {
			root.Content[key].Value = strings.ToLower(root.Content[key].Value)
		}
	}
}

func namesOf(node yaml.Node) (names []string, err error) {
	switch node.Kind {
	case 0:
	case yaml.MappingNode:
		var byNumber map[string]string
		if err := node.Decode(&byNumber); err != nil {
			return nil, err
		}
		for number := range len(byNumber) {
			name, found := byNumber[strconv.Itoa(number)]
			if !found {
				return nil, fmt.Errorf("the names must be numbered from 0 with no gap, but %d is missing", number)
			}
			names = append(names, name)
		}
	case yaml.SequenceNode:
		for _, item := range node.Content {
			names = append(names, item.Value)
		}
	default:
		return nil, errors.New("names must be a list, or a map from the classes' numbers")
	}
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
		if names[i] == "" {
			return nil, fmt.Errorf("class %d has no name", i)
		}
	}
	return names, nil
}

// paths is one path or a list of them.
type paths []string

// UnmarshalYAML implements [yaml.Unmarshaler].
func (p *paths) UnmarshalYAML(node *yaml.Node) error {
	items := node.Content
	if node.Kind == yaml.ScalarNode {
		items = []*yaml.Node{node}
	}
	for _, item := range items {
		if path := withSlashes(item.Value); path != "" {
			*p = append(*p, path)
		}
	}
	return nil
}
