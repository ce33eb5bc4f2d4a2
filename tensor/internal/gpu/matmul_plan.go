package gpu

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/gpu/tiling"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
)

// Product describes a batch of matmuls.
type Product struct {
	DType                array.DType
	TF32, TransA, TransB bool
	Batch, M, N, K       int
}

// MatMulPlan is how a device runs a Product.
type MatMulPlan struct {
	Kernel *kernel.Kernel // takes MatMulArgs
	Groups int
	// K is cut into Splits of Span each. If there are several, the kernel leaves
	// Partials sums of SumType for SumSplits.
	Span, Splits, Partials int
	SumType                array.DType
}

// PlanMatMul keeps a row's bits free of the other rows: every block sums in the same
// order, and only N decides where K is split. The partial sums are then few beside A.
func PlanMatMul(c prim.Chooser, p Product) MatMulPlan {
	const leastSpan, deepestSlice = 1024, 256
	plan := MatMulPlan{Span: ints.CeilDiv(max(leastSpan, min(16*p.N, p.K)), deepestSlice) * deepestSlice, SumType: array.Float32}
	plan.Splits = max(1, ints.CeilDiv(p.K, plan.Span))
	if plan.Splits > 1 {
		plan.Partials = p.Batch * plan.Splits * p.M * p.N
	}
	if p.DType == array.Float64 {
		plan.SumType = p.DType
	}

	v := matmulVariant{p.DType, p.TF32, p.TransA, p.TransB, tiling.SmallTiles}
	if k := matmuls[v]; k == nil || !c.CanLaunch(k) {
		v.tf32 = false
	}
	kernelOf := func(t tiling.Tiles) *kernel.Kernel {
		return matmuls[matmulVariant{v.dtype, v.tf32, v.transA, v.transB, t}]
	}
	groups := func(t tiling.Tiles) int {
		return p.Batch * plan.Splits * ints.CeilDiv(p.M, t.Rows) * ints.CeilDiv(p.N, t.Cols)
	}
	suits := func(t tiling.Tiles) bool {
		if t == tiling.FewRowsTiles {
			return p.M <= t.Rows
		}
		return t == tiling.SmallTiles || 2*p.M > t.Rows && 2*p.N > t.Cols && 4*groups(t) >= 3*c.Width()
	}
	shapes := slices.DeleteFunc(slices.Clone(matmulShapes), func(t tiling.Tiles) bool {
		return kernelOf(t) == nil || t == tiling.FewRowsTiles && !suits(t) || (t.Warpgroups || t == tiling.HugeTiles) && !c.CanLaunch(kernelOf(t))
	})
	best := slices.IndexFunc(shapes, suits)
	shapes[0], shapes[best] = shapes[best], shapes[0]
	kernels := make([]*kernel.Kernel, len(shapes))
	for i, t := range shapes {
		kernels[i] = kernelOf(t)
	}
	chosen := c.Choose(fmt.Sprintf("%s tiles=%d", kernels[0].Name(), prim.SizeClass(groups(shapes[0]))), kernels...)
	plan.Kernel, plan.Groups = kernels[chosen], groups(shapes[chosen])
	return plan
}

// matmulShapes is in order of preference.
var matmulShapes = []tiling.Tiles{
	tiling.FewRowsTiles, tiling.HugeWarpgroupTiles, tiling.LargeWarpgroupTiles, tiling.HugeTiles, tiling.LargeTiles, tiling.SmallTiles,
}

// MatMulKernels lists every kernel of a matmul.
func MatMulKernels() []*kernel.Kernel { return append(prim.KernelsOf(matmuls), SumSplits.Kernels()...) }

type matmulVariant struct {
	dtype                array.DType
	tf32, transA, transB bool
	shape                tiling.Tiles
}

var matmuls = func() map[matmulVariant]*kernel.Kernel {
	all := map[matmulVariant]*kernel.Kernel{}
	for layout, letters := range []string{"nn", "tn", "nt", "tt"} {
		for _, shape := range matmulShapes {
			add := func(dtype array.DType, e fmt.Stringer, body func(*builder, matmulVariant)) {
				v := matmulVariant{dtype, e.String() == "tf32", layout&1 != 0, layout&2 != 0, shape}
				name := fmt.Sprintf("matmul_%s_%s_%dx%d", e, letters, shape.Rows, shape.Cols)
				if shape.Warpgroups {
					name += "_wgmma"
				}
				if !v.transA || shape != tiling.FewRowsTiles {
					all[v] = kernel.New(name, prim.GroupSize, func(b *builder) { body(b, v) })
				}
			}
			tiled := func(dtype array.DType, e kernel.Elem[kernel.F32]) {
				add(dtype, e, func(b *builder, v matmulVariant) { tensorCoreProduct(b, e, v) })
			}
			tiled(array.Float16, kernel.Float16)
			tiled(array.BFloat16, kernel.BFloat16)
			if shape.Cols <= tiling.LargeTiles.Cols && !shape.Warpgroups {
				tiled(array.Float32, kernel.TFloat32)
				add(array.Float32, kernel.Float32, func(b *builder, v matmulVariant) { plainProduct(b, kernel.Float32, kernel.Float32, v) })
			}
			if shape.Cols <= tiling.SmallTiles.Cols {
				add(array.Float64, kernel.Float64, func(b *builder, v matmulVariant) { plainProduct(b, kernel.Float64, kernel.Float64, v) })
			}
		}
	}
	return all
}()
