package vec

import (
	"math"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/formula/activation"
)

// Columns works on lines that lie side by side, as the columns of a matrix, so that every
// step is a Map along a row. A line's bits do not depend on the other lines.
type Columns[T cpu.Float] struct {
	k        *Kernels[T]
	n, lines int
	a, b     []T // one value for each line
}

// Columns returns the kernels for so many lines of n elements. space has room for two rows.
func (k *Kernels[T]) Columns(n, lines int, space []T) Columns[T] {
	return Columns[T]{k, n, lines, space[:lines], space[lines:][:lines]}
}

func (c Columns[T]) fold(f *formula.Formula, dst []T, x cpu.Matrix[T]) {
	c.k.FoldColumns(f, dst, x, c.n)
}

// FoldColumns sets dst to the fold, by a formula of two operands, of so many rows of x in order.
func (k *Kernels[T]) FoldColumns(f *formula.Formula, dst []T, x cpu.Matrix[T], rows int) {
	if rows == 1 {
		copy(dst, x.Data)
		return
	}
	k.Map(f, dst, x.Row(0, len(dst)), x.Row(1, len(dst)))
	if rows > 2 {
		k.MapRows(f, rows-2, len(dst), cpu.View(dst, 0), ByColumn(dst), Whole(x.At(2, 0)))
	}
}

// each sets each row of y to f of that of x and one or two other operands.
func (c Columns[T]) each(f *formula.Formula, y, x cpu.Matrix[T], second, third []T) {
	operands := [3]Operand[T]{Whole(x), ByColumn(second), ByColumn(third)}
	c.k.MapRows(f, c.n, c.lines, y, operands[:f.Operands]...)
}

// Softmax sets y, which is not x, to the softmax of each line, or to its logarithm.
func (c Columns[T]) Softmax(y, x cpu.Matrix[T], logarithm bool) {
	maxima, sums := c.a, c.b
	c.fold(formula.Maximum, maxima, x)
	c.each(formula.Sub, y, x, maxima, nil)
	c.k.ApplyToRows(activation.Function{Formula: formula.ExpNonPositive}, y, c.n, c.lines)
	c.fold(formula.Add, sums, y)
	if logarithm {
		c.k.Map(formula.Log, sums, sums)
		c.each(formula.SubTwice, y, x, maxima, sums)
		return
	}
	one := [1]T{1}
	c.k.Map(formula.Div, sums, cpu.OnStack(one[:]), sums)
	c.each(formula.Mul, y, y, sums, nil)
}

// Norm is that of [Rows], with a weight and a bias of one element or one line. The mean is taken
// about the first element, so a line of equal values gives exactly 0.
func (c Columns[T]) Norm(o *Norm[T], y, x cpu.Matrix[T]) {
	k, means, scales := c.k, c.a, c.b
	constants := [3]T{T(c.n), o.Eps, 1}
	scalar := func(i int) []T { return cpu.OnStack(constants[i : i+1]) }
	if o.Centred {
		c.each(formula.Sub, y, x, x.Row(0, c.lines), nil)
		c.fold(formula.Add, means, y)
		k.Map(formula.Div, means, means, scalar(0))
		c.each(formula.Sub, y, y, means, nil)
		x = y
	}
	clear(scales)
	k.MapRows(formula.MulAdd, c.n, c.lines, cpu.View(scales, 0), Whole(x), Whole(x), ByColumn(scales))
	k.Map(formula.Div, scales, scales, scalar(0))
	k.Map(formula.Add, means, scales, scalar(1))
	k.Map(formula.Sqrt, scales, means)
	k.Map(formula.Div, scales, scalar(2), scales)
	for line, sum := range means {
		if sum < 0x1p-100 || float64(sum) > math.MaxFloat64 { // the squares may have underflowed or overflowed
			scales[line] = T(1 / rootWithoutSquares(x.Data[line:], c.n, x.Stride, o.Eps))
		}
	}
	k.MapRows(formula.Affine, c.n, c.lines, y, Whole(x), ByColumn(scales), ByRow(o.Weight), ByRow(o.Bias))
}
