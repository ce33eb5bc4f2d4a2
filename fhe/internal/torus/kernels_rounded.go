package torus

import (
	"github.com/kiln/kiln/fhe/internal/gpuntt"
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/kernel"
)

// A rounded shape has two rows and two columns. A thread has the same coefficients of both polynomials,
// as the halves of 64-bit words. So they share each twiddle, and the product by the key needs no other thread.

// runQuads is the vectors of a GGSW ciphertext that a thread multiplies by, for one prime.
const runQuads = 4 * ntt.KeyRun / quad

// spreadKeyKernel copies vectors of a prepared key from the first on. It transposes each
// prime's part from [runs, runQuads], so that the loads of neighbouring threads coalesce.
var spreadKeyKernel = kernel.New("fhe_spread_key", groupSize, func(b *kernel.Builder) {
	spread, key := kernel.Buffer(b, kernel.Uint32), kernel.Buffer(b, kernel.Uint32)
	size, first, runs, id := param(b), param(b), param(b), b.GlobalID()
	b.If(id.Ge(size), b.Return)
	at := id.Rem(runs.MulK(runQuads))
	spread.StoreN(id.MulK(quad), key.LoadN(first.Add(id).Sub(at).Add(at.Rem(runs).MulK(runQuads)).Add(at.Div(runs)).MulK(quad), quad))
})

func halves(x u64) [2]u32 { return [2]u32{kernel.Convert[u32](x), high(x)} }

// byColumn returns the word whose halves f gives.
func byColumn(f func(column int) u32) u64 { return join(f(0), f(1)) }

// transformBoth does the butterflies on each half of a tile's words.
func (f field) transformBoth(tile *gpuntt.Tile[uint64], one gpuntt.Butterflies[uint32]) {
	both := gpuntt.Butterflies[uint64]{Inverse: one.Inverse, Mirrored: one.Mirrored, Apply: func(x, y u64, wide []u64) (u64, u64) {
		var w []u32
		for _, word := range wide {
			w = append(w, kernel.Convert[u32](word))
		}
		u0, v0 := one.Apply(halves(x)[0], halves(y)[0], w)
		u1, v1 := one.Apply(halves(x)[1], halves(y)[1], w)
		return join(u0, u1), join(v0, v1)
	}}
	if one.Settle != nil {
		both.Settle = func(x u64) u64 { return byColumn(func(column int) u32 { return one.Settle(halves(x)[column]) }) }
	}
	tile.TransformOwn(both, func(i u32, lowest bool) (wide []u64) {
		for _, word := range f.twiddle(i, lowest) {
			wide = append(wide, kernel.Convert[u64](word))
		}
		return wide
	})
}

// lazyInverse is [field.inverse] for a prime below 2^24, and reduces no sums but a window's first. A window
// takes words below 16p, so those of its last stage are below 128p. All that it gives are below 2^31.
func (f field) lazyInverse() gpuntt.Butterflies[uint32] {
	lazy, room, unit := f.inverse(), f.constant(atReciprocal)[1], f.constant(atUnit)
	lazy.Apply = func(x, y u32, w []u32) (u32, u32) { return x.Add(y), f.twiddled(y.Add(room).Sub(x), w) }
	lazy.Settle = func(x u32) u32 {
		return x.Add(x.MulHi(unit[1]).Mul(f.negated))
	}
	return lazy
}

