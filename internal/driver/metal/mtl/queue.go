//go:build (linux || darwin) && !android && !ios && (amd64 || arm64)

package mtl

import (
	"fmt"
	"runtime"

	"github.com/kiln/kiln/internal/driver"
)

const (
	// batchCommands is how many launches and copies share a command buffer:
	// enough to hide the cost of committing, and few enough that the GPU starts
	// early.
	batchCommands = 64
	// batchBytes bounds the memory that one batch's writes stage.
	batchBytes = 16 << 20
	// batchesInFlight bounds how far the host runs ahead of the GPU.
	batchesInFlight = 8
)

// batch is the work encoded since the last commit. Its objects are retained, as
// they outlive the pool of the call that made them.
type batch struct {
	number            uint64
	commands, encoder ID
	kind              selector // that made the encoder
	program           *program // the pipeline that the encoder has set
	count, staged     int

	inFlight  []ID   // committed command buffers, oldest first
	completed uint64 // the number of the latest batch that is known to be done
}

// Launch needs no barrier: an encoder runs its dispatches one after another, and
// Metal orders encoders by the buffers that they use.
func (d *device) Launch(prog driver.Program, groups int, buffers []driver.Buffer, words []uint32) error {
	p := prog.(*program)
	return d.do(func() error {
		if err := d.openEncoder(selComputeCommandEncoder); err != nil {
			return err
		}
		if d.program != p {
			d.send(d.encoder, selSetPipeline, p.pipeline)
			d.program = p
		}
		for i, b := range buffers {
			b := b.(*buffer)
			d.send(d.encoder, selSetBuffer, b.id, 0, uintptr(i))
			b.batch = d.number
		}
		if len(words) > 0 {
			var pin runtime.Pinner
			d.send(d.encoder, selSetBytes, pinned(&pin, &words[0]), uintptr(4*len(words)), uintptr(len(buffers)))
			pin.Unpin()
		}
		d.SendSizes(d.encoder, d.selectors[selDispatch], Size{uintptr(groups), 1, 1}, Size{uintptr(p.groupSize), 1, 1})
		return d.encoded()
	})
}

func (d *device) queueCopy(dst *buffer, offset int, src ID, size int) error {
	if err := d.openEncoder(selBlitCommandEncoder); err != nil {
		return err
	}
	d.send(d.encoder, selCopy, src, 0, dst.id, uintptr(offset), uintptr(size))
	dst.batch = d.number
	d.staged += size
	return d.encoded()
}

func (d *device) openEncoder(kind selector) error {
	if d.encoder != 0 && d.kind == kind {
		return nil
	}
	d.endEncoder()
	// A message to nil returns nil, so one check covers all four.
	if d.commands == 0 {
		d.commands = d.send(d.send(d.queue, selCommandBuffer), selRetain)
	}
	d.encoder, d.kind = d.send(d.send(d.commands, kind), selRetain), kind
	if d.encoder == 0 {
		return d.lose("no command encoder")
	}
	return nil
}

func (d *device) endEncoder() {
	if d.encoder != 0 {
		d.send(d.encoder, selEndEncoding)
		d.release(&d.encoder)
		d.program = nil
	}
}

// encoded counts a command, and commits the batch if that fills it.
func (d *device) encoded() error {
	if d.count++; d.count < batchCommands && d.staged < batchBytes {
		return nil
	}
	d.commit()
	return d.retire(batchesInFlight)
}

func (d *device) commit() {
	if d.commands == 0 {
		return
	}
	d.endEncoder()
	d.send(d.commands, selCommit)
	d.inFlight = append(d.inFlight, d.commands)
	d.commands, d.count, d.staged = 0, 0, 0
	d.number++
}

// retire lets go of the batches that are done, having waited until at most keep
// are not. Any failure loses the device, since what the batch wrote is unknown.
func (d *device) retire(keep int) error {
	for len(d.inFlight) > 0 {
		oldest := d.inFlight[0]
		if len(d.inFlight) > keep {
			d.send(oldest, selWaitUntilCompleted)
		}
		switch d.send(oldest, selStatus) {
		case commandBufferStatusCompleted:
			d.release(&oldest)
			d.inFlight = d.inFlight[1:]
			d.completed++
		case commandBufferStatusError:
			return d.lose(d.explain(d.send(oldest, selError)))
		default:
			return nil
		}
	}
	return nil
}

func (d *device) wait() error {
	d.commit()
	return d.retire(0)
}

func (d *device) lose(reason string) error {
	d.lost = fmt.Errorf("metal: %s: %w", reason, driver.ErrDeviceLost)
	return d.lost
}

// abandon drops what a lost device left. Metal aborts if an encoder is released
// before it has ended.
func (d *device) abandon() {
	d.endEncoder()
	d.release(&d.commands)
	for i := range d.inFlight {
		d.release(&d.inFlight[i])
	}
	d.inFlight = nil
}
