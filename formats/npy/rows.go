package npy

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/mem"
)

// RowReader reads an array that may be larger than memory, some rows of its
// first axis at a time.
type RowReader struct {
	source *io.LimitedReader
	r      *input.Reader // of the source
	header header
	left   int
}

// NewRowReader reads the header from r, and checks that it accounts for the
// size bytes that r holds. The array needs an axis, and must be in C order.
func NewRowReader(r io.Reader, size int64) (*RowReader, error) {
	rows, err := newRowReader(&io.LimitedReader{R: r, N: size})
	if err != nil {
		return nil, fmt.Errorf("npy: %w", err)
	}
	return rows, nil
}

func newRowReader(source *io.LimitedReader) (*RowReader, error) {
	r := input.NewReader(source)
	h, err := readNumbersHeader(r)
	if err != nil {
		return nil, err
	}
	if _, err := h.Bytes(); err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	switch size, held := h.Len()*h.DType.Size(), source.N+int64(r.Buffered()); {
	case held < int64(size):
		return nil, fmt.Errorf("truncated: the file holds %d of the %d bytes of the %v that its header claims: %w", held, size, h.Spec, io.ErrUnexpectedEOF)
	case held > int64(size):
		return nil, fmt.Errorf("trailing bytes after the %v that the header claims", h.Spec)
	case len(h.Shape) == 0:
		return nil, fmt.Errorf("got the single value %v, want an array of rows", h.Spec)
	case h.fortran && len(h.Shape) > 1:
		return nil, errors.New("an array in Fortran order cannot be read by rows; save numpy.ascontiguousarray of it")
	}
	return &RowReader{source, r, h, h.Shape[0]}, nil
}

// Spec returns the type and shape of the whole array.
func (r *RowReader) Spec() array.Spec {
	return array.Spec{DType: r.header.DType, Shape: slices.Clone(r.header.Shape)}
}

// Next returns the following n rows, or as many as are left, as [Read] would give them.
func (r *RowReader) Next(n int) (array.Array, error) {
	spec := r.Spec()
	spec.Shape[0] = max(0, min(n, r.left))
	size := spec.Len() * spec.DType.Size()
	if err := new(input.Budget).Spend(int64(size)); err != nil {
		return array.Array{}, fmt.Errorf("npy: %v: %w", spec, err)
	}
	data := mem.Bytes(spec.Len() * spec.DType.Size())
	if _, err := io.ReadFull(r.r, data); err != nil {
		return array.Array{}, fmt.Errorf("npy: reading rows: %w", err)
	}
	r.left -= spec.Shape[0]
	return array.Array{Spec: spec, Data: r.header.normalize(data)}, nil
}

// Skip passes over the following n rows, or as many as are left, by seeking if it can.
func (r *RowReader) Skip(n int) (err error) {
	spec := r.Spec()
	spec.Shape[0] = max(0, min(n, r.left))
	size := spec.Len() * spec.DType.Size()
	if seeker, ok := r.source.R.(io.Seeker); ok && size > r.r.Buffered() {
		ahead := int64(size - r.r.Buffered())
		_, err = seeker.Seek(ahead, io.SeekCurrent)
		r.source.N -= ahead
		r.r.Reset(r.source)
	} else {
		_, err = r.r.Discard(size)
	}
	if r.left -= spec.Shape[0]; err != nil {
		return fmt.Errorf("npy: skipping rows: %w", err)
	}
	return nil
}

// WriteHeader writes what [Write] puts before the elements of such an array.
func WriteHeader(w io.Writer, spec array.Spec) error {
	descr, err := formatDescr(spec.DType)
	if err == nil {
		_, err = spec.Bytes()
	}
	if err != nil {
		return fmt.Errorf("npy: %w", err)
	}
	_, err = w.Write(formatHeader(descr, spec.Shape))
	return err
}
