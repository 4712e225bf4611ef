package network

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/hone/hone/internal/incremental"
	"github.com/hone/hone/internal/params"
	"github.com/hone/hone/tflite"
)

// This file keeps the class statistics of the head's features, from the model's file to the saved one.

const (
	// statisticsEntry names them in a file's list of metadata. entryBytes bounds what an entry takes beside its data.
	statisticsEntry, entryBytes = "HONE_CLASS_STATISTICS", 192
	// checksumBytes end the entry, and tie it to the file's weights.
	checksumBytes = 4
	// They take up to one part in statisticsParts of a file. Without directions, they may take alwaysBytes.
	statisticsParts, alwaysBytes = 10, 1 << 10
)

// statistics are kept in their stored form, so that a checkpoint gives back exactly the same.
type statistics struct {
	// inFile goes with the weights in the model's file, and current with those of that version.
	inFile, current []byte
	version         params.Version
	// leftOut says that the user wants none saved. notedSize says that the user knows them to be too large.
	leftOut, notedSize bool
}

// readStatistics takes those of the model's file, if they suit its head.
func (n *Network) readStatistics() {
	file := n.Model.File().Parsed
	entry := file.Metadata(statisticsEntry)
	if entry == nil || !n.Model.IsWhole() {
		return
	}
	stored := entry[:max(len(entry)-checksumBytes, 0)]
	_, err := n.DecodeStatistics(stored)
	if err == nil && binary.LittleEndian.Uint32(entry[len(stored):]) != file.Checksum() {
		err = errors.New("another program has changed the weights since they were taken")
	}
	if err != nil {
		n.Note("the model's class statistics are not used: %v", err)
		return
	}
	n.statistics.inFile = stored
	n.SetStoredStatistics(stored)
}

// DecodeStatistics checks that a stored form suits the model's head. It returns nil for nil.
func (n *Network) DecodeStatistics(stored []byte) (*incremental.Statistics, error) {
	if stored == nil {
		return nil, nil
	}
	head, _ := n.Model.Base().ClassHead()
	return incremental.Decode(stored, head.Classes(), head.Width)
}

// KeepsStatistics reports whether statistics are worth taking.
func (n *Network) KeepsStatistics() bool { return !n.statistics.leftOut && n.Model.IsWhole() }

// Statistics returns those of the head's features. They are nil if there are none, or if a weight has changed since.
func (n *Network) Statistics() *incremental.Statistics {
	s, _ := n.DecodeStatistics(n.StoredStatistics()) // they were checked when they were set
	return s
}

// SetStatistics replaces them by some that go with the weights as they are now, or by none for nil.
func (n *Network) SetStatistics(s *incremental.Statistics) {
	n.SetStoredStatistics(s.Encode(incremental.AnyRoom))
}

// StoredStatistics is [Network.Statistics] in the form that a checkpoint has.
func (n *Network) StoredStatistics() []byte {
	if n.statistics.version != n.Weights.Version() {
		return nil
	}
	return n.statistics.current
}

// SetStoredStatistics takes a result of [Network.StoredStatistics]. Those that are not finite, or that know only one
// class, are as good as none.
func (n *Network) SetStoredStatistics(stored []byte) {
	if _, err := n.DecodeStatistics(stored); err != nil {
		stored = nil
	}
	n.statistics.current = stored
	n.statistics.version = n.Weights.Version()
}

// statisticsChange returns what saving changes in the file's list of metadata.
func (n *Network) statisticsChange(asCSource bool) map[string][]byte {
	file := n.Model.File()
	old := file.Parsed.Metadata(statisticsEntry)
	size := len(file.Data)
	if old != nil {
		size -= len(old) + entryBytes
	}
	var stored []byte
	switch {
	case n.statistics.leftOut || asCSource:
	case n.Differs():
		stored = n.savedStatistics(size/statisticsParts - entryBytes)
	case n.statistics.inFile == nil: // an entry that was left aside stays as it is
		return nil
	default:
		stored = n.statistics.inFile
	}
	switch {
	case stored != nil:
		stored = slices.Concat(stored, make([]byte, checksumBytes))
	case old == nil:
		return nil
	}
	return map[string][]byte{statisticsEntry: stored}
}

// sealStatistics fills in the checksum of a new file's entry. Only the file shows how the weights have been rounded.
func sealStatistics(data []byte) error {
	file, err := tflite.Parse(data)
	if err != nil {
		return err
	}
	entry := file.Metadata(statisticsEntry) // a part of data
	binary.LittleEndian.PutUint32(entry[len(entry)-checksumBytes:], file.Checksum())
	return nil
}

// savedStatistics returns the stored form of what may be told of the samples in about that many bytes, or nil.
func (n *Network) savedStatistics(room int) []byte {
	if !n.Model.IsWhole() {
		return nil
	}
	stored := n.Statistics().Anonymous().Encode(room)
	if len(stored) <= max(room, alwaysBytes) {
		return stored
	}
	if !n.statistics.notedSize {
		n.statistics.notedSize = true
		n.Note("class statistics are not saved, as they would grow the file by over a tenth")
	}
	return nil
}
