package device

import (
	"errors"
	"slices"
	"testing"

	"github.com/hone/hone/backend/conformance"
)

func TestConformance(t *testing.T) {
	b := New()
	defer b.Close()
	ran, err := conformance.Check(b)
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"FullyConnected", "FullyConnectedGrad", "Tanh", "TanhGrad"}; !slices.Equal(ran, want) {
		t.Errorf("it ran %v, and should run %v", ran, want)
	}
	if left := len(b.stream.memory.blocks); left > 0 {
		t.Errorf("%d blocks were never freed", left)
	}
}

func TestStreamRunsBehindItsCaller(t *testing.T) {
	b := New()
	defer b.Close()
	gate, overheated := make(chan struct{}), errors.New("overheated")
	b.stream.enqueue(func() error {
		<-gate
		return overheated
	})
	close(gate)
	if err := b.Device().Wait(); !errors.Is(err, overheated) {
		t.Errorf("the first Wait gave %v", err)
	}
	if err := b.Device().Wait(); err != nil {
		t.Errorf("the second Wait gave %v", err)
	}
}
