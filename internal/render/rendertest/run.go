package rendertest

import (
	"bytes"
	"fmt"

	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/ir"
)

// Run launches src on copies of the buffers, and copies them back. It returns an
// error if the kernel changes a buffer that it does not declare written, or the
// 256 or more guard bytes that follow each.
func Run(dev driver.Device, src *ir.Source, groups int, buffers [][]byte, words ...uint32) error {
	if len(buffers) != len(src.Writes) || len(words) != src.Words {
		return fmt.Errorf("%s: got %d buffers and %d words, want %d and %d", src.Entry, len(buffers), len(words), len(src.Writes), src.Words)
	}
	program, err := dev.Compile(src)
	if err != nil {
		return err
	}
	before := make([][]byte, len(buffers))
	onDevice := make([]driver.Buffer, len(buffers))
	for i, data := range buffers {
		before[i] = bytes.Repeat([]byte{0xa5}, (len(data)+511)&^255)
		copy(before[i], data)
		if onDevice[i], err = dev.Alloc(len(before[i])); err != nil {
			return err
		}
		defer dev.Free(onDevice[i])
		if err := dev.Write(onDevice[i], 0, before[i]); err != nil {
			return err
		}
	}
	if err := dev.Launch(program, groups, onDevice, words); err != nil {
		return err
	}
	for i, data := range buffers {
		after := make([]byte, len(before[i]))
		if err := dev.Read(after, onDevice[i], 0); err != nil {
			return err
		}
		writable := 0
		if src.Writes[i] {
			writable = copy(data, after)
		}
		if !bytes.Equal(after[writable:], before[i][writable:]) {
			return fmt.Errorf("%s: buffer %d changed beyond its %d writable bytes", src.Entry, i, writable)
		}
	}
	return dev.Wait()
}
