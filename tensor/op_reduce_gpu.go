package tensor

import (
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

func (r reduction) onGPU(c *GPUCall) error {
	x, y := c.In[0], c.Out[0]
	steps, scale := r.appendAxisViews(nil, c.Attrs, x.Shape), 1.0
	if _, terms := r.kept(c.Attrs, x.Shape); r.mean {
		scale /= float64(terms)
	}
	folded := y
	if dtype := r.foldType(x.DType); r.index || dtype != y.DType {
		folded = c.Scratch(dtype, y.Len())
	}
	foldOnGPU(c, folded, x, steps, r.fold, scale)
	switch {
	case r.index:
		s := steps[0]
		parts, threads := gpu.FoldPlan(s.outer, s.n, s.inner)
		firsts := y
		if parts > 1 {
			firsts = c.Scratch(Int32, s.outer, parts, s.inner)
		}
		c.LaunchThreads(gpu.Find[x.DType], threads, firsts, x, folded, s.outer, s.n, s.inner, parts)
		if parts > 1 {
			foldOnGPU(c, y, firsts, []axisView{{s.outer, parts, s.inner}}, formula.Minimum, 1)
		}
	case folded.DType != y.DType:
		castOnGPU(c, y, folded)
	}
	return nil
}

// foldOnGPU folds x into y, which has the reduction's foldType, and scales floats at the end.
func foldOnGPU(c *GPUCall, y, x Buffer, steps []axisView, fold *formula.Formula, scale float64) {
	for i, s := range steps {
		for more := true; more; more = s.n > 1 {
			parts, threads := gpu.FoldPlan(s.outer, s.n, s.inner)
			results, factor := y, scale
			if parts > 1 || i < len(steps)-1 {
				results, factor = c.Scratch(y.DType, s.outer, parts, s.inner), 1
			}
			low, high := prim.Scalar(y.DType, factor)
			if x.DType.IsFloat() || x.DType == y.DType {
				c.LaunchThreads(gpu.Fold[x.DType], threads, results, x, s.outer, s.n, s.inner, parts, fold.ID, low, high)
			} else {
				c.LaunchThreads(gpu.SumWide[x.DType], threads, results, x, s.outer, s.n, s.inner, parts)
			}
			x, s.n = results, parts
		}
	}
}
