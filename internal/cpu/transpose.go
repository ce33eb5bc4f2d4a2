package cpu

import (
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

// Transpose sets dst[j][i] = src[i][j] for a src of rows × cols pointer-free elements.
func Transpose[T any](tier Tier, dst, src Matrix[T], rows, cols int) {
	if rows == 0 || cols == 0 {
		return
	}
	t := moves.For(tier)
	// A strip of this many columns of src keeps its rows of dst in the L1 cache.
	const block, strip, maxBands = 8, 64, 512
	if t.transpose == nil || SizeOf[T]() != 4 || rows < block || cols < block {
		transposePlain(dst, src, rows, cols)
		return
	}
	src.MustHold(rows, cols)
	dst.MustHold(cols, rows)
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

// transposePlain copies bands that stay in the cache, along the rows of dst unless those are short.
func transposePlain[T any](dst, src Matrix[T], rows, cols int) {
	const long = 128
	if rows >= min(cols, long/4) {
		for i := 0; i < rows; i += long {
			layout.CopyBlock(dst.Data, src.Data, i, i*src.Stride, cols, min(long, rows-i), [2]int{1, dst.Stride}, [2]int{src.Stride, 1})
		}
		return
	}
	for j := 0; j < cols; j += long {
		layout.CopyBlock(dst.Data, src.Data, j*dst.Stride, j, rows, min(long, cols-j), [2]int{src.Stride, 1}, [2]int{1, dst.Stride})
	}
}
