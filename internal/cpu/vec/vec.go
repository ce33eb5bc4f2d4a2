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
	lanes, foldStep int
	maps            []mapKernel[T] // by the formula's ID

	sum, dot, greatest, least foldFunc[T]
}

type mapKernel[T cpu.Float] struct {
	// Bit i of varying is set if operand i has n elements, and not one.
	run       func(dst, a, b, c, d, constants *T, n, varying int)
	constants *T
}

// foldFunc folds n elements, a positive multiple of foldStep.
type foldFunc[T cpu.Float] func(a, b *T, n int) T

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
	m.run(&dst[0], at[0], at[1], at[2], at[3], m.constants, len(dst), varying)
	k.finishSines(f, dst)
}

// loopOf returns the tier's own loop for a formula, which may be nil, or else nil.
func (k *Kernels[T]) loopOf(f *formula.Formula) *mapKernel[T] {
	if f == nil || f.ID == formula.Unlisted || k.maps == nil || k.maps[f.ID].run == nil {
		return nil
	}
	return &k.maps[f.ID]
}
