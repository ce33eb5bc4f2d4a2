package conv

import (
	"math"
	"unsafe"
)

// Winograd's F(4, 3) makes 4 windows of 3 taps from 6 products, at the points 0, ±a, ±b and ∞. Nested, it makes a tile
// of 4×4 from 36 in place of 144 (Lavin and Gray, 2016). These points round less than the usual 1 and 2 (Vincent and others, 2017).
const (
	pointA, pointB    = 0.625, 1.5
	squareA, squareB  = pointA * pointA, pointB * pointB
	tileSide, span    = 4, 6
	products          = span * span
	normA, normB      = 2 * squareA * (squareA - squareB), 2 * squareB * (squareB - squareA)
	bothSquares, plus = squareA * squareB, squareA + squareB
)

var (
	points = [8]float32{pointA, pointB, squareA, squareB, pointA * squareA, pointB * squareB, bothSquares, -plus}

	inputTransform = [][span]float64{
		{bothSquares, 0, -plus, 0, 1, 0},
		{0, -pointA * squareB, -squareB, pointA, 1, 0},
		{0, pointA * squareB, -squareB, -pointA, 1, 0},
		{0, -pointB * squareA, -squareA, pointB, 1, 0},
		{0, pointB * squareA, -squareA, -pointB, 1, 0},
		{0, bothSquares, 0, -plus, 0, 1},
	}
	filterTransform = [][span]float64{
		{1 / bothSquares, 0, 0},
		{1 / normA, pointA / normA, squareA / normA},
		{1 / normA, -pointA / normA, squareA / normA},
		{1 / normB, pointB / normB, squareB / normB},
		{1 / normB, -pointB / normB, squareB / normB},
		{0, 0, 1},
	}
	outputTransform = [][span]float64{
		{1, 1, 1, 1, 1, 0},
		{0, pointA, -pointA, pointB, -pointB, 0},
		{0, squareA, squareA, squareB, squareB, 0},
		{0, pointA * squareA, -pointA * squareA, pointB * squareB, -pointB * squareB, 1},
	}
)

// transform applies one of those matrices to rows that are a stride apart, in so many runs of n elements
// that are a step apart. n is whole vectors, and strides and steps are in bytes.
type transform func(dst, src, points *float32, runs, n, dstStride, srcStride, dstStep, srcStep int)

func portableTransform(matrix [][span]float64) transform {
	return func(dst, src, _ *float32, runs, n, dstStride, srcStride, dstStep, srcStep int) {
		row := func(base *float32, bytes int) []float32 {
			return unsafe.Slice((*float32)(unsafe.Add(unsafe.Pointer(base), bytes)), n)
		}
		for run := range runs {
			for i, factors := range matrix {
				sums := row(dst, run*dstStep+i*dstStride)
				clear(sums)
				for j, factor := range factors {
					for at, v := range row(src, run*srcStep+j*srcStride) {
						sums[at] += float32(float32(factor) * v)
					}
				}
			}
		}
	}
}

// apply checks the bounds for a transform to so many rows. Each pair is for dst and for src, in elements.
func (t transform) apply(dst, src []float32, rows, runs, n int, stride, step [2]int) {
	_, _ = dst[(runs-1)*step[0]+(rows-1)*stride[0]+n-1], src[(runs-1)*step[1]+(span-1)*stride[1]+n-1]
	t(&dst[0], &src[0], &points[0], runs, n, 4*stride[0], 4*stride[1], 4*step[0], 4*step[1])
}

// WinogradRoundings is how many roundings a term meets in the transforms.
const WinogradRoundings = 32

// WinogradMagnitudes adds to y what [Winograd] would give if every number and coefficient were its
// magnitude, to which its errors are in proportion. The weights are not packed.
func WinogradMagnitudes(p Problem, y, x, weights []float64) {
	rows, cols := p.Geometry[1], p.Geometry[2]
	filters := make([][span][span]float64, p.Out*p.In)
	for i := range filters {
		filters[i] = nestMagnitudes(filterTransform, 3, func(row, col int) float64 { return weights[9*i+3*row+col] })
	}
	patches := make([][span][span]float64, p.In)
	for sample := range p.Batch {
		for top := 0; top < rows.Out; top += tileSide {
			for left := 0; left < cols.Out; left += tileSide {
				for in := range patches {
					patches[in] = nestMagnitudes(inputTransform, span, func(row, col int) float64 {
						row, col = top+rows.First+row, left+cols.First+col
						if row < 0 || row >= rows.In || col < 0 || col >= cols.In {
							return 0
						}
						return x[((sample*p.In+in)*rows.In+row)*cols.In+col]
					})
				}
				for out := range p.Out {
					tile := nestMagnitudes(outputTransform, span, func(row, col int) (sum float64) {
						for in := range patches {
							sum += patches[in][row][col] * filters[out*p.In+in][row][col]
						}
						return sum
					})
					for row := range min(tileSide, rows.Out-top) {
						for col := range min(tileSide, cols.Out-left) {
							y[((sample*p.Out+out)*rows.Out+top+row)*cols.Out+left+col] += tile[row][col]
						}
					}
				}
			}
		}
	}
}

// nestMagnitudes returns |m| |x| |m|ᵀ, for an x of n × n.
func nestMagnitudes(m [][span]float64, n int, x func(row, col int) float64) (result [span][span]float64) {
	for row := range n {
		for col := range n {
			v := math.Abs(x(row, col))
			for i := range m {
				for j := range m {
					if factor := math.Abs(m[i][row] * m[j][col]); factor != 0 {
						result[i][j] += factor * v
					}
				}
			}
		}
	}
	return result
}
