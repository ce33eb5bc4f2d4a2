// Package driver is the contract between kiln and a GPU interface. The
// packages below it implement it for CUDA, Metal and WebGPU. Caching, argument
// checks and locking are written once above it, in package gpu.
package driver

import (
	"errors"

	"github.com/kiln/kiln/internal/ir"
)

// Every error of a driver that has one of these causes wraps it.
var (
	// ErrUnavailable reports a missing or wrong-version library, no adapter,
	// or a driver that this build leaves out. The message says what to do.
	ErrUnavailable = errors.New("not available")
	// ErrOutOfMemory reports a refused allocation. The device stays usable.
	ErrOutOfMemory = errors.New("out of memory")
	// ErrCompile reports a rejected kernel, with the compiler's log. The
	// device stays usable.
	ErrCompile = errors.New("kernel does not compile")
	// ErrDeviceLost reports that only Free and Close still work on a device.
	ErrDeviceLost = errors.New("device lost")
)

// Driver finds and opens the devices of one GPU interface. It is safe for
// concurrent use, loads its library on first use, and prints nothing.
type Driver interface {
	// Devices lists the usable devices, best first. It returns at least one,
	// or an error that wraps ErrUnavailable.
	Devices() ([]Info, error)
	// Open opens the device at an index of that list. A device may be open
	// several times at once; each has its own queue and buffers.
	Open(index int) (Device, error)
}

// Info describes a device.
type Info struct {
	Name     string // "NVIDIA H100 80GB HBM3"
	Driver   string // the interface and its version, for bug reports
	Software bool   // the CPU emulates it, so it is never chosen automatically

	Memory    int64 // bytes of device memory, or 0 if the interface does not say
	MaxBuffer int64 // bytes in the largest buffer that a kernel can be given
	Target    ir.Target
}

// Buffer is device memory, which only the Device that made it can use.
type Buffer any

// Program is a compiled kernel, which only the Device that made it can use.
type Program any

// Device is an open device with one in-order queue: each call sees the effects
// of all earlier ones. Calls come one at a time, but from any goroutine and
// any OS thread. Sizes and offsets are multiples of 4 and inside their buffer.
type Device interface {
	Info() Info

	// Alloc returns a buffer with any contents. Its size is a positive
	// multiple of 256, at most Info.MaxBuffer.
	Alloc(size int) (Buffer, error)
	// Free gives a buffer back. Queued work that uses it is not disturbed.
	Free(b Buffer)
	// Write queues a copy to the device. The caller may reuse src at once.
	Write(dst Buffer, offset int, src []byte) error
	// Read waits for the queue and copies from the device.
	Read(dst []byte, src Buffer, offset int) error

	// Compile builds a kernel, which lasts until Close.
	Compile(src *ir.Source) (Program, error)
	// Launch queues 1 to 2^31-1 workgroups. A buffer that the kernel writes
	// appears once in buffers. The caller may reuse both slices at once.
	Launch(p Program, groups int, buffers []Buffer, words []uint32) error
	// Wait returns when the queue is empty, with any error of queued work.
	Wait() error

	// Close waits for the queue and releases the device and its programs. The
	// caller has freed every buffer, and makes no call afterwards.
	Close() error
}
