package umap

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/linalg"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap/internal/spectral"
)

// deviceSubspace is a [spectral.Subspace] in tensors. Only its small Gram matrices go to the host.
// It holds U = D^-½·X, on which A acts as the random walk D⁻¹W does.
type deviceSubspace struct {
	session        *tensor.Session
	graph          graphTensors
	inverseDegrees *tensor.Tensor // [n]
	roots, trivial *tensor.Tensor // [n, 1]: of the degrees, and those at length 1
	u, previous    *tensor.Tensor
	random         *rand.Rand
	redrawn        []float32 // 1 for each vector that is to be random
	err            error
}

// eigenvectorsOnDevice is [spectral.Eigenvectors] for a graph that is not small.
func eigenvectorsOnDevice(ctx context.Context, owner *tensor.Session, g graphTensors, count int, seed uint64) (*tensor.Tensor, error) {
	s, n, width := owner.Scope(), g.offsets.Len()-1, spectral.BlockWidth(count)
	defer s.Close()
	x := &deviceSubspace{session: s, graph: g, random: rand.New(rand.NewPCG(seed, uint64(n))), redrawn: make([]float32, width)}
	x.u, x.previous, x.inverseDegrees = s.Ones([]int{n, width}, tensor.Float32), s.Zeros([]int{n, width}, tensor.Float32), s.Ones([]int{n}, tensor.Float32)
	degrees := s.Slice(x.multiply(s, x.u, 1, 0, 0), 1, 0, 1)
	x.inverseDegrees, x.roots = s.Div(x.inverseDegrees, s.Reshape(degrees, n)), s.Sqrt(degrees)
	x.trivial = s.Div(x.roots, s.Sqrt(s.Sum(degrees)))
	if !spectral.Iterate(ctx, x, count) {
		if x.err != nil {
			return nil, x.err
		}
		return nil, ctx.Err()
	}
	vectors := s.Mul(s.Slice(x.u, 1, 0, count), x.roots)
	vectors = owner.Where(s.Less(s.Max(vectors, 0), s.Neg(s.Min(vectors, 0))), s.Neg(vectors), vectors)
	return vectors, vectors.Err()
}

func (x *deviceSubspace) multiply(s *tensor.Session, u *tensor.Tensor, a, b, c float64) *tensor.Tensor {
	return s.Apply(spmmOp, tensor.Attrs{"a": a, "b": b, "c": c}, x.graph.offsets, x.graph.columns, x.graph.weights, x.inverseDegrees, u, x.previous)
}

func (x *deviceSubspace) Step(a, b, c float64) {
	next := x.multiply(x.session, x.u, a, b, c)
	x.previous.Close()
	x.u, x.previous = next, x.u
}

func (x *deviceSubspace) Redraw(vector int) { x.redrawn[vector] = 1 }

// Rotate sums in float32. So it first makes the block about orthonormal, and it projects A − I, whose entries are small.
func (x *deviceSubspace) Rotate() (values, residuals []float64) {
	const tiny = 1e-3
	s, width := x.session.Scope(), x.u.Dim(1)
	defer s.Close()
	inner := func(a, b *tensor.Tensor) *tensor.Tensor {
		return s.MatMulWith(a, b, tensor.MatMulOptions{TransposeA: true})
	}
	deflated := func(block *tensor.Tensor) *tensor.Tensor {
		return s.Sub(block, s.Mul(x.trivial, inner(x.trivial, block)))
	}
	block := deflated(x.withRandomVectors(s, s.Mul(x.u, x.roots)))
	gram := x.read(inner(block, block))
	if gram == nil {
		return nil, nil
	}
	whitening, ok := spectral.Whitening(width, gram, tiny)
	if !ok {
		return nil, nil
	}
	block = deflated(s.MatMul(block, matrixTensor(s, whitening)))
	image := s.Mul(x.multiply(s, s.Div(block, x.roots), 1, -1, 0), x.roots)
	products := x.read(s.Concat(0, inner(block, block), inner(block, image)))
	if products == nil {
		return nil, nil
	}
	gram, projected := products[:width*width], products[width*width:]
	for i, g := range gram {
		projected[i] += g
	}
	values, rotation, ok := spectral.Ritz(width, gram, projected, tiny)
	if !ok {
		return nil, nil
	}
	shifted := linalg.Build(width, width, func(i, j int) float64 { return rotation.At(i, j) * (values[j] - 1) })
	r := matrixTensor(s, rotation)
	misses := s.Sub(s.MatMul(image, r), s.MatMul(block, matrixTensor(s, shifted)))
	x.u.Close()
	x.u = x.session.Div(s.MatMul(block, r), x.roots)
	residuals = x.read(s.Sqrt(s.Sum(s.Mul(misses, misses), 0)))
	if residuals == nil {
		return nil, nil
	}
	return values, residuals
}

func (x *deviceSubspace) withRandomVectors(s *tensor.Session, block *tensor.Tensor) *tensor.Tensor {
	if !slices.Contains(x.redrawn, 1) {
		return block
	}
	defer clear(x.redrawn)
	random := s.Scale(s.Normal(block.Shape(), tensor.Float32, x.random.Uint64()), 1/math.Sqrt(float64(block.Dim(0))))
	return s.Where(s.Cast(tensor.FromSlice(s, x.redrawn), tensor.Bool), random, block)
}

// read returns a tensor's values, or notes why it cannot.
func (x *deviceSubspace) read(t *tensor.Tensor) (wide []float64) {
	values, err := t.Float32s()
	x.err = err
	for _, v := range values {
		wide = append(wide, float64(v))
	}
	return wide
}

func matrixTensor(s *tensor.Session, m linalg.Matrix) *tensor.Tensor {
	values := make([]float32, len(m.Data))
	for i, v := range m.Data {
		values[i] = float32(v)
	}
	return tensor.FromSlice(s, values, m.Rows, m.Cols)
}
