package gpu

import (
	"fmt"
	"math"
	"runtime"

	"github.com/kiln/kiln/internal/driver"
	"github.com/kiln/kiln/internal/ir"
)

// Program is a compiled kernel.
type Program struct {
	Source *ir.Source
	handle driver.Program
}

// programCache finds a program by its caller's key, which saves rendering it,
// and failing that by its text, which saves compiling it.
type programCache struct {
	byKey  map[any]*Program
	byText map[[2]string]*Program
}

func newProgramCache() programCache {
	return programCache{map[any]*Program{}, map[[2]string]*Program{}}
}

// Program returns the program that is cached under a comparable key, first
// rendering and compiling it if there is none.
func (d *Device) Program(key any, render func(ir.Target) (*ir.Source, error)) (*Program, error) {
	d.mu.Lock()
	p := d.programs.byKey[key]
	d.mu.Unlock()
	if p != nil {
		return p, nil
	}
	src, err := render(d.info.Target)
	if err != nil {
		return nil, err
	}
	if limit := d.info.Target.MaxGroupSize; src.GroupSize < 1 || src.GroupSize > limit {
		return nil, fmt.Errorf("%s: got a workgroup of %d threads, want 1 to %d: %w", src.Entry, src.GroupSize, limit, driver.ErrCompile)
	}
	err = d.Do(func(dev driver.Device) error {
		text := [2]string{fmt.Sprint(src.Entry, src.GroupSize, src.Writes, src.Words), src.Text}
		if p = d.programs.byText[text]; p == nil {
			handle, err := dev.Compile(src)
			if err != nil {
				return err
			}
			p = &Program{src, handle}
			d.programs.byText[text] = p
		}
		d.programs.byKey[key] = p
		return nil
	})
	return p, err
}

// Launch queues a program on a number of workgroups, which may be 0.
func (d *Device) Launch(p *Program, groups int, buffers []*Buffer, words []uint32) error {
	if err := d.checkLaunch(p.Source, groups, buffers, words); err != nil || groups == 0 {
		return err
	}
	defer runtime.KeepAlive(buffers)
	return d.Do(func(dev driver.Device) error {
		d.handles = d.handles[:0]
		for _, b := range buffers {
			if b.lease.handle == nil {
				return ErrClosed
			}
			d.handles = append(d.handles, b.lease.handle)
		}
		d.counters.Launches++
		d.counters.Threads += int64(groups) * int64(p.Source.GroupSize)
		return dev.Launch(p.handle, groups, d.handles, words)
	})
}

func (d *Device) checkLaunch(src *ir.Source, groups int, buffers []*Buffer, words []uint32) error {
	if len(buffers) != len(src.Writes) || len(words) != src.Words {
		return fmt.Errorf("%s: got %d buffers and %d scalars, want %d and %d: %w",
			src.Entry, len(buffers), len(words), len(src.Writes), src.Words, ErrArgument)
	}
	if groups < 0 || groups > math.MaxInt32 {
		return fmt.Errorf("%s: got %d workgroups, want 0 to %d: %w", src.Entry, groups, math.MaxInt32, ErrArgument)
	}
	for i, b := range buffers {
		if b == nil || b.device != d {
			return fmt.Errorf("%s: buffer %d is not on this device: %w", src.Entry, i, ErrArgument)
		}
		for j, other := range buffers[:i] {
			if b == other && (src.Writes[i] || src.Writes[j]) {
				return fmt.Errorf("%s: buffers %d and %d are the same, and the kernel writes it: %w", src.Entry, j, i, ErrArgument)
			}
		}
	}
	return nil
}
