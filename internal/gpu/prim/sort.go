package prim

import "github.com/kiln/kiln/kernel"

const (
	// scanBlock is the values that one workgroup scans.
	scanBlock = GroupSize * Quad
	// digitBits is the bits that one pass of the radix sort orders by. There
	// is a thread for each digit.
	digitBits = 8
	// mostRounds is the most keys that a thread of the sort takes.
	mostRounds = 8
	// Subgroups is how many a workgroup has.
	Subgroups = GroupSize / kernel.SubgroupSize
)

// countUp takes y and n, and sets y[i] = i with a thread for each.
var countUp = kernel.New("count_up", GroupSize, func(b *builder) {
	y := kernel.Buffer(b, kernel.Uint32)
	EachThread(b, Param(b), func(i u32) { y.Store(i, i) })
})

// SumOfLanes gives each of so many neighbouring lanes, a power of two, the sum of their x.
func SumOfLanes[V Number[V]](x V, lanes int) V {
	for mask := lanes / 2; mask > 0; mask /= 2 {
		x = x.Add(kernel.ShuffleXor(x, mask))
	}
	return x
}

// SumBefore returns the sum of x over the workgroup's earlier threads. It has a barrier, and in a loop needs another after it.
func SumBefore(b *builder, x kernel.U32) kernel.U32 {
	subtotals, upToHere := kernel.Shared(b, kernel.Uint32, Subgroups), kernel.PrefixSum(x)
	b.If(b.Lane().EqK(kernel.SubgroupSize-1), func() { subtotals.Store(b.SubgroupID(), upToHere) })
	b.Barrier()
	before := upToHere.Sub(x)
	for i := range Subgroups - 1 {
		before = before.Add(kernel.Select(b.SubgroupID().GtK(i), subtotals.Load(b.U32(i)), b.U32(0)))
	}
	return before
}

// scanBlocks takes values, totals and n. Within each block it replaces a value
// by the sum of those before it, and writes the sum of all to totals.
var scanBlocks = kernel.New("scan_blocks", GroupSize, func(b *builder) {
	values, totals, n := kernel.Buffer(b, kernel.Uint32), kernel.Buffer(b, kernel.Uint32), Param(b)
	all, first := Row[u32]{values, b.U32(0), n, b.Bool(true)}, b.GlobalID().MulK(Quad)

	own, sum := all.Load(b, first, Quad), b.U32(0)
	for i, v := range own {
		own[i], sum = sum, sum.Add(v)
	}
	before := SumBefore(b, sum)
	all.Store(b, first, AddAll(own, []u32{before, before, before, before}))
	b.If(b.ThreadID().EqK(GroupSize-1), func() { totals.Store(b.GroupID(), before.Add(sum)) })
})

// addBlockTotals takes values, scanned totals and n, and adds to each block its total.
var addBlockTotals = kernel.New("add_block_totals", GroupSize, func(b *builder) {
	values, totals, n := kernel.Buffer(b, kernel.Uint32), kernel.Buffer(b, kernel.Uint32), Param(b)
	values = values.Prefix(n)
	first, total := b.GlobalID().MulK(Quad), totals.Load(b.GroupID())
	b.If(first.Lt(n), func() { values.StoreN(first, AddAll(values.LoadN(first, Quad), []u32{total, total, total, total})) })
})

// passArgs is the arguments of both kernels of a pass of the radix sort.
type passArgs[B, U any] struct {
	Counts, Keys     B
	N, Shift, Rounds U // a block has Rounds keys for each thread
	// With no Tables, Counts is [digit][block], and is scanned between the kernels. With them it is
	// [Tables][block][digit]. Each block then sums this pass's Table itself, and counts into the next.
	Tables, Table U
}

type pass struct {
	passArgs[kernel.Slot, u32]
	b            *builder
	counts, keys *kernel.Array[u32]
}

func declarePass(b *builder) pass {
	args := kernel.Args[passArgs[kernel.Slot, u32]](b)
	return pass{args, b, kernel.BufferAt(args.Counts, kernel.Uint32), kernel.BufferAt(args.Keys, kernel.Uint32)}
}

func (p pass) digit(key u32) u32 { return key.Shr(p.Shift).AndK(GroupSize - 1) }

// index returns the key that a thread takes in a round, or N. A subgroup's keys are consecutive.
func (p pass) index(round u32) u32 {
	i := p.b.GlobalID().DivK(kernel.SubgroupSize).Mul(p.Rounds).Add(round).MulK(kernel.SubgroupSize).Add(p.b.Lane())
	return kernel.Select(round.Lt(p.Rounds), i.Min(p.N), p.N)
}

// load returns the thread's elements of an array.
func (p pass) load(from *kernel.Array[u32]) *kernel.Array[u32] {
	own := kernel.Local[u32](p.b, mostRounds)
	p.b.Unroll(mostRounds, func(round u32) { own.Store(round, from.Load(p.index(round).Min(p.N.SubK(1)))) })
	return own
}

