package gpu

import (
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/knn/internal/nearest"
)

// PruneArgs is the arguments of [Prune].
type PruneArgs[B, U, F any] struct {
	Found                  Candidates[B, U]
	RowBounds, QueryBounds B
	K                      U
	Tolerance              F
}

// Prune raises a query's threshold to what its K best candidates prove, and drops
// those below it. It has a workgroup for each query.
var Prune = kernel.New("knn_prune", listThreads, func(b *builder) {
	requireTiles(b)
	args := kernel.Args[PruneArgs[kernel.Slot, u32, f32]](b)
	found, query := candidatesAt(args.Found), b.GroupID()
	rowBounds, queryBounds := kernel.BufferAt(args.RowBounds, kernel.Float32), kernel.BufferAt(args.QueryBounds, kernel.Float32)
	entries, uppers := kernel.Shared(b, kernel.Uint32, 2*MaxCandidates), kernel.Shared(b, kernel.Uint32, MaxCandidates)
	totals, kth, kept := kernel.Shared(b, kernel.Uint32, 2), b.U32(0), b.U32(1)
	count, own := found.counts.Load(query), queryBounds.LoadN(args.Found.First.Add(query).MulK(2), 2)
	complete := count.Le(found.capacity)
	count = kernel.Select(complete, count, b.U32(0))
	each := func(n u32, body func(i u32)) { b.ForRolled(b.ThreadID(), n, b.U32(listThreads), body) }

	b.If(b.ThreadID().LtK(2), func() { totals.Store(b.ThreadID(), b.U32(0)) })
	each(prim.CeilDiv(count, 4).MulK(4), func(i u32) {
		upper := kernel.NewVar(b.U32(infinity))
		b.If(i.Lt(count), func() {
			entry := found.get(query, i)
			entries.StoreN(i.MulK(2), entry)
			lower := own[0].Sub(kernel.Bitcast[f32](entry[1])).MulK(2)
			upper.Set(kernel.Bitcast[u32](lower.Add(own[1]).Add(rowBounds.Load(entry[0].MulK(2).AddK(1))).Abs()))
		})
		uppers.Store(i, upper.Get())
	})
	b.Barrier()
	each(count, func(i u32) {
		upper, below := uppers.Load(i), kernel.NewVar(b.U32(0))
		b.ForStep(b.U32(0), count, b.U32(4), func(j u32) {
			for _, other := range uppers.LoadN(j, 4) {
				below.Set(below.Get().Add(other.Sub(upper).ShrK(31)))
			}
		})
		b.If(below.Get().Lt(args.K), func() { kernel.AtomicMax(totals, kth, upper) })
	})
	b.Barrier()
	threshold := own[0].Sub(kernel.Bitcast[f32](totals.Load(kth)).Mul(args.Tolerance).MulK(0.5)).Max(b.F32(-unbounded / 2))
	each(count, func(i u32) {
		entry := entries.LoadN(i.MulK(2), 2)
		b.If(kernel.Bitcast[f32](entry[1]).Ge(threshold), func() {
			found.set(query, kernel.AtomicAdd(totals, kept, b.U32(1)), entry[0], entry[1])
		})
	})
	b.Barrier()
	b.If(b.ThreadID().EqK(0), func() {
		found.counts.Store(query, kernel.Select(complete, totals.Load(kept), found.capacity.AddK(1)))
		found.thresholds.Store(query, kernel.Select(complete, threshold, b.F32(unbounded)))
	})
})

// Lists is K indices and distances for each query. Query i leaves out row Self + i.
type Lists[B, U any] struct {
	Indices, Distances B
	K, Self            U
}

// RerankArgs is the arguments of [Rerank].
type RerankArgs[B, U any] struct {
	Out           Lists[B, U]
	Found         Candidates[B, U]
	Queries, Rows B
	// Unproven and Tally list and count the queries that have lost candidates.
	Unproven, Tally B
	Order           Shuffled[U]
	Columns         U
}

// Rerank has, for Euclidean and Cosine, the kernel that measures each query's candidates as a
// tile of distances would, and writes the nearest. It has a workgroup for each query.
var Rerank = map[nearest.Kind]*kernel.Kernel{
	nearest.Euclidean: kernel.New("knn_rerank_euclidean", listThreads, func(b *builder) { rerank(b, nearest.Euclidean) }),
	nearest.Cosine:    kernel.New("knn_rerank_angular", listThreads, func(b *builder) { rerank(b, nearest.Cosine) }),
}

