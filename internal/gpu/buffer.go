package gpu

import (
	"fmt"
	"runtime"

	"github.com/kiln/kiln/internal/driver"
)

// Buffer is device memory.
type Buffer struct {
	device  *Device
	lease   *lease
	cleanup runtime.Cleanup
}

// Device returns the device that the buffer is on.
func (b *Buffer) Device() *Device { return b.device }

// Size returns the bytes that were asked for.
func (b *Buffer) Size() int { return b.lease.size }

// Handle returns the driver's buffer, or nil after Free. It is for use inside
// [Device.Do].
func (b *Buffer) Handle() driver.Buffer { return b.lease.handle }

// Free gives the buffer back for reuse. Later calls do nothing.
func (b *Buffer) Free() {
	b.cleanup.Stop()
	b.device.release(b.lease)
}

// Write copies src to the start of the buffer.
func (b *Buffer) Write(src []byte) error {
	return b.transfer(0, src, &b.device.counters.BytesWritten, func(dev driver.Device, offset int, words []byte) error {
		return dev.Write(b.lease.handle, offset, words)
	}, false)
}

// Read waits for queued work, and copies to dst from an offset that is a
// multiple of 4.
func (b *Buffer) Read(dst []byte, offset int) error {
	return b.transfer(offset, dst, &b.device.counters.BytesRead, func(dev driver.Device, offset int, words []byte) error {
		return dev.Read(words, b.lease.handle, offset)
	}, true)
}

// transfer hands host to the driver as whole words, padding the last.
func (b *Buffer) transfer(offset int, host []byte, counter *int64, move func(driver.Device, int, []byte) error, read bool) error {
	if offset < 0 || offset%4 != 0 || len(host) > b.Size()-offset {
		return fmt.Errorf("%d bytes at offset %d are not whole words of a buffer of %d: %w", len(host), offset, b.Size(), ErrArgument)
	}
	defer runtime.KeepAlive(b)
	return b.device.Do(func(dev driver.Device) error {
		if b.lease.handle == nil {
			return ErrClosed
		}
		*counter += int64(len(host))
		whole := len(host) &^ 3
		if whole > 0 {
			if err := move(dev, offset, host[:whole]); err != nil {
				return err
			}
		}
		if whole == len(host) {
			return nil
		}
		last := make([]byte, 4)
		copy(last, host[whole:])
		err := move(dev, offset+whole, last)
		if read {
			copy(host[whole:], last)
		}
		return err
	})
}
