package conformance

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/ir/irtest"
)

// checkDevice allocates memory on a backend's device, copies into a part of it, and reads all of it back.
func checkDevice(b backend.Backend) (err error) {
	device := b.Device()
	if device == nil || device != b.Device() {
		return errors.New("each call must return the same context")
	}
	const bytes, from, to = 4000, 400, 1200
	memory, err := device.Alloc(bytes)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Wait(), device.Free(memory)) }()
	if len(memory) != bytes {
		return fmt.Errorf("it allocates %d bytes for %d", len(memory), bytes)
	}

	want := make([]byte, bytes)
	copy(want[from:to], dtype.AsBytes(irtest.NewRandom(0).Uniform(to-from, 1, 2)))
	if err := device.Copy(memory[from:to], want[from:to]); err != nil {
		return err
	}
	got := make([]byte, bytes)
	if err := device.Copy(got, memory); err != nil {
		return err
	}
	if !slices.Equal(want, got) {
		return errors.New("new memory, copied into in part, does not read back as those values among zeros")
	}
	return nil
}
