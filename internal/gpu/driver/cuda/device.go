//go:build !kiln_nocuda && (linux || windows) && !android && (amd64 || arm64)

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/kiln/kiln/internal/gpu/driver"
	"github.com/kiln/kiln/internal/gpu/driver/native"
)

type device struct {
	lib *library
	gpu gpu

	context uintptr
	stream  uintptr // of kernels, and of the copies that must wait for them
	uploads uintptr // the stream of copies that need not
	lost    atomic.Pointer[error]
	// spills says that the system moves what does not fit the card to the host's
	// memory, where kernels crawl, and reports no error.
	spills bool

	mu      sync.Mutex // guards modules, since compiles overlap
	graphs  []uintptr
	modules []uintptr

	queue
	arguments []uint64  // scratch for a launch
	pointers  []*uint64 // to each of the arguments
}

var _ Device = (*device)(nil)

type buffer struct {
	address uintptr
	size    int
}

func openDevice(lib *library, g gpu, spills bool) (driver.Device, error) {
	d := &device{lib: lib, gpu: g, spills: spills}
	doing := "opening " + g.info.Name
	if err := d.check(doing, lib.devicePrimaryCtxRetain.Call(uintptr(unsafe.Pointer(&d.context)), g.handle)); err != nil {
		return nil, err
	}
	if err := d.do(func() error {
		return cmp.Or(
			d.check(doing, lib.streamCreate.Call(uintptr(unsafe.Pointer(&d.stream)), streamNonBlocking)),
			d.check(doing, lib.streamCreate.Call(uintptr(unsafe.Pointer(&d.uploads)), streamNonBlocking)),
		)
	}); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *device) Info() driver.Info { return d.gpu.info }

// check is [library.check], and notes a lost device.
func (d *device) check(doing string, result uintptr) error {
	err := d.lib.check(doing, result)
	if errors.Is(err, driver.ErrDeviceLost) {
		lost := err
		d.lost.CompareAndSwap(nil, &lost)
	}
	return err
}

// popped is where cuCtxPopCurrent puts its result, which nothing reads.
var popped uintptr

// inContext calls f with the device's context current, and then gives the
// thread its own back, since other CUDA code in the process may count on it.
func (d *device) inContext(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.check("entering the context", d.lib.ctxPushCurrent.Call(d.context)); err != nil {
		return err
	}
	defer d.lib.ctxPopCurrent.Call(uintptr(unsafe.Pointer(&popped)))
	return f()
}

// do is inContext for the calls that fail on a lost device.
func (d *device) do(f func() error) error {
	if lost := d.lost.Load(); lost != nil {
		return *lost
	}
	return d.inContext(f)
}

func (d *device) OnStream(f func(stream uintptr) error) error {
	return d.command(func() error { return f(d.stream) })
}

func (d *device) Address(b driver.Buffer) (uintptr, int) {
	return b.(*buffer).address, b.(*buffer).size
}

func (d *device) Borrow(address uintptr, size int) driver.Buffer { return &buffer{address, size} }

func (d *device) Ordinal() int { return d.gpu.ordinal }

func (d *device) WaitForContext() error {
	return d.do(func() error { return d.check("waiting for other CUDA code", d.lib.ctxSynchronize.Call()) })
}

func (d *device) Alloc(size int) (driver.Buffer, error) {
	b := &buffer{size: size}
	if err := d.do(func() error {
		if err := d.checkRoom(size); err != nil {
			return err
		}
		result := d.lib.memAlloc.Call(uintptr(unsafe.Pointer(&b.address)), uintptr(size))
		return d.check(fmt.Sprintf("allocating %d bytes", size), result)
	}); err != nil {
		return nil, err
	}
	return b, nil
}

func (d *device) checkRoom(size int) error {
	if !d.spills {
		return nil
	}
	var free, total uintptr
	result := d.lib.memGetInfo.Call(uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	if err := d.check("asking for the free memory", result); err != nil || uintptr(size) <= free {
		return err
	}
	return fmt.Errorf("cuda: allocating %d bytes with %d free: %w", size, free, driver.ErrOutOfMemory)
}

func (d *device) Free(b driver.Buffer) {
	// The errors that matter are sticky, so the next call reports them.
	_ = d.inContext(func() error { return d.check("freeing", d.lib.memFree.Call(b.(*buffer).address)) })
}

// Close frees what the device holds. In a lost context each call fails, and
// the objects go with the process.
func (d *device) Close() error {
	lib := d.lib
	err := d.inContext(func() (err error) {
		free := func(proc native.Proc, objects ...uintptr) {
			for _, object := range objects {
				if object != 0 {
					err = cmp.Or(err, d.check("closing", proc.Call(object)))
				}
			}
		}
		free(lib.graphExecDestroy, d.graphs...)
		free(lib.moduleUnload, d.modules...)
		free(lib.memFreeHost, d.slabs.all...)
		free(lib.eventDestroy, d.events.all...)
		free(lib.streamDestroy, d.stream, d.uploads)
		return err
	})
	err = cmp.Or(err, d.check("closing", lib.devicePrimaryCtxRelease.Call(d.gpu.handle)))
	if d.lost.Load() == nil {
		return err
	}
	return nil
}
