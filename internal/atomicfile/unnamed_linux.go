package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// openUnnamed returns a file that vanishes with the process unless [giveName] puts
// it at path, or nil if the system has no such files there.
func openUnnamed(path string, mode fs.FileMode) *os.File {
	fd, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return nil
	}
	f := os.NewFile(uintptr(fd), path)
	if _, err := os.Stat(descriptorPath(f)); err != nil { // there is no /proc to link it through
		_ = f.Close()
		return nil
	}
	return f
}

func giveName(f *os.File) error {
	return unix.Linkat(unix.AT_FDCWD, descriptorPath(f), unix.AT_FDCWD, f.Name(), unix.AT_SYMLINK_FOLLOW)
}

func descriptorPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }
