package dataset

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/hone/hone/dataset/internal/imagefile"
	"github.com/hone/hone/internal/machine"
)

// withImage calls use with the image file at a path, whose header has been read.
func withImage(path string, use func(*imagefile.File) error) error {
	return visitFile(0, path, asImage(func(_ int, file *imagefile.File) error { return use(file) }))
}

// eachImage is [folder.eachFile] for images.
func (f *folder) eachImage(ctx context.Context, threads int, visit func(int, *imagefile.File) error) error {
	return f.eachFile(ctx, threads, asImage(visit))
}

func asImage(visit func(int, *imagefile.File) error) fileVisitor {
	return func(i int, content *io.SectionReader) error {
		file, err := imagefile.Open(content)
		if err != nil {
			return err
		}
		return visit(i, file)
	}
}

// decodeBudget keeps the images being decoded at once within the memory limit.
type decodeBudget struct {
	limit, available int64
	free             *semaphore.Weighted
	oversized        atomic.Int64
}

func newDecodeBudget(format Format) *decodeBudget {
	limit := max(cmp.Or(format.WorkingLimit, format.memoryLimit()), 1)
	return &decodeBudget{limit: limit, available: machine.AvailableMemory(), free: semaphore.NewWeighted(limit)}
}

// spend calls decode, which takes so many bytes, once there is room for them.
func (b *decodeBudget) spend(ctx context.Context, need int64, decode func() error) error {
	if b.available > 0 && need > b.available {
		return fmt.Errorf("decoding it takes %d MiB, but only %d MiB are available; shrink it",
			need>>20, b.available>>20)
	}
	if need > b.limit {
		b.oversized.Add(1)
	}
	if err := b.free.Acquire(ctx, min(need, b.limit)); err != nil {
		return err
	}
	defer b.free.Release(min(need, b.limit))
	if need > max(b.limit/16, 4<<20) {
		defer debug.FreeOSMemory() // or its pixels would stay resident after their budget is released
	}
	return decode()
}

// note tells of the images that were over the limit.
func (b *decodeBudget) note(n *notes) {
	if count := b.oversized.Load(); count > 0 {
		n.addf("images too large to decode within the memory limit were decoded one at a time: %d", count)
	}
}
