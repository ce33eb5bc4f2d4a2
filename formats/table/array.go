package table

import (
	"fmt"
	"io"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/tensor"
)

// maxEmpty is the most rows or columns that a file may claim beyond what its values account for.
const maxEmpty = 1 << 22

// readArray takes a vector as one column, and flattens the later axes of an array of images.
func readArray(r io.Reader) (*Table, error) {
	a, err := npy.Read(r)
	if err != nil {
		return nil, err
	}
	if len(a.Shape) == 0 {
		return nil, fmt.Errorf("got the single value %v, want an array of rows", a.Spec)
	}
	t := &Table{Rows: a.Shape[0], Columns: tensor.Spec{DType: a.DType, Shape: a.Shape[1:]}.Len()}
	if max(t.Rows, t.Columns) > a.Len()+maxEmpty {
		return nil, fmt.Errorf("got %v, which has no values", a.Spec)
	}
	if len(a.Shape) > 2 {
		t.note("flattened each row of %v", a.Spec)
	}
	if t.Values = tensor.Elements[float32](a); a.DType != tensor.Float32 {
		s, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU))
		if err != nil {
			return nil, err
		}
		defer s.Close()
		if t.Values, err = s.Cast(s.FromArray(a), tensor.Float32).Float32s(); err != nil {
			return nil, err
		}
	}
	for i, v := range t.Values {
		if !fits(float64(v)) {
			return nil, fmt.Errorf("%s: want a finite number that float32 can hold", t.Place(i/t.Columns, i%t.Columns))
		}
	}
	return t, nil
}
