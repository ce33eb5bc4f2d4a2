package torus

import (
	"fmt"
	"sync"

	"github.com/kiln/kiln/fhe/internal/gpuntt"
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// shapeKernels is the kernels of one shape of key. A workgroup works on a GLWE ciphertext,
// with a thread for each [gpuntt.Radix] coefficients.
type shapeKernels struct{ prepare, rotate *kernel.Kernel }

var kernelsByShape sync.Map

func kernelsOf(s ntt.Shape) shapeKernels {
	if known, ok := kernelsByShape.Load(s); ok {
		return known.(shapeKernels)
	}
	made := newShapeKernels(s, kernel.Uint64)
	if s.Width == 32 {
		made = newShapeKernels(s, kernel.Uint32)
	}
	known, _ := kernelsByShape.LoadOrStore(s, made)
	return known.(shapeKernels)
}

func newShapeKernels[W ntt.Word](s ntt.Shape, word kernel.Elem[kernel.Int[W]]) shapeKernels {
	define := func(name string, body func(glwe[W])) *kernel.Kernel {
		name = fmt.Sprintf("%s_uint%d_%dx%d_%dx%d", name, s.Width, s.Columns, s.N, s.Levels, s.BaseBits)
		if s.Rounded {
			name += "_rounded"
		}
		return kernel.New(name, s.Columns*s.N/gpuntt.Radix, func(b *kernel.Builder) {
			body(glwe[W]{Shape: s, b: b, word: word, tile: gpuntt.NewTile(b, kernel.Uint32, logOf(s.N)), primes: len(crtOf(s).Primes)})
		})
	}
	made := shapeKernels{define("fhe_prepare", glwe[W].prepareBody), define("fhe_blind_rotate", glwe[W].rotateBody)}
	if s.Rounded {
		made.rotate = kernel.New(made.rotate.Name(), s.N/gpuntt.Radix, func(b *kernel.Builder) { rotateRounded(b, s) })
	}
	return made
}

// glwe builds a kernel of a shape.
type glwe[W ntt.Word] struct {
	ntt.Shape
	b      *kernel.Builder
	word   kernel.Elem[kernel.Int[W]]
	tile   *gpuntt.Tile[uint32]
	primes int
}

func (g glwe[W]) loop(n int, body func(i u32)) {
	g.b.ForRolled(g.b.U32(0), g.b.U32(n), g.b.U32(1), body)
}

// eachOwn runs body on each of the thread's coefficients.
func (g glwe[W]) eachOwn(body func(j u32)) { g.b.Unroll(gpuntt.Radix, body) }

// place returns where the thread's coefficient j is among the launch's ciphertexts.
func (g glwe[W]) place(j u32) u32 {
	return g.b.GroupID().MulK(g.Columns).Add(g.tile.Polynomial()).MulK(g.N).Add(g.tile.Coefficient(j))
}

const quad = 4

// quads returns how many vectors of a polynomial's values a thread takes, in every column.
func (g glwe[W]) quads() int { return ints.CeilDiv(g.N/quad, g.b.GroupSize()) }

// eachQuad runs body on each of them, with its number and its first value's.
func (g glwe[W]) eachQuad(body func(q, i u32)) {
	g.b.Unroll(g.quads(), func(q u32) {
		i := q.MulK(g.b.GroupSize()).Add(g.b.ThreadID()).MulK(quad)
		if g.N/quad%g.b.GroupSize() == 0 {
			body(q, i)
		} else {
			g.b.If(i.LtK(g.N), func() { body(q, i) })
		}
	})
}

// keyPlace is [preparedPlace].
func (g glwe[W]) keyPlace(ggsw, prime, row, column, i u32) u32 {
	polys := g.Rows() * g.Columns
	start := ggsw.MulK(g.primes).Add(prime).MulK(polys * g.N).Add(i.DivK(ntt.KeyRun).MulK(polys * ntt.KeyRun)).Add(i.RemK(ntt.KeyRun))
	return start.Add(row.MulK(g.Columns).Add(column).MulK(ntt.KeyRun))
}

// prepareBody has a workgroup for each row of a GGSW ciphertext.
func (g glwe[W]) prepareBody() {
	b := g.b
	out, key, table := kernel.Buffer(b, kernel.Uint32), kernel.Buffer(b, g.word), kernel.Buffer(b, kernel.Uint32)
	g.loop(g.primes, func(prime u32) {
		f := fieldOf(table, prime, g.N)
		g.eachOwn(func(j u32) {
			x := key.Load(g.place(j))
			residue := f.times(kernel.Convert[u32](x), f.constant(atUnit)).Add(high(x).ShrK(31).Mul(f.constant(atNegative)[0]))
			if g.Width == 64 {
				residue = residue.Add(f.times(high(x), f.constant(atRadix)))
			}
			g.tile.Own.Store(j, f.times(residue, f.constant(atUnit)).Add(f.room()))
		})
		g.tile.Transform(f.forward(), f.twiddle)
		scale := f.constant(atScale)
		g.eachQuad(func(_, i u32) {
			g.loop(g.Columns, func(column u32) {
				values := g.tile.Load(i, column.MulK(g.N), quad)
				for k, x := range values {
					values[k] = below(f.times(x, scale), f.p)
				}
				out.StoreN(g.keyPlace(b.GroupID().DivK(g.Rows()), prime, b.GroupID().RemK(g.Rows()), column, i), values)
			})
		})
		b.Barrier()
	})
}

// rotateArgs is for the steps of a rotation from From to To. A ciphertext of X has Steps words and a body.
type rotateArgs[B, U any] struct {
	Accumulators, X, Key, Table B
	Steps, From, To             U
}

// rotateBody keeps the accumulator in registers. It takes the primes in turn, and adds each one's
// share of the product as it comes, as in [ntt.CRT].
func (g glwe[W]) rotateBody() {
	b, args := g.b, kernel.Args[rotateArgs[kernel.Slot, u32]](g.b)
	accumulators, x := kernel.BufferAt(args.Accumulators, g.word), kernel.BufferAt(args.X, g.word)
	key, table := kernel.BufferAt(args.Key, kernel.Uint32).Streamed(), kernel.BufferAt(args.Table, kernel.Uint32)
	b.Occupancy(g.occupancy())
	acc := kernel.Local[kernel.Int[W]](b, gpuntt.Radix)
	g.eachOwn(func(j u32) { acc.Store(j, accumulators.Load(g.place(j))) })

	b.ForRolled(args.From, args.To, b.U32(1), func(step u32) {
		power := top(b, x.Load(b.GroupID().Mul(args.Steps.AddK(1)).Add(step)), b.U32(logOf(g.N)))
		digits := g.differences(acc, power)
		fractions := kernel.Local[u32](b, gpuntt.Radix)
		g.eachOwn(func(j u32) { fractions.Store(j, b.U32(1<<23)) })
		g.loop(g.primes, func(prime u32) {
			f := fieldOf(table, prime, g.N)
			g.externalProduct(f, digits, func(row, column, i u32) []u32 { return key.LoadN(g.keyPlace(step, prime, row, column, i), quad) })
			cofactor, reciprocal := f.constant(atCofactor), f.constant(atNegative)[1]
			whole := kernel.Convert[kernel.Int[W]](join(cofactor[0], cofactor[1]))
			g.eachOwn(func(j u32) {
				y := g.tile.Own.Load(j)
				acc.Store(j, acc.Load(j).Add(kernel.Convert[kernel.Int[W]](y).Mul(whole)))
				fractions.Store(j, fractions.Load(j).Add(y.ShrK(16).Mul(reciprocal)))
			})
		})
		wrap := kernel.Const[kernel.Int[W]](b, uint64(W(crtOf(g.Shape).Wrap.W)))
		g.eachOwn(func(j u32) {
			acc.Store(j, acc.Load(j).Add(kernel.Convert[kernel.Int[W]](fractions.Load(j).ShrK(24)).Mul(wrap)))
		})
	})
	g.eachOwn(func(j u32) { accumulators.Store(g.place(j), acc.Load(j)) })
}

// occupancy returns how many workgroups a multiprocessor should hold. A thread fits 128 registers
// if there are two columns, and a subgroup keeps to one.
func (g glwe[W]) occupancy() int {
	subgroups := 8
	if g.Columns == 2 && g.N >= kernel.SubgroupSize*gpuntt.Radix {
		subgroups = 16
	}
	return subgroups / ints.CeilDiv(g.b.GroupSize(), kernel.SubgroupSize)
}

// differences returns the top 32 bits of X^power·acc − acc, plus the offset of the digits.
// The words go through the tile 32 bits at a time.
func (g glwe[W]) differences(acc *kernel.Array[kernel.Int[W]], power u32) *kernel.Array[u32] {
	b, start := g.b, g.tile.Polynomial().MulK(g.N)
	source := func(j u32) u32 { return g.tile.Coefficient(j).Sub(power) }
	rotated, tops := kernel.Local[kernel.Int[W]](b, gpuntt.Radix), kernel.Local[u32](b, gpuntt.Radix)
	for shift := 0; shift < g.Width; shift += 32 {
		g.eachOwn(func(j u32) { g.tile.Own.Store(j, kernel.Convert[u32](acc.Load(j).ShrK(shift))) })
		g.tile.Put()
		b.Barrier()
		g.eachOwn(func(j u32) {
			part := kernel.Convert[kernel.Int[W]](g.tile.Load(start, source(j).RemK(g.N), 1)[0])
			rotated.Store(j, rotated.Load(j).Or(part.ShlK(shift)))
		})
		b.Barrier()
	}
	offset := kernel.Const[u32](b, ntt.Offset(g.Width, g.Levels, g.BaseBits)>>(g.Width-32))
	g.eachOwn(func(j u32) {
		word := kernel.Select(source(j).AndK(g.N).EqK(0), rotated.Load(j), rotated.Load(j).Neg())
		tops.Store(j, high(word.Sub(acc.Load(j))).Add(offset))
	})
	return tops
}

// externalProduct leaves in the tile's Own the product, modulo one prime, of the digits and a GGSW ciphertext.
func (g glwe[W]) externalProduct(f field, digits *kernel.Array[u32], key func(row, column, i u32) []u32) {
	b, sums := g.b, kernel.Local[u32](g.b, g.quads()*g.Columns*quad)
	sumAt := func(q, column u32) u32 { return q.MulK(g.Columns).Add(column).MulK(quad) }
	bias := f.room().Add(f.p).SubK(1 << (g.BaseBits - 1))
	addLevel := func(level u32) {
		g.eachOwn(func(j u32) {
			g.tile.Own.Store(j, digits.Load(j).Shl(level.MulK(g.BaseBits)).ShrK(32-g.BaseBits).Add(bias))
		})
		// This adds 0. Without it the compiler loads the twiddles before the loop over levels, and runs out of registers.
		moving := f
		moving.start = f.start.Add(level.DivK(ntt.MaxRows))
		g.tile.Transform(f.forward(), moving.twiddle)
		g.eachQuad(func(q, i u32) {
			b.Unroll(g.Columns, func(column u32) {
				products := kernel.Local[u64](b, quad)
				b.Unroll(g.Columns, func(u u32) {
					values := g.tile.Load(i, u.MulK(g.N), quad)
					for k, factor := range key(u.MulK(g.Levels).Add(level), column, i) {
						products.Store(b.U32(k), products.Load(b.U32(k)).Add(wideProduct(values[k], factor)))
					}
				})
				for k := range quad {
					at, sum := sumAt(q, column).AddK(k), f.reduce(products.Load(b.U32(k)), g.Columns)
					if g.Levels > 1 {
						sum = below(sum.Add(sums.Load(at)), f.twice)
					}
					sums.Store(at, sum)
				}
			})
		})
	}
	if g.Levels == 1 {
		addLevel(b.U32(0))
	} else {
		g.loop(g.Levels, func(level u32) {
			b.Barrier()
			addLevel(level)
		})
	}
	g.eachQuad(func(q, i u32) { // a thread writes where it alone has read
		b.Unroll(g.Columns, func(column u32) { g.tile.Store(i, column.MulK(g.N), sums.LoadN(sumAt(q, column), quad)...) })
	})
	g.tile.Transform(f.inverse(), f.twiddle)
}

func rotateOnGPU(c *tensor.GPUCall) error {
	x, tables, y := c.In[0], c.In[1], c.Out[0]
	s, _ := shapeOfRotation(tables.Spec, c.In[2].Spec, c.Attrs)
	batch, n := x.Shape[0], x.Shape[1]-1
	// A short launch keeps a display's watchdog content, its part of the key in cache, and lets a context stop the op.
	transforms := 64
	if c.Backend() == tensor.CUDA {
		transforms = 512
	}
	steps := max(transforms/(len(crtOf(s).Primes)*s.Levels), 1)
	acc := c.Scratch(x.DType, batch, s.Columns, s.N)
	c.LaunchThreads(startKernels.of(x), acc.Len(), acc, x, tables, acc.Len(), logOf(s.N), s.Columns, n, tables.Shape[0])
	args := rotateArgs[tensor.Buffer, int]{Accumulators: acc, X: x, Key: c.In[2], Table: tableOn(c, s), Steps: n}
	ggswQuads := c.In[2].Len() / max(n, 1) / quad
	if s.Rounded {
		args.Key = c.Scratch(tensor.Uint32, min(steps, n), ggswQuads, quad)
	}
	for ; args.From < n; args.From += steps {
		args.To = min(n, args.From+steps)
		if s.Rounded {
			quads := (args.To - args.From) * ggswQuads
			c.LaunchThreads(spreadKeyKernel, quads, args.Key, c.In[2], quads, args.From*ggswQuads, s.N/gpuntt.Radix)
		}
		c.Launch(kernelsOf(s).rotate, batch, args)
	}
	c.LaunchThreads(extractKernels.of(x), y.Len(), y, acc, y.Len(), logOf(s.N), s.Columns)
	return nil
}