func (p pass) inTable(table, block, digit u32) u32 {
	return table.Mul(p.b.GroupCount()).Add(block).MulK(GroupSize).Add(digit)
}

func (p pass) inScan() u32 { return p.b.ThreadID().Mul(p.b.GroupCount()).Add(p.b.GroupID()) }

// countDigits counts each block's digits, and clears any later tables.
var countDigits = kernel.New("count_digits", GroupSize, func(b *builder) {
	p, local := declarePass(b), kernel.Shared(b, kernel.Uint32, GroupSize)
	keys := p.load(p.keys)
	local.Store(b.ThreadID(), b.U32(0))
	b.Barrier()
	b.Unroll(mostRounds, func(round u32) {
		b.If(p.index(round).Lt(p.N), func() { kernel.AtomicAdd(local, p.digit(keys.Load(round)), b.U32(1)) })
	})
	b.Barrier()
	p.counts.Store(kernel.Select(p.Tables.EqK(0), p.inScan(), b.GlobalID()), local.Load(b.ThreadID()))
	b.ForRolled(b.U32(1), p.Tables, b.U32(1), func(table u32) { p.counts.Store(p.inTable(table, b.GroupID(), b.ThreadID()), b.U32(0)) })
})

// start returns where the block's first key with the thread's digit goes.
func (p pass) start() u32 {
	const loadsInFlight = 32
	b := p.b
	before, total := kernel.NewVar(b.U32(0)), kernel.NewVar(b.U32(0))
	b.IfElse(p.Tables.EqK(0), func() { before.Set(p.counts.Load(p.inScan())) }, func() {
		b.ForRolled(b.U32(0), b.GroupCount(), b.U32(loadsInFlight), func(first u32) {
			b.Unroll(loadsInFlight, func(i u32) {
				block := first.Add(i)
				count := LoadOr(b, block.Lt(b.GroupCount()), p.counts, p.inTable(p.Table, block, b.ThreadID()), b.U32(0))
				total.Set(total.Get().Add(count))
				before.Set(kernel.Select(block.Lt(b.GroupID()), total.Get(), before.Get()))
			})
		})
	})
	return before.Get().Add(SumBefore(b, total.Get()))
}

// scatterDigits takes passArgs, the rows, and the keys and rows to write. It moves each pair to
// its place, keeping the order of equal digits: by block, subgroup, round and lane.
var scatterDigits = kernel.New("scatter_digits", GroupSize, func(b *builder) {
	p := declarePass(b)
	keys, rows, keysOut, rowsOut := p.load(p.keys), p.load(WordBuffer(b)), WordBuffer(b), WordBuffer(b)
	places, ranks := kernel.Shared(b, kernel.Uint32, Subgroups*GroupSize), kernel.Local[u32](b, mostRounds)
	slot := func(round u32) u32 { return b.SubgroupID().MulK(GroupSize).Add(p.digit(keys.Load(round))) }
	own := func(subgroup int) u32 { return b.ThreadID().AddK(subgroup * GroupSize) }
	for s := range Subgroups {
		places.Store(own(s), b.U32(0))
	}
	next := p.start()
	b.Unroll(mostRounds, func(round u32) {
		b.If(round.Lt(p.Rounds), func() {
			exists, digit := p.index(round).Lt(p.N), p.digit(keys.Load(round))
			peers := kernel.Ballot(exists) // the lanes that have the same digit
			for bit := range digitBits {
				set := digit.AndK(1 << bit).NeK(0)
				with := kernel.Ballot(set)
				peers = peers.And(kernel.Select(set, with, with.Not()))
			}
			earlier, rank := places.Load(slot(round)), peers.And(b.U32(1).Shl(b.Lane()).SubK(1)).OnesCount()
			ranks.Store(round, earlier.Add(rank))
			b.SubgroupBarrier()
			b.If(exists.And(rank.EqK(0)), func() { places.Store(slot(round), earlier.Add(peers.OnesCount())) })
			b.SubgroupBarrier()
		})
	})
	b.Barrier()
	for s := range Subgroups {
		count := places.Load(own(s))
		places.Store(own(s), next)
		next = next.Add(count)
	}
	b.Barrier()
	b.Unroll(mostRounds, func(round u32) {
		b.If(p.index(round).Lt(p.N), func() {
			key, place := keys.Load(round), places.Load(slot(round)).Add(ranks.Load(round))
			keysOut.Store(place, key)
			rowsOut.Store(place, rows.Load(round))
			b.If(p.Table.AddK(1).Lt(p.Tables), func() {
				kernel.AtomicAdd(p.counts, p.inTable(p.Table.AddK(1), place.DivK(GroupSize).Div(p.Rounds), p.digit(key.ShrK(digitBits))), b.U32(1))
			})
		})
	})
})
