package vec

import (
	"math/bits"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

// Integer is an integer type of tensors.
type Integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

// MapIntegers is Map for a formula of one step of arithmetic, on arrays of one type.
// Results wrap, and division truncates; no divisor may be 0.
func MapIntegers(name cpu.Tier, f *formula.Formula, y, a, b array.Array) {
	dtype, n := numeric(y.DType), lengthOf(y)
	t, op := typedTiers.For(name), f.Last().Op
	switch {
	case t.maps[dtype][op].run(y.Data, dtype.Size(), &a, &b, n):
	case op == formula.OpAbs && !array.IsSigned(dtype) && len(a.Data) == len(y.Data):
		copy(y.Data, a.Data)
	default:
		integerLoops[dtype].apply(f, y, a, b)
	}
}

// ClampIntegers sets y to x, raised to low and then lowered to high, each of which is one element.
func ClampIntegers(name cpu.Tier, y, x, low, high array.Array) {
	done := 0
	if k, groups := typedTiers.For(name).clamps[y.DType], lengthOf(y)/group; k != nil && groups > 0 {
		var limits [8]uint64
		layout.Fill(limits[:4], repeated(low.Data))
		layout.Fill(limits[4:], repeated(high.Data))
		k(&y.Data[0], &x.Data[:len(y.Data)][0], address(cpu.OnStack(limits[:])), groups, group*y.DType.Size(), 0)
		done = groups * group * y.DType.Size()
	}
	y.Data, x.Data = y.Data[done:], x.Data[done:]
	MapIntegers(name, formula.Maximum, y, x, low)
	MapIntegers(name, formula.Minimum, y, y, high)
}

// SumIntegers returns the sum of x, which wraps.
func SumIntegers(name cpu.Tier, x []uint64) uint64 {
	var lanes [4]uint64
	if k := typedTiers.For(name).sum; k != nil && len(x) >= group {
		k(address(cpu.OnStack(lanes[:])), address(x), len(x)/group)
		x = x[len(x)&^(group-1):]
	}
	sum := lanes[0] + lanes[1] + lanes[2] + lanes[3]
	for _, v := range x {
		sum += v
	}
	return sum
}

// integerLoop is the plain Go for a type.
type integerLoop[T Integer] struct{}

var integerLoops = [types]interface {
	apply(f *formula.Formula, y, a, b array.Array)
}{
	array.Int8: integerLoop[int8]{}, array.Uint8: integerLoop[uint8]{}, array.Int16: integerLoop[int16]{}, array.Uint16: integerLoop[uint16]{},
	array.Int32:  integerLoop[int32]{},
	array.Uint32: integerLoop[uint32]{}, array.Int64: integerLoop[int64]{}, array.Uint64: integerLoop[uint64]{},
}

func (integerLoop[T]) apply(f *formula.Formula, out, a, b array.Array) {
	y := mem.Cast[T](out.Data)
	if divisor := mem.Cast[T](b.Data); f.Last().Op == formula.OpDiv && len(divisor) == 1 && len(y) >= 16 && len(a.Data) >= len(out.Data) {
		divideBy(y, mem.Cast[T](a.Data), divisor[0])
		return
	}
	inRuns(0, len(y), a, b, func(at int, a, b []T) { mapPlain(f, y[at:][:len(a)], a, b) })
}

// divideBy multiplies magnitudes by a reciprocal, as Granlund and Montgomery (1994) do.
func divideBy[T Integer](y, x []T, divisor T) {
	signOf := func(v T) uint64 {
		if ^T(0) > 0 {
			return 0
		}
		return uint64(int64(v) >> 63)
	}
	flip := signOf(divisor)
	d := uint64(divisor) ^ flip - flip
	if d == 1 {
		for i, v := range x[:len(y)] {
			y[i] = v * divisor
		}
		return
	}
	width := bits.Len64(d - 1)
	reciprocal, _ := bits.Div64(1<<width-d, 0, d)
	for i, v := range x[:len(y)] {
		sign := signOf(v)
		n := uint64(v) ^ sign - sign
		high, _ := bits.Mul64(reciprocal+1, n)
		sign ^= flip
		y[i] = T((high+(n-high)>>1)>>((width-1)&63) ^ sign - sign)
	}
}

func mapPlain[T Integer](f *formula.Formula, y, a, b []T) {
	a, b = a[:len(y)], b[:len(y)]
	switch f.Last().Op {
	case formula.OpAdd:
		for i := range y {
			y[i] = a[i] + b[i]
		}
	case formula.OpSub:
		for i := range y {
			y[i] = a[i] - b[i]
		}
	case formula.OpMul:
		for i := range y {
			y[i] = a[i] * b[i]
		}
	case formula.OpDiv:
		for i := range y {
			y[i] = a[i] / b[i]
		}
	case formula.OpMax:
		for i := range y {
			y[i] = max(a[i], b[i])
		}
	case formula.OpMin:
		for i := range y {
			y[i] = min(a[i], b[i])
		}
	case formula.OpNeg:
		for i := range y {
			y[i] = -a[i]
		}
	case formula.OpAbs:
		for i, v := range a {
			if v < 0 {
				v = -v
			}
			y[i] = v
		}
	}
}
