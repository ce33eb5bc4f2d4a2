package tfhe

import (
	"fmt"

	"github.com/kiln/kiln/tensor"
)

// MaxLen is the most values in one [Bits] or [Digits], and the most digits, of two bits each, in one [Integer].
const MaxLen = 1 << 16

// rows is LWE ciphertexts at rest.
type rows struct {
	identity
	data []byte    // words of the set's width
	seed *[32]byte // if not nil, its stream i is the mask of row i
}

func (x rows) len() int {
	if x.set() == nil {
		return 0
	}
	return len(x.data) / x.set().rowBytes()
}

func (x rows) row(i int) []byte { return x.data[i*x.set().rowBytes():][:x.set().rowBytes()] }

func checkIndex(i, length int) error {
	if i < 0 || i >= length {
		return fmt.Errorf("got the index %d, want one from 0 and below %d: %w", i, length, ErrRange)
	}
	return nil
}

func (x rows) pick(indices []int) (rows, error) {
	if x.set() == nil {
		return x, errEmpty
	}
	if len(indices) > MaxLen {
		return x, fmt.Errorf("got %d indices, want at most %d: %w", len(indices), MaxLen, ErrRange)
	}
	y := rows{identity: x.identity, data: make([]byte, 0, len(indices)*x.set().rowBytes())}
	for _, i := range indices {
		if err := checkIndex(i, x.len()); err != nil {
			return x, err
		}
		y.data = append(y.data, x.row(i)...)
	}
	return y, nil
}

// join returns the rows of parts in order, if they are of a key set and not too many.
func join(k identity, parts ...rows) (rows, error) {
	count, size := 0, 0
	for _, x := range parts {
		if err := k.owns(x.identity); err != nil {
			return x, err
		}
		if count, size = count+x.len(), size+len(x.data); count > MaxLen {
			return x, fmt.Errorf("got more than %d values: %w", MaxLen, ErrRange)
		}
	}
	y := rows{identity: k, data: make([]byte, 0, size)}
	for _, x := range parts {
		y.data = append(y.data, x.data...)
	}
	return y, nil
}

// sameLen reports an error unless operands of an evaluator's key set are equally long.
func sameLen(k identity, operands ...rows) error {
	for _, x := range operands {
		if err := k.owns(x.identity); err != nil {
			return err
		}
		if x.len() != operands[0].len() {
			return fmt.Errorf("got operands of %d and %d values: %w", operands[0].len(), x.len(), ErrMismatch)
		}
	}
	return nil
}

func (x rows) array() tensor.Array {
	return tensor.Array{Spec: tensor.Spec{DType: x.set().dtype(), Shape: []int{x.len(), x.set().row()}}, Data: x.data}
}

func fetch(k identity, t *tensor.Tensor) (rows, error) {
	a, err := t.Array()
	return rows{identity: k, data: a.Data}, err
}

// stack returns the rows of parts, which are of one key set, on a device.
func stack(s *tensor.Session, parts []rows) *tensor.Tensor {
	tensors := make([]*tensor.Tensor, len(parts))
	for i, x := range parts {
		tensors[i] = s.WrapArray(x.array())
	}
	return s.Concat(0, tensors...)
}
