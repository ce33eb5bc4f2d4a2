package crypto

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/kiln/kiln/crypto/internal/curve"
	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/tensor"
)

// bases is points that serve many MSMs. Each back end gets its form of them when
// it first needs it.
type bases[P comparable, S any] struct {
	g *curve.Group[P, S]

	mu       sync.Mutex
	table    *curve.Table[P, S] // the CPU's
	points   []P                // until there is a table
	resident []resident         // the latest last
	closed   bool
}

// resident is bases on the GPU of one session. The tensors are in no scope: they
// end with the session, or when the collector finds them dropped.
type resident struct {
	backend tensor.Backend
	pieces  []*tensor.Tensor
}

// maxResident bounds how many sessions' GPUs keep one set of bases, since a
// session may be dropped and never closed.
const maxResident = 8

func prepare[P comparable, S any](c *Crypto, g *curve.Group[P, S], points []P) (_ *bases[P, S], err error) {
	if err := checkMSM(c, g, points, nil); err != nil {
		return nil, err
	}
	b := &bases[P, S]{g: g, points: points}
	c, size := placeMSM[P](c, len(points))
	if len(points) == 0 || c.s.Backend() == tensor.CPU {
		_, err = b.onHost(c)
	} else {
		b.points = slices.Clone(points)
		_, err = b.onDevice(c, size)
	}
	return b, err
}

// preparedMSM is msm over as many of the bases as there are scalars. They may have
// been prepared on another session.
func preparedMSM[P comparable, S any](c *Crypto, b *bases[P, S], scalars []S) (sum P, err error) {
	if len(scalars) == 0 {
		return sum, nil
	}
	c, size := placeMSM[P](c, len(scalars))
	if c.s.Backend() == tensor.CPU {
		if err := checkMSM(c, b.g, nil, scalars); err != nil {
			return sum, err
		}
		return b.msmOnHost(c, scalars)
	}
	sum, err = b.msmOnDevice(c, size, len(scalars), rangesOf(c, scalars))
	if errors.Is(err, tensor.ErrArgument) { // name the element by its place in the whole
		err = cmp.Or(checkMSM(c, b.g, nil, scalars), err)
	}
	return sum, err
}

func (b *bases[P, S]) onHost(c *Crypto) (*curve.Table[P, S], error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errBasesClosed
	}
	if b.table != nil {
		return b.table, nil
	}
	err := c.onHost(func(h field.Host) error {
		table, err := b.g.Prepare(h, b.points, len(b.points))
		if err == nil {
			b.table, b.points = table, nil
		}
		return err
	})
	return b.table, err
}

// onDevice returns the points in pieces of a size, of which only the last may be shorter.
func (b *bases[P, S]) onDevice(c *Crypto, size int) ([]*tensor.Tensor, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errBasesClosed
	}
	r := resident{backend: c.s.Backend()}
	b.resident = slices.DeleteFunc(b.resident, func(old resident) bool { return old.pieces[0].Err() != nil })
	for _, old := range b.resident {
		if old.backend == r.backend && c.s.Owns(old.pieces[0]) {
			return old.pieces, nil
		}
	}
	points := b.points
	if b.table != nil {
		err := c.onHost(func(h field.Host) (err error) {
			points, err = b.table.Points(h)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	for piece := range slices.Chunk(points, size) {
		t := c.s.Unscoped().FromArray(rowsOf(piece))
		if err := t.Err(); err != nil {
			for _, t := range r.pieces {
				t.Close()
			}
			return nil, err
		}
		r.pieces = append(r.pieces, t)
	}
	b.resident = append(b.resident, r)
	b.resident = slices.Delete(b.resident, 0, max(len(b.resident)-maxResident, 0))
	return r.pieces, nil
}

var errBasesClosed = fmt.Errorf("the bases: %w", tensor.ErrClosed)

func (b *bases[P, S]) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.resident {
		for _, t := range r.pieces {
			t.Close()
		}
	}
	b.table, b.points, b.resident, b.closed = nil, nil, nil, true
}

// forget drops the session's copies.
func (b *bases[P, S]) forget(c *Crypto) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resident = slices.DeleteFunc(b.resident, func(r resident) bool { return c.s.Owns(r.pieces[0]) })
}

func (b *bases[P, S]) msmOnHost(c *Crypto, scalars []S) (sum P, err error) {
	table, err := b.onHost(c)
	if err != nil {
		return sum, err
	}
	err = c.onHost(func(h field.Host) (err error) {
		sum, err = table.MSM(h, scalars)
		return err
	})
	return sum, err
}

// msmOnDevice takes n scalars.
func (b *bases[P, S]) msmOnDevice(c *Crypto, size, n int, scalars scalarRanges) (P, error) {
	attempt := func() (sum P, err error) {
		pieces, err := b.onDevice(c, size)
		if err != nil {
			return sum, err
		}
		return msmOfPieces(c, b.g, pieces, pieces[0].Dim(0), n, scalars)
	}
	sum, err := attempt()
	if errors.Is(err, tensor.ErrDeviceLost) {
		b.forget(c) // the session may have a new device since they were sent
		return attempt()
	}
	return sum, err
}
