package gpu

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/kiln/kiln/internal/driver"
)

// ErrClosed reports the use of a closed device or a freed buffer.
var ErrClosed = errors.New("use after Close")

// ErrArgument reports a launch or transfer that does not fit its kernel or buffer.
var ErrArgument = errors.New("invalid argument")

// Counters is the traffic that a device has seen.
type Counters struct {
	BytesWritten, BytesRead int64
	Launches, Threads       int64
}

// Device is an open GPU. It is safe for concurrent use.
type Device struct {
	info driver.Info
	lost atomic.Bool

	mu       sync.Mutex
	driver   driver.Device
	err      error // why the device no longer works
	memory   allocator
	programs programCache
	counters Counters
	handles  []driver.Buffer // reused by each launch
}

// Open opens a device, on which at most limit bytes may be in use.
func Open(d driver.Driver, index int, limit int64) (*Device, error) {
	dev, err := d.Open(index)
	if err != nil {
		return nil, err
	}
	return &Device{info: dev.Info(), driver: dev, memory: newAllocator(limit), programs: newProgramCache()}, nil
}

// Info describes the device.
func (d *Device) Info() driver.Info { return d.info }

// Lost reports whether the device has stopped working.
func (d *Device) Lost() bool { return d.lost.Load() }

// Counters returns the traffic so far.
func (d *Device) Counters() Counters {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counters
}

// Do runs f with the driver's device, which is its alone until it returns.
func (d *Device) Do(f func(driver.Device) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return d.err
	}
	err := f(d.driver)
	if errors.Is(err, driver.ErrDeviceLost) {
		d.err = err
		d.lost.Store(true)
	}
	return err
}

// Wait returns when all queued work is done.
func (d *Device) Wait() error { return d.Do(driver.Device.Wait) }

// Close frees every buffer and releases the device. Later calls do nothing.
func (d *Device) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.driver == nil {
		return nil
	}
	d.memory.releaseAll(d.driver)
	err := d.driver.Close()
	d.driver = nil
	if d.Lost() {
		return nil // the loss has been reported, and stays the reason
	}
	d.err = ErrClosed
	return err
}
