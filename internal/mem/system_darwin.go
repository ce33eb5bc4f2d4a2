package mem

import "golang.org/x/sys/unix"

// Total returns the bytes of physical memory, or 0 if it cannot tell.
func Total() int64 {
	size, _ := unix.SysctlUint64("hw.memsize")
	return int64(size)
}

func inHugePages(b []byte) []byte { return b }
