package vec

import (
	"unsafe"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
)

// halfKernel is a formula on whole groups of a 16-bit float.
type halfKernel struct {
	run       func(dst, a, b *uint16, scalars *float32, constants []uint32, n int)
	constants []uint32
}

// halfTier is one tier's kernels, by type and the formula's ID.
type halfTier [types][]halfKernel

var halfTiers = cpu.NewTable(&halfTier{})

// HalfMap is a formula that widens, computes and rounds in one pass, with the bits that three would give.
type HalfMap struct{ kernel *halfKernel }

// HalfMapOf returns the tier's loop for a formula on a 16-bit float, if it has one.
func HalfMapOf(name cpu.Tier, f *formula.Formula, dtype array.DType) (m HalfMap, ok bool) {
	kernels := halfTiers.For(name)[dtype]
	if f.ID == formula.Unlisted || f.ID >= len(kernels) || kernels[f.ID].run == nil {
		return m, false
	}
	return HalfMap{&kernels[f.ID]}, true
}

// Map sets dst[i] = f(a[i], b[i]), or with a nil b f(a[i], scalars[0], scalars[1]). dst may be a or b.
func (m HalfMap) Map(dst, a, b []uint16, scalars [2]float32) {
	run := func(dst, a, b []uint16, n int) {
		m.kernel.run(&dst[0], &a[:n][0], unsafe.SliceData(b), &cpu.OnStack(scalars[:])[0], m.kernel.constants, n)
	}
	if b != nil {
		b = b[:len(dst)]
	}
	whole := len(dst) &^ (group - 1)
	if whole > 0 {
		run(dst, a, b, whole)
	}
	if whole == len(dst) {
		return
	}
	var padded [2][group]uint16
	left := cpu.OnStack(padded[0][:])
	copy(left, a[whole:len(dst)])
	if b != nil {
		copy(padded[1][:], b[whole:])
		b = cpu.OnStack(padded[1][:])
	}
	run(left, left, b, group)
	copy(dst[whole:], left)
}
