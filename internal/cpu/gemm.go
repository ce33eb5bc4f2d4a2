package cpu

import (
	"github.com/kiln/kiln/internal/activation"
	"github.com/kiln/kiln/internal/layout"
)

// Gemm is a batch of products C = activation(A·B + Bias), cut into tasks. Each
// task owns a block of C and packs its own operands, so tasks never wait for
// each other.
//
// An element's sum runs over K in order, in slices whose length depends on K
// alone. So its bits depend on neither the other rows nor the threads.
type Gemm[T Float] struct {
	Kernels    *Kernels[T]
	M, N, K    int // each at least 1
	A, B, C    []T
	TransA     bool // A's matrices are stored K × M
	TransB     bool // B's matrices are stored N × K
	Bias       []T  // N values, or none
	Activation activation.Kind
	Batch      layout.Walk // which matrices of A and B make each of C

	// Scratch must hold what Plan asks for, for each thread.
	Scratch []T

	blockM, blockK   int
	blocksM, blocksN int
	packB, sweeps    bool
	perWorker        int
}

const (
	// maxBlockK bounds a slice of K, so that a strip of A stays in L1.
	maxBlockK = 512
	// minTaskWork is the multiply-adds that repay handing a task to a thread.
	minTaskWork = 1 << 17
	// maxCallWork bounds the multiply-adds in one call of assembly, which
	// cannot be preempted.
	maxCallWork = 1 << 22
	// stripRows is a multiple of every tile's height.
	stripRows = 24
	// A sweep takes sweepDepth rows of B at once, and about sweepWidth columns at most.
	sweepDepth, sweepWidth = 8, 4096
)

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// evenly returns the length, a multiple of unit, of the fewest equal blocks of
// about limit at most that cover n.
func evenly(n, limit, unit int) int {
	if n <= limit {
		return n
	}
	return ceilDiv(ceilDiv(n, ceilDiv(n, limit)), unit) * unit
}

// panelWidth returns the columns in the widest tile.
func (k *Kernels[T]) panelWidth() int { return len(k.tiles) * k.Lanes }

// Plan chooses the blocks, and returns the number of tasks, how many of the
// available threads to run them on, and the elements of Scratch for each.
func (g *Gemm[T]) Plan(available int) (tasks, threads, scratch int) {
	k, size, batch := g.Kernels, sizeOf[T](), g.Batch.Len()
	width := k.panelWidth()
	g.blockK = evenly(g.K, maxBlockK*4/size, maxLanes)
	// A block of B fills half of L2, and is reused by every row.
	g.blocksN = ceilDiv(g.N, max(1, l2Bytes()/2/(g.blockK*size*width))*width)
	g.blockM = g.M
	// A single row uses each element of B once, so B is read in the order that it lies.
	if g.sweeps = g.M == 1 && !g.TransB && g.N > width && k.sweep != nil; g.sweeps {
		g.blocksN = ceilDiv(g.N, sweepWidth)
	}

	work := float64(batch) * float64(g.M) * float64(g.N) * float64(g.K)
	threads = int(min(float64(available), max(1, work/minTaskWork)))
	g.split(ceilDiv(threads, batch))
	g.blocksM = ceilDiv(g.M, g.blockM)

	// B is read where it lies if its panels are contiguous already, or too few
	// rows would share the cost of packing.
	g.packB = g.TransB || g.N > width && g.blockM > 2*stripRows/3
	widest := func() int { return k.roundUp(min(g.N, ceilDiv(g.N, g.blocksN)+width)) }
	g.perWorker = 0
	if g.packB {
		g.perWorker = g.blockK*widest() + (stripRows+1)*k.Lanes
	} else if g.N != k.wholeVectors(g.N) {
		g.perWorker = (g.blockK + stripRows + 1) * k.Lanes
	}
	if g.sweeps {
		g.perWorker += widest()
	}
	if g.TransA {
		g.perWorker += g.blockK * stripRows
	}
	g.perWorker = ceilDiv(g.perWorker, maxLanes) * maxLanes
	return batch * g.blocksM * g.blocksN, threads, g.perWorker
}

// split shrinks the blocks until one matrix has a multiple of parts of them.
func (g *Gemm[T]) split(parts int) {
	if parts <= 1 {
		return
	}
	width := g.Kernels.panelWidth()
	panels := ceilDiv(g.N, width)
	// Cutting N costs another pass over A, and cutting M packs B again.
	if even := ceilDiv(g.blocksN, parts) * parts; even <= panels && g.N/even*4 >= g.M/parts &&
		(g.N%(even*width) == 0 || panels >= 6*parts) {
		g.blocksN = even
		return
	}
	g.blockM = ceilDiv(g.M, parts/gcd(parts, g.blocksN))
}

// firstColumn returns where a block starts: at the panel nearest to an equal
// share of the columns, so that no thread is left with a sliver.
func (g *Gemm[T]) firstColumn(block int) int {
	switch block {
	case 0:
		return 0
	case g.blocksN:
		return g.N
	}
	width := g.Kernels.panelWidth()
	share := g.N/g.blocksN*block + g.N%g.blocksN*block/g.blocksN
	return min(g.N, (share+width/2)/width*width)
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// RunTask computes one block of C.
func (g *Gemm[T]) RunTask(worker, task int) {
	var matrix, i, across int
	if task > 0 {
		perMatrix := g.blocksM * g.blocksN
		matrix, i, across = task/perMatrix, task%perMatrix/g.blocksN*g.blockM, task%g.blocksN
	}
	j, end := g.firstColumn(across), g.firstColumn(across+1)
	if j == end {
		return
	}
	pair := g.Batch.Offsets(matrix)
	a := operand[T]{Matrix[T]{g.A[pair[0]*g.M*g.K:], g.K}, g.TransA}
	if g.TransA {
		a.Stride = g.M
	}
	b := operand[T]{Matrix[T]{g.B[pair[1]*g.K*g.N:], g.N}, g.TransB}
	if g.TransB {
		b.Stride = g.K
	}
	blk := block[T]{
		kernels: g.Kernels,
		rows:    min(g.blockM, g.M-i), cols: end - j,
		c:      Matrix[T]{g.C[matrix*g.M*g.N:], g.N}.At(i, j),
		packed: g.packB, sweeps: g.sweeps,
	}
	for p := 0; p < g.K; p += g.blockK {
		blk.depth = min(g.blockK, g.K-p)
		blk.flags = 0
		if p > 0 {
			blk.flags = accumulate
		}
		if p+blk.depth == g.K {
			blk.finishWith(g.Bias, j, g.Activation)
		}
		blk.multiply(a.at(i, p), b.at(p, j), g.Scratch[worker*g.perWorker:][:g.perWorker])
	}
}

// operand is a matrix that may be stored transposed.
type operand[T Float] struct {
	Matrix[T]
	transposed bool
}

func (o operand[T]) at(row, col int) operand[T] {
	if o.transposed {
		row, col = col, row
	}
	return operand[T]{o.At(row, col), o.transposed}
}
