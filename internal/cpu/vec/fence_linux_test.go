package vec

import (
	"cmp"
	"fmt"
	"math"
	"testing"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/testing/fence"
)

func TestKernelsStayInsideTheirBuffers(t *testing.T) {
	const most = 4*16 + 2*16 // past the longest unrolled loop, a vector and a tail
	fence.Watch(t, tiers, typedTiers, halfTiers)
	fence.Sweep(t, "float32", cpu.Tiers(), most, true, func(a *fence.Arena, name cpu.Tier, n int) { fencedFloats(a, For[float32](name), n, 0x1p-126) })
	fence.Sweep(t, "float64", cpu.Tiers(), most/2, true, func(a *fence.Arena, name cpu.Tier, n int) { fencedFloats(a, For[float64](name), n, 0x1p-1022) })
	fence.Sweep(t, "types", cpu.Tiers(), 4*group+3, false, fencedTypes)
	fence.Sweep(t, "words", cpu.Tiers(), most, true, fencedWords)
}

func fencedFloats[T cpu.Float](a *fence.Arena, k *Kernels[T], n int, leastNormal float64) {
	var vectors, scalars [formula.MaxOperands][]T
	for i := range vectors {
		vectors[i], scalars[i] = fence.Floats[T](a, n), fence.Floats[T](a, 1)
	}
	y := fence.Make[T](a, n)
	for _, f := range formula.All {
		operands := vectors
		if i := a.IntN(2 * len(operands)); i < len(operands) {
			operands[i] = scalars[i]
		}
		k.Map(f, y, operands[:f.Operands]...)
		for i := range y {
			first, second := operands[0][i%len(operands[0])], operands[1][i%len(operands[1])]
			if f == formula.ExpNonPositive && first > 0 || f == formula.ExpBelow && first > second || f == formula.BoxMuller && second*second >= 1 {
				y[i] = 0 // outside its domain
			}
		}
		fence.Near(a, f.Name, y, 1e-4, 8*leastNormal)
	}
	x := vectors[0]
	fence.Near(a, "sums", []T{k.Sum(x), k.Dot(x, vectors[1])}, 0, leastNormal)
	fence.Near(a, "extremes", []T{k.Max(x), k.Min(x)}, 0, 0)

	const rows = 3
	matrix, byRow, results := fence.Floats[T](a, rows*n), fence.Floats[T](a, rows), fence.Make[T](a, rows*n)
	k.MapRows(formula.MulAdd, rows, n, cpu.View(results, n), Operand[T]{matrix, n, false}, Operand[T]{byRow, 1, true}, Operand[T]{Data: x})
	fence.Near(a, "rows", results, 1e-4, 8*leastNormal)
	k.SumRows(byRow, matrix, n)
	fence.Near(a, "sums of rows", byRow, 0, leastNormal)
	k.dotRows(byRow, matrix, matrix, n)
	fence.Near(a, "squares of rows", byRow, 0, leastNormal)
	k.maxRows(byRow, matrix, n)
	fence.Near(a, "maxima of rows", byRow, 0, 0)
}

func fencedWords(a *fence.Arena, name cpu.Tier, n int) {
	words, y := fence.Make[uint32](a, 4*n), fence.Make[float32](a, n)
	RandomWords(name, words, fence.Make[uint32](a, RandomSpace), a.Uint64(), a.Uint64())
	fence.Exact(a, "random words", words)
	Fractions(name, y, fence.Of(a, words[:n]...), 24)
	fence.Exact(a, "fractions", y)
}

// fencedArray returns elements of any bits, or small whole numbers, which casts take through int32.
func fencedArray(a *fence.Arena, dtype array.DType, n int) array.Array {
	x := view(dtype, fence.Make[byte](a, n*dtype.Size()))
	small, offset := a.IntN(2) == 0 || dtype == array.Bool || array.IsHalf(dtype), 200*a.IntN(2)
	for i := range n {
		switch {
		case small:
			array.SetFloat(x, i, float64(a.IntN(400)-offset))
		case dtype.IsFloat():
			array.SetFloat(x, i, math.Ldexp(a.NormFloat64(), a.IntN(33)))
		default:
			array.SetInteger(x, i, int64(a.Uint64())>>(a.IntN(2)*32))
		}
	}
	return x
}

