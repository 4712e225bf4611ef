package network

import (
	"maps"

	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tflite"
)

// Modified reports whether the network may compute something other than the file that it was opened from.
func (n *Network) Modified() bool { return n.Weights.Modified() || n.Model.HasNewHead() }

// Differs is [Network.Modified], but looks at the weights' values.
func (n *Network) Differs() bool { return n.Model.HasNewHead() || len(n.Weights.Differing()) > 0 }

// Encode is [Network.EncodeFor] for a file like the model's own.
func (n *Network) Encode() ([]byte, error) {
	return n.encode(tflite.Changes{}, n.Model.File().IsCSource())
}

// EncodeFor returns the content of the model's file with the current weights, in a destination's format. A quantized
// model is calibrated first. A network that is neither modified nor described keeps its metadata.
func (n *Network) EncodeFor(d modelfile.Destination) ([]byte, error) {
	return n.encode(d.Changes(), d.IsCSource())
}

func (n *Network) encode(format tflite.Changes, asCSource bool) ([]byte, error) {
	if err := n.Engine.AdmitSaving(); err != nil {
		return nil, err
	}
	format.Metadata = n.statisticsChange(asCSource)
	data, err := n.encodeWeights(loop.Control{}, format)
	if describes := n.Modified() || n.described; err == nil && describes {
		data, err = n.Model.WithMetadata(data) // which may add constants, for a scaling by channel
	}
	if err == nil && format.Metadata[statisticsEntry] != nil {
		err = sealStatistics(data)
	}
	return data, err
}

func (n *Network) encodeWeights(control loop.Control, changes tflite.Changes) ([]byte, error) {
	if err := n.Calibrate(control); err != nil {
		return nil, err
	}
	changes.Computed = n.Weights.Merged()
	maps.Copy(changes.Computed, n.Quant.RoundedWeights())
	changes.Ranges = n.Quant.MovedRanges()
	return n.Engine.Encode(changes)
}

// savedGraph returns a copy of a variant's graph as it will be in the saved file.
func (n *Network) savedGraph(control loop.Control, v *modelfile.Variant) (*ir.Graph, error) {
	asInFile := !n.Modified() || !n.Weights.Modified() && len(n.Quant.MovedRanges()) == 0
	if !v.Quantized || asInFile {
		return n.Weights.Graph(v), nil
	}
	data, err := n.encodeWeights(control, tflite.Changes{})
	if err != nil {
		return nil, err
	}
	return n.Model.ImportSaved(data, v)
}
