package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"weak"

	"github.com/kiln/kiln/internal/gpu/driver"
	"github.com/kiln/kiln/internal/gpu/ir"
	"github.com/kiln/kiln/internal/mem"
)

// minCache is how many bytes of free buffers are kept in any case. Beyond it, the cache may be as large
// as the allocator's slack, since buffers of many sizes take turns, or as the most that was in use since the device was last idle.
const minCache = 64 << 20

// allocator caches a device's buffers. The queue is in order, so a freed buffer
// can be handed out at once, while work on it is still queued. The device's
// lock guards it.
type allocator struct {
	limit, inUse, peak, cached int64
	// Go's collector does not see device memory, so it is run when the bytes in
	// use would pass goal. That is twice what the last run left, or slack more.
	goal, slack int64
	exact       bool // buffers have no padding, so that a checker sees any overrun

	free   map[int][]block // by capacity, the latest freed last
	leases map[*lease]struct{}
}

type block struct {
	handle driver.Buffer
	used   uint64 // the number of the latest batch that uses it
}

// lease is the part of a Buffer that outlives it, for its cleanup.
type lease struct {
	block          // with no handle once it is freed
	size, capacity int
	owner          weak.Pointer[Buffer]
	borrowed       bool         // it is other code's, and is neither counted nor cached
	settle         func() error // waits for other code that shares it, or is nil
}

func newAllocator(info driver.Info, limit int64) allocator {
	a := allocator{
		limit: cmp.Or(limit, info.Memory/10*9, mem.Total()/5*4, 4<<30),
		exact: os.Getenv("KILN_GPU_EXACT_ALLOC") == "1" && info.Target.Language == ir.PTX,
		free:  map[int][]block{}, leases: map[*lease]struct{}{},
	}
	a.slack = min(a.limit, cmp.Or(info.Memory, 2<<30)) / 8
	a.goal = a.slack
	return a
}

// Alloc returns a buffer of size bytes with any contents. If it is dropped
// without Free, it is freed some time after it has been collected.
func (d *Device) Alloc(ctx context.Context, size int) (*Buffer, error) {
	return d.alloc(ctx, size, false)
}

// Upload returns a buffer that holds a copy of data. For a long one it avoids
// the cached buffers that queued work still uses, so that the copy overlaps that work.
func (d *Device) Upload(ctx context.Context, data []byte) (*Buffer, error) {
	const long = 256 << 10
	b, err := d.alloc(ctx, len(data), len(data) >= long)
	if err != nil {
		return nil, err
	}
	if err := b.Write(ctx, data); err != nil {
		b.Free()
		return nil, err
	}
	return b, nil
}

func (d *Device) alloc(ctx context.Context, size int, preferIdle bool) (*Buffer, error) {
	most := d.info.MaxBuffer &^ 255
	if int64(size) > most {
		return nil, fmt.Errorf("need one buffer of %d bytes, and %s binds at most %d: %w", size, d.info.Name, most, driver.ErrOutOfMemory)
	}
	l := &lease{size: size, capacity: int(min(int64(mem.SizeClass(size)), most))}
	if d.memory.exact {
		l.capacity = (max(size, 1) + word - 1) &^ (word - 1)
	}
	b := &Buffer{device: d, lease: l}
	l.owner = weak.Make(b)

	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.grant(ctx, l, preferIdle); err != nil {
		return nil, err
	}
	a := &d.memory
	a.leases[l] = struct{}{}
	a.inUse += int64(size)
	a.peak = max(a.peak, a.inUse)
	d.touch()
	b.cleanup = runtime.AddCleanup(b, d.release, l)
	return b, nil
}

// grant gives a lease its block, trying the cheaper ways first.
func (d *Device) grant(ctx context.Context, l *lease, preferIdle bool) error {
	a, size := &d.memory, int64(l.size)
	if d.err != nil || d.reuse(l, preferIdle) {
		return d.err
	}
	collected := a.inUse+size > a.goal
	if collected {
		d.collect(size)
		if d.err != nil || d.reuse(l, false) {
			return d.err
		}
	}
	if a.cached > max(minCache, a.slack, a.peak) || a.cached > 0 && a.cached+int64(l.capacity) > a.limit-a.inUse {
		if err := d.trim(ctx); err != nil {
			return err
		}
	}
	err := d.create(l)
	if !errors.Is(err, driver.ErrOutOfMemory) {
		return err
	}
	if !collected {
		d.collect(size)
	}
	d.dropConstants()
	if err := d.trim(ctx); err != nil {
		return err
	}
	return d.create(l)
}

func (d *Device) reuse(l *lease, preferIdle bool) bool {
	const enough = 4 // busy blocks of a size, past which an upload had better wait
	a := &d.memory
	list := a.free[l.capacity]
	if len(list) == 0 || int64(l.size) > a.limit-a.inUse {
		return false
	}
	at := len(list) - 1
	if preferIdle {
		at = 0
		if list[0].used > d.queue.done && len(list) < enough && a.inUse+a.cached+int64(l.capacity) < a.goal {
			return false
		}
	}
	l.block = list[at]
	a.free[l.capacity] = slices.Delete(list, at, at+1)
	a.cached -= int64(l.capacity)
	return true
}

func (d *Device) create(l *lease) (err error) {
	if a := &d.memory; int64(l.size) > a.limit-a.inUse {
		return fmt.Errorf("need %d bytes on the device with %d in use, and the memory limit is %d: %w",
			l.size, a.inUse, a.limit, driver.ErrOutOfMemory)
	}
	l.handle, err = d.driver.Alloc(l.capacity)
	return d.note(err)
}

// collect finds the buffers that were dropped, before an allocation of some size.
func (d *Device) collect(size int64) {
	d.mu.Unlock()
	runtime.GC()
	d.mu.Lock()
	a := &d.memory
	a.sweep()
	live := a.inUse + size
	a.goal = min(live+max(live, a.slack), max(a.limit, live))
}

// trim gives the cached buffers back to the driver. It first empties the queue,
// for which the driver might otherwise wait while the lock is held.
func (d *Device) trim(ctx context.Context) error {
	err := d.drain(ctx)
	if err == nil {
		d.memory.dropCache(d.driver)
	}
	return err
}

// InUse returns the bytes in buffers that are neither freed nor collected, and
// the bytes that are kept for reuse, as free buffers or as constants.
func (d *Device) InUse() (inUse, cached int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed { // which freed even the constants that calls were reading
		return 0, 0
	}
	d.memory.sweep()
	return d.memory.inUse - d.constants.bytes, d.memory.cached + d.constants.bytes
}

func (d *Device) release(l *lease) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.memory.recycle(l)
	d.touch()
}

func (a *allocator) recycle(l *lease) {
	if l.handle == nil {
		return
	}
	if l.settle != nil {
		_ = l.settle() // the next call reports a lost device
	}
	if l.borrowed {
		l.handle = nil
		return
	}
	a.free[l.capacity] = append(a.free[l.capacity], l.block)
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
		for _, b := range list {
			dev.Free(b.handle)
		}
	}
	clear(a.free)
	a.cached = 0
}
