package gpuops

import (
	"github.com/kiln/kiln/internal/gpuops/tiling"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
)

// int8Tile is the side of a workgroup's tile.
const int8Tile = tiling.Int8Side

// MatMulInt8 returns the kernel for a batch of m × n results, and its number of
// workgroups. It takes y, a, b, m, n, k and the walk of the batch.
func MatMulInt8(transB bool, batch, m, n int) (*kernel.Kernel, int) {
	return int8Products[transB], batch * ints.CeilDiv(m, int8Tile) * ints.CeilDiv(n, int8Tile)
}

// MatMulInt8Kernels lists every kernel of MatMulInt8.
func MatMulInt8Kernels() []*kernel.Kernel { return distinct(int8Products) }

var int8Products = map[bool]*kernel.Kernel{
	false: kernel.New("matmul_int8_nn", GroupSize, func(b *builder) { int8Product(b, false) }),
	true:  kernel.New("matmul_int8_nt", GroupSize, func(b *builder) { int8Product(b, true) }),
}

// int8Product gives each thread 4 × 4 sums. The next slice of each operand is on
// its way to registers while this one, widened in workgroup memory, is multiplied.
func int8Product(b *builder, transB bool) {
	const depth, side = 16, int8Tile / quad
	y, left, right := kernel.Buffer(b, kernel.Int32), kernel.Buffer(b, kernel.Int8), kernel.Buffer(b, kernel.Int8)
	m, n, k, offsets := param(b), param(b), param(b), walk(b)
	down, wide := tilesOf(m, int8Tile), tilesOf(n, int8Tile)
	index, top, first := b.GroupID().Div(down.Mul(wide)), b.GroupID().Div(wide).Rem(down).MulK(int8Tile), b.GroupID().Rem(wide).MulK(int8Tile)
	ofA, ofB := offsets(index)
	stored := matrix[i32]{right, ofB.Mul(k).Mul(n), k, n}
	if transB {
		stored.rows, stored.cols = n, k
	}
	skew := skewOf(depth, kernel.Int32.Size())
	stageA, stageB := newStage(b, kernel.Int32, 1, int8Tile, depth, skew), newStage(b, kernel.Int32, 1, int8Tile, depth, skew)
	fetchA := stageA.loader(b, factorOf(b, matrix[i32]{left, ofA.Mul(m).Mul(k), m, k}, top, true))
	fetchB := stageB.loader(b, factorOf(b, stored, first, transB))
	row, col, zero := b.ThreadID().DivK(side).MulK(quad), b.ThreadID().RemK(side).MulK(quad), b.U32(0)

	var sums [quad]variables[i32]
	for i := range sums {
		sums[i] = zeros[i32](b, quad)
	}
	fetchA(zero)(zero)
	fetchB(zero)(zero)
	b.ForStep(zero, k, b.U32(depth), func(p u32) {
		stashA, stashB := fetchA(p.AddK(depth)), fetchB(p.AddK(depth))
		b.Barrier()
		for step := range depth {
			ys := stageB.memory.LoadN(col.AddK(stageB.offset(step)), quad)
			for i, x := range stageA.memory.LoadN(row.AddK(stageA.offset(step)), quad) {
				for j, sum := range sums[i] {
					sum.Set(x.Mul(ys[j]).Add(sum.Get()))
				}
			}
		}
		b.Barrier()
		stashA(zero)
		stashB(zero)
	})
	for i := range sums {
		matrix[i32]{y, index.Mul(m).Mul(n), m, n}.row(top.Add(row).AddK(i)).store(b, first.Add(col), sums[i].get())
	}
}
