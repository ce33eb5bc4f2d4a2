package rns

import (
	"github.com/kiln/kiln/fhe/internal/gpuntt"
	"github.com/kiln/kiln/internal/gpu/tiling"
	"github.com/kiln/kiln/kernel"
)

// A transform's inner stages are those within a tile of adjacent words, which a workgroup does. For the
// outer ones a thread takes words from many tiles, and needs no other thread.
const (
	tileBits    = tiling.TransformBits
	tileSize    = 1 << tileBits
	tileThreads = tileSize / gpuntt.Radix
	outerBits   = 5
)

// twiddlesKernel makes a prime's table, which has for each tile its twiddles in [gpuntt.TwiddleOrder].
// The first of tile i, which it does not use, is twiddle i of the outer stages' heap.
// Each is a product of seeds: the root's powers for each bit of a place in the whole heap.
var twiddlesKernel = kernel.New("fhe_twiddles", groupSize, func(b *kernel.Builder) {
	twiddles, seeds, constants, order := wordBuffer(b), wordBuffer(b), wordBuffer(b), kernel.Buffer(b, kernel.Uint32)
	logN, id := param(b), b.GlobalID()
	logSize := logN.Max(b.U32(tileBits))
	j := id.Shr(logSize)
	tile, inTile := id.Sub(j.Shl(logSize)).DivK(tileSize), order.Load(id.RemK(tileSize))
	level := b.U32(31).Sub(inTile.LeadingZeros())
	blocks := b.U32(1).Shl(logN).Shr(b.U32(tileBits).Sub(level))
	place := kernel.Select(inTile.EqK(0), tile, blocks.Add(tile.SubK(1).Shl(level)).Add(inTile))

	m, w := modulusAt(constants, j), kernel.NewVar(kernel.Const[u64](b, 1))
	b.For(logN, func(bit u32) {
		b.If(place.Shr(bit).AndK(1).NeK(0), func() { w.Set(m.times(w.Get(), factorAt(seeds, j.Mul(logN).Add(bit)))) })
	})
	// w·2^64 = quotient·p + remainder, so the quotient is -remainder/p modulo 2^64.
	twiddles.StoreN(id.MulK(2), []u64{w.Get(), m.times(w.Get(), m.radix).Mul(m.inverse).Neg()})
})

// tableArgs is what every kernel that transforms knows of the primes.
type tableArgs[B, U any] struct {
	Twiddles, Constants B
	LogN                U
}

// limbTables is [tableArgs] for one prime, inside a kernel.
type limbTables struct {
	modulus
	b           *kernel.Builder
	twiddles    buffer
	logN, n     u32
	firstFactor u32
}

// tilesOf returns the logarithm of the tiles in a row. A short row has one to itself.
func tilesOf(b *kernel.Builder, logN u32) u32 { return logN.Max(b.U32(tileBits)).SubK(tileBits) }

func tablesOf(b *kernel.Builder, args tableArgs[kernel.Slot, u32], prime u32, exact bool) limbTables {
	t := limbTables{modulus: modulusAt(wordsAt(args.Constants), prime), b: b, twiddles: wordsAt(args.Twiddles), logN: args.LogN, n: b.U32(1).Shl(args.LogN)}
	t.exact = exact
	t.firstFactor = t.twiddleRow.Shl(tilesOf(b, args.LogN)).MulK(tileSize)
	return t
}

// limbTile is one tile of a row, in a workgroup of tileThreads.
type limbTile struct {
	limbTables
	*gpuntt.Tile[uint64]
	index u32 // among the row's tiles
}

// rowAndTile returns what a workgroup takes, where there is one for each tile of each row.
func rowAndTile(b *kernel.Builder, logN u32) (row, tile u32) {
	row = b.GroupID().Shr(tilesOf(b, logN))
	return row, b.GroupID().Sub(row.Shl(tilesOf(b, logN)))
}

func (t limbTables) tile(index u32) limbTile {
	tile := limbTile{t, gpuntt.NewTile(t.b, kernel.Uint64, tileBits), index}
	if t.exact { // branches would keep loads from starting early
		tile.Length = &t.n
	}
	return tile
}

// start returns the place of the tile's first word in a row.
func (t limbTile) start(row u32) u32 { return row.Shl(t.logN).Add(t.index.MulK(tileSize)) }

// eachOwn runs body on each of the thread's words outside a transform, with its place in the tile.
func (t limbTile) eachOwn(body func(j, i u32)) {
	t.b.Unroll(gpuntt.Radix, func(j u32) {
		t.Below(t.Coefficient(j), func() { body(j, t.Coefficient(j)) })
	})
}

// pair is two adjacent words of a tile, which are the thread's j-th.
type pair struct{ j, first, more u32 }

func (p pair) place() u32 { return p.first.Add(p.more) }

// eachPair shares out the tile so that accesses to buffers are wide and coalesced.
func (t limbTile) eachPair(body func(p pair)) {
	t.b.Unroll(gpuntt.Radix/2, func(j u32) {
		p := pair{j, t.b.ThreadID().MulK(2), j.MulK(2 * tileThreads)}
		t.Below(p.place(), func() { body(p) })
	})
}

func (t limbTile) transform(inverse bool) {
	first := t.firstFactor.Add(t.index.MulK(tileSize))
	t.Transform(t.butterflies(inverse), func(i u32, _ bool) []u64 { return factorAt(t.twiddles, first.Add(i)) })
}

// load starts a forward transform from a row.
func (t limbTile) load(x buffer, row u32) {
	t.eachOwn(func(j, i u32) { t.Own.Store(j, x.Load(t.start(row).Add(i))) })
}

