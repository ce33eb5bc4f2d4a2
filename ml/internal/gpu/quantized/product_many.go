package quantized

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/ml/internal/quant"
)

// A workgroup of manyRows makes a square of y, and each subgroup a quarter of that.
const side, tileSide = 64, 32

// manyRows multiplies the codes as tiles. Where bytes have no matrix hardware they
// go as 16-bit floats, whose dot products are as exact.
var manyRows = productKernel{family("quantized_matmul_tiles", func(b *builder, f *quant.Format) {
	p := declareProduct(b, f, side, side)
	switch {
	case b.HasInt8Tiles():
		if f != quant.Q2_K { // whose second offset takes more registers
			b.Occupancy(3)
		}
		tiledProduct(p, kernel.Int8, p.dotStart(), p.lifted)
	case b.HasTiles(kernel.Float16):
		tiledProduct(p, kernel.Float16, b.F32(0), func(x f32) f32 { return x })
	default:
		tiledProduct(p, kernel.BFloat16, b.F32(0), func(x f32) f32 { return x })
	}
}), side, side, math.MaxInt}

// stage is a few groups of the workgroup's rows of x, and then of its rows of weights, in workgroup memory.
type stage[V kernel.Number] struct {
	codes                *kernel.Array[V]
	scales               *kernel.Array[f32] // width for each group of each row
	groups, pitch, width int
}

func (s stage[V]) store(row, g u32, codes []u32, scales []f32) {
	at := row.MulK(s.pitch).Add(g.MulK(quant.Group))
	if _, isBytes := any(s.codes).(*kernel.Array[i32]); isBytes {
		s.codes.StoreWords(at, codes[:4])
		s.codes.StoreWords(at.AddK(prim.VectorBytes), codes[4:])
	} else {
		var values []V
		for i := range quant.Group {
			values = append(values, kernel.Convert[V](codeAt(codes[i/4], i%4)))
		}
		s.codes.StoreN(at, values)
	}
	s.scales.StoreN(s.scalesAt(row, g), append(scales, scales[0])[:s.width])
}

func (s stage[V]) scalesAt(row, g u32) u32 { return g.MulK(2 * side).Add(row).MulK(s.width) }

// tiledProduct holds the next groups in registers while it multiplies those in workgroup memory.
func tiledProduct[V kernel.Number](p product, e kernel.Elem[V], start V, lifted func(V) f32) {
	b := p.b
	s := stage[V]{groups: 2, width: 2}
	if p.format == quant.Q2_K { // which has two offsets
		s.width = 4
	}
	if b.SharedBytes() < 32<<10 {
		s.groups = 1
	}
	s.pitch = s.groups*quant.Group + prim.VectorBytes/e.Size()
	s.codes, s.scales = kernel.Shared(b, e, 2*side*s.pitch), kernel.Shared(b, kernel.Float32, 2*side*s.groups*s.width)

	// Eight lanes write four rows, which miss each other's banks with two bits of the row swapped.
	row, g := b.ThreadID().DivK(2), b.ThreadID().RemK(2)
	row = row.AndK(side - 1 - 6).Or(row.AndK(2).ShlK(1)).Or(row.AndK(4).ShrK(1))
	var layout group
	fetch := func(first u32) (stash func()) {
		codes, step, sums := p.activationsAt(row, first.Add(g))
		decode := p.weightsAt(row, first.Add(g))
		return func() {
			b.If(g.LtK(s.groups).Or(b.Bool(s.groups == 2)), func() {
				layout = decode()
				s.store(row, g, codes, append([]f32{step}, sums...))
				s.store(row.AddK(side), g, layout.codes, slices.Concat(layout.steps, layout.offsets))
			})
			b.Barrier()
		}
	}

	top, left := b.SubgroupID().DivK(2).MulK(tileSide), b.SubgroupID().RemK(2).MulK(tileSide)
	tile := kernel.NewTile(b, e, tileSide, tileSide)
	rows, cols := tile.Places()
	totals := make([]prim.Variables[f32], len(rows))
	for i := range totals {
		totals[i] = prim.Zeros[f32](b, len(cols))
	}
	multiply := func(g u32) {
		var dots [][][]V
		depth := quant.Group / len(layout.steps)
		for n := range layout.steps {
			at := g.MulK(quant.Group).AddK(n * depth)
			tile.Set(slices.Repeat([][]V{slices.Repeat([]V{start}, len(cols))}, len(rows)))
			tile.MulAdd(kernel.MatrixOf[V]{Array: s.codes, Offset: top.MulK(s.pitch).Add(at), Stride: s.pitch},
				kernel.MatrixOf[V]{Array: s.codes, Offset: left.AddK(side).MulK(s.pitch).Add(at), Stride: s.pitch, Transposed: true}, depth)
			dots = append(dots, tile.Get())
		}
		var ws []group
		for j := 0; j < len(cols); j += 2 {
			for scales := range slices.Chunk(s.scales.LoadN(s.scalesAt(left.AddK(side).Add(cols[j]), g), 2*s.width), s.width) {
				ws = append(ws, group{steps: scales[:len(dots)], offsets: scales[1:][:len(layout.offsets)]})
			}
		}
		for i, row := range totals {
			x := s.scales.LoadN(s.scalesAt(top.Add(rows[i]), g), s.width)
			for j, total := range row {
				var own []f32
				for _, part := range dots {
					own = append(own, lifted(part[i][j]))
				}
				total.Set(p.term(own, ws[j], x[1:]).FMA(x[0], total.Get()))
			}
		}
	}
	b.If(p.groups.NeK(0), func() { fetch(b.U32(0))() })
	b.ForStep(b.U32(0), p.groups, b.U32(s.groups), func(first u32) {
		stash := fetch(first.AddK(s.groups))
		b.Unroll(s.groups, multiply)
		b.Barrier()
		stash()
	})
	for i, row := range totals {
		for j, total := range row {
			p.store(top.Add(rows[i]), left.Add(cols[j]), total.Get())
		}
	}
}
