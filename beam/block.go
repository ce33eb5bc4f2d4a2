package kilnbeam

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

func init() { register(Block{}, packBlock) }

// Block is consecutive rows of a file, or what was computed for them. A file with
// no rows has one empty block.
type Block struct {
	File File
	// Start is its first row in the file, which has FileRows.
	Start, FileRows int64
	// First is its first row among those of all files, which have Total.
	First, Total int64

	DType   tensor.DType
	Columns int64
	Data    []byte // row-major, in the machine's byte order
}

// Rows returns the number of rows.
func (b Block) Rows() int { return len(b.Data) / max(1, int(b.Columns)*b.DType.Size()) }

// Array returns a view of the rows, of shape [Rows, Columns].
func (b Block) Array() tensor.Array {
	return tensor.Array{Spec: tensor.Spec{DType: b.DType, Shape: []int{b.Rows(), int(b.Columns)}}, Data: b.Data}
}

// With returns the block with other contents: a matrix with a row for each of its own.
func (b Block) With(a tensor.Array) Block {
	b.DType, b.Columns, b.Data = a.DType, int64(a.Shape[1]), a.Data
	return b
}

func (b Block) id() string { return place(b.File.Path, b.Start) }

// packBlock makes each block a task of its own.
func packBlock(b Block) parcel { return pack(b, "", b.id()) }

// usable is the rows of a block that are finite as float32.
type usable struct {
	values []float32
	matrix *knn.Matrix // of the values
	kept   []int32     // the block's row for each
	bad    Problems
}

func (b Block) usable(s *tensor.Session) (u usable, err error) {
	values, columns := tensor.Elements[float32](b.Array()), int(b.Columns)
	if b.DType != tensor.Float32 {
		if values, err = s.Cast(s.FromArray(b.Array()), tensor.Float32).Float32s(); err != nil {
			return u, err
		}
	}
	u.bad.File = b.File.Path
	for i := range b.Rows() {
		row := values[i*columns:][:columns]
		if c := slices.IndexFunc(row, func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }); c >= 0 {
			u.bad.List = append(u.bad.List, Problem{Record: b.Start + int64(i), Cause: fmt.Sprintf("column %d is %v, want a finite number that float32 can hold", c, row[c])})
		} else {
			u.kept = append(u.kept, int32(i))
		}
	}
	if u.bad.List != nil {
		all := values
		values = make([]float32, 0, len(u.kept)*columns)
		for _, i := range u.kept {
			values = append(values, all[int(i)*columns:][:columns]...)
		}
	}
	u.values = values
	u.matrix, err = knn.Dense(values, columns)
	return u, err
}

// lineUp returns a matrix with the given rows of values at kept, and a filler in the others.
func lineUp[T tensor.Element](values []T, kept []int32, rows, width int, filler T) tensor.Array {
	all := slices.Repeat([]T{filler}, rows*width)
	for i, row := range kept {
		copy(all[int(row)*width:], values[i*width:][:width])
	}
	return tensor.ArrayOf(all, rows, width)
}

var nan = float32(math.NaN())
