package spectral

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/linalg"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/umap/internal/forces"
)

const blockRows = 2048

// Graph is a connected, symmetric graph with positive weights, in CSR form.
type Graph struct {
	Offsets, Columns []int32
	Weights          []float32
}

// quad is a node's element of four vectors.
type quad = [4]float32

// block is some vectors, four to a slice.
type block [][]quad

// solver is a [Subspace] on the CPU.
type solver struct {
	Graph   // with A's weights
	n       int
	threads int
	tier    cpu.Tier
	trivial []float32 // A's unit eigenvector for 1
	x, y    block
	random  *rand.Rand
}

// Eigenvectors returns eigenvectors 2 to count+1 of a graph's normalised Laplacian,
// smallest eigenvalue first, as the columns of a row-major matrix. The graph needs
// count+2 nodes, and its weights are overwritten. The result is nil if ctx is done or
// the solver reaches its cap, as it does on a graph that is nearly disconnected.
func Eigenvectors(ctx context.Context, g Graph, count int, seed uint64, threads int, tier cpu.Tier) (vectors []float32) {
	s := newSolver(g, threads)
	s.tier = tier
	if IsSmall(s.n, count) {
		vectors = s.solveDense(count)
	} else {
		vectors = s.iterate(ctx, count, seed)
	}
	fixSigns(vectors, count)
	return vectors
}

// EigenvectorsBytes returns about how much memory a copy of a graph and its [Eigenvectors] take.
func EigenvectorsBytes(g Graph, count int) int64 {
	return 8*int64(len(g.Weights)) + 4*int64(len(g.Offsets))*int64(2*BlockWidth(count)+count+2)
}

func newSolver(g Graph, threads int) *solver {
	n := len(g.Offsets) - 1
	s := &solver{Graph: g, n: n, threads: threads, trivial: make([]float32, n)}
	total := s.sum(1, func(sum []float64, start, end int) {
		for i := start; i < end; i++ {
			degree := 0.0
			for _, w := range g.Weights[g.Offsets[i]:g.Offsets[i+1]] {
				degree += float64(w)
			}
			s.trivial[i], sum[0] = float32(math.Sqrt(degree)), sum[0]+degree
		}
	})
	s.each(func(start, end int) {
		for i := start; i < end; i++ {
			for at := g.Offsets[i]; at < g.Offsets[i+1]; at++ {
				g.Weights[at] /= s.trivial[i] * s.trivial[g.Columns[at]]
			}
		}
	})
	for i := range s.trivial {
		s.trivial[i] /= float32(math.Sqrt(total[0]))
	}
	return s
}

func (s *solver) each(body func(start, end int)) { eachBlock(s.threads, s.n, body) }

// eachBlock is for work on each of n nodes alone.
func eachBlock(threads, n int, body func(start, end int)) {
	_ = par.For(nil, threads, n, par.Grain(threads, n, blockRows/4, blockRows), func(_, start, end int) { body(start, end) })
}

// sum adds up n sums that body makes for each block of nodes, in the blocks' order.
func (s *solver) sum(n int, body func(sums []float64, start, end int)) []float64 {
	parts := make([][]float64, (s.n+blockRows-1)/blockRows)
	total := make([]float64, n)
	_ = par.For(nil, s.threads, s.n, blockRows, func(_, start, end int) {
		parts[start/blockRows] = make([]float64, n)
		body(parts[start/blockRows], start, end)
	})
	for _, part := range parts {
		for i, v := range part {
			total[i] += v
		}
	}
	return total
}

func (s *solver) solveDense(count int) []float32 {
	a := make([]float64, s.n*s.n)
	for i := range s.n {
		for at := s.Offsets[i]; at < s.Offsets[i+1]; at++ {
			a[i*s.n+int(s.Columns[at])] = float64(s.Weights[at])
		}
	}
	_, all, ok := linalg.Eigen(linalg.Symmetric(s.n, a))
	if !ok {
		return nil
	}
	vectors := make([]float32, s.n*count)
	for at := range vectors {
		vectors[at] = float32(all.At(at/count, 1+at%count))
	}
	return vectors
}

