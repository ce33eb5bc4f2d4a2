// Package layout describes how the elements of a row-major result map to those
// of its operands, for broadcasting and for permuting axes.
package layout

import "slices"

// MaxRank is the most axes in a Walk.
const MaxRank = 8

// Walk visits a row-major result together with two strided operands.
type Walk struct {
	Rank    int
	Dims    [MaxRank]int
	Strides [2][MaxRank]int
}

// Append adds an inner axis. It drops an axis of length 1, and merges one that
// continues the axis before it in both operands.
func (w *Walk) Append(dim, stride0, stride1 int) {
	if dim == 1 {
		return
	}
	if last := w.Rank - 1; last >= 0 && w.Strides[0][last] == dim*stride0 && w.Strides[1][last] == dim*stride1 {
		dim *= w.Dims[last]
		w.Rank--
	}
	w.Dims[w.Rank], w.Strides[0][w.Rank], w.Strides[1][w.Rank] = dim, stride0, stride1
	w.Rank++
}

// Len returns the number of elements in the result.
func (w *Walk) Len() int {
	n := 1
	for _, dim := range w.Dims[:w.Rank] {
		n *= dim
	}
	return n
}

// Offsets returns where element i of the result lies in each operand.
func (w *Walk) Offsets(i int) [2]int {
	var at [2]int
	for axis := w.Rank - 1; axis >= 0 && i > 0; axis-- {
		index := i % w.Dims[axis]
		at[0] += index * w.Strides[0][axis]
		at[1] += index * w.Strides[1][axis]
		i /= w.Dims[axis]
	}
	return at
}

// Inner returns the length of the last axis and its stride in each operand.
func (w *Walk) Inner() (dim int, strides [2]int) {
	if w.Rank == 0 {
		return 1, [2]int{1, 1}
	}
	last := w.Rank - 1
	return w.Dims[last], [2]int{w.Strides[0][last], w.Strides[1][last]}
}

// BroadcastShape appends to dst the shape that a and b broadcast to, by NumPy's
// rule, or reports that there is none.
func BroadcastShape(dst, a, b []int) ([]int, bool) {
	for back := max(len(a), len(b)); back > 0; back-- {
		x, y := fromEnd(a, back), fromEnd(b, back)
		if x == 1 {
			x = y
		} else if y != 1 && y != x {
			return nil, false
		}
		dst = append(dst, x)
	}
	return dst, true
}

func fromEnd(shape []int, back int) int {
	if back > len(shape) {
		return 1
	}
	return shape[len(shape)-back]
}

// Broadcast returns the walk of two shapes that broadcast to a result that is not empty.
func Broadcast(a, b []int) Walk {
	var w Walk
	for back := max(len(a), len(b)); back > 0; back-- {
		w.Append(max(fromEnd(a, back), fromEnd(b, back)), strideFromEnd(a, back), strideFromEnd(b, back))
	}
	return w
}

// strideFromEnd is 0 for an axis of length 1, which repeats.
func strideFromEnd(shape []int, back int) int {
	if fromEnd(shape, back) == 1 {
		return 0
	}
	stride := 1
	for _, dim := range shape[len(shape)-back+1:] {
		stride *= dim
	}
	return stride
}

// Permutation is a reordering of axes, as a batch of matrices. Operand 0 is the
// source and operand 1 the result.
type Permutation struct {
	// Whole walks every element. If the last axis stays last, Rows is 0 and
	// this is all there is.
	Whole Walk
	// Otherwise each matrix of Batch is Rows × Cols in the source, and is
	// transposed in the result. Strides is from row to row in each.
	Batch      Walk
	Rows, Cols int
	Strides    [2]int
}

// Permute returns the permutation whose result has a shape's axes in the given
// order. The shape is not empty.
func Permute(shape, axes []int) Permutation {
	var p Permutation
	stride := 1
	for _, dim := range shape {
		stride *= dim
	}
	for _, axis := range axes {
		stride /= shape[axis]
		p.Whole.Append(shape[axis], strideFromEnd(shape, len(shape)-axis), stride)
	}
	w := &p.Whole
	if dim, strides := w.Inner(); strides[0] != 1 {
		contiguous := slices.Index(w.Strides[0][:w.Rank], 1)
		p.Rows, p.Cols, p.Strides = dim, w.Dims[contiguous], [2]int{strides[0], w.Strides[1][contiguous]}
		for axis := range w.Rank - 1 {
			if axis != contiguous {
				p.Batch.Append(w.Dims[axis], w.Strides[0][axis], w.Strides[1][axis])
			}
		}
	}
	return p
}
