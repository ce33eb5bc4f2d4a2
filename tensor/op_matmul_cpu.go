package tensor

import (
	"sync"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/gemm"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/mem"
)

// A small matmul takes so little time that allocating its state would show.
var (
	matmuls32 = sync.Pool{New: func() any { return new(gemm.MatMul[float32]) }}
	matmuls64 = sync.Pool{New: func() any { return new(gemm.MatMul[float64]) }}
)

func matmulOnCPU(c *Call) error {
	a, b, y := c.In[0], c.In[1], c.Out[0]
	p := productOf(c.Attrs, a.Shape, b.Shape)
	problem := gemm.Problem{
		Tier: c.tier(), M: p.m, N: p.n, K: p.k, TransA: p.transA, TransB: p.transB,
		Activation: activation.Of(c.Attrs), Batch: p.batch(),
	}
	if fused, ok := c.Attrs[activation.Fused].(activation.Function); ok {
		problem.Then = fused
	}
	if p.k == 0 { // an empty sum is the product of a column and a row of zeros
		problem.M, problem.K, problem.Batch.Rank = y.Len()/p.n, 1, 0
		a = c.zeros(Spec{DType: a.DType, Shape: []int{max(problem.M, p.n)}})
		b = a
	}
	switch a.DType {
	case Float32:
		return floatMatMul[float32](c, &matmuls32, &problem, a.Data, b.Data)
	case Float64:
		return floatMatMul[float64](c, &matmuls64, &problem, a.Data, b.Data)
	}
	return halfMatMul(c, &problem, a.Data, b.Data)
}

// packedMatrix is the key of a packed right operand.
type packedMatrix struct {
	k, n       int
	transposed bool
}

// isWorthPacking reports whether a right operand is one matrix, and large enough to be kept packed.
func isWorthPacking(p *gemm.Problem, b Array) bool {
	return p.K*p.N >= gemm.LeastPacked && b.Len() == p.K*p.N && b.Shape[len(b.Shape)-1]*b.Shape[len(b.Shape)-2] == b.Len()
}

func floatMatMul[T cpu.Float](c *Call, pool *sync.Pool, p *gemm.Problem, a, b []byte) error {
	g := pool.Get().(*gemm.MatMul[T])
	g.Problem, g.A, g.B = *p, mem.Cast[T](a), mem.Cast[T](b)
	g.Bias, g.C = mem.Cast[T](c.In[2].Data), mem.Cast[T](c.Out[0].Data)
	if isWorthPacking(p, c.In[1]) {
		g.Packed = Packed(c, 1, packedMatrix{g.K, g.N, g.TransB}, g.PackedLen(), func(packed []T) { must(g.PackAll(c.Context(), c.Threads(), packed)) })
	}
	var scratch []T
	if n := g.Plan(c.Threads()); n > 0 {
		scratch = Scratch[T](c, n)
	}
	err := g.Run(c.Context(), scratch)
	*g = gemm.MatMul[T]{}
	pool.Put(g)
	return err
}

func halfMatMul(c *Call, p *gemm.Problem, a, b []byte) error {
	bias, y := c.In[2], c.Out[0]
	g := &gemm.NarrowMatMul{Problem: *p, Type: gemm.Float16, A: a, B: b, C: y.Data, Bias: Scratch[float32](c, bias.Len())}
	if y.DType == BFloat16 {
		g.Type = gemm.BFloat16
	}
	cpu.Widen(g.Tier, g.Bias, mem.Cast[uint16](bias.Data), y.DType == BFloat16)
	if isWorthPacking(p, c.In[1]) {
		g.Packed = Packed(c, 1, packedMatrix{g.K, g.N, g.TransB}, g.PackedLen(), func(packed []uint32) { must(g.PackAll(c.Context(), c.Threads(), packed)) })
	}
	return g.Run(c.Context(), Scratch[uint32](c, g.Plan(c.Threads())))
}
