package gpu

import (
	"errors"
	"fmt"
	"runtime"
	"weak"

	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/mem"
)

// minCache is how many bytes of free buffers are kept in any case. Beyond it,
// the cache may be as large as the most that was ever in use.
const minCache = 64 << 20

// allocator caches a device's buffers. The queue is in order, so a freed buffer
// can be handed out at once, while work on it is still queued. The device's
// lock guards it.
type allocator struct {
	limit, inUse, peak, cached int64

	free   map[int][]driver.Buffer // by capacity
	leases map[*lease]struct{}
}

// lease is the part of a Buffer that outlives it, for its cleanup.
type lease struct {
	handle         driver.Buffer // nil once freed
	size, capacity int
	owner          weak.Pointer[Buffer]
}

func newAllocator(limit int64) allocator {
	return allocator{limit: limit, free: map[int][]driver.Buffer{}, leases: map[*lease]struct{}{}}
}

// Alloc returns a buffer of size bytes with any contents. If it is dropped
// without Free, it is freed some time after it has been collected.
func (d *Device) Alloc(size int) (*Buffer, error) {
	if int64(size) > d.info.MaxBuffer&^255 {
		return nil, fmt.Errorf("need one buffer of %d bytes, and %s binds at most %d: %w",
			size, d.info.Name, d.info.MaxBuffer&^255, driver.ErrOutOfMemory)
	}
	l := &lease{size: size, capacity: int(min(int64(mem.SizeClass(size)), d.info.MaxBuffer&^255))}
	b := &Buffer{device: d, lease: l}
	l.owner = weak.Make(b)
	try := func(dev driver.Device) error { return d.memory.grant(dev, l) }
	err := d.Do(try)
	if errors.Is(err, driver.ErrOutOfMemory) {
		runtime.GC()
		err = d.Do(func(dev driver.Device) error {
			d.memory.sweep()
			d.memory.dropCache(dev)
			if err := dev.Wait(); err != nil { // a driver may free only when its queue is empty
				return err
			}
			return try(dev)
		})
	}
	if err != nil {
		return nil, err
	}
	b.cleanup = runtime.AddCleanup(b, d.release, l)
	return b, nil
}

// InUse returns the bytes in buffers that are neither freed nor collected, and
// the bytes that are kept for reuse.
func (d *Device) InUse() (inUse, cached int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.memory.sweep()
	return d.memory.inUse, d.memory.cached
}

func (d *Device) release(l *lease) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.memory.recycle(l)
}

func (a *allocator) grant(dev driver.Device, l *lease) error {
	if int64(l.size) > a.limit-a.inUse {
		return fmt.Errorf("need %d bytes on the device with %d in use, and the memory limit is %d: %w",
			l.size, a.inUse, a.limit, driver.ErrOutOfMemory)
	}
	if list := a.free[l.capacity]; len(list) > 0 {
		l.handle, a.free[l.capacity] = list[len(list)-1], list[:len(list)-1]
		a.cached -= int64(l.capacity)
	} else {
		if a.cached > max(minCache, a.peak) || a.cached+int64(l.capacity) > a.limit-a.inUse {
			a.dropCache(dev)
		}
		handle, err := dev.Alloc(l.capacity)
		if err != nil {
			return err
		}
		l.handle = handle
	}
	a.leases[l] = struct{}{}
	a.inUse += int64(l.size)
	a.peak = max(a.peak, a.inUse)
	return nil
}

func (a *allocator) recycle(l *lease) {
	if l.handle == nil {
		return
	}
	a.free[l.capacity] = append(a.free[l.capacity], l.handle)
	a.cached += int64(l.capacity)
	a.inUse -= int64(l.size)
	l.handle = nil
	delete(a.leases, l)
}

// sweep recycles collected buffers without waiting for their cleanups.
func (a *allocator) sweep() {
	for l := range a.leases {
		if l.owner.Value() == nil {
			a.recycle(l)
		}
	}
}

func (a *allocator) dropCache(dev driver.Device) {
	for _, list := range a.free {
		for _, handle := range list {
			dev.Free(handle)
		}
	}
	clear(a.free)
	a.cached = 0
}

func (a *allocator) releaseAll(dev driver.Device) {
	for l := range a.leases {
		a.recycle(l)
	}
	a.dropCache(dev)
}
