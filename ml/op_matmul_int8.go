package ml

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/gemm"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/ml/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// MatMul is [tensor.Session.MatMul]: a is [..., m, k], b is [..., k, n] and the
// result is [..., m, n], all of one float type. Float16 and bfloat16 are summed in
// float32 and rounded once.
//
// On a CPU with AVX-512 BF16, subnormal bfloat16 elements and float32 sums count
// as zero, unless GODEBUG has cpu.avx512bf16=off.
func (m *ML) MatMul(a, b *tensor.Tensor) *tensor.Tensor { return m.s.MatMul(a, b) }

// MatMulInt8Options says how the operands of [ML.MatMulInt8With] are stored.
type MatMulInt8Options struct {
	TransposeB bool // b is [..., n, k]
}

// MatMulInt8 returns the int32 product of two int8 tensors.
//
// Shapes: a is [..., m, k], b is [..., k, n] and the result is [..., m, n], all zeros
// if k is 0. The leading axes broadcast as in NumPy.
//
// Sums are exact, and one that does not fit int32 gives [tensor.ErrArgument]. That
// takes a k of 131,072 or more, and only then does it wait for a GPU to tell.
func (m *ML) MatMulInt8(a, b *tensor.Tensor) *tensor.Tensor {
	return m.MatMulInt8With(a, b, MatMulInt8Options{})
}

// MatMulInt8With is [ML.MatMulInt8] on a b that may be stored transposed.
func (m *ML) MatMulInt8With(a, b *tensor.Tensor, o MatMulInt8Options) *tensor.Tensor {
	attrs, k, axisOfB := tensor.Attrs{"transpose_b": o.TransposeB}, a.Dim(-1), -2
	if o.TransposeB {
		axisOfB = -1
	}
	if k <= maxInt8Terms || k != b.Dim(axisOfB) {
		return m.s.Apply(matmulInt8Op, attrs, a, b)
	}
	s := m.s.Scope()
	defer s.Close()
	sums := s.Zeros(nil, tensor.Int64)
	for start := 0; start < k; start += maxInt8Terms {
		end := min(k, start+maxInt8Terms)
		part := s.Apply(matmulInt8Op, attrs, s.Slice(a, -1, start, end), s.Slice(b, axisOfB, start, end))
		sums = s.Add(sums, s.Cast(part, tensor.Int64))
	}
	y := s.Cast(sums, tensor.Int32)
	wrapped, err := s.Sum(s.NotEqual(s.Cast(y, tensor.Int64), sums)).Int64s()
	if err != nil {
		return tensor.Failed(err)
	}
	if wrapped[0] > 0 {
		return tensor.Failed(fmt.Errorf("kiln: ml.MatMulInt8: got %d sums of %d terms that overflow int32: %w", wrapped[0], k, tensor.ErrArgument))
	}
	return m.s.Keep(y)
}

var matmulInt8Op = tensor.MustRegister(&tensor.Op{
	Name: "ml.matmul_int8", Doc: "a·b over the last two axes, from int8 to int32",
	Inputs: []string{"a", "b"}, Outputs: []string{"y"}, Attrs: []tensor.Attr{{Name: "transpose_b", Default: false}},
	Shape:     matmulInt8Shape,
	Reference: matmulInt8Reference,
	CPU:       matmulInt8OnCPU,
	GPU: func(c *tensor.GPUCall) error {
		p := int8ProductOf(c.Attrs, c.In[0].Shape, c.In[1].Shape)
		batch := p.batch()
		gpu.MatMulInt8(c, gpu.Int8Args[tensor.Buffer, int]{
			Y: c.Out[0], A: c.In[0], B: c.In[1], M: p.m, N: p.n, K: p.k, KOfB: p.k, Batch: prim.WalkOf(&batch),
		}, batch.Len(), p.transB)
		return nil
	},
	Kernels:     gpu.MatMulInt8Kernels(),
	HasVariants: true,
	Cases:       matmulInt8Cases,
})

