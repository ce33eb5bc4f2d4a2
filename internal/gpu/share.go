package gpu

import (
	"context"
	"fmt"
	"runtime"
	"weak"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/internal/gpu/driver/cuda"
)

// This file shares buffers with other CUDA code in the process. Its streams are unknown, so
// the whole context is waited for when memory changes hands: at the start, and when it is freed.

// vectorAlignment is what kernels take the start of a buffer to have.
const vectorAlignment = 16

func (d *Device) sharer() (cuda.Device, error) {
	sharer, ok := d.driver.(cuda.Device)
	if !ok {
		return nil, fmt.Errorf("%s is no CUDA device: %w", d.info.Name, fault.ErrArgument)
	}
	return sharer, nil
}

// settle waits for other code, unless the device is closed or lost. The caller holds the lock.
func (d *Device) settle() error {
	if d.err != nil {
		return d.err
	}
	return d.note(d.driver.(cuda.Device).WaitForContext())
}

// Borrow returns a buffer on other code's memory, which kernels may only read. It is on the GPU with some CUDA ordinal.
func (d *Device) Borrow(ctx context.Context, ordinal int, address uintptr, size int) (*Buffer, error) {
	sharer, err := d.sharer()
	switch {
	case err != nil:
		return nil, err
	case ordinal != sharer.Ordinal():
		return nil, fmt.Errorf("got memory on CUDA's device %d, and the session is on %d: %w", ordinal, sharer.Ordinal(), fault.ErrArgument)
	case address == 0 || address%vectorAlignment != 0 || size%word != 0:
		return nil, fmt.Errorf("got %d bytes at %#x, want a multiple of %d at a multiple of %d: %w", size, address, word, vectorAlignment, fault.ErrArgument)
	}
	l := &lease{block: block{handle: sharer.Borrow(address, size)}, size: size, borrowed: true, settle: d.settle}
	b := &Buffer{device: d, lease: l}
	l.owner = weak.Make(b)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.finish(ctx); err != nil {
		return nil, err
	}
	b.cleanup = runtime.AddCleanup(b, d.release, l)
	return b, d.settle()
}

// Lend waits for queued work, and returns the buffer's CUDA ordinal and address. They hold until it is freed.
func (b *Buffer) Lend(ctx context.Context) (ordinal int, address uintptr, err error) {
	d := b.device
	sharer, err := d.sharer()
	if err != nil {
		return 0, 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.finish(ctx); err != nil {
		return 0, 0, err
	}
	if b.lease.handle == nil {
		return 0, 0, fault.ErrClosed
	}
	b.lease.settle = d.settle
	address, _ = sharer.Address(b.lease.handle)
	return sharer.Ordinal(), address, nil
}
