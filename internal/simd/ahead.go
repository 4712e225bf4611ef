package simd

import "unsafe"

const (
	lineFloats = 16
	// maxBurst is the most lines to ask for at once. Processors drop prefetches that find their queue full.
	maxBurst = 24
)

// Ahead is a queue of memory that will be needed soon. Kernels prefetch it a little at a time as they compute,
// which hides the memory's latency behind their arithmetic. A nil Ahead is always empty.
type Ahead struct {
	// Urgent goes before the rest.
	Urgent      []float32
	rest        [8][]float32
	next, count int
}

// Add puts memory at the end of the queue, unless that is full.
func (a *Ahead) Add(memory []float32) {
	if len(memory) > 0 && a.count < len(a.rest) {
		a.rest[a.count] = memory
		a.count++
	}
}

// prefetching is the state of a kernel's prefetches: it moves at by step bytes at each of its steps,
// and by burst lines at each run of steps.
type prefetching struct {
	at          uintptr
	step, burst int
}

// batch returns how many of some tiles, each of which can fetch that many lines, should go by before the queue's next
// entry is taken.
func (a *Ahead) batch(lines, tiles int) int {
	if a == nil || lines == 0 || a.next == a.count {
		return tiles
	}
	head := len(a.Urgent)
	if head == 0 {
		head = len(a.rest[a.next])
	}
	return min(tiles, 1+(head-1)/(lineFloats*lines))
}

// take hands a kernel as much of the queue's head as it can fetch. idle is any address in cache.
func (a *Ahead) take(idle *float32, steps, runs int) prefetching {
	if a == nil || len(a.Urgent) == 0 && a.next == a.count {
		return prefetching{at: uintptr(unsafe.Pointer(idle))}
	}
	head := &a.Urgent
	if len(*head) == 0 {
		head = &a.rest[a.next]
	}
	p, lines := prefetching{at: uintptr(unsafe.Pointer(&(*head)[0]))}, (len(*head)+lineFloats-1)/lineFloats
	if lines <= steps {
		p.step = (4*lineFloats*lines + steps - 1) / steps
	} else {
		p.step = 4 * lineFloats
		if runs > 0 {
			p.burst = min((lines-steps+runs-1)/runs, maxBurst)
		}
	}
	if *head = (*head)[min(len(*head), lineFloats*(steps+runs*p.burst)):]; head != &a.Urgent && len(*head) == 0 {
		a.next++
	}
	return p
}