func rerank(b *builder, kind nearest.Kind) {
	requireTiles(b)
	args := kernel.Args[RerankArgs[kernel.Slot, u32]](b)
	found, query := candidatesAt(args.Found), args.Found.First.Add(b.GroupID())
	indices, distances := kernel.BufferAt(args.Out.Indices, kernel.Uint32), kernel.BufferAt(args.Out.Distances, kernel.Uint32)
	unproven, tally := kernel.BufferAt(args.Unproven, kernel.Uint32), kernel.BufferAt(args.Tally, kernel.Uint32)
	m := newMeasurer(b, kind, kernel.BufferAt(args.Queries, kernel.Float32), kernel.BufferAt(args.Rows, kernel.Float32), args.Columns, b.F32(0))
	keys, count := kernel.Shared(b, kernel.Uint64, MaxCandidates), found.counts.Load(b.GroupID())
	b.If(count.Gt(found.capacity), func() {
		b.If(b.ThreadID().EqK(0), func() { unproven.Store(kernel.AtomicAdd(tally, b.U32(0), b.U32(1)), query) })
		b.Return()
	})
	wide := kernel.Convert[kernel.U64, u32]
	b.ForRolled(b.ThreadID(), count, b.U32(listThreads), func(i u32) {
		row, d := rowAt(args.Order, found.get(b.GroupID(), i)[0]), kernel.NewVar(b.U32(infinity))
		b.If(row.Ne(args.Out.Self.Add(query)), func() { d.Set(kernel.Bitcast[u32](m.between(query, row))) })
		keys.Store(i, wide(d.Get()).ShlK(32).Or(wide(row)))
	})
	b.Barrier()
	b.ForRolled(b.ThreadID(), count, b.U32(listThreads), func(i u32) {
		key, rank := keys.Load(i), kernel.NewVar(b.U32(0))
		b.For(count, func(j u32) { rank.Set(rank.Get().Add(kernel.Convert[u32](keys.Load(j).Lt(key)))) })
		b.If(rank.Get().Lt(args.Out.K), func() {
			at := query.Mul(args.Out.K).Add(rank.Get())
			indices.Store(at, kernel.Convert[u32](key))
			distances.Store(at, kernel.Convert[u32](key.ShrK(32)))
		})
	})
}

// GatherRows takes (out [n, columns], x, the rows; n·columns, columns), on a thread for each value.
var GatherRows = kernel.New("knn_gather_rows", groupSize, func(b *builder) {
	requireTiles(b)
	out, x, rows, total, columns := prim.WordBuffer(b), prim.WordBuffer(b), prim.WordBuffer(b), param(b), param(b)
	prim.EachThread(b, total, func(i u32) { out.Store(i, x.Load(rows.Load(i.Div(columns)).Mul(columns).Add(i.Rem(columns)))) })
})

// ScatterArgs is the arguments of [ScatterLists].
type ScatterArgs[B, U any] struct {
	Out                         Lists[B, U]
	Indices, Distances, Queries B // [N, Length], the same, and [N]
	N, Length                   U
}

// ScatterLists writes lists that have left out no row to their queries' places, on a thread for each.
var ScatterLists = kernel.New("knn_scatter_lists", groupSize, func(b *builder) {
	requireTiles(b)
	args := kernel.Args[ScatterArgs[kernel.Slot, u32]](b)
	words := func(s kernel.Slot) *kernel.Array[u32] { return kernel.BufferAt(s, kernel.Uint32) }
	toIndices, toDistances := words(args.Out.Indices), words(args.Out.Distances)
	indices, distances, queries := words(args.Indices), words(args.Distances), words(args.Queries)
	prim.EachThread(b, args.N, func(i u32) {
		query, from := queries.Load(i), kernel.NewVar(i.Mul(args.Length))
		b.For(args.Out.K, func(rank u32) {
			at := from.Get().Add(kernel.Convert[u32](indices.Load(from.Get()).Eq(args.Out.Self.Add(query))))
			toIndices.Store(query.Mul(args.Out.K).Add(rank), indices.Load(at))
			toDistances.Store(query.Mul(args.Out.K).Add(rank), distances.Load(at))
			from.Set(at.AddK(1))
		})
	})
})
