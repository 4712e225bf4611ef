package tensor_test

import (
	"errors"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/hone/hone/backend"
	"github.com/hone/hone/exec"
	"github.com/hone/hone/ir"
	"github.com/hone/hone/tensor"
)

// ledger is an allocator that knows the bytes that are out, and refuses more bytes at once than its limit.
type ledger struct {
	backend.Heap
	limit int
	out   atomic.Int64
}

func (l *ledger) Alloc(bytes int) ([]byte, error) {
	if bytes > l.limit {
		return nil, errors.New("out of memory")
	}
	l.out.Add(int64(bytes))
	return l.Heap.Alloc(bytes)
}

func (l *ledger) Free(memory []byte) error {
	l.out.Add(-int64(len(memory)))
	return nil
}

func TestTheAllocatorSeesEachByteOfTheAccount(t *testing.T) {
	memory := &ledger{limit: 4 << 20}
	c := newContext(t, tensor.Options{Allocator: memory})
	x := c.Ones(tensor.Float32, 1, 4, 9, 9)
	filter := c.HeNormal(5, 4, 3, 3)
	small := c.Zeros(tensor.Uint8, 3)
	y := c.Conv2D(x, filter, nil, same)
	require.EqualValues(t, 4*(4*81+5*36+1+5*81), c.Memory().Held[exec.ForTensors])
	require.Equal(t, memory.out.Load(), c.Memory().Used)
	require.ErrorContains(t, c.Ones(tensor.Float32, 2<<20).Err(), "out of memory")
	require.NoError(t, c.Release(x, filter, small, y))
	require.NoError(t, c.Close())
	require.Zero(t, memory.out.Load())
	require.Zero(t, c.Memory().Used)
}

func TestCollectedTensorsLeaveTheAccount(t *testing.T) {
	for _, allocator := range []backend.Allocator{nil, &ledger{limit: 4 << 20}} {
		c := newContext(t, tensor.Options{Allocator: allocator})
		c.Ones(tensor.Float32, 1000)
		require.EqualValues(t, 4000, c.Memory().Peak)
		require.Eventually(t, func() bool {
			runtime.GC()
			return c.Memory().Used == 0
		}, time.Minute, time.Millisecond)
	}
}

func TestReleaseSparesSharedData(t *testing.T) {
	c := newContext(t, tensor.Options{})
	x := c.Ones(tensor.Float32, 1000)
	reshaped := c.Reshape(x, 10, 100)
	require.NoError(t, c.Release(x, x, nil))
	c.Zeros(tensor.Float32, 1000)
	require.Equal(t, []float32{1000}, floats(t, c, c.Sum(reshaped)))
}

func TestWrapAndViewsCopyNothing(t *testing.T) {
	c := newContext(t, tensor.Options{})
	values := []float32{1, 2, 3, 4}
	var profile exec.Profile
	c.Observe(profile.Record)
	x := tensor.Wrap(c, values, 4)
	view := c.Flatten(c.Unsqueeze(c.FromData(x.Data(), 2, 2), 0), 0, -1)
	require.Equal(t, exec.Tally{Count: 4}, profile.Stats().Tensors)
	require.Empty(t, profile.Stats().Copies)
	values[0] = 7
	require.Equal(t, []float32{7, 2, 3, 4}, must(tensor.Values[float32](c, view))(t))
}

func TestObserversComeInOrderAndHearOfErrors(t *testing.T) {
	c := newContext(t, tensor.Options{})
	x := c.Ones(tensor.Float32, 2)
	var heard []string
	listener := func(name string) func(exec.Event) {
		return func(e exec.Event) {
			if e.Kind == exec.OpEnded {
				heard = append(heard, name+e.Op+map[bool]string{true: " failed"}[e.Err != nil])
			}
		}
	}
	remove := c.Observe(listener("1 "))
	c.Observe(listener("2 "))
	c.WithPhase(tensor.Train).Abs(x)
	remove()
	remove()
	c.Transpose(x)
	require.Equal(t, []string{"1 Abs", "2 Abs", "2 Transpose failed"}, heard)
}

