package exchange

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strings"

	"github.com/hone/hone/internal/checkpoint"
	"github.com/hone/hone/internal/network"
	"github.com/hone/hone/internal/params"
)

// digestBytes is what a fingerprint keeps of each of its three digests.
const digestBytes = 8

// mismatches says what it means if each of the three digests differs.
var mismatches = [...]string{"another model", "other classes or another head", "another choice of what trains"}

// fingerprint has a digest of the model's file, one of its classes and one of what trains, a byte to a float.
func fingerprint(n *network.Network, weights []params.Info) (marks []float32) {
	model := n.Model
	classes := classesText(model.SharedLabels(), model.NewClasses())
	trained := weightsText(weights, n.Weights.Selection().AdapterScale())
	sums := [][sha256.Size]byte{model.Source().Digest, sha256.Sum256([]byte(classes)), sha256.Sum256([]byte(trained))}
	for _, sum := range sums {
		for _, b := range sum[:digestBytes] {
			marks = append(marks, float32(b))
		}
	}
	return marks
}

// classesText is the text that stands for a head's classes, such as `["cat" "dog"] [false true]`. It is part of the
// format.
func classesText(labels []string, newClasses []bool) string {
	return fmt.Sprintf("%q %v", labels, newClasses)
}

// weightsText is the text that stands for what trains, such as `[{w [2 3] int8 true} {b [2] int32 true}]`. It is part
// of the format. A factor on the adapters follows, unless it is 1.
func weightsText(weights []params.Info, adapterScale float32) string {
	entries := make([]string, len(weights))
	for i, w := range weights {
		entries[i] = fmt.Sprintf("{%s %d %s true}", w.Name, w.Shape, w.Type)
	}
	text := "[" + strings.Join(entries, " ") + "]"
	if adapterScale != 1 {
		text += fmt.Sprint(" scale ", adapterScale)
	}
	return text
}

func checkFingerprint(path string, file *checkpoint.Snapshot, wanted []float32) error {
	found := make([]float32, len(wanted))
	if err := file.Read(fingerprintArray, found); err != nil {
		return fmt.Errorf("a file of hone's weights has a fingerprint: %w", err)
	}
	for i, x := range found {
		if math.Round(float64(x)) != float64(wanted[i]) { // averaging may have rounded it
			return fmt.Errorf("%s: these weights are for %s", path, mismatches[i/digestBytes])
		}
	}
	return nil
}
