package rns

import (
	"github.com/kiln/kiln/fhe/internal/gpuntt"
	"github.com/kiln/kiln/kernel"
)

// targetTile is how many primes a thread converts a pair of coefficients to.
const targetTile = 4

// convertArgs fills Dst with polynomials of so many Targets, each from the next Run of the Rows of Shares.
// The last run may be short. Each polynomial has its own conversion in the Table, or all have the one.
//
// A conversion has a row for each share, and then one for the wraps. A row is the share's reciprocal,
// and then its weight for each target, times 2^64, padded to whole tiles.
type convertArgs[B, U any] struct {
	Dst, Shares, Table, Constants                  B
	Threads, LogN, Targets, Run, Rows, Conversions U
}

var convertKernel = kernel.New("fhe_convert", groupSize, func(b *kernel.Builder) {
	args, id := kernel.Args[convertArgs[kernel.Slot, u32]](b), b.GlobalID()
	dst, shares, table, constants := wordsAt(args.Dst), wordsAt(args.Shares), wordsAt(args.Table), wordsAt(args.Constants)
	b.Occupancy(3)
	b.If(id.Ge(args.Threads), b.Return)
	tiles, task := args.Targets.AddK(targetTile-1).DivK(targetTile), id.Shr(args.LogN.SubK(1))
	poly, firstTarget, i := task.Div(tiles), task.Rem(tiles).MulK(targetTile), id.MulK(2).Sub(task.Shl(args.LogN))
	rowAt := func(k u32) u32 {
		return poly.Rem(args.Conversions).Mul(args.Run.AddK(1)).Add(k).Mul(tiles.MulK(targetTile).AddK(2))
	}

	var sums [targetTile][2]wideSum
	var wraps [2]*kernel.Var[u64]
	for half := range wraps {
		wraps[half] = kernel.NewVar(kernel.Const[u64](b, uint64(1<<56)))
		for t := range sums {
			sums[t][half] = newWideSum(b)
		}
	}
	addRow := func(k u32, y []u64) {
		for t := range sums {
			weight := table.LoadN(rowAt(k).Add(firstTarget).AddK(2+t&^1), 2)[t&1]
			sums[t][0].add(b, y[0], weight)
			sums[t][1].add(b, y[1], weight)
		}
	}
	first := poly.Mul(args.Run)
	b.ForRolled(b.U32(0), args.Run.Min(args.Rows.Sub(first)), b.U32(1), func(k u32) {
		y, reciprocal := shares.LoadN(first.Add(k).Shl(args.LogN).Add(i), 2), table.LoadN(rowAt(k), 2)
		addRow(k, y)
		for half, w := range wraps {
			w.Set(w.Get().Add(widen(highHalf(y[half].Shl(lowHalf(reciprocal[1]))).ShrK(2)).Mul(widen(lowHalf(reciprocal[0])))))
		}
	})
	addRow(args.Run, []u64{wraps[0].Get().ShrK(57), wraps[1].Get().ShrK(57)})
	for t, sum := range sums { // [checkConversion] bounds them
		j := firstTarget.AddK(t)
		b.If(j.Lt(args.Targets), func() {
			m := modulusAt(constants, j)
			dst.StoreN(poly.Mul(args.Targets).Add(j).Shl(args.LogN).Add(i), []u64{sum[0].over(m), sum[1].over(m)})
		})
	}
})

// switchArgs makes both Sums of a key switch, on so many Limbs of which the first are the Moduli.
// X has XPolys of XLimbs each, and all but the last are added, times Raise.
//
// If Run is 0 the Digits are values. Otherwise they have had only the outer stages of their transforms,
// and their own runs are missing.
type switchArgs[B, U any] struct {
	Sums, Digits, Key, X, Raise                         B
	Limbs, Moduli, Count, Run, KeyLimbs, XPolys, XLimbs U
}

