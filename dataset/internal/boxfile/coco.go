package boxfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
)

// maxCOCOEntries bounds each list of a COCO file. COCO's own has 860,001 annotations.
const maxCOCOEntries = 1 << 22

// COCO is the annotations of many photos.
type COCO struct {
	// Classes is in the order of the categories' ids.
	Classes []string
	Photos  []Photo
	// Strays has the ids of images that are annotated but not listed.
	Strays []string
}

// id is a number or a string, as text.
type id string

// UnmarshalJSON implements [json.Unmarshaler].
func (i *id) UnmarshalJSON(text []byte) error {
	if text[0] == '"' || string(text) == "null" {
		return json.Unmarshal(text, (*string)(i))
	}
	*i = id(strings.TrimSuffix(string(text), ".0"))
	return nil
}

// number may be in quotes. true is 1, and anything else that is no number is NaN.
type number float64

// UnmarshalJSON implements [json.Unmarshaler].
func (n *number) UnmarshalJSON(text []byte) error {
	value, err := parseDecimal(strings.Trim(string(text), `"`))
	switch {
	case string(text) == "true":
		value = 1
	case err != nil:
		value = math.NaN()
	}
	*n = number(value)
	return nil
}

type cocoImage struct {
	ID            id
	File          string `json:"file_name"`
	Width, Height number
}

type cocoCategory struct {
	ID            id
	Name          id
	Supercategory any
}

type cocoAnnotation struct {
	Image    id              `json:"image_id"`
	Category id              `json:"category_id"`
	Box      []number        `json:"bbox"`
	Crowd    number          `json:"iscrowd"`
	Outline  json.RawMessage `json:"segmentation"`
}

// cocoObject is an annotation whose Class is still its category's id.
type cocoObject struct {
	Object
	image id
	err   error
}

var cocoKey = regexp.MustCompile(`"(info|licenses|images|categories|annotations)"\s*:`)

// StartsLikeCOCO reports whether a file's first bytes may be those of COCO annotations.
func StartsLikeCOCO(r io.Reader) bool {
	start, _ := io.ReadAll(io.LimitReader(withoutBOM(r), 1024)) // parsing would report the error
	return cocoKey.Match(start)
}

// ParseCOCO reads a file an entry at a time, so that its polygons and masks take no memory.
func ParseCOCO(r io.Reader) (COCO, error) {
	decoder := json.NewDecoder(withoutBOM(r))
	switch first, err := decoder.Token(); {
	case err != nil:
		return COCO{}, damagedJSON(decoder, err)
	case first != json.Delim('{'):
		return COCO{}, ErrOtherFormat
	}
	var images []cocoImage
	var categories []cocoCategory
	var objects []cocoObject
	for decoder.More() {
		key, err := decoder.Token()
		switch key {
		case nil:
		case "images":
			images, err = decodeList(decoder, func(image cocoImage) cocoImage { return image })
		case "categories":
			categories, err = decodeList(decoder, func(category cocoCategory) cocoCategory { return category })
		case "annotations":
			objects, err = decodeList(decoder, cocoAnnotation.object)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return COCO{}, damagedJSON(decoder, err)
		}
	}
	if _, err := decoder.Token(); err != nil {
		return COCO{}, damagedJSON(decoder, err)
	}
	if images == nil || categories == nil {
		return COCO{}, ErrOtherFormat
	}
	return join(images, categories, objects)
}

func damagedJSON(decoder *json.Decoder, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON is cut short")
	}
	return fmt.Errorf("near byte %d: %w", decoder.InputOffset(), err)
}

