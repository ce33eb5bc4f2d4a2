package tensor

import (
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
	version atomic.Int64 // counts updates in place
	// wrapped says that host is a caller's slice. That may change between ops,
	// so no other copy is kept.
	wrapped bool

	mu      sync.Mutex
	host    []byte // nil if there is no copy on the host
	block   *mem.Block
	buffers []*gpu.Buffer
	checked []string // the keys of CheckOnce that have passed
}

func (st *storage) release() {
	if st.refs.Add(-1) == 0 {
		st.keepOnly(nil, false)
	}
}

// keepOnly drops every copy but a buffer or the host's.
func (st *storage) keepOnly(buffer *gpu.Buffer, host bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if !host {
		st.block.Free()
		st.host, st.block = nil, nil
	}
	st.buffers = slices.DeleteFunc(st.buffers, func(b *gpu.Buffer) bool {
		if b != buffer {
			b.Free()
		}
		return b != buffer
	})
	st.checked = nil
}

// allocHost gives the storage host memory with any contents.
func (st *storage) allocHost() (err error) {
	if st.size == 0 {
		st.host = []byte{}
	} else if st.block, err = st.engine.heap.Alloc(st.size); err == nil {
		st.host = st.block.Data
	}
	return err
}

// allocOn gives the storage device memory with any contents.
func (st *storage) allocOn(dev *device) (*gpu.Buffer, error) {
	b, err := dev.Alloc(st.size)
	if err == nil {
		st.buffers = append(st.buffers, b)
	}
	return b, err
}

// onHost returns the host's copy, first fetching it if there is none.
func (st *storage) onHost() ([]byte, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	err := st.fetch()
	return st.host, err
}

func (st *storage) fetch() error {
	if st.host != nil {
		return nil
	}
	err := st.allocHost()
	if err == nil {
		if err = st.download(st.host); err != nil {
			st.block.Free()
			st.host, st.block = nil, nil
		}
	}
	return err
}

// download reads from the first device that still works.
func (st *storage) download(dst []byte) (err error) {
	for _, b := range st.buffers {
		if err = b.Read(dst, 0); err == nil {
			break
		}
	}
	return err
}

// read copies the elements to dst, and keeps no new copy.
func (st *storage) read(dst []byte) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.host == nil {
		return st.download(dst)
	}
	copy(dst, st.host)
	return nil
}

// on returns a device's copy, first uploading it if there is none. The copy of
// wrapped storage is new each time, and the caller frees it.
func (st *storage) on(dev *device) (*gpu.Buffer, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, b := range st.buffers {
		if b.Device() == dev.Device {
			return b, nil
		}
	}
	if err := st.fetch(); err != nil {
		return nil, err
	}
	b, err := dev.Alloc(st.size)
	if err != nil {
		return nil, err
	}
	if err := b.Write(st.host); err != nil {
		b.Free()
		return nil, err
	}
	if !st.wrapped {
		st.buffers = append(st.buffers, b)
	}
	return b, nil
}

func (st *storage) checkOnce(key string, check func() error) error {
	st.mu.Lock()
	passed := slices.Contains(st.checked, key)
	st.mu.Unlock()
	if passed {
		return nil
	}
	if err := check(); err != nil || st.wrapped {
		return err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.checked = append(st.checked, key)
	return nil
}
