package network

import (
	"errors"
	"fmt"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/engine"
	"github.com/hone/hone/internal/feed"
	"github.com/hone/hone/internal/machine"
)

// Forecast bounds the memory of a Fit whose data is yet to be decoded.
type Forecast struct {
	// Held is the bytes that it takes throughout beside its programs, and Stage those that it takes before it trains.
	Held, Stage int64
	// Training predicts its program's usage.
	Training func() (engine.Usage, error)
}

const (
	// smallDecoding is what decoding may take without a check. Any job has that much to spare before it compiles.
	smallDecoding = 2 << 20
	// maxLingering bounds the garbage that the image before leaves. A larger one is collected at once.
	maxLingering = 4 << 20
)

// RoomToDecode returns the memory that decoded samples may take: half of what a Fit on them would leave of the limit.
// The images that are being decoded at once get half of what is free until then. If the limit is too low for decoding itself, the
// MemoryError has one that suits the Fit too.
func (n *Network) RoomToDecode(demand dataset.Demand, fit Forecast) (feed.Allowance, error) {
	var inRAM int64 // the samples take memory wherever they go
	if machine.TemporaryInMemory() {
		inRAM = demand.Decoded
	}
	kept := demand.Held + inRAM
	working := demand.Working + min(demand.Working, maxLingering)
	left := n.Engine.Spare() - kept - working
	canDecode := left >= 0 || inRAM+demand.Working <= smallDecoding

	release := n.Engine.Hold(kept + fit.Held)
	defer release()
	var spare int64
	var err error
	// A large head that the data will replace must not break the limit merely by being planned for.
	if !canDecode || n.Engine.HasRoomToPlanTraining() {
		spare, err = n.Engine.Admit(max(fit.Stage, working-fit.Held), fit.Training)
	}
	if canDecode {
		n.Engine.MakeRoom(kept + working + spare)
		// The job may be no Fit. If it is, a failure leaves no room, and shows again when the model runs.
		samples := max(min(spare/2, left/2, engine.MaxCacheBytes), 1)
		return feed.Allowance{Samples: samples, Working: max(left/2, 1)}, nil
	}
	if _, tight := errors.AsType[*engine.MemoryError](err); !tight { // the programs that there are now are in the way
		err = n.Engine.Refuse(-left)
	}
	if demand.Working > smallDecoding {
		err = fmt.Errorf("%w: decoding %s takes %d MiB", err, demand.Largest, demand.Working>>20)
	}
	if inRAM > 0 && !errors.Is(err, machine.ErrTemporaryInMemory) {
		err = fmt.Errorf("%w: %w", err, machine.ErrTemporaryInMemory)
	}
	return feed.Allowance{}, err
}
