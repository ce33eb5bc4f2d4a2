//go:build !kiln_nowebgpu && (linux || darwin || windows) && !android && !ios && (amd64 || arm64)

package webgpu

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/driver/native"
)

const (
	// batchLaunches is how many launches share a compute pass: enough to hide
	// the cost of submitting, and few enough that the GPU starts early.
	batchLaunches = 64
	uniformBytes  = 64 << 10
	// batchesInFlight bounds how far the host runs ahead of the GPU.
	batchesInFlight = 8
	// copyBytes bounds the staging memory of one batch's reads or writes.
	copyBytes = 32 << 20
)

// batch is the work recorded since the last submission.
type batch struct {
	number        uint64
	encoder, pass handle
	program       *program // the pipeline that the pass has set
	launches      int
	written       int // bytes that writes have staged

	// words is copied to the uniform buffer just before the batch is
	// submitted. The queue orders that copy after the batch before, so every
	// batch reuses the same space.
	words  [uniformBytes / 4]uint32
	used   int    // bytes of words
	offset uint32 // the dynamic offset of the latest launch

	inFlight [batchesInFlight]uint64 // submission indices, by number
}

func (d *device) Launch(prog driver.Program, groups int, buffers []driver.Buffer, words []uint32) error {
	if d.lost != nil {
		return d.lost
	}
	lib, p := d.lib, prog.(*program)
	if d.launches == batchLaunches || d.used+p.blockBytes > uniformBytes {
		if err := d.submit(); err != nil {
			return err
		}
	}
	group, err := d.bindGroup(p, buffers)
	if err != nil {
		return err
	}
	for _, b := range buffers {
		b.(*buffer).batch = d.number
	}
	d.offset = uint32(d.used)
	d.words[d.used/4] = uint32(groups)
	copy(d.words[d.used/4+1:], words)
	d.used += roundUp(p.blockBytes, int(d.adapter.limits.minUniformBufferOffsetAlignment))

	if d.pass == 0 {
		d.pass = lib.encoderBeginComputePass.Call(d.openEncoder(), 0)
	}
	if d.program != p {
		lib.passSetPipeline.Call(d.pass, p.pipeline)
		d.program = p
	}
	lib.passSetBindGroup.Call(d.pass, 0, group, 1, uintptr(unsafe.Pointer(&d.offset)))
	x, y := fold(groups, int(d.adapter.limits.maxComputeWorkgroupsPerDimension))
	lib.passDispatchWorkgroups.Call(d.pass, uintptr(x), uintptr(y), 1)
	d.launches++
	return d.check()
}

// fold returns a grid of at least n workgroups, and fewer than y too many,
// whose width is within limit.
func fold(n, limit int) (x, y int) {
	y = (n + limit - 1) / limit
	return (n + y - 1) / y, y
}

func (d *device) openEncoder() handle {
	if d.encoder == 0 {
		d.encoder = d.lib.deviceCreateCommandEncoder.Call(d.handle, 0)
	}
	return d.encoder
}

func (d *device) endPass() {
	if d.pass != 0 {
		d.lib.passEnd.Call(d.pass)
		release(d.lib.passRelease, &d.pass)
		d.program = nil
	}
}

// discard forgets the batch and starts the next.
func (d *device) discard() {
	d.endPass()
	release(d.lib.encoderRelease, &d.encoder)
	d.number++
	d.launches, d.written, d.used = 0, 0, 0
}

// submit sends the batch to the GPU, or drops it if recording it failed.
func (d *device) submit() error {
	if d.lost != nil {
		return d.lost
	}
	if d.encoder == 0 && d.written == 0 {
		return d.check()
	}
	defer d.discard()
	lib := d.lib
	d.endPass()
	// The write is never empty, so that it also finds out a lost device, which
	// submitting would abort on. It comes first, because wgpu-native frees finished
	// commands only if they were submitted.
	lib.queueWriteBuffer.Call(d.queue, d.uniforms, 0, uintptr(unsafe.Pointer(&d.words)), uintptr(max(d.used, 4)))
	if err := d.check(); err != nil {
		return err
	}
	commands := lib.encoderFinish.Call(d.openEncoder(), 0)
	defer release(lib.commandBufferRelease, &commands)
	if err := d.check(); err != nil {
		return err
	}
	index := &d.inFlight[d.number%batchesInFlight]
	if *index != 0 {
		lib.devicePoll.Call(d.handle, 1, uintptr(unsafe.Pointer(index)))
	}
	*index = uint64(lib.queueSubmitForIndex.Call(d.queue, 1, uintptr(unsafe.Pointer(&commands))))
	return d.check()
}

func (d *device) Wait() error {
	if err := d.submit(); err != nil {
		return err
	}
	return d.drain()
}

// drain waits for what has been submitted, and runs its callbacks.
func (d *device) drain() error {
	d.lib.devicePoll.Call(d.handle, 1, 0)
	clear(d.inFlight[:])
	return d.check()
}

// Write lands before the batch that is being recorded, so a batch that uses
// the buffer is submitted first.
func (d *device) Write(dst driver.Buffer, offset int, src []byte) error {
	if d.lost != nil {
		return d.lost
	}
	b := dst.(*buffer)
	for len(src) > 0 {
		n := min(len(src), copyBytes)
		if b.batch == d.number || d.written+n > copyBytes {
			if err := d.submit(); err != nil {
				return err
			}
		}
		d.lib.queueWriteBuffer.Call(d.queue, b.handle, uintptr(offset), uintptr(unsafe.Pointer(&src[0])), uintptr(n))
		if err := d.check(); err != nil {
			return err
		}
		d.written += roundUp(n, 4<<10) // each write takes a staging buffer of its own
		src, offset = src[n:], offset+n
	}
	return nil
}

func (d *device) Read(dst []byte, src driver.Buffer, offset int) error {
	if len(dst) == 0 || d.lost != nil {
		return d.Wait()
	}
	if n := min(len(dst), copyBytes); n > d.readSize {
		size := min(max(n, 2*d.readSize), copyBytes)
		h, err := d.createBuffer(size, usageMapRead|usageCopyDst)
		if err != nil {
			return err
		}
		release(d.lib.bufferRelease, &d.readback)
		d.readback, d.readSize = h, size
	}
	for len(dst) > 0 {
		n := min(len(dst), d.readSize)
		if err := d.readChunk(dst[:n], src.(*buffer), offset); err != nil {
			return err
		}
		dst, offset = dst[n:], offset+n
	}
	return nil
}

func (d *device) readChunk(dst []byte, src *buffer, offset int) error {
	lib, n := d.lib, uintptr(len(dst))
	d.endPass()
	lib.encoderCopyBufferToBuffer.Call(d.openEncoder(), src.handle, uintptr(offset), d.readback, 0, n)
	if err := d.submit(); err != nil {
		return err
	}
	callback, _ := callbacks()
	lib.bufferMapAsync.CallStructs(byValue(d.onReply.info(callback)), d.readback, mapModeRead, 0, n)
	err := d.check()
	if err == nil {
		err = d.drain()
	}
	reply := d.takeReply()
	if uint32(reply.first) != statusSuccess {
		return cmp.Or(err, fmt.Errorf("reading %d bytes: %w", n, d.classify(reply)))
	}
	if err == nil {
		copy(dst, native.Slice[byte](lib.bufferGetConstMappedRange.Call(d.readback, 0, n), len(dst)))
	}
	lib.bufferUnmap.Call(d.readback)
	return cmp.Or(err, d.check())
}
