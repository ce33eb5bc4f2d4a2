package vec

import (
	"math"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
)

// Rows works on a block of rows of one length. A row's bits do not depend on the others.
type Rows[T cpu.Float] struct {
	k     *Kernels[T]
	n     int
	space []T
}

const (
	rowBlock = 2048 // elements in a block of short rows
	mostRows = 128
	// RowSpace is the elements of scratch space that a Rows needs.
	RowSpace = rowBlock + 3*mostRows
)

// BlockRows returns the most rows of n elements in a block.
func BlockRows(n int) int {
	if n >= rowBlock/4 { // a kernel then prefetches the whole of the next row
		return 1
	}
	return min(rowBlock/n, mostRows)
}

// Rows returns the kernels for rows of n elements.
func (k *Kernels[T]) Rows(n int, space []T) Rows[T] { return Rows[T]{k, n, space} }

// slots returns three places that each have an element for every row of x.
func (r *Rows[T]) slots(x []T) (a, b, c []T) {
	rows := len(x) / r.n
	return r.space[rowBlock:][:rows], r.space[rowBlock+mostRows:][:rows], r.space[rowBlock+2*mostRows:][:rows]
}

// spare returns where to keep a step on the way to y. Scratch space leaves the first pass only x to fetch, and the last only y.
func (r *Rows[T]) spare(y []T) []T {
	if r.n > rowBlock/2 {
		return y
	}
	return r.space[:len(y)]
}

func (r *Rows[T]) all(x []T) Operand[T] { return Operand[T]{x, r.n, false} }

func (r *Rows[T]) apply(f *formula.Formula, rows int, y []T, operands ...Operand[T]) {
	r.k.MapRows(f, rows, r.n, cpu.View(y, r.n), operands...)
}

// exponentials sets exps to those of x less each row's maximum, and returns the maxima and the sums.
func (r *Rows[T]) exponentials(exps, x []T) (maxima, sums []T) {
	maxima, sums, _ = r.slots(x)
	r.k.maxRows(maxima, x, r.n)
	if len(maxima) == 1 {
		r.k.Map(formula.ExpBelow, exps, x, maxima)
	} else { // the dear step then has no ragged ends
		r.apply(formula.Sub, len(maxima), exps, r.all(x), ByRow(maxima))
		r.k.Map(formula.ExpNonPositive, exps, exps)
	}
	r.k.SumRows(sums, exps, r.n)
	return maxima, sums
}

// Softmax sets y to the softmax of each row of x.
func (r Rows[T]) Softmax(y, x []T) {
	exps := r.spare(y)
	_, sums := r.exponentials(exps, x)
	for i, sum := range sums {
		sums[i] = 1 / sum
	}
	r.apply(formula.Mul, len(sums), y, r.all(exps), ByRow(sums))
}

// LogSoftmax sets y, which is not x, to the logarithm of Softmax.
func (r Rows[T]) LogSoftmax(y, x []T) {
	maxima, sums := r.exponentials(r.spare(y), x)
	r.k.Map(formula.Log, sums, sums)
	r.apply(formula.SubTwice, len(sums), y, r.all(x), ByRow(maxima), ByRow(sums))
}

// SoftmaxBackward sets dx to the gradient with respect to Softmax's x, given its y's.
func (r Rows[T]) SoftmaxBackward(dx, grad, y []T) {
	along, _, _ := r.slots(y)
	r.k.dotRows(along, grad, y, r.n)
	r.apply(formula.SubMul, len(along), dx, r.all(grad), ByRow(along), r.all(y))
}

// LogSoftmaxBackward is SoftmaxBackward for LogSoftmax.
func (r Rows[T]) LogSoftmaxBackward(dx, grad, y []T) {
	sums, _, _ := r.slots(y)
	r.k.SumRows(sums, grad, r.n)
	r.apply(formula.SubExpMul, len(sums), dx, r.all(grad), r.all(y), ByRow(sums))
}

// CrossEntropy sets each row's loss to −log softmax(x)[label] and its count to 1, or
// both to 0 if its label is negative. spare has room for x.
func (r Rows[T]) CrossEntropy(losses, counts, x []T, labels []int64, spare []T) {
	maxima, sums := r.exponentials(spare[:len(x)], x)
	r.k.Map(formula.Log, sums, sums)
	for row, label := range labels {
		losses[row], counts[row] = 0, 0
		if label >= 0 {
			losses[row], counts[row] = maxima[row]-x[row*r.n+int(label)]+sums[row], 1
		}
	}
}