// rowArgs says which rows a pass takes: polynomials of so many Limbs, whose first has the prime First.
// In the source they begin at row Start, Pitch apart, and in the destination they are packed.
type rowArgs[B, U any] struct {
	Dst, Src                   B
	Limbs, First, Start, Pitch U
	InPlace                    U // the source is the destination
}

// passRow is the row of a pass that a thread works on.
type passRow struct {
	b                *kernel.Builder
	dst, src         buffer
	row, limb, prime u32
	srcRow           u32
	inPlace          kernel.Bool
}

func rowOf(b *kernel.Builder, args rowArgs[kernel.Slot, u32], row u32) passRow {
	limb := row.Rem(args.Limbs)
	return passRow{
		b, wordsAt(args.Dst), wordsAt(args.Src), row, limb, args.First.Add(limb),
		args.Start.Add(row.Div(args.Limbs).Mul(args.Pitch)).Add(limb), args.InPlace.NeK(0),
	}
}

// read runs load on the source.
func (r passRow) read(load func(x buffer, row u32)) {
	r.b.IfElse(r.inPlace, func() { load(r.dst, r.row) }, func() { load(r.src, r.srcRow) })
}

func innerPass(name string, body func(r passRow, t limbTile)) lazyKernel {
	return newLazyKernel(name, tileThreads, func(b *kernel.Builder, exact bool) {
		tables, rows := kernel.Args[tableArgs[kernel.Slot, u32]](b), kernel.Args[rowArgs[kernel.Slot, u32]](b)
		b.Occupancy(5)
		row, tile := rowAndTile(b, tables.LogN)
		r := rowOf(b, rows, row)
		body(r, tablesOf(b, tables, r.prime, exact).tile(tile))
	})
}

var forwardInnerKernel = innerPass("fhe_ntt_inner", func(r passRow, t limbTile) {
	r.read(t.load)
	t.transform(false)
	t.eachPair(func(p pair) {
		x := t.Load(p.first, p.more, 2)
		r.dst.StoreN(t.start(r.row).Add(p.place()), []u64{t.reduce(x[0]), t.reduce(x[1])})
	})
})

// inverseInnerKernel also multiplies each limb by its scale.
var inverseInnerKernel = innerPass("fhe_inverse_ntt_inner", func(r passRow, t limbTile) {
	scale := factorAt(wordBuffer(r.b), r.limb)
	t.eachPair(func(p pair) {
		x := r.src.LoadN(t.start(r.srcRow).Add(p.place()), 2)
		t.Store(p.first, p.more, t.lazyTimes(x[0], scale), t.lazyTimes(x[1], scale))
	})
	t.transform(true)
	t.eachOwn(func(j, i u32) { r.dst.Store(t.start(r.row).Add(i), t.settle(t.Own.Load(j))) })
})

// outerArgs is for the first Levels of the stages of the bits from Low + outerBits − 1 down.
// If Run is not 0, the rows are digits, and those of each digit's own run among the Moduli are skipped.
// Stride is 2^Low. If loads and stores both used one of the two, their addresses would be held in registers between.
type outerArgs[U any] struct{ Low, Stride, Levels, Run, Moduli U }

var (
	forwardOuterKernel = outerPass("fhe_ntt_outer", false)
	inverseOuterKernel = outerPass("fhe_inverse_ntt_outer", true)
)

// outerThreads divides the threads of the shortest row that has outer stages.
const outerThreads = 2 * tileSize >> outerBits

func outerPass(name string, inverse bool) lazyKernel {
	const radix = 1 << outerBits
	return newLazyKernel(name, outerThreads, func(b *kernel.Builder, exact bool) {
		tables, rows, pass := kernel.Args[tableArgs[kernel.Slot, u32]](b), kernel.Args[rowArgs[kernel.Slot, u32]](b), kernel.Args[outerArgs[u32]](b)
		b.Occupancy(3)
		threadBits := tables.LogN.SubK(outerBits)
		r := rowOf(b, rows, b.GroupID().MulK(outerThreads).Shr(threadBits))
		b.If(isOwnLimb(r.row.Div(rows.Limbs), r.limb, pass.Run, pass.Moduli), b.Return)
		t, thread := tablesOf(b, tables, r.prime, exact), b.GlobalID().Sub(r.row.Shl(threadBits))
		block := thread.Shr(pass.Low)
		first := thread.Add(block.MulK(radix - 1).Shl(pass.Low))
		start := func(row u32) u32 { return row.Shl(t.logN).Add(first) }

		x := kernel.Local[u64](b, radix)
		r.read(func(src buffer, row u32) {
			b.Unroll(radix, func(j u32) { x.Store(j, src.Load(start(row).Add(j.Shl(pass.Low)))) })
		})
		blocks := b.U32(1).Shl(threadBits.Sub(pass.Low))
		t.butterflies(inverse).Stages(b, x, outerBits, outerBits,
			func(level int, body func()) { b.If(pass.Levels.GtK(level), body) },
			func(level int, i u32) []u64 {
				return factorAt(t.twiddles, t.firstFactor.Add(blocks.Add(block).ShlK(level).Add(i).MulK(tileSize)))
			})
		b.Unroll(radix, func(j u32) {
			word := x.Load(j)
			if inverse {
				word = t.settle(word)
			}
			r.dst.Store(start(r.row).Add(j.Mul(pass.Stride)), word)
		})
	})
}

// isOwnLimb reports whether a digit's limb is in its own run, where the digit is the polynomial. None is if run is 0.
func isOwnLimb(digit, limb, run, moduli u32) kernel.Bool {
	return limb.Sub(digit.Mul(run)).Lt(run).And(limb.Lt(moduli))
}
