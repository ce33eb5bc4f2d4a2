package tensor

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/gpu"
	"github.com/kiln/kiln/internal/mem"
)

// engine is the state that all handles of a session share.
type engine struct {
	config
	heap          *mem.Heap
	current       atomic.Pointer[device] // nil for the CPU
	closed        atomic.Bool
	hostFallbacks atomic.Int64

	mu      sync.Mutex
	devices []*device // every GPU opened so far: tensors may still be on any
}

// device is an open GPU.
type device struct {
	*gpu.Device
	backend Backend
}

func newEngine(c config) (*engine, error) {
	b, err := c.backend()
	if err != nil {
		return nil, err
	}
	c.threads = cmp.Or(c.threads, min(runtime.GOMAXPROCS(0), maxThreads))
	c.tier = cmp.Or(c.tier, cpu.Tiers()[0])
	limit := min(cmp.Or(c.memoryLimit, mem.Total()/5*4, 4<<30), math.MaxInt/2)
	e := &engine{config: c, heap: mem.NewHeap(limit)}
	cpu.Reserve(c.threads)
	return e, e.setBackend(b)
}

func (e *engine) setBackend(b Backend) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed.Load() {
		return errSessionClosed
	}
	var dev *device
	switch b {
	case CPU:
	case Auto:
		for _, b := range backends {
			if dev == nil && b != CPU && b.automatic(e.device) {
				dev, _ = e.open(b) // a GPU that does not open is one that does not work
			}
		}
	default:
		var err error
		if dev, err = e.open(b); err != nil {
			return fmt.Errorf("back end %w", err) // drivers' errors start with their names
		}
	}
	e.current.Store(dev)
	return nil
}

func (e *engine) open(b Backend) (*device, error) {
	for i, dev := range e.devices {
		if dev.backend != b {
			continue
		}
		if !dev.Lost() {
			return dev, nil
		}
		_ = dev.Close() // a lost device has nothing more to report
		e.devices = slices.Delete(e.devices, i, i+1)
		break
	}
	found, err := b.devices()
	if err != nil {
		return nil, err
	}
	if e.device >= len(found) {
		return nil, fmt.Errorf("%s: got device %d, and there are %d: %w", b, e.device, len(found), ErrUnavailable)
	}
	opened, err := gpu.Open(gpu.Driver(string(b)), e.device, cmp.Or(e.memoryLimit, math.MaxInt64))
	if err != nil {
		return nil, err
	}
	dev := &device{opened, b}
	e.devices = append(e.devices, dev)
	return dev, nil
}

func (e *engine) openDevices() []*device {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.devices)
}

func (e *engine) close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed.Store(true)
	var errs []error
	for _, dev := range e.devices {
		errs = append(errs, dev.Close())
	}
	return errors.Join(errs...)
}

var errSessionClosed = fmt.Errorf("session: %w", ErrClosed)
