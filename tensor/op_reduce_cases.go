package tensor

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/array"

	"github.com/kiln/kiln/internal/formula"
)

func (r reduction) cases() []Case {
	along := func(dtype DType, shape []int, axes ...int) Case {
		if r.index {
			return randomCase(Attrs{"axis": axes[0]}, dtype, shape)
		}
		return randomCase(Attrs{"axes": axes}, dtype, shape)
	}
	var cases []Case
	for _, dtype := range r.dtypes {
		cases = append(cases, along(dtype, []int{3, 301}, -1), along(dtype, []int{2, 131, 5}, 1))
		for axis := range 2 {
			edges := along(dtype, nil, axis)
			edges.Name = fmt.Sprint(dtype, " edge values along axis ", axis)
			edges.Inputs = func(rng *rand.Rand) []Array {
				x := edgeValues(rng, dtype, 3*40)
				for i := 0; r.fold == formula.Add && dtype.IsFloat() && i < x.Len(); i++ {
					if math.Abs(array.FloatAt(x, i)) == math.MaxFloat32 { // whether these overflow depends on the order
						array.SetFloat(x, i, 1)
					}
				}
				x.Shape = []int{3, 40}
				return []Array{x}
			}
			cases = append(cases, edges)
		}
	}
	for _, n := range []int{1, 3, 15, 16, 17, 31, 32, 33, 64, 80, 1025, 4096, foldRun + 1} {
		cases = append(cases, along(Float32, []int{2, n}, 1))
	}
	ties := mapped(func(x float64) float64 { return math.Round(2 * x) }, along(Float32, []int{2, 4200}, 1))
	ties.Name += " with ties"
	kept := along(Float32, []int{2, 3, 4}, 1)
	kept.Name, kept.Attrs["keepdims"], kept.Smooth = kept.Name+" keepdims", true, !r.index
	cases = append(cases, ties, kept,
		along(Float32, []int{3, foldWidth + 4}, 0), along(Float16, []int{foldRows + 1, 130}, 0), along(Float32, []int{foldRows*64 + 3, 3}, 0),
		along(Float32, []int{2, 40, 19}, 1), along(Float16, []int{420, 3, 7}, 1), along(Float32, []int{530, 5}, 1), along(Float32, []int{0, 3}, 1), along(Float32, []int{3, 1, 2}, 1),
		refused(ErrArgument, along(Float32, []int{2, 3}, 2)), refused(ErrArgument, along(Float32, []int{2, 3}, -3)),
		refused(ErrArgument, along(Float32, nil, 0)),
		timed(along(Float32, []int{4096, 1024}, 1)), timed(along(Float32, []int{4096, 1024}, 0)),
		timed(along(Float32, []int{1 << 22}, 0)), timed(along(Float32, []int{1 << 20, 4}, 0)), timed(along(Float32, []int{1 << 20, 4}, 1)))
	if empty := along(Float32, []int{3, 0}, 1); r.fold == formula.Add {
		cases = append(cases, empty)
	} else {
		cases = append(cases, refused(ErrShape, empty))
	}
	if r.mean {
		cases = append(cases, refused(ErrDType, along(Int32, []int{2}, 0)))
	} else {
		cases = append(cases, along(Int8, []int{2, foldRun + 1}, 1), along(Uint8, []int{foldRows + 1, 130}, 0), along(Int32, []int{3, 1}, 1))
	}
	if r.index {
		return cases
	}
	return append(cases,
		smooth(along(Float32, []int{3, 4, 5})), smooth(along(Float64, []int{3, 4, 1, 5, 2}, -2, 0)), smooth(along(Float32, nil)),
		along(BFloat16, []int{5, 3, 7, 2, 4}, 0, 2, 4), refused(ErrArgument, along(Float32, []int{2, 3}, 1, -1)))
}