func fencedTypes(a *fence.Arena, name cpu.Tier, n int) {
	mask := fence.Make[byte](a, n)
	for _, dtype := range array.DTypes {
		x, z, y := fencedArray(a, dtype, n), fencedArray(a, dtype, []int{1, n}[a.IntN(2)]), fencedArray(a, dtype, n)
		for _, from := range array.DTypes {
			if (n+int(from))%4 == 0 { // which still takes each cast past each number of groups
				Convert(name, y, fencedArray(a, from, n))
				fence.Exact(a, fmt.Sprint(from, " to ", dtype), y.Data)
			}
		}
		for r := range relations {
			if !array.IsHalf(dtype) {
				Compare(name, r, mask, x, z)
				fence.Exact(a, fmt.Sprint(dtype, " comparison"), mask)
			}
		}
		Select(name, y, mask, z, x)
		fence.Exact(a, fmt.Sprint(dtype, " selection"), y.Data)
		if !dtype.IsFloat() && dtype != array.Bool {
			ClampIntegers(name, y, x, fencedArray(a, dtype, 1), fencedArray(a, dtype, 1))
			fence.Exact(a, fmt.Sprint(dtype, " clamp"), y.Data)
		}
		for _, f := range []*formula.Formula{formula.Add, formula.Sub, formula.Mul, formula.Maximum, formula.Minimum, formula.Neg, formula.Abs, formula.Div} {
			if dtype.IsFloat() {
				break
			}
			for i := 0; f == formula.Div && i < lengthOf(z); i++ {
				array.SetInteger(z, i, cmp.Or(array.IntegerAt(z, i), 1))
			}
			MapIntegers(name, f, y, x, z)
			fence.Exact(a, fmt.Sprint(dtype, " ", f.Name), y.Data)
		}
	}
	words := fencedArray(a, array.Uint64, n).Data
	fence.Exact(a, "sum", []uint64{SumIntegers(name, mem.Cast[uint64](words))})
	for _, f := range []*formula.Formula{formula.Maximum, formula.Minimum} {
		fencedExtremes[int8](a, name, f, n)
		fencedExtremes[uint8](a, name, f, n)
		fencedExtremes[int16](a, name, f, n)
		fencedExtremes[uint16](a, name, f, n)
		fencedExtremes[int32](a, name, f, n)
		fencedExtremes[uint32](a, name, f, n)
		fencedExtremes[int64](a, name, f, n)
		fencedExtremes[uint64](a, name, f, n)
		fencedExtremes[float32](a, name, f, n)
		fencedExtremes[float64](a, name, f, n)
	}
	fencedHalves(a, name, array.Float16, n)
	fencedHalves(a, name, array.BFloat16, n)
}

func fencedExtremes[T Number](a *fence.Arena, name cpu.Tier, f *formula.Formula, n int) {
	n *= 1 + 3/cpu.SizeOf[T]() // past the unrolled loop
	x, values, indices := fencedArray(a, array.DTypeOf[T](), 3*n), fence.Make[T](a, 3), fence.Make[int32](a, 3)
	if x.DType.IsFloat() {
		array.SetFloat(x, a.IntN(n), math.NaN())
	}
	Extremes(name, f, values, indices, mem.Cast[T](x.Data), n)
	fence.Exact(a, "indices", indices)
	Extremes(name, f, values, nil, mem.Cast[T](x.Data), n)
	fence.Exact(a, "extremes", []bool{isNaN(values[0]), values[1] == mem.Cast[T](x.Data)[n+int(indices[1])]})
	fence.Exact(a, "extremes", values[2:])
}

// fencedHalves takes three passes where the tier has no loop.
func fencedHalves(a *fence.Arena, name cpu.Tier, dtype array.DType, n int) {
	isBF16 := dtype == array.BFloat16
	x, z, y, scalars := fence.Halves(a, n, isBF16), fence.Halves(a, n, isBF16), fence.Make[uint16](a, n), [2]float32{0.3, 0.7}
	for _, f := range formula.All {
		if _, listed := HalfMapOf(cpu.Best(), f, dtype); !listed {
			continue
		}
		wide, second, b := make([]float32, n), scalars[:1], []uint16(nil)
		if a.IntN(2) == 0 && f.Operands == 2 {
			second, b = make([]float32, n), z
			cpu.Widen(name, second, z, isBF16)
		}
		if m, ok := HalfMapOf(name, f, dtype); ok {
			m.Map(y, x, b, scalars)
		} else {
			cpu.Widen(name, wide, x, isBF16)
			For[float32](name).Map(f, wide, wide, second, scalars[1:])
			cpu.Narrow(name, y, wide, isBF16)
		}
		cpu.Widen(name, wide, y, isBF16)
		fence.Near(a, f.Name, wide, 0, 0)
	}
}
