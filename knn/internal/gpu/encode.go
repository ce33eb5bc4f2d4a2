package gpu

import (
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// The screen finds, on tensor cores, the few rows that could be among a query's nearest.
//
// A row x is centred, scaled by a power of two s, clamped, and rounded to the float16 row x̂,
// which is within a measured eₓ of the clamped one. Clamping brings no two rows further apart.
// For any δ > 0, (p + q)² ≤ (1 + δ)p² + (1 + 1/δ)q². So if rows are D apart, and E is
// |x̂|² + |ŷ|² − 2x̂·ŷ as it is computed,
//
//	E − aₓ − aᵧ ≤ (1 + δ)s²D²,  and unless one was clamped,  s²D² ≤ (1 + δ)(E + aₓ + aᵧ)
//
// where the margin aₓ = 2(1 + 1/δ)eₓ² + γ|x̂|². Products of float16 are exact in float32, and γ
// allows each addition two units in the last place, since tensor cores truncate. A row is
// dropped only if its lower bound is above the k-th least upper bound, by a factor that covers
// δ and the rounding of a measured distance. So the nearest by measured distance remain.
const (
	delta = 0x1p-9

	// ScreenSide is a multiple of the queries, and of the rows, of every tile of estimates.
	ScreenSide = 256
	// ScreenDepth divides the width of an encoded row.
	ScreenDepth = 64
	// MaxCandidates is the most that a query can hold between prunings.
	MaxCandidates = 1024

	greatestHalf = 1 << 15
	leastHalf    = 0x1p-14 // a smaller value becomes 0, so it does not matter what flushes
	greatestRaw  = 0x1p100 // of a value before centring
	unbounded    = 1e30    // the norm of a row that is padding, and the margin of one that was clamped
	samples      = 15
	listThreads  = 64
	// EncodeThreads is the lanes that share a row in [Encode].
	EncodeThreads = ScreenDepth / 8
)

// SumError returns γ.
func SumError(columns int) float64 { return float64(columns+64) * 0x1p-22 * 9 / 8 }

// Tolerance returns the factor between a lower bound and an upper one that proves an order.
func Tolerance(columns int) float64 { return (1 + delta) * (1 + delta) * (1 + 2*SumError(columns)) }

// Shuffled is an order of N rows, in which position p holds row p·Stride mod N. The first
// positions are then an even sample, however the rows are sorted.
type Shuffled[U any] struct{ N, Stride U }

func rowAt(order Shuffled[u32], position u32) u32 {
	wide := kernel.Convert[kernel.U64, u32]
	return kernel.Convert[u32](wide(position).Mul(wide(order.Stride)).Rem(wide(order.N)))
}

func requireTiles(b *builder) {
	b.Require(b.HasTiles(kernel.Float16) && b.HasSubgroups(), "matrix hardware for float16")
}

func clamp(b *builder, x f32, limit float64) f32 { return x.Max(b.F32(-limit)).Min(b.F32(limit)) }

func median(b *builder, values []f32) f32 {
	middle := b.F32(-greatestRaw)
	for _, v := range values {
		below := b.U32(0)
		for _, other := range values {
			below = below.Add(kernel.Convert[u32](other.Lt(v)))
		}
		middle = kernel.Select(below.LeK(len(values)/2), middle.Max(v), middle)
	}
	return middle
}

// FrameArgs is the arguments of [Frame].
type FrameArgs[B, U any] struct {
	Frame, Rows B // [Columns+1] and [N, Columns]
	Order       Shuffled[U]
	Columns     U
}

// Frame writes each column's centre and then the scale, on one workgroup. They are
// medians of a sample, which outliers cannot move. A typical row reaches about 16.
var Frame = kernel.New("knn_frame", groupSize, func(b *builder) {
	requireTiles(b)
	args := kernel.Args[FrameArgs[kernel.Slot, u32]](b)
	frame, rows := kernel.BufferAt(args.Frame, kernel.Float32), kernel.BufferAt(args.Rows, kernel.Float32)
	starts, reaches := kernel.Shared(b, kernel.Uint32, samples), kernel.Shared(b, kernel.Uint32, samples)
	b.If(b.ThreadID().LtK(samples), func() {
		starts.Store(b.ThreadID(), rowAt(args.Order, b.ThreadID()).Mul(args.Columns))
		reaches.Store(b.ThreadID(), b.U32(0))
	})
	b.Barrier()
	values := make([]f32, samples)
	b.ForRolled(b.ThreadID(), args.Columns, b.U32(groupSize), func(column u32) {
		for i := range values {
			values[i] = clamp(b, rows.Load(starts.Load(b.U32(i)).Add(column)), greatestRaw)
		}
		centre := median(b, values)
		frame.Store(column, centre)
		for i, v := range values {
			kernel.AtomicMax(reaches, b.U32(i), kernel.Bitcast[u32](v.Sub(centre).Abs()))
		}
	})
	b.Barrier()
	b.If(b.ThreadID().EqK(0), func() {
		furthest := b.F32(0)
		for i := range values {
			values[i] = kernel.Bitcast[f32](reaches.Load(b.U32(i)))
			furthest = furthest.Max(values[i])
		}
		reach := median(b, values)
		reach = kernel.Select(reach.GtK(0), reach, kernel.Select(furthest.GtK(0), furthest, b.F32(1)))
		// Within these limits, the margins cover what underflows in a measured distance.
		exponent := kernel.Bitcast[u32](reach.Max(b.F32(0x1p-36)).Min(b.F32(0x1p44))).ShrK(23)
		frame.Store(args.Columns, kernel.Bitcast[f32](b.U32(254+4).Sub(exponent).ShlK(23)))
	})
})

// Encoded is rows as the screen reads them, padded with zeros to whole tiles.
type Encoded[B any] struct {
	Codes  B // x̂
	Bounds B // for each, (|x̂|² − aₓ)/2 and 2aₓ
}

// EncodeArgs is the arguments of [Encode].
type EncodeArgs[B, U, F any] struct {
	Out            Encoded[B]
	Rows, Frame    B
	Order          Shuffled[U]
	Columns, Width U
	SumError       F
}

// Encode has EncodeThreads for each position, padding included.
var Encode = kernel.New("knn_encode", groupSize, func(b *builder) {
	requireTiles(b)
	args := kernel.Args[EncodeArgs[kernel.Slot, u32, f32]](b)
	codes, bounds := kernel.BufferAt(args.Out.Codes, kernel.Uint32), kernel.BufferAt(args.Out.Bounds, kernel.Float32)
	rows, frame := kernel.BufferAt(args.Rows, kernel.Float32), kernel.BufferAt(args.Frame, kernel.Float32)
	position, member, zero := b.GlobalID().DivK(EncodeThreads), b.GlobalID().RemK(EncodeThreads), b.F32(0)
	exists, scale := position.Lt(args.Order.N), frame.Load(args.Columns)
	row := prim.Row[f32]{Array: rows, Start: rowAt(args.Order, position).Mul(args.Columns), Length: args.Columns, Exists: exists}
	centres := prim.Row[f32]{Array: frame, Start: b.U32(0), Length: args.Columns, Exists: exists}
	norm, residue, clamped := kernel.NewVar(zero), kernel.NewVar(zero), kernel.NewVar(zero)
	b.ForRolled(member.MulK(8), args.Width, b.U32(ScreenDepth), func(first u32) {
		load := func(r prim.Row[f32]) []f32 { return append(r.Load(b, first, 4), r.Load(b, first.AddK(4), 4)...) }
		values, centre, words := load(row), load(centres), make([]u32, 4)
		for at := range words {
			var pair, normal [2]f32
			for i, x := range values[2*at:][:2] {
				pair[i] = clamp(b, clamp(b, x, greatestRaw).Sub(centre[2*at+i]).Mul(scale), greatestHalf)
				normal[i] = kernel.Select(pair[i].Abs().LtK(leastHalf), zero, pair[i])
				clamped.Set(kernel.Select(pair[i].Abs().GeK(greatestHalf).Or(x.Abs().GeK(greatestRaw)), b.F32(1), clamped.Get()))
			}
			words[at] = kernel.PackHalves(kernel.Float16, normal[0], normal[1])
			low, high := kernel.UnpackHalves(kernel.Float16, words[at])
			for i, code := range []f32{low, high} {
				lost := pair[i].Sub(code)
				norm.Set(code.FMA(code, norm.Get()))
				residue.Set(lost.FMA(lost, residue.Get()))
			}
		}
		codes.StoreN(position.Mul(args.Width.DivK(2)).Add(first.DivK(2)), words)
	})
	squares, lost := prim.SumOfLanes(norm.Get(), EncodeThreads), prim.SumOfLanes(residue.Get(), EncodeThreads)
	// Centring rounds too, by a unit of each value.
	e := lost.Sqrt().MulK(1.01).Add(squares.Sqrt().MulK(0x1p-23)).AddK(leastHalf)
	margin := args.SumError.FMA(squares, e.Mul(e).MulK(2*(1+1/delta)))
	wasClamped, far := prim.SumOfLanes(clamped.Get(), EncodeThreads).GtK(0), b.F32(unbounded)
	b.If(member.EqK(0), func() {
		bounds.StoreN(position.MulK(2), []f32{kernel.Select(exists, squares.Sub(margin).MulK(0.5), far), kernel.Select(wasClamped, far, margin.MulK(2))})
	})
})
