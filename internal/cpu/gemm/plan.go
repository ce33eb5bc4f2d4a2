package gemm

import (
	"math"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/par"
)

// Problem is a batch of matmuls C = activation(A·B + bias).
//
// An element's sum runs over K in order, in slices whose length depends on K
// alone. So its bits depend on neither the other rows nor the threads.
type Problem struct {
	Tier       cpu.Tier
	M, N, K    int  // each at least 1
	TransA     bool // A's matrices are stored K × M
	TransB     bool // B's matrices are stored N × K
	Activation activation.Kind
	Then       activation.Function // in place of an Activation, for float32 and float64
	Batch      layout.Walk         // which matrices of A and B make each of C
}

// afterTiles returns the function that is applied to the rows that the tiles have finished.
func (p *Problem) afterTiles() activation.Function {
	if p.Activation > activation.ReLU {
		return p.Activation.Function()
	}
	return p.Then
}

const (
	// maxSliceBytes bounds a row's slice of K, so that a strip of A stays in L1.
	maxSliceBytes = 2048
	// stripRows is a multiple of every tile's height.
	stripRows = 24
	// maxShared bounds the elements of a packed B, or of partial sums, that the tasks share.
	maxShared = 1 << 24
)

// LeastPacked is the elements of a B that is worth keeping packed.
const LeastPacked = 1 << 12

// What the planner weighs, in multiply-adds.
const (
	minThreadWork = 1 << 17 // that repays handing work to a thread
	taskCost      = 1 << 14
	phaseCost     = 1 << 18 // of one more parallel loop
	packCost      = 16      // of an element that is packed, or streamed from memory
	readCost      = 4       // of one that is read where it lies, or has been packed already
	rowCost       = 512     // of starting on a row of B, which the prefetcher has not seen
)

// plan cuts a matmul into tasks. A task owns a block of C, and as a rule packs its
// own block of B and sums over all of K, so that tasks never wait for each other.
// On many threads, either of two further loops may be cheaper:
//
//   - With sharedB, a first loop packs B once, for all the blocks of rows.
//   - With splitK, a task sums one slice of K, and a last loop adds the slices in order.
type plan struct {
	// The caller sets these. Lengths along K count packed elements.
	batch, m, n, k     int
	height, width      int // of a tile
	sliceK             int
	maxRows, maxPanels int  // in a block
	isPacked           bool // B is packed already
	packsA, packsB     bool // whether a block of many rows copies them

	strips, panels, slices int // in m, n and k
	threads                int
	grid
}

// grid is one way to cut a matmul.
type grid struct {
	blocksM, blocksN int
	sharedB, splitK  bool
}

// sliceOf returns the length of the fewest equal slices, of about maxSliceBytes at most, that cover k elements.
func sliceOf(k, size int) int {
	limit := maxSliceBytes / size
	if k <= limit {
		return k
	}
	return ints.RoundUp(ints.CeilDiv(k, ints.CeilDiv(k, limit)), cpu.MaxLanes)
}

// panelsInCache returns how many panels of a given size fill half of L2.
func panelsInCache(bytes int) int { return max(1, cpu.L2Bytes()/2/bytes) }

// largest returns the most rows and columns in a block.
func (p *plan) largest(g grid) (rows, cols int) {
	rows, cols = p.m, p.n
	if g.blocksM > 1 {
		rows = ints.CeilDiv(p.strips, g.blocksM) * p.height
	}
	if g.blocksN > 1 {
		cols = ints.CeilDiv(p.panels, g.blocksN) * p.width
	}
	return rows, cols
}

// sums returns the number of matrices that the tasks write.
func (p *plan) sums(splitK bool) int {
	if splitK {
		return p.batch * p.slices
	}
	return p.batch
}

func (p *plan) tasks(g grid) int { return p.sums(g.splitK) * g.blocksM * g.blocksN }

// choose settles the threads and the grid. A matmul of few rows is taken to be as
// slow as one of leastRows.
func (p *plan) choose(available, leastRows int) {
	p.strips, p.panels, p.slices = ints.CeilDiv(p.m, p.height), ints.CeilDiv(p.n, p.width), ints.CeilDiv(p.k, p.sliceK)
	work := float64(p.batch) * float64(max(p.m, leastRows)) * float64(p.n) * float64(p.k)
	p.threads = int(min(float64(available), max(1, work/minThreadWork)))
	coarsest := grid{blocksM: 1, blocksN: 1}
	if p.m > p.maxRows {
		coarsest.blocksM = ints.CeilDiv(p.m, p.maxRows)
	}
	if p.n > p.maxPanels*p.width {
		coarsest.blocksN = ints.CeilDiv(p.panels, p.maxPanels)
	}
	p.grid = coarsest
	if p.threads == 1 {
		return
	}
	best := p.refine(coarsest, math.Inf(1))
	if p.threads > 2 && p.slices > 1 && p.sums(true)*p.m <= maxShared/(p.n+p.width) {
		coarsest.splitK = true
		p.refine(coarsest, best)
	}
	p.threads = min(p.threads, p.tasks(p.grid))
}

