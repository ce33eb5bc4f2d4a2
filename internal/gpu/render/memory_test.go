package render_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/half"
	"github.com/kiln/kiln/kernel"
)

func randomWords(n int) []uint32 {
	rng := rand.New(rand.NewPCG(5, uint64(n)))
	words := make([]uint32, n)
	for i := range words {
		words[i] = rng.Uint32()
	}
	return words
}

// narrowProbe loads every 16-bit pattern, and stores the floats on and around
// each tie between two of them. Neighbouring elements come from different threads.
func narrowProbe() probe {
	const n, threads = 1 << 16, 64
	k := kernel.New("narrow", threads, func(b *kernel.Builder) {
		formats := []kernel.Elem[kernel.F32]{kernel.Float16, kernel.BFloat16}
		wide := kernel.Buffer(b, kernel.Float32)
		for f, e := range formats {
			in, out := kernel.Buffer(b, e), kernel.Buffer(b, e)
			b.ForStep(b.ThreadID(), b.U32(n), b.U32(threads), func(i kernel.U32) {
				out.Store(i, wide.Load(i.AddK(f*n)))
				wide.Store(i.AddK(f*n), in.Load(i))
			})
		}
	})
	return probe{k, func(r runner) error {
		patterns, wide := make([]uint16, n), make([]uint32, 2*n)
		for i := range uint32(n) {
			patterns[i] = uint16(i)
			nudge := i/2%3 - 1
			wide[i] = math.Float32bits((half.FromF16(uint16(i))+half.FromF16(uint16(i+1)))/2) + nudge
			wide[n+i] = i<<16 + 0x8000 + nudge
		}
		for i, f := range []float32{65519.996, 65520, -65520, 1e9, math.MaxFloat32, 0x1p-25, 0x1.000002p-25, 0x1p-26, 1e-30, 0x1p-149, 0} {
			wide[0x7c01+i], wide[n+0x7f81+i] = math.Float32bits(f), math.Float32bits(f)
		}
		copy(wide[0x7c20:], []uint32{0x7f800000, 0xff800000, 0x7f800001, 0xffffffff})
		copy(wide[n+0x7fa0:], wide[0x7c20:0x7c24])
		stored, outs := slices.Clone(wide), [2][]uint16{make([]uint16, n), make([]uint16, n)}
		if err := r.run(1, [][]byte{raw(wide), raw(patterns), raw(outs[0]), raw(patterns), raw(outs[1])}); err != nil {
			return err
		}
		var got, want []uint32
		add := func(g, w float32) { got, want = append(got, canonical(g)), append(want, canonical(w)) }
		for i := range n {
			add(math.Float32frombits(wide[i]), half.FromF16(uint16(i)))
			add(math.Float32frombits(wide[n+i]), half.FromBF16(uint16(i)))
			add(half.FromF16(outs[0][i]), half.FromF16(half.F16(math.Float32frombits(stored[i]))))
			add(half.FromBF16(outs[1][i]), half.FromBF16(half.BF16(math.Float32frombits(stored[n+i]))))
		}
		return equal("f16 load, bf16 load, f16 store, bf16 store", got, want)
	}}
}

// canonical returns the bits of f, and the same bits for every NaN.
func canonical(f float32) uint32 {
	if math.IsNaN(float64(f)) {
		return 0x7fc00000
	}
	return math.Float32bits(f)
}

const vectorThreads = 32

// moveVectors loads n elements in each thread, reverses them, and passes them
// through workgroup memory to the mirror thread, which stores them. The whole
// array ends up reversed. It also stores each first element's value.
func moveVectors[V kernel.Number](b *kernel.Builder, e kernel.Elem[V], n int, in, out *kernel.Array[V], at int) kernel.U32 {
	shared := kernel.Shared(b, e, n*vectorThreads)
	mine := b.ThreadID().MulK(n)
	xs := in.LoadN(mine, n)
	slices.Reverse(xs)
	shared.StoreN(b.U32(vectorThreads-1).Sub(b.ThreadID()).MulK(n), xs)
	b.Barrier()
	out.StoreN(mine.AddK(at), shared.LoadN(mine, n))
	return kernel.Bitcast[kernel.U32](kernel.Convert[kernel.F32](xs[0]))
}

// vectorCase moves vectors of several lengths, for one element type.
type vectorCase struct {
	size    int
	lengths []int
	build   func(b *kernel.Builder) []kernel.U32
	value   func(bits uint64) float32
}

