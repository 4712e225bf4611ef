package tflite

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"

	"github.com/hone/hone/tflite/internal/flat"
)

// headerSize covers the root's offset and the identifier.
const headerSize = 8

// Read returns a model file's content, for [Parse]. Before it takes the memory, it refuses a file that is no model,
// is past the format's limit or, unless memory is zero, has more bytes than that. A pipe is read as far as those allow.
func Read(file fs.File, memory int64) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	header, err := io.ReadAll(io.LimitReader(file, headerSize))
	if err != nil {
		return nil, err
	}
	if _, err := formatOf(header); err != nil {
		return nil, err
	}
	limit, tooLarge := int64(flat.MaxSize-bytes.MinRead), flat.ErrTooLarge
	if !info.Mode().IsRegular() {
		memory /= 4 // the buffer doubles, and the earlier ones linger
	}
	if memory > 0 && memory < limit && info.Size() <= limit {
		limit, tooLarge = memory, fmt.Errorf("the file is larger than the %d MiB of memory that are available for it", memory>>20)
	}
	if info.Size() > limit {
		return nil, tooLarge
	}
	content := bytes.NewBuffer(append(make([]byte, 0, max(info.Size(), headerSize)+bytes.MinRead), header...))
	if _, err := content.ReadFrom(io.LimitReader(file, limit+1-headerSize)); err != nil {
		return nil, err
	}
	if int64(content.Len()) > limit {
		return nil, tooLarge
	}
	return content.Bytes(), nil
}
