package backend_test

import (
	"fmt"
	"log"

	"github.com/hone/hone/backend"
)

// verbose is an allocator that tells what it does.
type verbose string

func (v verbose) Alloc(bytes int) ([]byte, error) {
	fmt.Println(v, "gives", bytes)
	return backend.Heap{}.Alloc(bytes)
}

func (v verbose) Free(memory []byte) error {
	fmt.Println(v, "takes back", len(memory))
	return nil
}

func ExampleDeviceContext() {
	device := &backend.DeviceContext{
		Place:     "npu",
		Allocator: verbose("the device"), HostAllocator: verbose("the host"), ZeroAllocator: verbose("nobody"),
	}
	var buffer backend.Buffer
	defer buffer.Free() //nolint:errcheck // verbose cannot fail
	for _, bytes := range []int{0, 100, 60, 100} {
		if _, err := device.Reserve(&buffer, bytes); err != nil {
			log.Panic(err)
		}
	}
	if _, err := device.HostReserve(&buffer, 60); err != nil {
		log.Panic(err)
	}
	// Output:
	// nobody gives 0
	// nobody takes back 0
	// the device gives 100
	// the device takes back 100
	// the host gives 60
	// the host takes back 60
}

func ExampleGenerator() {
	var generator backend.Generator
	generator.Restore(backend.Draws{Seed: 42})
	saved := generator.State()

	var whole, halves [4]float32
	generator.Reserve(4).Normal(whole[:], 0, 1)

	generator.Restore(saved)
	draws := generator.Reserve(4)
	draws.Skip(2).Normal(halves[2:], 0, 1) // as two workers would, in any order
	draws.Normal(halves[:2], 0, 1)
	fmt.Println(whole == halves, generator.State())
	// Output: true {42 4}
}