// rotateRounded takes [rotateArgs], whose key is the launch's steps from [spreadKeyKernel].
func rotateRounded(b *kernel.Builder, s ntt.Shape) {
	args := kernel.Args[rotateArgs[kernel.Slot, u32]](b)
	accumulators, x := kernel.BufferAt(args.Accumulators, kernel.Uint32), kernel.BufferAt(args.X, kernel.Uint32)
	key, table := kernel.BufferAt(args.Key, kernel.Uint32).Streamed(), kernel.BufferAt(args.Table, kernel.Uint32)
	b.Occupancy(2)
	tile, tops := gpuntt.NewTile(b, kernel.Uint64, logOf(s.N)), kernel.Local[u64](b, gpuntt.Radix)
	eachOwn := func(body func(j u32)) { b.Unroll(gpuntt.Radix, body) }

	// The accumulator is in workgroup memory if there is room.
	acc, start := accumulators, b.GroupID().MulK(2*s.N)
	eachWord := func(body func(i, inBuffer u32)) {
		b.ForRolled(b.ThreadID(), b.U32(2*s.N), b.U32(b.GroupSize()), func(i u32) { body(i, b.GroupID().MulK(2*s.N).Add(i)) })
	}
	if b.SharedBytes() >= 3*8*s.N {
		acc, start = kernel.Shared(b, kernel.Uint32, 2*s.N), b.U32(0)
		eachWord(func(i, inBuffer u32) { acc.Store(i, accumulators.Load(inBuffer)) })
	}
	place := func(column int, i u32) u32 { return start.Add(i).AddK(column * s.N) }

	b.ForRolled(args.From, args.To, b.U32(1), func(step u32) {
		power := top(b, x.Load(b.GroupID().Mul(args.Steps.AddK(1)).Add(step)), b.U32(logOf(s.N)))
		b.Barrier()
		readTops := func(power u32) {
			eachOwn(func(j u32) {
				source, offset := tile.Coefficient(j).Sub(power), kernel.Const[u32](b, ntt.Offset(32, 1, s.BaseBits))
				sign := b.U32(1).Sub(source.AndK(s.N).DivK(s.N / 2))
				tops.Store(j, byColumn(func(column int) u32 {
					return acc.Load(place(column, source.RemK(s.N))).Mul(sign).Add(offset.Sub(acc.Load(place(column, tile.Coefficient(j)))))
				}))
			})
		}
		readTops(power)
		b.ForRolled(b.U32(0), b.U32(2), b.U32(1), func(prime u32) {
			f := fieldOf(table, prime, s.N)
			f.byRatios = b.HasFastFloat64()
			bias := f.room().Add(f.p).SubK(1 << (s.BaseBits - 1))
			eachOwn(func(j u32) {
				tile.Own.Store(j, byColumn(func(column int) u32 { return halves(tops.Load(j))[column].ShrK(32 - s.BaseBits).Add(bias) }))
			})
			f.transformBoth(tile, f.forward())
			first := step.Sub(args.From).MulK(2).Add(prime).MulK(runQuads * b.GroupSize()).Add(b.ThreadID())
			b.Unroll(gpuntt.Radix/quad, func(q u32) {
				var factors [4][]u32 // by row, and then column
				for poly := range factors {
					factors[poly] = key.LoadN(first.Add(q.AddK(poly*ntt.KeyRun/quad).MulK(b.GroupSize())).MulK(quad), quad)
				}
				for k := range quad {
					digits := halves(tile.Own.Load(q.MulK(quad).AddK(k)))
					tile.Own.Store(q.MulK(quad).AddK(k), byColumn(func(column int) u32 {
						return f.reduce(wideProduct(digits[0], factors[column][k]).Add(wideProduct(digits[1], factors[2+column][k])), 1) // each is far below a word
					}))
				}
			})
			f.start = f.start.Add(step.ShrK(31)) // this adds 0, or the compiler would keep the forward twiddles in registers
			f.transformBoth(tile, f.lazyInverse())
			// To read them again, before the accumulator changes, leaves the transforms more registers.
			b.IfElse(prime.EqK(0), func() {
				readTops(power.Add(f.p.ShrK(31))) // and this adds 0, or the addresses would be kept
				b.Barrier()
			}, func() { eachOwn(func(j u32) { tops.Store(j, tile.Own.Load(j)) }) })
			// The factor is -1/p, so each multiple of p in a residue takes 1 from its share. The second prime adds the 1 for both.
			factor, reciprocal := f.constant(atCofactor)[0], f.constant(atReciprocal)[0]
			eachOwn(func(j u32) {
				for column, y := range halves(tile.Own.Load(j)) {
					at := place(column, tile.Coefficient(j))
					acc.Store(at, acc.Load(at).Add(prime).Add(y.Mul(factor)).Add(y.MulHi(reciprocal).ShrK(reciprocalBits-32)))
				}
			})
		})
	})
	if acc != accumulators {
		eachWord(func(i, inBuffer u32) { accumulators.Store(inBuffer, acc.Load(i)) })
	}
}
