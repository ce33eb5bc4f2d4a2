package vec

import (
	"slices"
	"unsafe"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/mem"
)

// extremeKernel takes lines of at least extremeBytes.
type extremeKernel func(values *byte, indices *int32, a *byte, lines, bytes int)

const extremeBytes = 32

// Extremes sets each of the values to the Maximum or Minimum of a line of n consecutive elements of x, or to NaN
// if one is. If indices is not nil, it gets where each line first holds that.
func Extremes[T Number](name cpu.Tier, f *formula.Formula, values []T, indices []int32, x []T, n int) {
	dtype, op := array.DTypeOf[T](), f.Last().Op
	x = x[:len(values)*n]
	if indices != nil {
		indices = indices[:len(values)]
	}
	if k, bytes := typedTiers.For(name).extremes[dtype][op], n*cpu.SizeOf[T](); k != nil && bytes >= extremeBytes {
		k(address(cpu.OnStack(values)), unsafe.SliceData(cpu.OnStack(indices)), address(x), len(values), bytes)
		return
	}
	for i := range values {
		line := x[i*n:][:n]
		switch {
		case dtype == array.Float32:
			values[i] = T(For[float32](name).extreme(op, mem.Cast[float32](line)))
		case dtype == array.Float64:
			values[i] = T(For[float64](name).extreme(op, mem.Cast[float64](line)))
		case op == formula.OpMax:
			values[i] = slices.Max(line)
		default:
			values[i] = slices.Min(line)
		}
		if best := values[i]; indices != nil {
			indices[i] = int32(slices.IndexFunc(line, func(v T) bool { return v == best || isNaN(v) }))
		}
	}
}

func (k *Kernels[T]) extreme(op formula.Op, x []T) T {
	if op == formula.OpMax {
		return k.Max(x)
	}
	return k.Min(x)
}
