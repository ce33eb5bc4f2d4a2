package vec

import (
	"math"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/layout"
)

// Rows works on a block of rows of one length. A long row is a block of its own,
// and short ones share their calls of Map; a row's bits are the same either way.
type Rows[T cpu.Float] struct {
	k     *Kernels[T]
	n     int
	space []T
}

const (
	longRow  = 256
	rowBlock = 1024 // elements in a block of short rows
	// RowSpace is the elements of scratch space that a Rows needs.
	RowSpace = 3 * rowBlock
)

// BlockRows returns the most rows of n elements in a block.
func BlockRows(n int) int {
	if n >= longRow || n >= longRow/4 && n%cpu.MaxLanes == 0 { // no ragged end, whose elements would go one at a time
		return 1
	}
	return rowBlock / n
}

// Rows returns the kernels for rows of n elements.
func (k *Kernels[T]) Rows(n int, space []T) Rows[T] { return Rows[T]{k, n, space} }

// each returns, in a slot of the scratch space, the operand that has for each
// element of x what value gives for its row.
func (r Rows[T]) each(slot int, x []T, value func(start, end int) T) []T {
	operand := r.space[slot*rowBlock:][:rowBlock]
	if len(x) == r.n {
		operand[0] = value(0, r.n)
		return operand[:1]
	}
	for start := 0; start < len(x); start += r.n {
		layout.Fill(operand[start:start+r.n], value(start, start+r.n))
	}
	return operand[:len(x)]
}

func (r Rows[T]) maxima(slot int, x []T) []T {
	return r.each(slot, x, func(i, j int) T { return r.k.Max(x[i:j]) })
}

func (r Rows[T]) means(slot int, x []T) []T {
	return r.each(slot, x, func(i, j int) T { return r.k.Sum(x[i:j]) / T(r.n) })
}

// Softmax sets y to the softmax of each row of x.
func (r Rows[T]) Softmax(y, x []T) {
	r.k.Map(formula.ExpBelow, y, x, r.maxima(0, x))
	r.k.Map(formula.Mul, y, y, r.each(0, y, func(i, j int) T { return 1 / r.k.Sum(y[i:j]) }))
}

// LogSoftmax sets y, which is not x, to the logarithm of Softmax.
func (r Rows[T]) LogSoftmax(y, x []T) {
	maxima := r.maxima(0, x)
	r.k.Map(formula.ExpBelow, y, x, maxima)
	r.k.Map(formula.SubTwice, y, x, maxima, r.each(1, y, func(i, j int) T { return T(math.Log(float64(r.k.Sum(y[i:j])))) }))
}

// SoftmaxBackward sets dx to the gradient with respect to Softmax's x, given its y's.
func (r Rows[T]) SoftmaxBackward(dx, grad, y []T) {
	r.k.Map(formula.SubMul, dx, grad, r.each(0, y, func(i, j int) T { return r.k.Dot(grad[i:j], y[i:j]) }), y)
}

// LogSoftmaxBackward is SoftmaxBackward for LogSoftmax.
func (r Rows[T]) LogSoftmaxBackward(dx, grad, y []T) {
	r.k.Map(formula.SubExpMul, dx, grad, y, r.each(0, y, func(i, j int) T { return r.k.Sum(grad[i:j]) }))
}

// CrossEntropy sets each row's loss to −log softmax(x)[label] and its count to 1, or
// both to 0 if its label is negative. spare has room for x.
func (r Rows[T]) CrossEntropy(losses, counts, x []T, labels []int64, spare []T) {
	maxima, exps := r.maxima(0, x), spare[:len(x)]
	r.k.Map(formula.ExpBelow, exps, x, maxima)
	for row, label := range labels {
		losses[row], counts[row] = 0, 0
		if start := row * r.n; label >= 0 {
			total := r.k.Sum(exps[start : start+r.n])
			losses[row], counts[row] = maxima[start]-x[start+int(label)]+T(math.Log(float64(total))), 1
		}
	}
}

// CrossEntropyBackward sets dx to the gradient with respect to CrossEntropy's x, given that for each loss.
func (r Rows[T]) CrossEntropyBackward(dx, x []T, labels []int64, grad []T) {
	r.k.Map(formula.ExpBelow, dx, x, r.maxima(0, x))
	r.k.Map(formula.Mul, dx, dx, r.each(0, dx, func(i, j int) T { return grad[i/r.n] / r.k.Sum(dx[i:j]) }))
	for row, label := range labels {
		if slopes := dx[row*r.n:][:r.n]; label >= 0 {
			slopes[label] -= grad[row]
		} else {
			clear(slopes)
		}
	}
}

// Norm describes a layer norm or an RMS norm. Weight and Bias are operands of
// Map for a whole block.
type Norm[T cpu.Float] struct {
	Centred      bool // the mean is taken away first
	Eps          T
	Weight, Bias []T
}

// farFromZero is the ratio of a row's squared mean to its variance from which
// the rounding of the mean would show in the deviations.
const farFromZero = 16

// deviations returns x, or x less its means in y, and in slot 0 what normalises that.
func (r Rows[T]) deviations(o *Norm[T], y, x []T) (deviations, scales []T) {
	var means []T
	if o.Centred {
		means = r.means(2, x)
		r.k.Map(formula.Sub, y, x, means)
	} else {
		y = x
	}
	return y, r.each(0, y, func(i, j int) T {
		row := y[i:j]
		square := r.k.Dot(row, row) / T(r.n)
		if o.Centred && means[i]*means[i] >= farFromZero*square {
			// About its own first element, a row of equal values is exactly 0.
			r.k.Map(formula.Sub, row, x[i:j], x[i:i+1])
			means[i] = r.k.Sum(row) / T(r.n)
			r.k.Map(formula.Sub, row, row, means[i:i+1])
			square = r.k.Dot(row, row) / T(r.n)
		}
		sum := float64(square + o.Eps)
		if sum < 0x1p-100 || sum > math.MaxFloat64 { // the squares may have underflowed or overflowed
			return T(1 / rootWithoutSquares(row, r.n, 1, o.Eps))
		}
		return T(1 / math.Sqrt(sum))
	})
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
	// Deviations in scratch space leave the first pass only x to fetch, and the last only y.
	centred := y
	if len(y) <= rowBlock {
		centred = r.space[rowBlock:][:len(y)]
	}
	deviations, scales := r.deviations(o, centred, x)
	r.k.Map(formula.Affine, y, deviations, scales, o.Weight, o.Bias)
}

// NormBackward sets dx to the gradient with respect to Norm's x, and terms to each row's
// share of the gradient with respect to the weight.
func (r Rows[T]) NormBackward(o *Norm[T], dx, terms, grad, x []T) {
	deviations, scales := r.deviations(o, terms, x)
	unit := terms
	r.k.Map(formula.Mul, unit, deviations, scales)
	r.k.Map(formula.Mul, dx, grad, o.Weight)
	along := r.each(1, x, func(i, j int) T { return r.k.Dot(dx[i:j], unit[i:j]) / T(r.n) })
	if o.Centred {
		r.k.Map(formula.Sub, dx, dx, r.means(2, dx))
	}
	r.k.Map(formula.Project, dx, dx, unit, along, scales)
	r.k.Map(formula.Mul, terms, unit, grad)
}