// decodeList returns what is kept of each entry of the list that comes next.
func decodeList[Entry, Kept any](decoder *json.Decoder, keep func(Entry) Kept) ([]Kept, error) {
	first, err := decoder.Token()
	switch {
	case err != nil || first == nil:
		return nil, err
	case first != json.Delim('['):
		return nil, ErrOtherFormat
	}
	list := []Kept{}
	for decoder.More() {
		var entry Entry
		if err := decoder.Decode(&entry); err != nil {
			return nil, err
		}
		if len(list) == maxCOCOEntries {
			return nil, fmt.Errorf("a list has over the limit of %d entries", maxCOCOEntries)
		}
		list = append(list, keep(entry))
	}
	_, err = decoder.Token()
	return list, err
}

// object returns an annotation's bbox, which is x, y, width and height, or else the box around its polygons.
func (a cocoAnnotation) object() cocoObject {
	o := cocoObject{image: a.Image}
	var polygons [][]float64
	switch {
	case len(a.Box) == 4:
		x, y := float64(a.Box[0]), float64(a.Box[1])
		o.Object = Bounding("", []float64{x, y, x + float64(a.Box[2]), y + float64(a.Box[3])})
	case len(a.Box) == 0 && json.Unmarshal(a.Outline, &polygons) == nil && len(polygons) > 0:
		o.Object = Bounding("", slices.Concat(polygons...))
	default:
		o.err = errors.New("an annotation has no bbox of four numbers")
	}
	o.Class = string(a.Category)
	o.Crowd = a.Crowd > 0
	return o
}

// join gives each image its objects, and each of those its category's name.
func join(images []cocoImage, categories []cocoCategory, objects []cocoObject) (COCO, error) {
	var file COCO
	nameOf := map[string]string{}
	for _, category := range realCategories(categories, objects) {
		name := cmp.Or(strings.TrimSpace(string(category.Name)), string(category.ID))
		if other, seen := nameOf[string(category.ID)]; seen && other != name {
			return COCO{}, fmt.Errorf("the categories %.60q and %.60q have one id", other, name)
		}
		nameOf[string(category.ID)] = name
		file.Classes = append(file.Classes, name)
	}
	if len(file.Classes) > MaxClasses {
		return COCO{}, fmt.Errorf("it has over the limit of %d categories", MaxClasses)
	}
	indexOf := map[id]int{}
	for i, image := range images {
		if other, seen := indexOf[image.ID]; seen {
			return COCO{}, fmt.Errorf("the images %q and %q have one id", images[other].File, image.File)
		}
		indexOf[image.ID] = i
		file.Photos = append(file.Photos,
			Photo{File: withSlashes(image.File), Width: float64(image.Width), Height: float64(image.Height)})
	}
	for _, o := range objects {
		i, listed := indexOf[o.image]
		if !listed {
			file.Strays = append(file.Strays, string(o.image))
			continue
		}
		photo := &file.Photos[i]
		name, known := nameOf[o.Class]
		switch {
		case photo.Err != nil:
		case o.err != nil:
			photo.Err = o.err
		case !known:
			photo.Err = fmt.Errorf("the category %.20s is unknown", cmp.Or(o.Class, "of an annotation"))
		default:
			o.Class = name
			photo.Err = photo.Add(o.Object)
		}
	}
	slices.Sort(file.Strays)
	file.Strays = slices.Compact(file.Strays)
	return file, nil
}

// realCategories returns the categories in the order of their ids. It leaves out those that have no objects and only
// head others, as the first of a Roboflow export does, or stand for the background.
func realCategories(categories []cocoCategory, objects []cocoObject) []cocoCategory {
	used := map[id]bool{}
	for _, o := range objects {
		used[id(o.Class)] = true
	}
	dummies := map[string]bool{"background": true, "_background_": true, "__background__": true}
	for _, category := range categories {
		if parent, _ := category.Supercategory.(string); parent != string(category.Name) {
			dummies[parent] = true
		}
	}
	kept := slices.DeleteFunc(categories, func(c cocoCategory) bool {
		return !used[c.ID] && dummies[string(c.Name)]
	})
	slices.SortStableFunc(kept, func(a, b cocoCategory) int {
		return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID)) // as whole numbers
	})
	return kept
}