// CrossEntropyBackward sets dx to the gradient with respect to CrossEntropy's x, given that for each loss.
func (r Rows[T]) CrossEntropyBackward(dx, x []T, labels []int64, grad []T) {
	exps := r.spare(dx)
	_, sums := r.exponentials(exps, x)
	r.k.Map(formula.Div, sums, grad, sums)
	r.apply(formula.Mul, len(sums), dx, r.all(exps), ByRow(sums))
	for row, label := range labels {
		if slopes := dx[row*r.n:][:r.n]; label >= 0 {
			slopes[label] -= grad[row]
		} else {
			clear(slopes)
		}
	}
}

// Norm describes a layer norm or an RMS norm. Weight and Bias are each a row, or one element.
type Norm[T cpu.Float] struct {
	Centred      bool // the mean is taken away first
	Eps          T
	Weight, Bias []T
}

// farFromZero is the ratio of a row's squared mean to its variance from which
// the rounding of the mean would show in the deviations.
const farFromZero = 16

func (r *Rows[T]) divideByLength(sums []T) {
	for i := range sums {
		sums[i] /= T(r.n)
	}
}

// deviations returns x, or x less its means in y, and in the first slot what normalises each row of that.
func (r *Rows[T]) deviations(o *Norm[T], y, x []T) (deviations, scales []T) {
	scales, means, _ := r.slots(x)
	if o.Centred {
		r.k.SumRows(means, x, r.n)
		r.divideByLength(means)
		r.apply(formula.Sub, len(means), y, r.all(x), ByRow(means))
	} else {
		y = x
	}
	r.k.dotRows(scales, y, y, r.n)
	for i, squares := range scales {
		square := squares / T(r.n)
		if o.Centred && means[i]*means[i] >= farFromZero*square {
			square = r.aboutFirst(y[i*r.n:][:r.n], x[i*r.n:][:r.n], means[i:i+1])
		}
		sum := float64(square + o.Eps)
		root := math.Sqrt(sum)
		if sum < 0x1p-100 || sum > math.MaxFloat64 { // the squares may have underflowed or overflowed
			root = rootWithoutSquares(y[i*r.n:], r.n, 1, o.Eps)
		}
		scales[i] = T(1 / root)
	}
	return y, scales
}

// aboutFirst sets y to a row's deviations, and returns their mean square. About its own first element, a row of equal values is exactly 0.
func (r *Rows[T]) aboutFirst(y, x, mean []T) T {
	r.k.Map(formula.Sub, y, x, x[:1])
	mean[0] = r.k.Sum(y) / T(r.n)
	r.k.Map(formula.Sub, y, y, mean)
	return r.k.Dot(y, y) / T(r.n)
}

// rootWithoutSquares returns √(mean(x²) + eps), for n elements that are a stride apart.
func rootWithoutSquares[T cpu.Float](x []T, n, stride int, eps T) float64 {
	root, share := math.Sqrt(float64(eps)), 1/math.Sqrt(float64(n))
	for i := range n {
		root = math.Hypot(root, float64(x[i*stride])*share)
	}
	return root
}

// Norm sets y to each row of x, normalised, times the weight plus the bias.
func (r Rows[T]) Norm(o *Norm[T], y, x []T) {
	deviations, scales := r.deviations(o, r.spare(y), x)
	r.apply(formula.Affine, len(scales), y, r.all(deviations), ByRow(scales), ByColumn(o.Weight), ByColumn(o.Bias))
}

// NormBackward sets dx to the gradient with respect to Norm's x, and terms to each row's
// share of the gradient with respect to the weight.
func (r Rows[T]) NormBackward(o *Norm[T], dx, terms, grad, x []T) {
	deviations, scales := r.deviations(o, terms, x)
	_, means, along := r.slots(x)
	rows, unit := len(scales), terms
	r.apply(formula.Mul, rows, unit, r.all(deviations), ByRow(scales))
	r.apply(formula.Mul, rows, dx, r.all(grad), ByColumn(o.Weight))
	r.k.dotRows(along, dx, unit, r.n)
	r.divideByLength(along)
	if o.Centred {
		r.k.SumRows(means, dx, r.n)
		r.divideByLength(means)
		r.apply(formula.Sub, rows, dx, r.all(dx), ByRow(means))
	}
	r.apply(formula.Project, rows, dx, r.all(dx), r.all(unit), ByRow(along), ByRow(scales))
	r.k.Map(formula.Mul, terms, unit, grad)
}
