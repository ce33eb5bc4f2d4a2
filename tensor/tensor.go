package tensor

import (
	"fmt"
	"slices"
	"sync/atomic"
)

// Tensor is an n-dimensional array on a session's device, or the error that
// kept one from being made. Only an op that says so changes a tensor. It is
// safe for concurrent use.
type Tensor struct {
	spec  Spec
	err   error
	store *storage
	// origin is the tensor that this is a view of, or itself. Gradients go by it.
	origin *Tensor
	// users is the number of ops and reads in progress, plus closedBit. The
	// last of them to leave a closed tensor releases its storage.
	users atomic.Int32
	// unreached marks a gradient that is zeros for lack of any recorded path.
	unreached bool
	traced    *value // what it is in a Function's trace, which may have ended

	dims [4]int  // holds most shapes
	own  storage // is the store, unless this is a view
}

const closedBit = 1 << 30

var (
	errNilTensor    = fmt.Errorf("got no tensor: %w", ErrArgument)
	errTensorClosed = fmt.Errorf("tensor: %w", ErrClosed)
)

// Failed returns a tensor that carries err, for functions that return tensors
// and find a fault of their own.
func Failed(err error) *Tensor { return &Tensor{err: err} }

// newTensor returns a tensor of size bytes that are not yet anywhere.
func (e *engine) newTensor(spec Spec, size int) *Tensor { return new(Tensor).init(e, spec, size) }

func (t *Tensor) init(e *engine, spec Spec, size int) *Tensor {
	t.spec.DType, t.spec.Shape = spec.DType, append(t.dims[:0], spec.Shape...)
	t.store, t.origin = &t.own, t
	t.own.engine, t.own.size = e, size
	t.own.refs.Store(1)
	return t
}

// Err returns the first error of the chain that made t, or [ErrClosed]. It
// does not wait for a GPU, whose own faults arrive with a read or [Session.Sync].
func (t *Tensor) Err() error {
	if t != nil && t.err != nil {
		return t.err
	}
	err := t.pin()
	if err == nil {
		t.unpin()
	}
	return prefixed("", err)
}

// DType returns the element type, which is invalid if t carries an error.
func (t *Tensor) DType() DType {
	if t == nil {
		return 0
	}
	return t.spec.DType
}

func (t *Tensor) shape() []int {
	if t == nil {
		return nil
	}
	return t.spec.Shape
}

// Shape returns a copy of the axes' lengths, of which there are none if t
// carries an error.
func (t *Tensor) Shape() []int { return slices.Clone(t.shape()) }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.shape()) }

// Dim returns the length of an axis, counted from the end if negative, or 0 if
// there is no such axis.
func (t *Tensor) Dim(axis int) int {
	if axis < 0 {
		axis += t.Rank()
	}
	if axis < 0 || axis >= t.Rank() {
		return 0
	}
	return t.spec.Shape[axis]
}

// Len returns the number of elements, or 0 if t carries an error.
func (t *Tensor) Len() int { return Spec{DType: t.DType(), Shape: t.shape()}.Len() }

// String returns the type and shape, or the error.
func (t *Tensor) String() string {
	if err := t.Err(); err != nil {
		return err.Error()
	}
	return t.spec.String()
}

// Close gives the tensor's memory back for reuse, once the ops that are using
// it and the tensors that share it are done. Later calls do nothing. A tensor
// that is never closed is freed after the garbage collector finds it.
func (t *Tensor) Close() {
	if t != nil && t.store != nil && t.users.Or(closedBit) == 0 {
		t.store.release()
	}
}

func (t *Tensor) close()         { t.Close() }
func (t *Tensor) isClosed() bool { return t.users.Load()&closedBit != 0 }

// pin keeps the storage alive until unpin.
func (t *Tensor) pin() error {
	if t == nil || t.store == nil {
		return errNilTensor
	}
	if t.store.engine.closed.Load() {
		return errSessionClosed
	}
	for {
		users := t.users.Load()
		if users&closedBit != 0 {
			return errTensorClosed
		}
		if t.users.CompareAndSwap(users, users+1) {
			return nil
		}
	}
}

func (t *Tensor) unpin() {
	if t.users.Add(-1) == closedBit {
		t.store.release()
	}
}

// Reshape returns a tensor that shares t's elements, in row-major order, under
// another shape. One length may be -1, for whatever fits.
func (s *Session) Reshape(t *Tensor, shape ...int) *Tensor {
	if i := slices.Index(shape, -1); i >= 0 {
		solved := slices.Clone(shape)
		solved[i] = 1
		if size, err := (Spec{DType: Uint8, Shape: solved}).Bytes(); err == nil && size > 0 && t.Len()%size == 0 {
			solved[i] = t.Len() / size
			shape = solved
		}
	}
	return s.view("Reshape", t, shape)
}

func (s *Session) view(name string, t *Tensor, shape []int) *Tensor {
	if t != nil && t.err != nil {
		return t
	}
	// A view does no work, and so heeds no context. One that failed because its
	// maker was cancelled would fail everyone who later found it in a cache.
	err := s.open()
	if err == nil {
		err = t.pin()
	}
	if err != nil {
		return Failed(prefixed(name, err))
	}
	defer t.unpin()
	if size, err := (Spec{DType: t.spec.DType, Shape: shape}).Bytes(); err != nil || size != t.store.size {
		return Failed(fmt.Errorf("kiln: %s: got shape %v, want at most %d axes that hold the %d elements of %v: %w",
			name, slices.Clone(shape), MaxRank, t.Len(), t.spec.Shape, ErrShape))
	}
	v := t.share(shape)
	s.scope.adopt(v)
	return v
}

// share returns a view of a tensor that cannot be released meanwhile.
func (t *Tensor) share(shape []int) *Tensor {
	v := &Tensor{store: t.store, origin: t.origin, traced: t.traced}
	v.spec = Spec{DType: t.spec.DType, Shape: append(v.dims[:0], shape...)}
	t.store.refs.Add(1)
	return v
}