func TestRandomTensorsFollowTheSeed(t *testing.T) {
	draw := func(seed uint64, threads int) (all [][]float64) {
		c := newContext(t, tensor.Options{Seed: seed, Threads: threads}).WithPhase(tensor.Train)
		random := []*T{
			c.HeNormal(400, 8, 5, 5),
			c.GlorotUniform(300, 300),
			c.Dropout(c.Ones(tensor.Float32, 90000), 0.2),
		}
		for _, x := range random {
			all = append(all, nil)
			for _, value := range floats(t, c, x) {
				all[len(all)-1] = append(all[len(all)-1], float64(value))
			}
		}
		return all
	}
	drawn := draw(1, 1)
	again := draw(1, 0)
	other := draw(2, 1)
	for i, want := range []struct{ mean, variance float64 }{{0, 2.0 / 200}, {0, 2.0 / 600}, {1, 0.25}} {
		require.True(t, slices.Equal(drawn[i], again[i]))
		require.False(t, slices.Equal(drawn[i], other[i]))
		require.InDelta(t, want.mean, stat.Mean(drawn[i], nil), 0.01)
		require.InEpsilon(t, want.variance, stat.Variance(drawn[i], nil), 0.03)
	}
}

func TestManyGoroutinesShareAContext(t *testing.T) {
	c := newContext(t, tensor.Options{})
	var running sync.WaitGroup
	for i := range 4 {
		addAndSum := func(c *C, x *T) *T { return c.Sum(c.AddScalar(x, float32(i))) }
		running.Go(func() {
			for size := 250; size < 280; size++ {
				sum, err := tensor.Values[float32](c, c.Tidy(addAndSum, c.Zeros(tensor.Float32, size)))
				assert.NoError(t, err)
				assert.Equal(t, []float32{float32(i * size)}, sum)
			}
		})
	}
	running.Wait()
}

func TestCustomOpsOfOneCodeStayApart(t *testing.T) {
	c := newContext(t, tensor.Options{})
	for _, value := range []float32{1, 2} {
		constant := &ir.Custom{Code: "Constant", Kernel: func(c *ir.Call) error {
			c.Out[0] = value
			return nil
		}}
		require.Equal(t, []float32{value}, floats(t, c, c.Custom(constant, c.Ones(tensor.Float32))))
	}
}

func TestTheMonitorIsReachableButNotEmbedded(t *testing.T) {
	c := newContext(t, tensor.Options{})
	var direct, throughContext exec.Profile
	c.Monitor.Observe(direct.Record)
	c.Observe(throughContext.Record)
	x := c.Abs(c.Ones(tensor.Float32, 1000))
	require.Equal(t, 1, direct.Stats().Ops)
	require.Equal(t, direct.Stats(), throughContext.Stats())
	require.GreaterOrEqual(t, c.Monitor.Memory().Held[exec.ForTensors], int64(4000))
	runtime.KeepAlive(x)
	for _, name := range []string{"Raise", "Hold"} {
		_, found := reflect.TypeFor[*C]().MethodByName(name)
		require.False(t, found, name)
	}
}

func TestSumsOfIntegersAreExactOrFail(t *testing.T) {
	c := newContext(t, tensor.Options{})
	sum := c.Sum(tensor.From(c, []int32{5, -7, 1 << 22}, 3))
	require.Equal(t, []int32{1<<22 - 2}, must(tensor.Values[int32](c, sum))(t))
	// The total is small, but float32 might have rounded on the way to it.
	cancelling := c.Sum(tensor.From(c, []int32{1 << 23, 1 << 23, 1, -1 << 23}, 4))
	require.ErrorContains(t, cancelling.Err(), "the magnitudes in a sum of integers")
}
