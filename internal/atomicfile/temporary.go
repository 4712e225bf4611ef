package atomicfile

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
)

const temporaryPrefix, temporarySuffix = ".hone-", ".tmp"

// errClaimed says that somebody else has a temporary file's claim, or has removed the file.
var errClaimed = errors.New("another writer took the temporary file")

// createTemporary tries again if another writer's sweep comes between making the file and claiming it.
func (f *File) createTemporary(dir string) (err error) {
	const attempts = 100
	for range attempts {
		f.temporary = fmt.Sprintf("%s%s%016x%s", dir, temporaryPrefix, rand.Uint64(), temporarySuffix)
		if f.file, err = f.system.Create(f.temporary); err != nil {
			return err
		}
		if f.claim, err = claim(f.temporary); !errors.Is(err, errClaimed) {
			return nil // a file system without locks has no sweeps either
		}
		f.Discard()
	}
	return err
}

// sweep removes the temporary files in dir whose writers are gone. dir is empty or ends in a separator.
func sweep(system System, dir string) {
	entries, _ := os.ReadDir(dir + ".") // a directory may take files without listing them
	for _, entry := range entries {
		name := entry.Name()
		if !entry.Type().IsRegular() || !strings.HasPrefix(name, temporaryPrefix) || !strings.HasSuffix(name, temporarySuffix) {
			continue
		}
		if held, err := claim(dir + name); err == nil {
			_ = system.Remove(dir + name)
			_ = held.Close()
		}
	}
}
