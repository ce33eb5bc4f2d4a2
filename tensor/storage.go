package tensor

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kiln/kiln/internal/gpu"
	"github.com/kiln/kiln/internal/mem"
)

// storage is the elements that a tensor and its views share. They are copied
// to a device when first used there, and all copies are equal: an update in
// place drops the others.
type storage struct {
	engine  *engine
	size    int
	refs    atomic.Int32
	traces  atomic.Int32 // of the refs, those that compiled functions hold
	version atomic.Int64 // counts updates in place
	// wrapped says that host is a caller's slice. That may change between ops,
	// so no other copy is kept.
	wrapped bool
	// borrowed says that a buffer is other CUDA code's memory, which is only read.
	borrowed bool

	mu      sync.RWMutex
	host    []byte // nil if there is no copy on the host
	block   *mem.Block
	buffers []*gpu.Buffer
	packed  []packedCopy
	passed  []Check // what the elements are known to pass, the latest last
}

func (st *storage) release() {
	if st.refs.Add(-1) == 0 {
		st.drop(nil, false) // nothing else can reach it
	}
}

// keepOnly drops every copy but a buffer or the host's.
func (st *storage) keepOnly(buffer *gpu.Buffer, host bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.drop(buffer, host)
}

func (st *storage) drop(buffer *gpu.Buffer, host bool) {
	if !host {
		st.block.Free()
		st.host, st.block = nil, nil
	}
	if st.buffers == nil && st.packed == nil && st.passed == nil {
		return
	}
	st.buffers = slices.DeleteFunc(st.buffers, func(b *gpu.Buffer) bool {
		if b != buffer {
			b.Free()
		}
		return b != buffer
	})
	for _, p := range st.packed {
		p.spare.Free()
	}
	st.passed, st.packed = nil, nil
}

// allocHost gives the storage host memory with any contents.
func (st *storage) allocHost() error {
	if st.size == 0 {
		st.host = []byte{}
		return nil
	}
	block, err := st.engine.heap.Alloc(st.size)
	if err == nil {
		st.block, st.host = block, block.Data
	}
	return err
}

// allocOn gives the storage device memory with any contents.
func (st *storage) allocOn(ctx context.Context, dev *device) (*gpu.Buffer, error) {
	b, err := dev.Alloc(ctx, st.size)
	if err == nil {
		st.buffers = append(st.buffers, b)
	}
	return b, err
}

func (st *storage) isOnHost() bool {
	st.mu.RLock()
	defer st.mu.RUnlock()
	return st.host != nil
}

// onHost returns the host's copy, first fetching it if there is none.
func (st *storage) onHost(ctx context.Context) ([]byte, error) {
	st.mu.RLock()
	host := st.host
	st.mu.RUnlock()
	if host != nil {
		return host, nil
	}
	fetched := storage{engine: st.engine, size: st.size}
	if err := fetched.allocHost(); err != nil {
		return nil, err
	}
	if err := st.read(ctx, fetched.host); err != nil {
		fetched.block.Free()
		return nil, err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.host == nil {
		st.host, st.block = fetched.host, fetched.block
	} else { // another goroutine was quicker
		fetched.block.Free()
	}
	return st.host, nil
}

// read copies the elements to dst, from the host or the first device that still
// works, and keeps no new copy. Ops can use the elements while it waits.
func (st *storage) read(ctx context.Context, dst []byte) (err error) {
	st.mu.RLock()
	if st.host != nil {
		defer st.mu.RUnlock()
		copy(dst, st.host)
		return nil
	}
	buffers := slices.Clone(st.buffers)
	st.mu.RUnlock()
	for _, b := range buffers {
		err = b.Read(ctx, dst, 0)
		if err == nil {
			break
		}
	}
	return err
}

// on returns a device's copy, first uploading it if there is none. The copy of
// wrapped storage is new each time, and the caller frees it.
func (st *storage) on(ctx context.Context, dev *device) (*gpu.Buffer, error) {
	b := st.bufferOn(dev)
	if b != nil {
		return b, nil
	}
	host, err := st.onHost(ctx)
	if err != nil {
		return nil, err
	}
	b, err = dev.Upload(ctx, host)
	if err != nil || st.wrapped {
		return b, err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if other := st.copyOn(dev); other != nil { // another goroutine was quicker
		b.Free()
		return other, nil
	}
	st.buffers = append(st.buffers, b)
	return b, nil
}

// bufferOn returns a device's copy, or nil.
func (st *storage) bufferOn(dev *device) *gpu.Buffer {
	st.mu.RLock()
	defer st.mu.RUnlock()
	return st.copyOn(dev)
}

// copyOn is bufferOn for a caller that holds the lock.
func (st *storage) copyOn(dev *device) *gpu.Buffer {
	for _, b := range st.buffers {
		if b.Device() == dev.Device {
			return b
		}
	}
	return nil
}

func (st *storage) hasPassed(check Check) bool {
	st.mu.RLock()
	defer st.mu.RUnlock()
	return slices.Contains(st.passed, check)
}

// maxPassed bounds the checks that one tensor remembers.
const maxPassed = 64

// notePassed remembers a check, unless the caller may change the elements.
func (st *storage) notePassed(check Check) {
	if st.wrapped || st.hasPassed(check) {
		return
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if len(st.passed) == maxPassed {
		st.passed = slices.Delete(st.passed, 0, 1)
	}
	st.passed = append(st.passed, check)
}