// maxInt8Terms is the most products of -128 and -128 whose sum fits int32.
const maxInt8Terms = math.MaxInt32 / (128 * 128)

// int8Product is the sizes of a product.
type int8Product struct {
	m, n, k, kOfB  int
	transB         bool
	batchA, batchB []int
}

func int8ProductOf(attrs tensor.Attrs, a, b []int) int8Product {
	ra, rb := len(a)-2, len(b)-2
	p := int8Product{a[ra], b[rb+1], a[ra+1], b[rb], attrs.Bool("transpose_b"), a[:ra], b[:rb]}
	if p.transB {
		p.n, p.kOfB = p.kOfB, p.n
	}
	return p
}

// batch returns which matrices of a and b make each of the result. If all of a's
// meet the same b, it makes them one tall matrix.
func (p *int8Product) batch() layout.Walk {
	if slices.ContainsFunc(p.batchB, func(n int) bool { return n != 1 }) {
		return layout.Broadcast(p.batchA, p.batchB)
	}
	for _, n := range p.batchA {
		p.m *= n
	}
	return layout.Walk{}
}

func matmulInt8Shape(plan *tensor.Plan) error {
	a, b := plan.In[0].Shape, plan.In[1].Shape
	if len(a) < 2 || len(b) < 2 {
		return fmt.Errorf("a and b: got shapes %v and %v, want at least two axes in each: %w", a, b, tensor.ErrShape)
	}
	p := int8ProductOf(plan.Attrs, a, b)
	shape, ok := layout.BroadcastShape(nil, p.batchA, p.batchB)
	switch {
	case p.k != p.kOfB:
		return fmt.Errorf("b: got shape %v, whose k is %d, want %d to match a %v: %w", b, p.kOfB, p.k, a, tensor.ErrShape)
	case p.k > maxInt8Terms:
		return fmt.Errorf("a: got shape %v, want a k of at most %d, so that no sum overflows int32; add the products of parts as int64: %w",
			a, maxInt8Terms, tensor.ErrShape)
	case !ok:
		return fmt.Errorf("b: got shape %v, want leading axes that broadcast with a %v: %w", b, a, tensor.ErrShape)
	}
	plan.Output(tensor.Int32, append(shape, p.m, p.n)...)
	return cmp.Or(plan.WantDType(0, tensor.Int8), plan.WantDType(1, tensor.Int8))
}

func matmulInt8Reference(c *tensor.Call) error {
	a, b, y := tensor.Elements[int8](c.In[0]), tensor.Elements[int8](c.In[1]), tensor.Elements[int32](c.Out[0])
	p := int8ProductOf(c.Attrs, c.In[0].Shape, c.In[1].Shape)
	batch, bCol, bStep := layout.Broadcast(p.batchA, p.batchB), 1, p.n
	if p.transB {
		bCol, bStep = p.k, 1
	}
	for at := range y {
		pair, i, j := batch.Offsets(at/(p.m*p.n)), at/p.n%p.m, at%p.n
		for step := range p.k {
			y[at] += int32(a[(pair[0]*p.m+i)*p.k+step]) * int32(b[pair[1]*p.k*p.n+j*bCol+step*bStep])
		}
	}
	return nil
}

func matmulInt8OnCPU(c *tensor.Call) error {
	p := int8ProductOf(c.Attrs, c.In[0].Shape, c.In[1].Shape)
	if p.k == 0 {
		clear(c.Out[0].Data)
		return nil
	}
	g := &gemm.NarrowMatMul{
		Problem: gemm.Problem{Tier: cpu.Tier(c.InstructionSet()), M: p.m, N: p.n, K: p.k, TransB: p.transB, Batch: p.batch()},
		Type:    gemm.Int8, A: c.In[0].Data, B: c.In[1].Data, C: c.Out[0].Data,
	}
	return runInt8(c, g)
}

