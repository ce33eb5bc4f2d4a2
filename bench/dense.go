package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"

	"github.com/kiln/kiln/tensor"
)

// matmulShape is the shape of the product of [m, k] and [k, n].
type matmulShape struct{ m, k, n int }

var matmulShapes = []matmulShape{{64, 64, 64}, {256, 256, 256}, {1024, 1024, 1024}, {2048, 2048, 2048}, {4096, 64, 64}}

// oddShapes do not count in the geometric mean.
var oddShapes = []matmulShape{{1000, 999, 1001}, {129, 513, 257}, {1, 4096, 4096}, {16, 4096, 1024}, {4096, 1024, 8}, {64, 16384, 64}}

// denseSuite sets float32 MatMul against cblas_sgemm of OpenBLAS and of MKL,
// quantised products against ggml, and the other dense ops against PyTorch.
func denseSuite(ctx context.Context, b *bench) error {
	dir, err := install(ctx, "blas", "libopenblas", "mkl")
	if err != nil {
		return err
	}
	program, err := b.compileC(ctx, "peers/sgemm.c")
	if err != nil {
		return err
	}
	libraries := []string{filepath.Join(dir, "lib", "libopenblas.so.0"), filepath.Join(dir, "lib", "libmkl_rt.so")}
	product := 1.0
	for _, shape := range matmulShapes {
		ratio, err := compareMatMul(ctx, b, shape, program, libraries)
		if err != nil {
			return err
		}
		product *= ratio
	}
	for _, shape := range oddShapes {
		if _, err := compareMatMul(ctx, b, shape, program, libraries); err != nil {
			return err
		}
	}
	if b.cases == nil && !b.serial {
		if err := b.report.addFigure("matmul, geometric mean of the first five ratios", math.Pow(product, 1/float64(len(matmulShapes))), "×"); err != nil {
			return err
		}
	}
	if err := quantizedCases(ctx, b); err != nil {
		return err
	}
	if err := compareRowOps(ctx, b); err != nil {
		return err
	}
	return compareML(ctx, b)
}

func compareMatMul(ctx context.Context, b *bench, shape matmulShape, program string, libraries []string) (float64, error) {
	s, m, k, n := b.session, shape.m, shape.k, shape.n
	rng := rand.New(rand.NewPCG(1, uint64(m)))
	left, right := uniform(rng, m*k), uniform(rng, k*n)
	x, y := tensor.FromSlice(s, left, m, k), tensor.FromSlice(s, right, k, n)
	defer x.Close()
	defer y.Close()
	product := s.MatMul(x, y)
	defer product.Close()
	want, err := product.Float32s()
	if err != nil {
		return 0, err
	}
	var peers [][]string
	for _, library := range libraries {
		peers = append(peers, []string{program, library, strconv.Itoa(m), strconv.Itoa(k), strconv.Itoa(n)})
	}
	return b.compare(ctx, contest{
		name:   fmt.Sprintf("matmul %dx%dx%d", m, k, n),
		inputs: map[string]tensor.Array{"a": tensor.ArrayOf(left), "b": tensor.ArrayOf(right)},
		peers:  peers,
		work:   multiplying("float32", m*k*n).moving(4 * (m*k + k*n + m*n)),
		call:   discarding(func() *tensor.Tensor { return s.MatMul(x, y) }),
		check:  matches(want, sumTolerance(k)),
	})
}
