package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image/color"
	"maps"
	"slices"
	"sync"

	"github.com/hone/hone/dataset/internal/imagefile"
)

// levelScan finds the levels in the masks of all splits, when the first of those is decoded.
type levelScan struct {
	masks  *folder
	legend legend

	mu  sync.Mutex
	set *levelSet // nil until a scan has ended
}

// levelSet is the classes of a data set's masks.
type levelSet struct {
	notes
	levels []Level
	names  []string
	// byColour says that the values of the files' levels disagree or are missing, so their colours count.
	byColour bool
	classOf  map[int]byte // by key; ignoredByte for a level that is no class
}

// key returns the number that tells a level from others, and orders them.
func (s *levelSet) key(level imagefile.Level) int {
	if s.byColour {
		return colourKey(level.Colour)
	}
	return level.Value
}

func colourKey(c color.RGBA) int { return int(c.R)<<16 | int(c.G)<<8 | int(c.B) }

// classesOf returns the class of each of a mask's levels.
func (s *levelSet) classesOf(mask imagefile.Mask) (classOf [256]byte, err error) {
	for i, level := range mask.Levels {
		var known bool
		classOf[i], known = s.classOf[s.key(level)]
		if !known {
			return classOf, errors.New("it has changed since it was first read")
		}
	}
	return classOf, nil
}

// get passes over the masks that cannot be read, which decoding their split reports.
func (s *levelScan) get(ctx context.Context, format Format) (*levelSet, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.set != nil {
		return s.set, nil
	}
	var mu sync.Mutex
	found := map[foundLevel]int{} // the first mask that has each
	budget := newDecodeBudget(format)
	err := s.masks.eachImage(ctx, format.threads(), func(i int, file *imagefile.File) error {
		return budget.spend(ctx, file.MaskMemory(), func() error {
			mask, err := file.DecodeMask()
			mu.Lock()
			defer mu.Unlock()
			for _, level := range mask.Levels {
				key := foundLevel{level, mask.Paletted}
				if first, seen := found[key]; !seen || i < first {
					found[key] = i
				}
			}
			return err
		})
	})
	if _, onlyBad := errors.AsType[badFiles](err); err != nil && !onlyBad {
		return nil, err
	}
	set := newLevelSet(slices.Collect(maps.Keys(found)), s.legend)
	if len(set.levels) > ignoredByte {
		latest := s.masks.files[slices.Max(slices.Collect(maps.Values(found)))].name
		return nil, fmt.Errorf("%s: the masks have %d levels, over the limit of %d classes; the last to add one is %q",
			s.masks.root, len(set.levels), ignoredByte, latest)
	}
	s.set = set
	return set, nil
}

// foundLevel is a level of some mask.
type foundLevel struct {
	imagefile.Level
	paletted bool
}

// newLevelSet makes a class of each level, in ascending order. Among two others or more, 255 is no class, unless
// the legend names it.
func newLevelSet(found []foundLevel, names legend) *levelSet {
	s := &levelSet{classOf: map[int]byte{}}
	palette := map[int]color.RGBA{}
	for _, level := range found {
		other, seen := palette[level.Value]
		if level.Value < 0 || level.paletted && seen && other != level.Colour {
			s.byColour = true
		}
		if level.paletted {
			palette[level.Value] = level.Colour
		}
	}
	byKey := map[int]Level{}
	for _, each := range found {
		level := Level{Value: each.Value, Colour: cmp.Or(palette[each.Value], each.Colour)}
		if s.byColour {
			level = Level{Value: -1, Colour: each.Colour}
		}
		byKey[s.key(each.Level)] = level
	}
	keys := slices.Sorted(maps.Keys(byKey))
	if !s.byColour {
		names = names.withList(keys)
	}
	for _, key := range keys {
		level := byKey[key]
		name := names.nameOf(level)
		if meansIgnore(name) || name == "" && isIgnoreValue(level.Value) && len(keys) > 2 {
			s.classOf[key] = ignoredByte
			s.addf("masks: the pixels of level %v are ignored", level)
			continue
		}
		name = cmp.Or(name, level.String())
		for slices.Contains(s.names, name) {
			name = fmt.Sprintf("%s (%v)", name, level)
		}
		s.classOf[key] = byte(len(s.levels))
		s.levels = append(s.levels, level)
		s.names = append(s.names, name)
	}
	return s
}

// isIgnoreValue reports whether a level is the highest of 8 or of 16 bits.
func isIgnoreValue(value int) bool { return value == 255 || value == 65535 }