// switchKernel finishes a tile of each digit's transform and multiplies it by the key, with the sums in registers.
var switchKernel = newLazyKernel("fhe_key_switch", tileThreads, func(b *kernel.Builder, exact bool) {
	tables, args := kernel.Args[tableArgs[kernel.Slot, u32]](b), kernel.Args[switchArgs[kernel.Slot, u32]](b)
	out, digits, key, x, raise := wordsAt(args.Sums), wordsAt(args.Digits), wordsAt(args.Key).Streamed(), wordsAt(args.X), wordsAt(args.Raise)
	b.Occupancy(3)
	j, index := rowAndTile(b, tables.LogN)
	t, isModulus := tablesOf(b, tables, j, exact).tile(index), j.Lt(args.Moduli)
	keyLimb := kernel.Select(isModulus, j, j.Add(args.KeyLimbs).Sub(args.Limbs))
	pairAt := func(x buffer, poly, limbs, limb u32, p pair) []u64 {
		return x.LoadN(t.start(poly.Mul(limbs).Add(limb)).Add(p.place()), 2)
	}

	sums := kernel.Local[u64](b, 2*gpuntt.Radix)
	sumAt := func(poly u32, p pair) u32 { return poly.MulK(gpuntt.Radix).Add(p.j.MulK(2)) }
	b.Unroll(2, func(poly u32) {
		b.If(isModulus.And(poly.AddK(1).Lt(args.XPolys)), func() {
			factor := factorAt(raise, j)
			t.eachPair(func(p pair) {
				words := pairAt(x, poly, args.XLimbs, j, p)
				sums.StoreN(sumAt(poly, p), []u64{t.lazyTimes(words[0], factor), t.lazyTimes(words[1], factor)})
			})
		})
	})
	b.ForRolled(b.U32(0), args.Count, b.U32(1), func(d u32) {
		stage := func(x buffer, poly, limbs u32) func() {
			return func() { t.eachPair(func(p pair) { t.Store(p.first, p.more, pairAt(x, poly, limbs, j, p)...) }) }
		}
		b.IfElse(isOwnLimb(d, j, args.Run, args.Moduli), stage(x, args.XPolys.SubK(1), args.XLimbs), func() {
			b.IfElse(args.Run.EqK(0), stage(digits, d, args.Limbs), func() {
				t.load(digits, d.Mul(args.Limbs).Add(j))
				t.transform(false)
			})
		})
		t.eachPair(func(p pair) {
			digit := t.Load(p.first, p.more, 2)
			b.Unroll(2, func(poly u32) {
				sum := sums.LoadN(sumAt(poly, p), 2)
				for k, factor := range pairAt(key, d.MulK(2).Add(poly), args.KeyLimbs, keyLimb, p) {
					sum[k] = t.addOver(sum[k], digit[k], factor)
				}
				sums.StoreN(sumAt(poly, p), sum)
			})
		})
		b.Barrier()
	})
	t.eachPair(func(p pair) {
		b.Unroll(2, func(poly u32) {
			sum := sums.LoadN(sumAt(poly, p), 2)
			out.StoreN(t.start(poly.Mul(args.Limbs).Add(j)).Add(p.place()), []u64{t.settle(sum[0]), t.settle(sum[1])})
		})
	})
})

// quotientArgs sets Y, of so many Limbs, to X less the Remainders, times the Inverses, with X^Power in the
// place of X. The remainders have had only the outer stages of their transforms.
type quotientArgs[B, U any] struct {
	Y, X, Remainders, Inverses B
	Limbs, XLimbs, Power       U
}

// quotientKernel finishes the tile of the remainder that an automorphism moves to the workgroup's.
var quotientKernel = newLazyKernel("fhe_quotient", tileThreads, func(b *kernel.Builder, exact bool) {
	tables, args := kernel.Args[tableArgs[kernel.Slot, u32]](b), kernel.Args[quotientArgs[kernel.Slot, u32]](b)
	y, x := wordsAt(args.Y), wordsAt(args.X)
	b.Occupancy(5)
	row, index := rowAndTile(b, tables.LogN)
	poly, j, start := row.Div(args.Limbs), row.Rem(args.Limbs), index.MulK(tileSize)
	t := tablesOf(b, tables, j, exact).tile(source(b, start, tables.LogN, args.Power).DivK(tileSize))
	t.load(wordsAt(args.Remainders), row)
	t.transform(false)
	inverse := factorAt(wordsAt(args.Inverses), j)
	from := kernel.Local[u32](b, gpuntt.Radix/2)
	t.eachPair(func(p pair) { from.Store(p.j, p.place()) })
	b.If(args.Power.NeK(1), func() {
		t.eachPair(func(p pair) { from.Store(p.j, source(b, start.Add(p.place()), t.logN, args.Power).RemK(tileSize)) })
	})
	t.eachPair(func(p pair) {
		even, swapped := from.Load(p.j).AndK(tileSize-2), from.Load(p.j).AndK(1).NeK(0) // neighbours stay neighbours
		quotients := x.LoadN(t.start(poly.Mul(args.XLimbs).Add(j)).Add(even), 2)
		for k, remainder := range t.Load(even, b.U32(0), 2) {
			quotients[k] = t.times(quotients[k].Add(t.bound).Sub(below(remainder, t.bound)), inverse)
		}
		y.StoreN(row.Shl(t.logN).Add(start).Add(p.place()),
			[]u64{kernel.Select(swapped, quotients[1], quotients[0]), kernel.Select(swapped, quotients[0], quotients[1])})
	})
})
