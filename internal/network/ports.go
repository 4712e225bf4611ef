package network

import (
	"github.com/hone/hone/internal/loop"
	"github.com/hone/hone/tflite"
)

// SavedPorts returns the base variant's outputs as the saved file will have them.
func (n *Network) SavedPorts() ([]tflite.Port, error) {
	base := n.Model.Base()
	if err := n.Calibrate(loop.Control{}); err != nil {
		return nil, err
	}
	moved := false
	for index, r := range base.Ranges {
		_, hasMoved := n.Quant.MovedRanges()[index]
		moved = moved || r.Output && hasMoved
	}
	if !moved {
		return base.Out, nil
	}
	// Only the ranges count here, so the weights need not be rounded and copied again.
	data, err := n.Engine.Encode(tflite.Changes{Ranges: n.Quant.MovedRanges()})
	if err != nil {
		return nil, err
	}
	return n.Model.PortsIn(data, base)
}
