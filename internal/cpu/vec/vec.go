// Package vec applies formulas to slices, and folds slices, on each CPU tier.
// An element's bits never depend on where in a slice it falls.
package vec

import (
	"unsafe"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
)

// Kernels is one tier's kernels for one element type. Where it has none, plain Go does the job.
type Kernels[T cpu.Float] struct {
	lanes, shortestFold int
	maps                []mapKernel[T] // by the formula's ID

	sum, dot, greatest, least foldFunc[T]
}

type mapKernel[T cpu.Float] struct {
	// Bit i of varying is set if operand i has n elements in each row, and not one. The steps are the bytes from row to row.
	run       func(dst, a, b, c, d *T, constants *uint32, n, varying, rows, dstStep, aStep, bStep, cStep, dStep int)
	constants []uint32
}

// foldFunc folds each of some consecutive rows of n elements, at least shortestFold.
type foldFunc[T cpu.Float] func(dst, a, b, keep *T, n, rows int)

// tier is the kernels of one instruction set.
type tier struct {
	f32 Kernels[float32]
	f64 Kernels[float64]

	compare   [formula.LessEqual + 1]wordKernel
	choose    wordKernel
	fractions wordKernel
	philox    func(dst, state []uint32, n, rounds int)
}

// wordKernel works on 32-bit lanes, and takes only whole vectors.
type wordKernel struct {
	run       func(dst, a, b, c *byte, constants []uint32, n int)
	constants []uint32
}

var tiers = cpu.NewTable(&tier{}) // the generated files add the rest

// For returns a tier's kernels.
func For[T cpu.Float](name cpu.Tier) *Kernels[T] {
	t := tiers.For(name)
	return cpu.OfType[Kernels[T]](&t.f32, &t.f64)
}

// Map sets each element of dst to f of the operands. Each of those is as long as
// dst, and may be dst, or is one element that stands for all.
func (k *Kernels[T]) Map(f *formula.Formula, dst []T, operands ...[]T) {
	if len(dst) == 0 {
		return
	}
	if f == formula.Pow && len(operands[1]) == 1 { // these give the same bits sooner
		switch operands[1][0] {
		case 2:
			k.Map(formula.Mul, dst, operands[0], operands[0])
			return
		case 0.5:
			f = formula.HalfPower
		}
	}
	m := k.loopOf(f)
	if m == nil {
		k.interpret(f, dst, operands)
		return
	}
	var at [formula.MaxOperands]*T
	varying := 0
	for i := range f.Operands {
		x := operands[i]
		if len(x) != 1 {
			x, varying = x[:len(dst):len(x)], varying|1<<i
		}
		at[i] = unsafe.SliceData(x)
	}
	m.run(&dst[0], at[0], at[1], at[2], at[3], unsafe.SliceData(m.constants), len(dst), varying|k.repeatable(&dst[0], &at, len(dst)), 1, 0, 0, 0, 0, 0)
	k.finishSines(f, dst)
}

// repeatable returns the flag that lets a kernel with no masks end on a vector that overlaps the one before, if it may.
func (k *Kernels[T]) repeatable(dst *T, at *[formula.MaxOperands]*T, n int) int {
	if k.shortestFold == 1 || n < k.lanes || at[0] == dst || at[1] == dst || at[2] == dst || at[3] == dst {
		return 0
	}
	return 1 << formula.MaxOperands
}

// Operand is rows that are a stride apart, which may be 0. If it is Flat, a row's first element stands for all.
type Operand[T cpu.Float] struct {
	Data   []T
	Stride int
	Flat   bool
}

// Whole returns a matrix as an operand.
func Whole[T cpu.Float](x cpu.Matrix[T]) Operand[T] { return Operand[T]{x.Data, x.Stride, false} }

// ByRow returns the operand that has one of the values throughout each row, or their only one throughout.
func ByRow[T cpu.Float](values []T) Operand[T] {
	return Operand[T]{values, min(1, len(values)-1), true}
}

// ByColumn returns the operand whose every row is the values, or has their only one throughout.
func ByColumn[T cpu.Float](values []T) Operand[T] { return Operand[T]{values, 0, len(values) == 1} }

// MapRows is Map for each of some rows in turn, with little cost for each. The stride of dst may be 0 too.
func (k *Kernels[T]) MapRows(f *formula.Formula, rows, cols int, dst cpu.Matrix[T], operands ...Operand[T]) {
	m := k.loopOf(f)
	if m == nil || rows == 0 || cols == 0 || f == formula.Sin || f == formula.Cos || f == formula.Pow {
		for row := range rows {
			var own [formula.MaxOperands][]T
			for i, x := range operands {
				own[i] = x.Data[row*x.Stride:][:x.width(cols)]
			}
			k.Map(f, dst.Row(row, cols), own[:]...)
		}
		return
	}
	var at [formula.MaxOperands]*T
	var steps [formula.MaxOperands]int
	varying, size := 0, cpu.SizeOf[T]()
	for i := range f.Operands {
		x := &operands[i]
		_ = x.Data[(rows-1)*x.Stride+x.width(cols)-1]
		at[i], steps[i], varying = &x.Data[0], x.Stride*size, varying|int(bit(!x.Flat))<<i
	}
	_ = dst.Data[(rows-1)*dst.Stride+cols-1]
	varying |= k.repeatable(&dst.Data[0], &at, cols)
	m.run(&dst.Data[0], at[0], at[1], at[2], at[3], unsafe.SliceData(m.constants), cols, varying, rows, dst.Stride*size, steps[0], steps[1], steps[2], steps[3])
}

func (x *Operand[T]) width(cols int) int {
	if x.Flat {
		return 1
	}
	return cols
}

// loopOf returns the tier's own loop for a formula, which may be nil, or else nil.
func (k *Kernels[T]) loopOf(f *formula.Formula) *mapKernel[T] {
	if f == nil || f.ID == formula.Unlisted || k.maps == nil || k.maps[f.ID].run == nil {
		return nil
	}
	return &k.maps[f.ID]
}
