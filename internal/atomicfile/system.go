package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"syscall"
)

// System is the operations that change a disk. Tests replace it with one that fails.
type System interface {
	// Create makes a file that does not exist yet.
	Create(path string) (Handle, error)
	Mkdir(path string) error
	Rename(from, to string) error
	Remove(path string) error
	// SyncDir makes a directory's entries durable.
	SyncDir(path string) error
}

// Handle is a file that is being written.
type Handle interface {
	io.WriteCloser
	Chmod(mode fs.FileMode) error
	Sync() error
}

// OS is the real [System].
type OS struct{}

// Create implements [System]. os.CreateTemp would give mode 0600, and the umask cannot be read without changing it.
func (OS) Create(path string) (Handle, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// Mkdir implements [System].
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o777) }

// Rename implements [System].
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements [System].
func (OS) Remove(path string) error { return os.Remove(path) }

// SyncDir implements [System], where the system has a way to.
func (OS) SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // some network and FUSE file systems cannot sync a directory
	}
	return err
}