func vectors[V kernel.Number](e kernel.Elem[V], value func(uint64) float32, lengths ...int) vectorCase {
	return vectorCase{e.Size(), lengths, func(b *kernel.Builder) (seen []kernel.U32) {
		buffer, at := kernel.Buffer(b, e), lengths[0]*vectorThreads
		for _, n := range lengths {
			seen = append(seen, moveVectors(b, e, n, buffer, buffer, at))
			at += n * vectorThreads
		}
		return seen
	}, value}
}

// shortVectorProbe is apart since WebGPU binds only eight buffers.
func shortVectorProbe() probe {
	return probeOfVectors("short_vectors",
		vectors(kernel.Int16, func(u uint64) float32 { return float32(int16(u)) }, 8, 2, 1),
		vectors(kernel.Uint16, func(u uint64) float32 { return float32(uint16(u)) }, 4, 1))
}

func vectorProbe() probe {
	return probeOfVectors("vectors",
		vectors(kernel.Int8, func(u uint64) float32 { return float32(int8(u)) }, 16, 4, 2, 1),
		vectors(kernel.Uint8, func(u uint64) float32 { return float32(uint8(u)) }, 8, 1),
		vectors(kernel.Float16, func(u uint64) float32 { return half.FromF16(uint16(u)) }, 8, 4, 2, 1),
		vectors(kernel.BFloat16, func(u uint64) float32 { return half.FromBF16(uint16(u)) }, 16, 8),
		vectors(kernel.Float32, func(u uint64) float32 { return math.Float32frombits(uint32(u)) }, 8, 4),
		vectors(kernel.Int32, func(u uint64) float32 { return float32(int32(u)) }, 4, 2),
		vectors(kernel.Int64, func(u uint64) float32 { return float32(int64(u)) }, 2, 1),
	)
}

func probeOfVectors(name string, cases ...vectorCase) probe {
	k := kernel.New(name, vectorThreads, func(b *kernel.Builder) {
		values, at := kernel.Buffer(b, kernel.Uint32), b.ThreadID()
		for _, c := range cases {
			for _, v := range c.build(b) {
				values.Store(at, v)
				at = at.AddK(vectorThreads)
			}
		}
	})
	return probe{k, func(r runner) error {
		buffers, wants := [][]byte{nil}, [][]byte{nil}
		var values []uint32
		for _, c := range cases {
			want := raw(randomWords(c.lengths[0] * vectorThreads * c.size / 4))
			for i := range want {
				want[i] &^= 0x40 // so that no float is NaN
			}
			input := len(want)
			for _, n := range c.lengths {
				for i := n*vectorThreads - 1; i >= 0; i-- {
					want = append(want, want[i*c.size:][:c.size]...)
				}
				for thread := range vectorThreads {
					last := make([]uint64, 1)
					copy(raw(last), want[(thread*n+n-1)*c.size:][:c.size])
					values = append(values, math.Float32bits(c.value(last[0])))
				}
			}
			buffers, wants = append(buffers, append(slices.Clone(want[:input]), slices.Repeat([]byte{0xff}, len(want)-input)...)), append(wants, want)
		}
		buffers[0], wants[0] = make([]byte, 4*len(values)), raw(values)
		err := r.run(1, buffers)
		for i := range buffers {
			err = errors.Join(err, equal(fmt.Sprint("buffer ", i), buffers[i], wants[i]))
		}
		return err
	}}
}

// contend applies each atomic to its own element of a, and returns the old
// values that addition and exchange saw.
func contend[T int32 | uint32](b *kernel.Builder, a *kernel.Array[kernel.Int[T]], x kernel.Int[T]) (added, exchanged kernel.Int[T]) {
	type V = kernel.Int[T]
	kernel.AtomicMin(a, b.U32(1), x)
	kernel.AtomicMax(a, b.U32(2), x)
	kernel.AtomicAnd(a, b.U32(3), x.Or(kernel.Const[V](b, 0x0ff0)))
	kernel.AtomicOr(a, b.U32(4), x.AndK(0x0ff0))
	guess := kernel.NewVar(kernel.Const[V](b, 0))
	b.While(func() kernel.Bool { return b.Bool(true) }, func() {
		old := kernel.AtomicCompareExchange(a, b.U32(5), guess.Get(), guess.Get().Add(x))
		b.If(old.Eq(guess.Get()), b.Break)
		guess.Set(old)
	})
	return kernel.AtomicAdd(a, b.U32(0), kernel.Const[V](b, 1)), kernel.AtomicExchange(a, b.U32(6), x)
}

