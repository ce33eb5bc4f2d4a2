package vec

import (
	"unsafe"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/formula/activation"
)

// Add sets dst[i] = x[i] + y[i], where x and y are at least as long as dst, and may be
// dst. It is Map with less overhead, for rows that may be short.
func (k *Kernels[T]) Add(dst, x, y []T) {
	x, y = x[:len(dst)], y[:len(dst)]
	if k.maps == nil || len(dst) < k.lanes {
		for i := range dst {
			dst[i] = x[i] + y[i]
		}
		return
	}
	m := &k.maps[formula.Add.ID]
	m.run(&dst[0], &x[0], &y[0], nil, nil, unsafe.SliceData(m.constants), len(dst), 0b11, 1, 0, 0, 0, 0, 0)
}

// Activate applies an activation in place.
func (k *Kernels[T]) Activate(x []T, kind activation.Kind) { k.Apply(kind.Function(), x) }

// Apply applies a function in place.
func (k *Kernels[T]) Apply(f activation.Function, x []T) {
	if f.Formula != nil {
		scalars := [2]T{T(f.B), T(f.C)}
		k.Map(f.Formula, x, x, cpu.OnStack(scalars[:1]), cpu.OnStack(scalars[1:]))
	}
}

// ApplyToRows is Apply for rows × cols elements.
func (k *Kernels[T]) ApplyToRows(f activation.Function, x cpu.Matrix[T], rows, cols int) {
	if x.Stride == cols {
		rows, cols = 1, rows*cols
	}
	if f.Formula != nil {
		scalars := [2]T{T(f.B), T(f.C)}
		k.MapRows(f.Formula, rows, cols, x, Whole(x), ByRow(cpu.OnStack(scalars[:1])), ByRow(cpu.OnStack(scalars[1:])))
	}
}

// FoldRuns sets dst to the fold, by a formula of two operands, of the runs of x that start at some offsets.
func (k *Kernels[T]) FoldRuns(f *formula.Formula, dst, x []T, offsets []int) {
	total := x[offsets[0]:][:len(dst)]
	for _, offset := range offsets[1:] {
		k.Map(f, dst, total, x[offset:][:len(dst)])
		total = dst
	}
	if len(offsets) == 1 {
		copy(dst, total)
	}
}
