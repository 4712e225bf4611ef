package hone

import (
	"context"
	"errors"
)

// sharing is the key under which a context has the trainer whose Fit it belongs to.
type sharing struct{}

// pause comes before each batch. It returns why ctx has ended, if it has, and in a Fit it lets other goroutines use the trainer.
func (t *Trainer) pause(ctx context.Context) error {
	if ctx.Value(sharing{}) == t {
		t.unlocked(func() {})
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return nil
}

// unshared is for work whose graph borrows the training program's memory, which another goroutine's call may overwrite.
func unshared(ctx context.Context) context.Context { return context.WithValue(ctx, sharing{}, nil) }

// leaveCalibrated ends a Fit, after which its data is gone. One that was cancelled only copies the samples, which is
// quicker than running them, and leaves the rest to Save.
func (f *fitting) leaveCalibrated(ctx context.Context) (err error) {
	if err = f.calibrate(ctx); ctx.Err() == nil || !errors.Is(err, context.Cause(ctx)) {
		return err
	}
	shown := f.calibration.data
	if shown.feed == nil {
		return nil
	}
	if err := f.stream.close(); err != nil {
		return err
	}
	if f.stream.kept, err = f.newReservoir(shown.feed); err != nil {
		return err
	}
	return f.eachBatch(context.Background(), shown, func() error { return f.stream.kept.offer(shown.feed) })
}