func (s *solver) newBlock(width int) (b block) {
	for range width / 4 {
		b = append(b, make([]quad, s.n))
	}
	return b
}

func (s *solver) iterate(ctx context.Context, count int, seed uint64) []float32 {
	s.x, s.y, s.random = s.newBlock(BlockWidth(count)), s.newBlock(BlockWidth(count)), rand.New(rand.NewPCG(seed, uint64(s.n)))
	if !Iterate(ctx, s, count) {
		return nil
	}
	vectors := make([]float32, s.n*count)
	for at := range vectors {
		vectors[at] = s.x[at%count/4][at/count][at%count%4]
	}
	return vectors
}

// Redraw implements [Subspace].
func (s *solver) Redraw(vector int) {
	for i := range s.n {
		s.x[vector/4][i][vector%4] = (s.random.Float32() - 0.5) / float32(math.Sqrt(float64(s.n)))
	}
}

// Rotate implements [Subspace].
func (s *solver) Rotate() (values, residuals []float64) {
	s.deflate(s.x)
	s.multiply(s.y, s.x, 1, 0, 0)
	return s.rotate(s.x, s.y)
}

// Step implements [Subspace].
func (s *solver) Step(a, b, c float64) {
	s.multiply(s.y, s.x, a, b, c)
	s.x, s.y = s.y, s.x
}

// multiply sets y to a·Ax + b·x + c·y.
func (s *solver) multiply(y, x block, a, b, c float64) {
	s.each(func(start, end int) {
		for q := range x {
			forces.SpMM(s.tier, y[q][start:end], x[q][start:], x[q], s.Offsets[start:], s.Columns, s.Weights, [3]float32{float32(a), float32(b), float32(c)})
		}
	})
}

// deflate takes the trivial eigenvector out of x.
func (s *solver) deflate(x block) {
	for _, quads := range x {
		shares := s.sum(4, func(sums []float64, start, end int) {
			for i := start; i < end; i++ {
				for j, v := range quads[i] {
					sums[j] += float64(v) * float64(s.trivial[i])
				}
			}
		})
		s.each(func(start, end int) {
			for i := start; i < end; i++ {
				for j, share := range shares {
					quads[i][j] -= float32(share) * s.trivial[i]
				}
			}
		})
	}
}

func (b block) row(dst []float64, i int) []float64 {
	for j := range dst {
		dst[j] = float64(b[j/4][i][j%4])
	}
	return dst
}

// rotate turns x into Ritz vectors, given y = Ax, and returns their values and residuals.
func (s *solver) rotate(x, y block) (values, residuals []float64) {
	w := 4 * len(x)
	products := s.sum(2*w*w, func(sums []float64, start, end int) {
		xs, ys := make([]float64, w), make([]float64, w)
		for i := start; i < end; i++ {
			y.row(ys, i)
			for a, v := range x.row(xs, i) {
				for b := a; b < w; b++ {
					sums[a*w+b] += v * xs[b]
					sums[(w+a)*w+b] += v * ys[b]
				}
			}
		}
	})
	values, rotation, ok := Ritz(w, products[:w*w], products[w*w:], 1e-6)
	if !ok {
		return nil, nil
	}
	columns := linalg.Build(w, w, func(i, j int) float64 { return rotation.At(j, i) }).Data
	residuals = s.sum(w, func(sums []float64, start, end int) {
		xs, ys := make([]float64, w), make([]float64, w)
		for i := start; i < end; i++ {
			x.row(xs, i)
			y.row(ys, i)
			for j, value := range values {
				var v, av float64
				for a, r := range columns[j*w:][:w] {
					v, av = v+r*xs[a], av+r*ys[a]
				}
				x[j/4][i][j%4], sums[j] = float32(v), sums[j]+(av-value*v)*(av-value*v)
			}
		}
	})
	for j, square := range residuals {
		residuals[j] = math.Sqrt(square)
	}
	return values, residuals
}
