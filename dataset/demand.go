package dataset

import (
	"context"
	"sync"

	"github.com/hone/hone/dataset/internal/imagefile"
)

// Demand is what decoding some [Media] will take, in bytes.
type Demand struct {
	// Samples is the number of samples, and Decoded their size.
	Samples int
	Decoded int64
	// Shape is that of one sample of audio, which for a streaming model is a sequence of inputs.
	Shape []int
	// Held is what stays in memory beside them: the files' names and places, and each thread's buffers.
	Held int64
	// Working is what the file named Largest takes while it is decoded, beside [Format.MemoryLimit].
	Working int64
	Largest string
}

// Estimator is [Media] that can tell from its files' headers what decoding them will take. A folder is one.
type Estimator interface {
	// Estimate fails where Decode would, or leaves that to it.
	Estimate(ctx context.Context, format Format) (Demand, error)
}

// listedFileBytes is what a folder and its samples keep of a file, beside its name.
const listedFileBytes = 152

// listedDemand returns what can be told without opening a file.
func (f *folder) listedDemand(format Format) (Demand, error) {
	x, err := format.soleInput(f.contents())
	if err != nil {
		return Demand{}, err
	}
	var d Demand
	for _, file := range f.files {
		d.Held += listedFileBytes + 2*int64(len(file.name)) + file.annotationBytes()
	}
	if layout, ok := imageLayout(x.Shape); ok && f.kind == Images { // decoding refuses any other input
		sampleBytes := int64(f.cachedBytes(layout))
		d.Samples = len(f.files)
		d.Decoded = int64(d.Samples) * sampleBytes
		d.Held += int64(format.threads()) * sampleBytes
	}
	if f.y.Annotation != 0 {
		const thumbnailsBytes = 3 << 20 // for a report, which draws annotations on a photo's thumbnails
		d.Held += thumbnailsBytes
	}
	return d, nil
}

func (f *folder) Estimate(ctx context.Context, format Format) (Demand, error) {
	d, err := f.listedDemand(format)
	if err != nil {
		return Demand{}, err
	}
	if f.kind == Images {
		err = f.findLargestImage(ctx, format.threads(), &d)
		return d, err
	}
	audio, err := f.cutAudio(ctx, format)
	if err != nil {
		return Demand{}, err
	}
	d.Samples = audio.sampleCount()
	d.Shape = audio.input.Shape
	d.Decoded = int64(d.Samples) * int64(audio.width()) * float32Size
	d.Held += int64(format.threads()) * audio.threadBytes()
	if frontend := format.Frontend; frontend != nil {
		d.Held += frontend.Memory + int64(format.threads())*frontend.MemoryPerThread
	}
	return d, nil
}

// contents names the folder's files, for an error.
func (f *folder) contents() string {
	if f.kind == Images {
		return "images"
	}
	return "WAV files"
}

// findLargestImage fills in the image that takes the most memory to decode: of several, the first.
func (f *folder) findLargestImage(ctx context.Context, threads int, d *Demand) error {
	var mu sync.Mutex
	var largest int
	return f.eachImage(ctx, threads, func(i int, file *imagefile.File) error {
		need := file.Memory()
		if f.y.Annotation == Masks {
			need = f.memoryWithMask(i, file)
		}
		mu.Lock()
		defer mu.Unlock()
		if need > d.Working || need == d.Working && i < largest {
			largest = i
			d.Working = need
			d.Largest = f.files[i].name
		}
		return nil
	})
}