func checkContended[T int32 | uint32](cells, added, exchanged, xs []uint32) error {
	want := []T{T(len(xs)), 1 << 20, 1 << 20, 0, 0, 0}
	want[3] = ^want[3]
	tickets := make([]uint32, len(xs))
	for i, word := range xs {
		x := T(word)
		want[1], want[2], want[3], want[4], want[5] = min(want[1], x), max(want[2], x), want[3]&(x|0x0ff0), want[4]|x&0x0ff0, want[5]+x
		tickets[i] = uint32(i)
	}
	sorted := func(s ...[]uint32) []uint32 { return slices.Sorted(slices.Values(slices.Concat(s...))) }
	return errors.Join(
		equal("cells", raw(cells), raw(want)),
		equal("tickets", sorted(added), tickets),
		equal("exchanged", sorted(exchanged, cells[6:7]), sorted(xs, []uint32{0})))
}

func atomicProbe() probe {
	const threads, cells = 64, 8
	k := kernel.New("atomics", threads, func(b *kernel.Builder) {
		in, olds := kernel.Buffer(b, kernel.Uint32), kernel.Buffer(b, kernel.Uint32)
		unsigned, signed := kernel.Buffer(b, kernel.Uint32), kernel.Buffer(b, kernel.Int32)
		i := b.ThreadID()
		shared := kernel.Shared(b, kernel.Int32, cells)
		b.If(i.LtK(cells), func() { shared.Store(i, signed.Load(i)) })
		b.Barrier()
		added, exchanged := contend(b, unsigned, in.Load(i))
		olds.Store(i, added)
		olds.Store(i.AddK(threads), exchanged)
		signedAdded, signedExchanged := contend(b, shared, kernel.Bitcast[kernel.I32](in.Load(i)))
		olds.Store(i.AddK(2*threads), kernel.Bitcast[kernel.U32](signedAdded))
		olds.Store(i.AddK(3*threads), kernel.Bitcast[kernel.U32](signedExchanged))
		b.Barrier()
		b.If(i.LtK(cells), func() { signed.Store(i, shared.Load(i)) })
	})
	return probe{k, func(r runner) error {
		xs, olds := randomWords(threads), make([]uint32, 4*threads)
		unsigned := []uint32{0, 1 << 20, 1 << 20, math.MaxUint32, 0, 0, 0, 0}
		signed := slices.Clone(unsigned)
		if err := r.run(1, [][]byte{raw(xs), raw(olds), raw(unsigned), raw(signed)}); err != nil {
			return err
		}
		parts := slices.Collect(slices.Chunk(olds, threads))
		return errors.Join(checkContended[uint32](unsigned, parts[0], parts[1], xs), checkContended[int32](signed, parts[2], parts[3], xs))
	}}
}

// copyProbe streams three batches through two stages. Every fifth copy is not
// valid, and has a source index far outside the buffer.
func copyProbe() probe {
	const threads, batches = 32, 3
	lengths := []int{8, 4, 2}
	k := kernel.New("copy", threads, func(b *kernel.Builder) {
		in, out := kernel.Buffer(b, kernel.Float16), kernel.Buffer(b, kernel.Float16)
		i, done := b.ThreadID(), 0
		for _, n := range lengths {
			stages := kernel.Shared(b, kernel.Float16, 2*threads*n)
			start := func(batch kernel.U32) {
				vector := batch.MulK(threads).Add(i)
				valid := vector.RemK(5).NeK(0).And(batch.LtK(batches))
				from := kernel.Select(valid, vector.MulK(n), b.U32(1<<30))
				kernel.CopyAsync(stages, vector.RemK(2*threads).MulK(n), in, from, n, valid)
				b.CommitCopies()
			}
			start(b.U32(0))
			b.For(b.U32(batches), func(batch kernel.U32) {
				start(batch.AddK(1))
				b.WaitCopies(1)
				b.Barrier()
				vector := batch.MulK(threads).Add(i.Xor(b.U32(threads - 1)))
				out.StoreN(vector.MulK(n).AddK(done), stages.LoadN(vector.RemK(2*threads).MulK(n), n))
				b.Barrier()
			})
			b.WaitCopies(0)
			done += batches * threads * n
		}
	})
	return probe{k, func(r runner) error {
		in := make([]uint16, batches*threads*8)
		for i := range in {
			in[i] = half.F16(float32(i + 1))
		}
		var want []uint16
		for _, n := range lengths {
			for i, h := range in[:batches*threads*n] {
				want = append(want, h*uint16(min(i/n%5, 1)))
			}
		}
		got := slices.Repeat([]uint16{1}, len(want))
		return errors.Join(r.run(1, [][]byte{raw(in), raw(got)}), equal("out", got, want))
	}}
}