// refine tries the grids that give each thread the same few tasks, and keeps
// the fastest if it beats best. It returns the new best.
func (p *plan) refine(coarsest grid, best float64) float64 {
	canShare := p.packsB && p.threads > 2 && !coarsest.splitK && p.batch*p.k <= maxShared/(p.n+p.width)
	fewest := ints.CeilDiv(p.tasks(coarsest), p.threads)
	for rounds := fewest; rounds < fewest+min(p.threads, par.TasksPerThread); rounds++ {
		blocks := rounds * p.threads / p.sums(coarsest.splitK) // in each matrix
		for down := coarsest.blocksM; down <= 2*p.strips && down*coarsest.blocksN < 2*blocks; down *= 2 {
			g := coarsest
			g.blocksN = min(max(blocks/down, coarsest.blocksN), p.panels)
			g.blocksM = min(max(blocks/g.blocksN, coarsest.blocksM), p.strips)
			g.sharedB = canShare && g.blocksM > 2
			if time := p.time(g); time < best {
				best, p.grid = time, g
			}
		}
		if p.threads == 2 && p.tasks(p.grid)%2 == 0 { // two threads gain nothing from more tasks
			break
		}
	}
	return best
}

// time estimates how long a grid takes, in multiply-adds on one thread.
func (p *plan) time(g grid) float64 {
	rows, cols := p.largest(g)
	threads, batch := float64(p.threads), float64(p.batch)
	depth, costA, costB, phases := p.k, readCost*rows, packCost*cols+rowCost, 0.0
	if p.packsA {
		costA = packCost * rows
	}
	if p.isPacked {
		costB = readCost * cols
	}
	if g.sharedB {
		costB = readCost * cols
		phases = phaseCost + packCost*batch*float64(p.k)*float64(p.n)/threads
	}
	if g.splitK {
		depth = p.sliceK
		phases = phaseCost + 2*packCost*float64(p.sums(true)*p.m*p.n)/threads
	}
	task := taskCost + float64(depth)*(float64(rows)*float64(cols)+float64(costA+costB))
	// The more threads, the likelier that one is late, by some part of a task.
	late := 0.25 * (1 - 2/threads)
	return phases + task*(float64(ints.CeilDiv(p.tasks(g), p.threads))+late)
}

// task is a block of one matrix of C, and the part of K that it sums.
type task struct {
	matrix     int
	top, rows  int
	left, cols int
	from, to   int
}

// span returns where one of some equal parts of n starts, and its length. Parts are whole units but for the last.
func span(n, unit, part, parts int) (start, length int) {
	if parts == 1 {
		return 0, n
	}
	units := ints.CeilDiv(n, unit)
	start = units * part / parts * unit
	return start, min(n, units*(part+1)/parts*unit) - start
}

func (p *plan) task(g grid, index int) task {
	t := task{to: p.k}
	var down, across, slice int
	if index > 0 {
		across, down = index%g.blocksN, index/g.blocksN%g.blocksM
		t.matrix = index / (g.blocksN * g.blocksM)
	}
	if g.splitK {
		t.matrix, slice = t.matrix/p.slices, t.matrix%p.slices
		t.from, t.to = slice*p.sliceK, min(p.k, (slice+1)*p.sliceK)
	}
	t.top, t.rows = span(p.m, p.height, down, g.blocksM)
	t.left, t.cols = span(p.n, p.width, across, g.blocksN)
	return t
}

// paddedN returns the length of a row of what the tasks share.
func (p *plan) paddedN() int { return ints.RoundUp(p.n, p.width) }

// sharedLen returns the elements of the packed B or of the partial sums, in whole cache lines.
func (p *plan) sharedLen() int {
	switch {
	case p.sharedB:
		return ints.RoundUp(p.batch*p.k*p.paddedN(), cpu.MaxLanes)
	case p.splitK:
		return ints.RoundUp(p.sums(true)*p.m*p.paddedN(), cpu.MaxLanes)
	}
	return 0
}

// packedAt returns where a task's panels start in the packed B, for the slice of K at from.
func (p *plan) packedAt(t task, from int) int {
	return (t.matrix*p.k+from)*p.paddedN() + t.left*min(p.sliceK, p.k-from)
}

// partialAt returns where a task's block starts in the partial sums, for the slice of K at from.
func (p *plan) partialAt(t task, from int) int {
	return ((t.matrix*p.slices+from/p.sliceK)*p.m+t.top)*p.paddedN() + t.left
}

// phases is the work of a plan's three loops.
type phases interface {
	pack(worker int, t task) // one slice of K, for sharedB
	multiply(worker int, t task)
	reduce(t task) // one row, for splitK
}

func (p *plan) run(stop par.Stopper, do phases) error {
	tasks := p.tasks(p.grid)
	if tasks == 1 { // a small matmul takes so little time that a closure would show
		do.multiply(0, p.task(p.grid, 0))
		return nil
	}
	if p.sharedB {
		g := grid{blocksM: 1, blocksN: min(p.panels, ints.CeilDiv(par.TasksPerThread*p.threads, p.sums(true))), splitK: true}
		err := par.For(stop, p.threads, p.tasks(g), 1, func(worker, i, _ int) { do.pack(worker, p.task(g, i)) })
		if err != nil {
			return err
		}
	}
	err := par.For(stop, p.threads, tasks, 1, func(worker, i, _ int) { do.multiply(worker, p.task(p.grid, i)) })
	if err != nil || !p.splitK {
		return err
	}
	_, cols := p.largest(p.grid)
	return par.For(stop, p.threads, p.batch*p.m*p.blocksN, minThreadWork/packCost/(cols*p.slices), func(_, start, end int) {
		for i := start; i < end; i++ {
			t := task{matrix: i / (p.m * p.blocksN), top: i / p.blocksN % p.m, rows: 1}
			t.left, t.cols = span(p.n, p.width, i%p.blocksN, p.blocksN)
			do.reduce(t)
		}
	})
}
