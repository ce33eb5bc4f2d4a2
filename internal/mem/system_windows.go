package mem

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// Total returns the bytes of physical memory, or 0 if it cannot tell.
func Total() int64 {
	var status struct { // MEMORYSTATUSEX
		length, _     uint32
		totalPhysical uint64
		_             [6]uint64
	}
	status.length = uint32(unsafe.Sizeof(status))
	proc := windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")
	if ok, _, _ := proc.Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return 0
	}
	return int64(status.totalPhysical)
}

func inHugePages(b []byte) []byte { return b }
