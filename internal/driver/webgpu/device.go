//go:build !kiln_nowebgpu && (linux || darwin || windows) && !android && !ios && (amd64 || arm64)

package webgpu

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/kiln/kiln/internal/driver"
)

type device struct {
	lib     *library
	adapter *adapter
	handle  handle
	queue   handle

	onReply, onError, onLost listener

	reply *event // the answer to the latest request, once it has come
	err   error  // the first error that no scope caught and no call has returned
	lost  error

	programs []*program
	groups   map[string]handle // bind groups, by program and buffers
	key      []handle          // scratch for a key of groups

	uniforms handle // the words of a batch's launches
	readback handle // mappable memory that reads pass through
	readSize int

	batch
}

type buffer struct {
	handle handle
	size   int
	batch  uint64 // the latest batch that uses it
}

func openDevice(lib *library, a *adapter) (driver.Device, error) {
	d := &device{lib: lib, adapter: a, groups: map[string]handle{}, batch: batch{number: 1}}
	d.onReply = listen(func(e event) { d.reply = &e })
	d.onError = listen(d.uncaught)
	d.onLost = listen(func(e event) { d.lose(e.message) })

	_, callback := callbacks()
	desc := &deviceDescriptor{
		requiredLimits:              &a.limits,
		deviceLostCallbackInfo:      d.onLost.info(callback),
		uncapturedErrorCallbackInfo: uncapturedErrorCallbackInfo{callback: callback, userdata1: uintptr(d.onError)},
	}
	lib.adapterRequestDevice.CallStructs(byValue(d.onReply.info(callback)), a.handle, uintptr(unsafe.Pointer(desc)))
	reply := d.takeReply()
	if uint32(reply.first) != statusSuccess {
		d.closeListeners()
		return nil, fmt.Errorf("webgpu: opening %s: %s: %w", a.info.Name, reply.message, driver.ErrUnavailable)
	}
	d.handle = reply.second
	d.queue = lib.deviceGetQueue.Call(d.handle)

	var err error
	if d.uniforms, err = d.createBuffer(uniformBytes, usageUniform|usageCopyDst); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *device) Info() driver.Info { return d.adapter.info }

func (d *device) takeReply() event {
	reply := d.reply
	d.reply = nil
	if reply == nil {
		return event{message: "wgpu-native did not answer"}
	}
	return *reply
}

func (d *device) lose(reason string) {
	if d.lost == nil {
		d.lost = fmt.Errorf("webgpu: %s: %w", strings.Join(strings.Fields(reason), " "), driver.ErrDeviceLost)
	}
}

// classify turns an error event into an error, and notes a lost device.
// wgpu-native reports most losses and some refused allocations as validation
// errors, which only the last line of their text tells apart.
func (d *device) classify(e event) error {
	message := strings.TrimSpace(e.message)
	cause := strings.TrimSpace(message[strings.LastIndexByte(message, '\n')+1:])
	switch {
	case strings.HasSuffix(cause, "device is lost"):
		d.lose(cause)
		return d.lost
	case uint32(e.second) == errorOutOfMemory || strings.HasPrefix(cause, "Not enough memory left"):
		return fmt.Errorf("webgpu: %w", driver.ErrOutOfMemory)
	}
	return fmt.Errorf("webgpu: %s", message)
}

// uncaught keeps an error that no scope caught. wgpu survives running out of memory
// when it creates a buffer, which has a scope, and not when it queues work.
func (d *device) uncaught(e event) {
	err := d.classify(e)
	if errors.Is(err, driver.ErrOutOfMemory) {
		d.lose("out of memory while queueing work")
	}
	if d.err == nil {
		d.err = err
	}
}

// check returns the error of the calls since the previous check.
func (d *device) check() error {
	err := d.err
	d.err = nil
	if d.lost != nil {
		return d.lost
	}
	return err
}

// scoped returns the first error of the calls that f makes.
func (d *device) scoped(f func()) error {
	filters := [...]uintptr{filterValidation, filterOutOfMemory}
	for _, filter := range filters {
		d.lib.devicePushErrorScope.Call(d.handle, filter)
	}
	f()
	_, callback := callbacks()
	var err error
	for range filters {
		d.lib.devicePopErrorScope.CallStructs(byValue(d.onReply.info(callback)), d.handle)
		if reply := d.takeReply(); uint32(reply.second) != errorNone && err == nil {
			err = d.classify(reply)
		}
	}
	if d.lost != nil {
		return d.lost
	}
	return err
}

func (d *device) createBuffer(size int, usage uint64) (handle, error) {
	var h handle
	err := d.scoped(func() {
		desc := &bufferDescriptor{usage: usage, size: uint64(size)}
		h = d.lib.deviceCreateBuffer.Call(d.handle, uintptr(unsafe.Pointer(desc)))
	})
	if err != nil {
		release(d.lib.bufferRelease, &h)
		return 0, fmt.Errorf("allocating %d bytes: %w", size, err)
	}
	return h, nil
}

func (d *device) Alloc(size int) (driver.Buffer, error) {
	if d.lost != nil {
		return nil, d.lost
	}
	if limit := d.adapter.info.MaxBuffer; int64(size) > limit {
		return nil, fmt.Errorf("webgpu: got a buffer of %d bytes, want at most %d: %w", size, limit, driver.ErrOutOfMemory)
	}
	h, err := d.createBuffer(size, usageStorage|usageCopySrc|usageCopyDst)
	if err != nil {
		return nil, err
	}
	return &buffer{handle: h, size: size}, nil
}

// Free drops a reference and does not destroy, so queued work keeps the memory.
func (d *device) Free(b driver.Buffer) {
	d.dropBindGroups()
	release(d.lib.bufferRelease, &b.(*buffer).handle)
}

func (d *device) Close() error {
	var err error
	if d.lost == nil {
		err = d.Wait()
	}
	d.discard()
	d.dropBindGroups()
	for _, p := range d.programs {
		p.release(d.lib)
	}
	release(d.lib.bufferRelease, &d.uniforms)
	release(d.lib.bufferRelease, &d.readback)
	if d.lost == nil { // releasing a device polls it, so a lost one is leaked
		release(d.lib.queueRelease, &d.queue)
		release(d.lib.deviceRelease, &d.handle)
	}
	d.closeListeners()
	return err
}

func (d *device) closeListeners() {
	d.onReply.close()
	d.onError.close()
	d.onLost.close()
}
