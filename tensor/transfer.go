package tensor

import (
	"cmp"
	"context"
	"fmt"
	"unsafe"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"

	"github.com/kiln/kiln/internal/gpu"
	"github.com/kiln/kiln/internal/mem"
)

// FromSlice returns a tensor that holds a copy of values, in row-major order.
// With no shape it is a vector.
func FromSlice[T Element](s *Session, values []T, shape ...int) *Tensor {
	return s.load("FromSlice", ArrayOf(values, shape...), false)
}

// Wrap is [FromSlice] without the copy: ops read values where they are, and
// updates in place write them. The caller may change values between ops, so a
// GPU uploads them for every op. They do not count against the memory limit.
func Wrap[T Element](s *Session, values []T, shape ...int) *Tensor {
	return s.load("Wrap", ArrayOf(values, shape...), true)
}

// WrapArray is [Wrap] for an array of any type, whose bytes are aligned for it.
func (s *Session) WrapArray(a Array) *Tensor { return s.load("WrapArray", a, true) }

// IsWrapped reports whether t's elements are a caller's own memory, as after [Wrap] or [Session.WrapCUDA].
func (t *Tensor) IsWrapped() bool { return t.Err() == nil && (t.store.wrapped || t.store.borrowed) }

// View is [Tensor.Array] without the copy, once the elements are on the host. They
// are valid until t is closed or updated in place, and must not be changed.
func (t *Tensor) View() (Array, error) {
	if t != nil && t.err != nil {
		return Array{}, t.err
	}
	if err := t.pin(); err != nil {
		return Array{}, prefixed("", err)
	}
	defer t.unpin()
	t.noteEscape("it reads a tensor's values outside a callback")
	data, err := t.store.onHost(context.Background())
	if err != nil {
		return Array{}, prefixed("", err)
	}
	return Array{Spec: Spec{DType: t.spec.DType, Shape: t.Shape()}, Data: data}, nil
}

// FromArray returns a tensor that holds a copy of a.
func (s *Session) FromArray(a Array) *Tensor { return s.load("FromArray", a, false) }

func (s *Session) load(name string, a Array, wrap bool) *Tensor {
	err := s.usable()
	if err == nil {
		err = s.checkInput(a, wrap)
	}
	if err != nil {
		return Failed(prefixed(name, err))
	}
	t := s.engine.newTensor(a.Spec, len(a.Data))
	switch dev := s.homeOf(a.Spec); {
	case wrap:
		t.store.host, t.store.wrapped = a.Data, true
	case dev == nil || len(a.Data) == 0:
		err = t.store.allocHost()
		if err == nil {
			copy(t.store.host, a.Data)
		}
	default:
		var b *gpu.Buffer
		b, err = dev.Upload(s.context(), a.Data)
		if err == nil {
			t.store.buffers = []*gpu.Buffer{b}
		}
	}
	if err != nil {
		t.Close()
		return Failed(prefixed(name, err))
	}
	if tr := cmp.Or(s.trace, s.inCallback); tr != nil && !wrap {
		tr.noteLoad(s, t, a)
	}
	s.scope.adopt(t)
	return t
}

func (s *Session) checkInput(a Array, wrap bool) (err error) {
	if wrap {
		err = checkWrappable(a)
	} else {
		err = a.Check()
	}
	if err != nil || a.DType != Bool || len(a.Data) == 0 {
		return err
	}
	var greatest [1]uint8
	vec.Extremes(s.engine.tier, formula.Maximum, cpu.OnStack(greatest[:]), nil, a.Data, len(a.Data))
	if greatest[0] > 1 {
		return fmt.Errorf("got a bool that is neither 0 nor 1: %w", ErrArgument)
	}
	return nil
}

// checkWrappable returns an error unless kernels can use a's memory in place.
func checkWrappable(a Array) error {
	if err := a.Check(); err != nil {
		return err
	}
	alignment := min(uintptr(a.DType.Size()), unsafe.Alignof(uint64(0)))
	if len(a.Data) > 0 && address(a.Data)%alignment != 0 {
		return fmt.Errorf("got bytes that are not aligned for %v: %w", a.DType, ErrArgument)
	}
	return nil
}

// Array returns a copy of the elements, or the first error of the chain that
// made t. It waits for a GPU to finish.
func (t *Tensor) Array() (Array, error) {
	if t != nil && t.err != nil {
		return Array{}, t.err
	}
	if err := t.pin(); err != nil {
		return Array{}, prefixed("", err)
	}
	defer t.unpin()
	t.noteEscape("it reads a tensor's values outside a callback")
	size := t.store.size
	if limit := t.store.engine.heap.Limit(); int64(size) > limit && !t.store.wrapped {
		return Array{}, fmt.Errorf("kiln: need %d bytes for a copy, and the memory limit is %d: %w", size, limit, ErrOutOfMemory)
	}
	a := newArray(Spec{DType: t.spec.DType, Shape: t.Shape()})
	if err := t.store.read(context.Background(), a.Data); err != nil {
		return Array{}, prefixed("", err)
	}
	return a, nil
}

// newArray returns zeros for a valid spec.
func newArray(spec Spec) Array {
	size := spec.Len() * spec.DType.Size()
	const word = int(unsafe.Sizeof(uint64(0)))
	return Array{Spec: spec, Data: mem.Cast[byte](make([]uint64, (size+word-1)/word))[:size:size]}
}

// ToSlice returns a copy of the elements in row-major order, as [Tensor.Array]
// does. T must be their type; [Session.Cast] converts.
func ToSlice[T Element](t *Tensor) ([]T, error) {
	if t.Err() == nil && t.DType() != array.DTypeOf[T]() {
		return nil, fmt.Errorf("kiln: got a request for %v values, want %v as the tensor has: %w", array.DTypeOf[T](), t.DType(), ErrDType)
	}
	a, err := t.Array()
	return Elements[T](a), err
}

// Float32s is [ToSlice] for float32.
func (t *Tensor) Float32s() ([]float32, error) { return ToSlice[float32](t) }

// Float64s is [ToSlice] for float64.
func (t *Tensor) Float64s() ([]float64, error) { return ToSlice[float64](t) }

// Int32s is [ToSlice] for int32.
func (t *Tensor) Int32s() ([]int32, error) { return ToSlice[int32](t) }

// Int64s is [ToSlice] for int64.
func (t *Tensor) Int64s() ([]int64, error) { return ToSlice[int64](t) }
