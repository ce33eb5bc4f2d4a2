//go:build (linux || darwin) && !android && !ios && (amd64 || arm64)

package mtl

import (
	"fmt"
	"runtime"

	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/driver/native"
)

type device struct {
	gpu
	queue     ID
	pipelines []ID
	lost      error
	batch
}

// buffer is in memory that the CPU and the GPU share.
type buffer struct {
	id       ID
	contents []byte
	batch    uint64 // the latest batch that uses it
}

func (d *device) Info() driver.Info { return d.info }

// do is pooled for the calls that fail on a lost device.
func (d *device) do(f func() error) error {
	if d.lost != nil {
		return d.lost
	}
	return d.pooled(f)
}

// Alloc keeps within the recommended working set. Metal would allocate more,
// and then fail the command buffers that use it.
func (d *device) Alloc(size int) (driver.Buffer, error) {
	b := new(buffer)
	if err := d.do(func() error {
		if int64(size) <= min(d.info.MaxBuffer, d.info.Memory-int64(d.send(d.id, selCurrentAllocatedSize))) {
			b.id = d.send(d.id, selNewBuffer, uintptr(size), resourceStorageModeShared)
		}
		if b.id == 0 {
			return fmt.Errorf("metal: allocating %d bytes: %w", size, driver.ErrOutOfMemory)
		}
		b.contents = native.Slice[byte](d.send(b.id, selContents), size)
		return nil
	}); err != nil {
		return nil, err
	}
	return b, nil
}

// Free need not wait, as a command buffer retains what it uses.
func (d *device) Free(b driver.Buffer) {
	_ = d.pooled(func() error {
		d.release(&b.(*buffer).id)
		return nil
	})
}

// Write copies straight into a buffer that no queued work uses. Otherwise it
// queues a copy from a temporary buffer, and so still does not wait.
func (d *device) Write(dst driver.Buffer, offset int, src []byte) error {
	b := dst.(*buffer)
	return d.do(func() error {
		if err := d.retire(batchesInFlight); err != nil {
			return err
		}
		if b.batch > d.completed && len(src) > 0 {
			if staging := d.stage(src); staging != 0 {
				defer d.release(&staging)
				return d.queueCopy(b, offset, staging, len(src))
			}
			if err := d.wait(); err != nil {
				return err
			}
		}
		copy(b.contents[offset:], src)
		return nil
	})
}

// stage returns a buffer that holds data, or nil if waiting is the better way.
func (d *device) stage(data []byte) ID {
	if len(data) > batchBytes {
		return 0
	}
	var pin runtime.Pinner
	defer pin.Unpin()
	return d.send(d.id, selNewBufferWithBytes, pinned(&pin, &data[0]), uintptr(len(data)), resourceStorageModeShared)
}

func (d *device) Read(dst []byte, src driver.Buffer, offset int) error {
	if err := d.Wait(); err != nil {
		return err
	}
	copy(dst, src.(*buffer).contents[offset:])
	return nil
}

func (d *device) Wait() error { return d.do(d.wait) }

func (d *device) Close() error {
	return d.pooled(func() (err error) {
		if d.lost == nil {
			err = d.wait()
		}
		d.abandon()
		for i := range d.pipelines {
			d.release(&d.pipelines[i])
		}
		d.release(&d.queue)
		return err
	})
}
