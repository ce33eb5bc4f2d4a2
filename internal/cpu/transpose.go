package cpu

import "github.com/kiln/kiln/internal/mem"

// Matrix is a view of row-major elements; its size is given beside it.
type Matrix[T any] struct {
	Data   []T
	Stride int // elements from one row to the next
}

// At returns the view that starts at a row and column.
func (m Matrix[T]) At(row, col int) Matrix[T] { return Matrix[T]{m.Data[row*m.Stride+col:], m.Stride} }

func (m Matrix[T]) row(i, n int) []T { return m.Data[i*m.Stride:][:n] }

// mustHold panics unless the view has rows × cols elements, both at least 1.
// It stands between assembly and a wrong size.
func (m Matrix[T]) mustHold(rows, cols int) { _ = m.Data[(rows-1)*m.Stride+cols-1] }

// Transpose sets dst[j][i] = src[i][j] for a src of rows × cols pointer-free elements.
func Transpose[T any](name Tier, dst, src Matrix[T], rows, cols int) {
	if rows > 0 && cols > 0 {
		transpose(name.lookup(), dst, src, rows, cols)
	}
}

func transpose[T any](t *tier, dst, src Matrix[T], rows, cols int) {
	// A strip of this many columns of src keeps its rows of dst in the L1 cache.
	const block, strip, maxBands = 8, 64, 512
	if t.transpose == nil || sizeOf[T]() != 4 || rows < block || cols < block {
		for j := 0; j < cols; j += block {
			transposePlain(dst.At(j, 0), src.At(0, j), rows, min(block, cols-j))
		}
		return
	}
	src.mustHold(rows, cols)
	dst.mustHold(cols, rows)
	to, from := mem.Cast[uint32](dst.Data), mem.Cast[uint32](src.Data)
	for j := 0; j < cols; {
		// A ragged edge is covered by a block that overlaps the one before.
		j = min(j, cols-block)
		blocks := min(strip, cols-j) / block
		for i := 0; i < rows; {
			i = min(i, rows-block)
			bands := min(maxBands, (rows-i)/block)
			t.transpose(to[j*dst.Stride+i:], from[i*src.Stride+j:], bands, blocks, 4*dst.Stride, 4*src.Stride)
			i += bands * block
		}
		j += blocks * block
	}
}

func transposePlain[T any](dst, src Matrix[T], rows, cols int) {
	for i := range rows {
		for j, v := range src.row(i, cols) {
			dst.Data[j*dst.Stride+i] = v
		}
	}
}
