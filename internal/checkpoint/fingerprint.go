package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Identity is what must be the same for a run to go on from a checkpoint.
type Identity struct {
	// Model is the digest of the model's file, and Weights that of the weights which were set before training.
	Model   string `json:"Model"`
	Weights string `json:"Weights"`
	// Data and Validation have the size and the digest of each data set.
	Data       string `json:"Data"`
	Validation string `json:"Validation"`
	// Settings has each one that is not zero, as text. Their names are part of the format.
	Settings map[string]string `json:"Recipe"`
	// Defaults has the values of the settings that the run left open. They outlast a release that has other defaults.
	Defaults map[string]json.RawMessage `json:"Defaults"`
}

// NewIdentity identifies a model's file, by its digest, and the settings of a run, of which those in defaults were left
// open. Their values must be finite.
func NewIdentity(model [sha256.Size]byte, settings, defaults map[string]any) Identity {
	id := Identity{
		Model: hex.EncodeToString(model[:]), Settings: map[string]string{}, Defaults: map[string]json.RawMessage{},
	}
	for name, value := range settings {
		// A setting at its zero is left out, so that one which a later release adds makes no difference.
		text := strings.ToValidUTF8(fmt.Sprint(value), "?")
		if !slices.Contains([]string{"", "0", "[]", "[0 0]", "false"}, text) {
			id.Settings[name] = text
		}
	}
	for name, value := range defaults {
		id.Defaults[name], _ = json.Marshal(value) // a finite number or a text
	}
	return id
}

// Digest identifies the content of a file.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// WeightsDigest identifies some weights, by their names and values.
func WeightsDigest(weights map[string]func() []float32) string {
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		digest.Write([]byte(strconv.Quote(name)))
		_ = binary.Write(digest, binary.LittleEndian, weights[name]()) // a hash takes all
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// DataDigest identifies a data set, by its length and by what has been written to a hash.
func DataDigest(samples int, digest hash.Hash) string {
	return fmt.Sprintf("%d samples with the digest %x", samples, digest.Sum(nil)[:8])
}

// Only returns the identity with none but the named settings.
func (id Identity) Only(settings ...string) Identity {
	id.Settings = maps.Clone(id.Settings)
	maps.DeleteFunc(id.Settings, func(name, _ string) bool { return !slices.Contains(settings, name) })
	return id
}

// CheckRun says how a checkpoint's model, settings or first weights differ from those of the run now, or returns nil.
func (id Identity) CheckRun(now Identity) error {
	if id.Model != now.Model {
		return errors.New("it is of another model")
	}
	names := slices.Concat(slices.Collect(maps.Keys(id.Settings)), slices.Collect(maps.Keys(now.Settings)))
	slices.Sort(names)
	var differences []string
	for _, name := range slices.Compact(names) {
		if was, is := id.Settings[name], now.Settings[name]; was != is {
			differences = append(differences, difference(name, was, is))
		}
	}
	switch {
	case differences != nil:
		return errors.New(strings.Join(differences, "; "))
	case id.Weights != now.Weights:
		return errors.New("it started from other weights")
	}
	return nil
}

// CheckData says how a checkpoint's data differs from that of the run now, or returns nil.
func (id Identity) CheckData(now Identity) error {
	switch {
	case id.Data != now.Data:
		return errors.New(difference("data", id.Data, now.Data))
	case id.Validation != now.Validation:
		return errors.New(difference("validation data", id.Validation, now.Validation))
	}
	return nil
}

func difference(name, was, is string) string {
	return fmt.Sprintf("its %s is %.100s, and this run's is %.100s",
		name, cmp.Or(was, "not set"), cmp.Or(is, "not set"))
}