// packedInt8 is the key of a packed b.
type packedInt8 struct {
	k, n       int
	transposed bool
	smallPairs bool
}

// pairsOfInt8 is the key of whether b has small pairs.
type pairsOfInt8 packedInt8

// runInt8 runs a product whose B is the call's second input, which it keeps packed.
func runInt8(c *tensor.Call, g *gemm.NarrowMatMul) (err error) {
	if len(g.B) == g.K*g.N && len(g.B) >= gemm.LeastPacked {
		key := packedInt8{k: g.K, n: g.N, transposed: g.TransB}
		known := tensor.Packed(c, 1, pairsOfInt8(key), 1, func(answer []bool) { answer[0] = g.HasSmallPairs() })
		g.SmallPairs = known != nil && known[0]
		key.smallPairs = g.SmallPairs
		g.Packed = tensor.Packed(c, 1, key, g.PackedLen(), func(packed []uint32) {
			err = g.PackAll(context.Background(), c.Threads(), packed) // what is kept must be whole
		})
	}
	if err != nil {
		return err
	}
	return g.Run(c.Context(), tensor.Scratch[uint32](c, g.Plan(c.Threads())))
}

func matmulInt8Cases() []tensor.Case {
	product := func(transB bool, a, b []int) tensor.Case {
		if transB {
			b = slices.Clone(b)
			slices.Reverse(b[len(b)-2:])
		}
		return tensor.Case{
			Name: fmt.Sprint(a, " ", b, " transpose_b:", transB), Attrs: tensor.Attrs{"transpose_b": transB},
			Inputs: func(r *rand.Rand) []tensor.Array {
				return []tensor.Array{tensor.RandomArray(r, tensor.Int8, a...), tensor.RandomArray(r, tensor.Int8, b...)}
			},
		}
	}
	var cases []tensor.Case
	for _, transB := range []bool{false, true} {
		for _, s := range [][3]int{
			{3, 5, 7}, {0, 3, 4}, {3, 4, 0}, {3, 0, 4}, {1, 1, 1}, {5, 2, 15}, {6, 3, 16}, {7, 4, 17}, {23, 15, 63}, {24, 16, 64}, {25, 17, 65},
			{63, 34, 9}, {64, 64, 8}, {65, 33, 130}, {2, 513, 5}, {3, 1025, 20}, {26, 2052, 9}, {1, 2049, 3}, {2, 260, 530},
		} {
			cases = append(cases, product(transB, []int{s[0], s[1]}, []int{s[1], s[2]}))
		}
		cases = append(cases, product(transB, []int{2, 1, 5, 7}, []int{3, 7, 9}), product(transB, []int{4, 5, 8}, []int{1, 8, 9}))
	}
	refused := func(a, b []int) tensor.Case {
		c := product(false, a, b)
		c.Err = tensor.ErrShape
		return c
	}
	timed := product(false, []int{4096, 1024}, []int{1024, 4096})
	timed.Bench = true
	return append(cases, timed,
		refused([]int{1, maxInt8Terms + 1}, []int{maxInt8Terms + 1, 1}),
		refused([]int{2, 3}, []int{4, 2}), refused([]int{3}, []int{3, 2}), refused([]int{2, 2, 3}, []int{3, 3, 2}),
		tensor.Case{Name: "uint8", Err: tensor.ErrDType, Inputs: func(r *rand.Rand) []tensor.Array {
			return []tensor.Array{tensor.RandomArray(r, tensor.Uint8, 2, 2), tensor.RandomArray(r, tensor.Int8, 2, 2)}
		}},
		tensor.Case{Name: "extremes, which saturate 16 bits", Attrs: tensor.Attrs{"transpose_b": true}, Inputs: func(*rand.Rand) []tensor.Array {
			x := tensor.ArrayOf(slices.Concat(slices.Repeat([]int8{-128}, 40), slices.Repeat([]int8{127}, 40)), 2, 40)
			return []tensor.Array{x, x}
		}})
}
