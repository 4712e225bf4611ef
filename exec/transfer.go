package exec

import (
	"fmt"
	"sync"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/compiler"
	"github.com/hone/hone/ir"
)

// maxStagingBytes bounds a staging buffer, as pinned memory is scarce. Larger transfers go in pieces.
const maxStagingBytes = 1 << 20

// stagingBuffer is the host memory, from a device's HostAllocator, that all transfers to and from the device go
// through. The device's stream then sees no other host memory, so it may require pinned or mapped pages.
type stagingBuffer struct {
	device *backend.DeviceContext
	buffer backend.Buffer
	// mutex guards memory, as workers run independent transfers side by side.
	mutex  sync.Mutex
	memory []byte
}

// transferDevice returns the device that a node copies to or from, or [ir.Host] if the node is no transfer.
// The compiler puts one side of every transfer on the host.
func transferDevice(g *ir.Graph, node ir.Node) ir.Place {
	if _, ok := node.Op.(ir.Copy); !ok {
		return ir.Host
	}
	if source := g.Operands[node.In[0]].Place; source != ir.Host {
		return source
	}
	return g.Operands[node.Out[0]].Place
}

// newStagingBuffer allocates for the largest of a plan's transfers to or from a device. It returns nil if there is
// none, or if the device has no host allocator and so takes any host memory.
func newStagingBuffer(plan *compiler.Plan, device *backend.DeviceContext) (*stagingBuffer, error) {
	if device.Place == ir.Host || device.HostAllocator == nil {
		return nil, nil
	}
	g := plan.Graph.Graph
	largest := int64(0)
	for _, node := range g.Nodes {
		if transferDevice(g, node) != device.Place {
			continue
		}
		bytes := int64(g.Operands[node.In[0]].SampleBytes())
		if g.Scope(node.In[0]) == ir.PerSample {
			bytes *= int64(plan.MicroBatch)
		}
		largest = max(largest, bytes)
	}
	if largest == 0 {
		return nil, nil
	}
	s := &stagingBuffer{device: device}
	memory, err := device.HostReserve(&s.buffer, int(min(largest, maxStagingBytes)))
	if err != nil {
		return nil, fmt.Errorf("host memory for transfers with %q: %w", device.Place, err)
	}
	s.memory = memory
	return s, nil
}

// stageTransfers replaces the kernel of each transfer whose device has a staging buffer. kernels has an entry for
// each node.
func (e *Executor) stageTransfers(a *arena, kernels [][]backend.Kernel) {
	g := e.plan.Graph.Graph
	for position, node := range g.Nodes {
		staging := e.memory[transferDevice(g, node)].staging
		if staging == nil {
			continue
		}
		dst, src := a.tensors[node.Out[0]], a.tensors[node.In[0]]
		transfer := staging.upload
		if dst.Place == ir.Host {
			transfer = staging.download
		}
		run := func(r *backend.Run) error { return transfer(dst.Bytes(r), src.Bytes(r)) }
		kernels[position] = []backend.Kernel{{Node: position, Run: run}}
	}
}

// upload copies from the host to the device.
func (s *stagingBuffer) upload(dst, src []byte) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for done := 0; done < len(src); done += len(s.memory) {
		count := copy(s.memory, src[done:])
		if err := s.device.Copy(dst[done:][:count], s.memory[:count]); err != nil {
			return err
		}
	}
	return nil
}

// download copies from the device to the host.
func (s *stagingBuffer) download(dst, src []byte) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for done := 0; done < len(src); done += len(s.memory) {
		count := min(len(s.memory), len(src)-done)
		if err := s.device.Copy(s.memory[:count], src[done:][:count]); err != nil {
			return err
		}
		copy(dst[done:], s.memory[:count])
	}
	return nil
}
