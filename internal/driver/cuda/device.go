//go:build !kiln_nocuda && (linux || windows) && !android && (amd64 || arm64)

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/driver/native"
)

// stagingBytes is the size of the page-locked memory that lets a write return
// before the GPU has taken it.
const stagingBytes = 8 << 20

type device struct {
	lib *library
	gpu gpu

	context, stream uintptr
	popped          uintptr // where cuCtxPopCurrent puts its result
	lost            error

	modules []uintptr
	staging uintptr
	staged  int // bytes of staging that queued writes hold

	arguments []uint64  // scratch for a launch
	pointers  []*uint64 // to each of the arguments
}

var _ Device = (*device)(nil)

type buffer struct {
	address uintptr
	size    int
}

func openDevice(lib *library, g gpu) (driver.Device, error) {
	d := &device{lib: lib, gpu: g}
	doing := "opening " + g.info.Name
	if err := d.check(doing, lib.devicePrimaryCtxRetain.Call(uintptr(unsafe.Pointer(&d.context)), g.handle)); err != nil {
		return nil, err
	}
	if err := d.do(func() error {
		return cmp.Or(
			d.check(doing, lib.streamCreate.Call(uintptr(unsafe.Pointer(&d.stream)), streamNonBlocking)),
			d.check(doing, lib.memHostAlloc.Call(uintptr(unsafe.Pointer(&d.staging)), stagingBytes, 0)),
		)
	}); err != nil {
		return nil, errors.Join(err, d.release())
	}
	return d, nil
}

func (d *device) Info() driver.Info { return d.gpu.info }

// check is [library.check], and notes a lost device.
func (d *device) check(doing string, result uintptr) error {
	err := d.lib.check(doing, result)
	if d.lost == nil && errors.Is(err, driver.ErrDeviceLost) {
		d.lost = err
	}
	return err
}

// inContext calls f with the device's context current, and then gives the
// thread its own back, since other CUDA code in the process may count on it.
func (d *device) inContext(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.check("entering the context", d.lib.ctxPushCurrent.Call(d.context)); err != nil {
		return err
	}
	defer func() { d.lib.ctxPopCurrent.Call(uintptr(unsafe.Pointer(&d.popped))) }()
	return f()
}

// do is inContext for the calls that fail on a lost device.
func (d *device) do(f func() error) error {
	if d.lost != nil {
		return d.lost
	}
	return d.inContext(f)
}

func (d *device) OnStream(f func(stream uintptr) error) error {
	return d.do(func() error { return f(d.stream) })
}

func (d *device) Address(b driver.Buffer) (uintptr, int) {
	return b.(*buffer).address, b.(*buffer).size
}

func (d *device) Alloc(size int) (driver.Buffer, error) {
	b := &buffer{size: size}
	if err := d.do(func() error {
		result := d.lib.memAlloc.Call(uintptr(unsafe.Pointer(&b.address)), uintptr(size))
		return d.check(fmt.Sprintf("allocating %d bytes", size), result)
	}); err != nil {
		return nil, err
	}
	return b, nil
}

// Free waits first, because cuMemFree does not promise to.
func (d *device) Free(b driver.Buffer) {
	// An error of queued work is sticky, so the next call reports it.
	_ = d.inContext(func() error {
		return cmp.Or(d.synchronize(), d.check("freeing", d.lib.memFree.Call(b.(*buffer).address)))
	})
}

func (d *device) synchronize() error {
	err := d.check("running queued work", d.lib.streamSynchronize.Call(d.stream))
	if err == nil {
		d.staged = 0
	}
	return err
}

func (d *device) Wait() error { return d.do(d.synchronize) }

func (d *device) Write(dst driver.Buffer, offset int, src []byte) error {
	return d.do(func() error {
		address := dst.(*buffer).address + uintptr(offset)
		send := func(from uintptr) error {
			return d.check("writing", d.lib.memcpyHtoDAsync.Call(address, from, uintptr(len(src)), d.stream))
		}
		switch {
		case len(src) == 0:
			return nil
		case len(src) > stagingBytes:
			return d.whilePinned(src, send)
		case d.staged+len(src) > stagingBytes:
			if err := d.synchronize(); err != nil {
				return err
			}
		}
		from := d.staging + uintptr(d.staged)
		copy(native.Slice[byte](from, len(src)), src)
		d.staged += (len(src) + 255) &^ 255
		return send(from)
	})
}

func (d *device) Read(dst []byte, src driver.Buffer, offset int) error {
	if len(dst) == 0 {
		return d.Wait()
	}
	return d.do(func() error {
		address := src.(*buffer).address + uintptr(offset)
		return d.whilePinned(dst, func(to uintptr) error {
			return d.check("reading", d.lib.memcpyDtoHAsync.Call(to, address, uintptr(len(dst)), d.stream))
		})
	})
}

// whilePinned queues a copy that uses Go memory, and waits until it is done.
func (d *device) whilePinned(memory []byte, queue func(address uintptr) error) error {
	var pin runtime.Pinner
	defer pin.Unpin()
	pin.Pin(&memory[0])
	return cmp.Or(queue(uintptr(unsafe.Pointer(&memory[0]))), d.synchronize())
}

func (d *device) Close() error {
	var err error
	if d.lost == nil {
		err = d.Wait()
	}
	return errors.Join(err, d.release())
}

// release frees what the device holds. In a lost context each call fails, and
// the objects go when its last user lets go of it.
func (d *device) release() error {
	lib := d.lib
	err := d.inContext(func() (err error) {
		free := func(proc native.Proc, object uintptr) {
			if object != 0 {
				err = cmp.Or(err, d.check("closing", proc.Call(object)))
			}
		}
		for _, module := range d.modules {
			free(lib.moduleUnload, module)
		}
		free(lib.memFreeHost, d.staging)
		free(lib.streamDestroy, d.stream)
		return err
	})
	err = cmp.Or(err, d.check("closing", lib.devicePrimaryCtxRelease.Call(d.gpu.handle)))
	if d.lost == nil {
		return err
	}
	return nil
}
