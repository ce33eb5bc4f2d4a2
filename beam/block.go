package kilnbeam

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

func init() { register(packBlock) }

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

	IDs IDs
	// Texts is the rows, in place of Data, on their way to [EmbedTexts].
	Texts []string
	// Missing is the rows that the file lacks, such as null ones, in order. They hold NaN.
	Missing []Problem
}

// IDs is the column that names the rows of a Parquet file. An id is its bytes as
// Parquet stores them, with integers little-endian. An empty one stands for null.
type IDs struct {
	Column string
	Type   string // int32, int64, uint32, uint64, string, uuid or binary; "" if there are no ids
	Rows   [][]byte
	// OfValues reports that the block's values are row numbers, whose ids are Values.
	OfValues bool
	Values   [][]byte
}

// Rows returns the number of rows.
func (b Block) Rows() int {
	return len(b.Texts) + len(b.Data)/max(1, int(b.Columns)*b.DType.Size())
}

// Array returns a view of the rows, of shape [Rows, Columns].
func (b Block) Array() tensor.Array {
	return tensor.Array{Spec: tensor.Spec{DType: b.DType, Shape: []int{b.Rows(), int(b.Columns)}}, Data: b.Data}
}

// With returns the block with other contents: a matrix with a row for each of its own.
func (b Block) With(a tensor.Array) Block {
	b.DType, b.Columns, b.Data = a.DType, int64(a.Shape[1]), a.Data
	b.Texts, b.Missing, b.IDs.OfValues, b.IDs.Values = nil, nil, false, nil
	return b
}

// missing returns the problem of a row that the file lacks.
func (b Block) missing(row int) (Problem, bool) {
	at, found := slices.BinarySearchFunc(b.Missing, b.Start+int64(row), func(p Problem, record int64) int { return cmp.Compare(p.Record, record) })
	if !found {
		return Problem{}, false
	}
	return b.Missing[at], true
}

func (b Block) id() string { return place(b.File.Path, b.Start) }

// packBlock makes each block a task of its own.
func packBlock(b Block) parcel { return pack(b, "", b.id()) }

// usable is the rows of a block that are finite as float32.
type usable struct {
	values tensor.Array // float32 if that holds all of the block's type, and otherwise float64
	matrix *knn.Matrix  // of the values
	kept   []int32      // the block's row for each
	bad    Problems
}

func (b Block) usable() (u usable, err error) {
	dtype := tensor.Float32
	if b.DType != tensor.Float32 && b.DType.Size() >= 4 {
		dtype = tensor.Float64
	}
	all, err := convert(b.Array(), dtype)
	if err != nil {
		return u, err
	}
	u.bad.File = b.File.Path
	if dtype == tensor.Float64 {
		keepFinite[float64](&u, all, b)
	} else {
		keepFinite[float32](&u, all, b)
	}
	u.matrix, err = joinRows(u.values)
	return u, err
}

// convert casts on the CPU, since not every GPU has float64.
func convert(a tensor.Array, dtype tensor.DType) (tensor.Array, error) {
	if a.DType == dtype {
		return a, nil
	}
	s, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU), tensor.WithThreads(1))
	if err != nil {
		return a, err
	}
	defer s.Close()
	return s.Cast(s.FromArray(a), dtype).Array()
}

func keepFinite[T float32 | float64](u *usable, all tensor.Array, b Block) {
	values, columns := tensor.Elements[T](all), all.Shape[1]
	for i := range all.Shape[0] {
		row := values[i*columns:][:columns]
		if p, missing := b.missing(i); missing {
			u.bad.List = append(u.bad.List, p)
		} else if c := slices.IndexFunc(row, func(v T) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }); c >= 0 {
			u.bad.List = append(u.bad.List, Problem{Record: b.Start + int64(i), Cause: fmt.Sprintf("column %d is %v, want a finite number that float32 can hold", c, row[c])})
		} else {
			u.kept = append(u.kept, int32(i))
		}
	}
	if u.values = all; u.bad.List != nil {
		u.values = tensor.ArrayOf(picked(values, u.kept, columns), len(u.kept), columns)
	}
}

// joinRows returns the matrix of the values of some [usable] blocks, in float64 if any is.
func joinRows(parts ...tensor.Array) (*knn.Matrix, error) {
	if slices.ContainsFunc(parts, func(a tensor.Array) bool { return a.DType == tensor.Float64 }) {
		return joinAs(parts, tensor.Float64, knn.Dense64)
	}
	return joinAs(parts, tensor.Float32, knn.Dense)
}

func joinAs[T float32 | float64](parts []tensor.Array, dtype tensor.DType, dense func([]T, int) (*knn.Matrix, error)) (*knn.Matrix, error) {
	var values [][]T
	for _, part := range parts {
		part, err := convert(part, dtype)
		if err != nil {
			return nil, err
		}
		values = append(values, tensor.Elements[T](part))
	}
	if len(values) == 1 {
		return dense(values[0], parts[0].Shape[1])
	}
	return dense(slices.Concat(values...), parts[0].Shape[1])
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
