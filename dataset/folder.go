package dataset

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync"

	"github.com/hone/hone/internal/npz"
)

// mediaFile is an image or a recording in a folder.
type mediaFile struct {
	name   string // from the folder, with slashes
	class  int
	number float32 // its target, if that is no class
	*marks
}

// folder is the [Media] of images or recordings.
type folder struct {
	table
	notes
	kind     Kind
	root     string
	files    []mediaFile
	y        Field      // with no name if there are no targets
	classes  []string   // those of y
	levels   *levelScan // of the masks, if y has them
	progress func(done, total int)
}

func (f *folder) Kind() Kind             { return f.kind }
func (f *folder) Name(sample int) string { return f.files[sample].name }
func (f *folder) Close() error           { return nil }

func (f *folder) Decode(ctx context.Context, format Format) (Source, error) {
	if f.kind == Images {
		return f.decodeImages(ctx, format)
	}
	return f.decodeAudio(ctx, format)
}

// labelledTable returns a table of the given inputs, with the target of each sample's file as "y".
func (f *folder) labelledTable(samples int, x Field, inputs column, fileOf func(sample int) int) table {
	t := table{samples: samples, parts: f.parts}
	t.add(x, inputs)
	switch {
	case f.y.Name == "":
		return t
	case f.y.Annotation != 0:
		t.add(Field{Name: "y", Annotation: f.y.Annotation, Classes: f.y.Classes, Err: errNotDecoded}, column{})
		return t
	}
	t.add(f.y, column{width: 1, read: func(dst []float32, sample int64) error {
		file := f.files[fileOf(int(sample))]
		dst[0] = file.number
		if f.classes != nil {
			dst[0] = float32(file.class)
		}
		return nil
	}})
	return t
}

// oneSampleAFile gives the index of a sample's file where each file is one sample.
func oneSampleAFile(sample int) int { return sample }

// fileVisitor is given a file's index in its folder, and its content.
type fileVisitor func(file int, content *io.SectionReader) error

// eachFile visits the files from several goroutines. It goes on past those that fail, and returns them as [badFiles].
func (f *folder) eachFile(ctx context.Context, threads int, visit fileVisitor) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	queue := &fileQueue{folder: f}
	var workers sync.WaitGroup
	for range min(threads, len(f.files)) {
		workers.Go(func() {
			for ctx.Err() == nil {
				i, ok := queue.take()
				if !ok {
					return
				}
				err := visitFile(i, filepath.Join(f.root, f.files[i].name), visit)
				if errors.Is(err, errTemporaryFile) {
					stop(err)
				}
				queue.finish(i, err)
			}
		})
	}
	workers.Wait()
	if err := context.Cause(ctx); err != nil || queue.bad == nil {
		return err
	}
	return queue.bad.sorted()
}

func visitFile(index int, path string, visit fileVisitor) error {
	file, content, err := openRegular(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return visit(index, content)
}

// fileQueue hands out the indices of a folder's files in order, and keeps the account of those that are done.
type fileQueue struct {
	folder *folder

	mu         sync.Mutex
	next, done int
	bad        badFiles
}

func (q *fileQueue) take() (file int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == len(q.folder.files) {
		return 0, false
	}
	q.next++
	return q.next - 1, true
}

func (q *fileQueue) finish(file int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	f := q.folder
	if err != nil {
		q.bad = append(q.bad, badFile{root: f.root, name: f.files[file].name, err: npz.ExplainDamage(err)})
	}
	q.done++
	if f.progress != nil {
		f.progress(q.done, len(f.files))
	}
}
