package tensor

import (
	"cmp"
	"fmt"

	"github.com/kiln/kiln/internal/gpu"
)

// CUDAMemory is where row-major elements lie in the primary context of one of CUDA's devices.
type CUDAMemory struct {
	Ordinal int
	Address uintptr
}

func (s *Session) cudaDevice() (*device, error) {
	if err := s.usable(); err != nil {
		return nil, err
	}
	if dev := s.engine.chosen().device; dev != nil && dev.backend == CUDA {
		return dev, nil
	}
	return nil, fmt.Errorf("the session is on %s, want cuda: %w", s.Backend(), ErrArgument)
}

// WrapCUDA returns a tensor on other code's CUDA memory, with no copy. That is on the session's device, starts at a multiple
// of 16 bytes and has a multiple of 4. It must not change until the tensor and its views are closed, and no op may update it.
//
// Both this and the last Close wait for all the work in the CUDA context, the other code's too.
func (s *Session) WrapCUDA(at CUDAMemory, spec Spec) *Tensor {
	dev, err := s.cudaDevice()
	size, sizeErr := spec.Bytes()
	if err := cmp.Or(err, sizeErr); err != nil {
		return Failed(prefixed("WrapCUDA", err))
	}
	if size == 0 {
		return s.Zeros(spec.Shape, spec.DType)
	}
	b, err := dev.Borrow(s.context(), at.Ordinal, at.Address, size)
	if err != nil {
		return Failed(prefixed("WrapCUDA", err))
	}
	t := s.engine.newTensor(spec, size)
	t.store.buffers, t.store.borrowed = []*gpu.Buffer{b}, true
	s.scope.adopt(t)
	return t
}

// LendCUDA waits for t, and returns where it lies on the session's device, to which it moves if need be. That holds until
// t is closed or updated. Its memory is then reused only after all the work in the CUDA context, other code's too.
func (s *Session) LendCUDA(t *Tensor) (at CUDAMemory, err error) {
	if err := t.Err(); err != nil {
		return at, err
	}
	dev, err := s.cudaDevice()
	if err := cmp.Or(err, t.store.checkLendable()); err != nil {
		return at, prefixed("LendCUDA", err)
	}
	if err := t.pin(); err != nil {
		return at, prefixed("LendCUDA", err)
	}
	defer t.unpin()
	t.noteEscape("it lends a tensor to other CUDA code")
	b, err := t.store.on(s.context(), dev)
	if err == nil {
		at.Ordinal, at.Address, err = b.Lend(s.context())
	}
	return at, prefixed("LendCUDA", err)
}

func (st *storage) checkLendable() error {
	if st.wrapped {
		return fmt.Errorf("got a tensor from Wrap, which has no lasting copy on a device: %w", ErrArgument)
	}
	return nil
}
