package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/backend/builtin"
	cpu "github.com/hone/hone/backend/train"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/internal/simd"
)

// Options holds a context's settings. The zero value of each is its default.
type Options struct {
	// Seed fixes the initializers and dropout.
	Seed uint64
	// Threads is by default, and at most, the number of cores that the process may use.
	Threads int
	// Allocator gives all memory: that of tensors, and the working memory of ops.
	Allocator backend.Allocator
	// Backends are offered each op before the CPU is. If they are Required, an op that none takes is an error.
	Backends []backend.Backend
	Required bool
	// ISA forces a kernel set: portable, avx2, avx512, neon or rvv. By default it is $HONE_ISA, or else the fastest.
	ISA string
}

func (o Options) validate() error {
	if o.Threads < 0 {
		return fmt.Errorf("threads must be positive, not %d", o.Threads)
	}
	if slices.Contains(o.Backends, nil) || o.Required && len(o.Backends) == 0 {
		return errors.New("a backend is missing")
	}
	return nil
}

// threads returns the number of workers to start.
func (o Options) threads() int {
	cores := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	if o.Threads == 0 {
		return cores
	}
	return min(o.Threads, cores)
}

// Context makes tensors and runs ops. It comes from [NewContext], and those derived from it share all but their
// phase, layer and sinks. Many goroutines may use one, and their ops are serialized.
type Context struct {
	// Monitor has the observers and the account of memory, for which [Context.Observe] and [Context.Memory] are short.
	// A trainer that is given the same monitor adds to both. Do not replace it.
	Monitor *exec.Monitor

	core  *core
	phase Phase
	// layer is the path of the calls of [Context.Layer] that the context is inside.
	layer string
	sinks []Sink
	// trace is nil unless the context belongs to one.
	trace *Trace
}

// core is what derived contexts share.
type core struct {
	options Options
	isa     *simd.ISA
	device  *backend.DeviceContext
	// lastID is the ID of the newest tensor.
	lastID atomic.Int64

	// mutex guards the rest.
	mutex sync.Mutex
	store store
	cache planCache
	// arguments is room for those of one op, so that it allocates no list.
	arguments [][]float32
	cleanup   runtime.Cleanup
	closed    bool
}

// ErrClosed is the error of a context's tensors and ops after Close.
var ErrClosed = errors.New("the context is closed")

// NewContext returns a context in the phase [Eval].
func NewContext(options Options) (*Context, error) {
	isa, err := simd.Select(cmp.Or(options.ISA, os.Getenv("HONE_ISA")))
	if err != nil {
		return nil, err
	}
	if err := options.validate(); err != nil {
		return nil, err
	}
	processor, err := cpu.New(isa.Name())
	if err != nil {
		return nil, err
	}
	options.Backends = slices.Clone(options.Backends)

	device := &backend.DeviceContext{Allocator: options.Allocator}
	device.Generator.Restore(backend.Draws{Seed: ^options.Seed})
	device.HostGenerator.Restore(backend.Draws{Seed: options.Seed})
	backends := slices.Concat(options.Backends, []backend.Backend{processor.WithDevice(device), builtin.Backend{}})

	monitor := &exec.Monitor{}
	eager := exec.NewEager(backends, options.threads(), monitor)
	k := &core{
		options: options,
		isa:     isa,
		device:  device,
		store:   store{allocator: options.Allocator, monitor: monitor, idle: map[int][]*Data{}},
		cache:   planCache{eager: eager, plans: map[string]*plan{}},
	}
	// A context that is collected without Close must still stop its workers. Nobody is left to take the error.
	k.cleanup = runtime.AddCleanup(k, func(e *exec.Eager) { _ = e.Close() }, eager)
	return &Context{Monitor: monitor, core: k}, nil
}

// Close stops the workers and frees the working memory. Tensors keep their values. Closing again does nothing.
func (c *Context) Close() error {
	k := c.core
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.closed {
		return nil
	}
	k.closed = true
	k.cleanup.Stop()
	return errors.Join(k.store.dropIdle(), k.cache.eager.Close())
}

// Device is the host's context. The initializers draw from its HostGenerator, and dropout from its Generator.
func (c *Context) Device() *backend.DeviceContext { return c.core.device }

// Phase says whether a network is training.
type Phase int

// The phases.
const (
	Eval Phase = iota
	Train
	// bothPhases is the phase of a trace whose graph serves for training and for prediction.
	bothPhases
)

// String returns "train" or "eval".
func (p Phase) String() string {
	if p == Train {
		return "train"
	}
	return "eval"
}

// WithPhase returns a context like c in another phase.
func (c *Context) WithPhase(phase Phase) *Context {
	derived := *c
	derived.phase = Eval
	if phase == Train {
		derived.phase = Train
	}
	return &derived
}

var errPhaseInTrace = errors.New(
	"the traced function asks for the phase, but its graph serves for both: only Dropout may differ between them")

// Phase returns the context's phase. A trace that has not been given one fails if it is asked, as its graph
// would then be wrong either in training or once it is saved.
func (c *Context) Phase() Phase {
	if c.phase != bothPhases {
		return c.phase
	}
	c.trace.fail(errPhaseInTrace)
	return Eval
}

// InTraining reports whether the phase is [Train].
func (c *Context) InTraining() bool { return c.Phase() == Train }

// Func is a network, or a part of one.
type Func func(c *Context, x *Tensor) *Tensor

// Layer calls f under a name, which goes before those of its parameters and ops. Observers are told of its
// input and its result.
func (c *Context) Layer(name string, f Func, x *Tensor) *Tensor {
	if f == nil {
		return failed(fmt.Errorf("layer %q has no function", name))
	}
	inner := *c
	inner.layer = path.Join(c.layer, name)
	if !c.Monitor.Observed() {
		return f(&inner, x)
	}
	event := inner.event(exec.LayerBegan, "", x)
	inner.raise(event, x)
	start := time.Now()
	y := f(&inner, x)
	event.Kind = exec.LayerEnded
	event.Elapsed = time.Since(start)
	inner.raise(event, y)
	return y
}
