package spectral

import (
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/kiln/kiln/internal/linalg"
)

// Rows is a dense or sparse table.
type Rows interface {
	Rows() int
	Columns() int
	IsSparse() bool
	Entries(i int) (indices []int32, values []float32)
}

// PCABytes returns about how much memory [PCA] takes: the result, and a few matrices of directions.
func PCABytes(rows Rows, count int) int64 {
	return 4*int64(rows.Rows())*int64(count) + 4*8*int64(rows.Columns())*int64(min(count+4, rows.Columns()))
}

// PCA returns each row's first principal components as a row-major matrix, scaled so
// that the first has about unit variance. Only the first found of them have any
// variance, and the others are 0. The directions come from an even sample of a large table.
func PCA(ctx context.Context, rows Rows, count int, seed uint64, threads int) (components []float32, found int, err error) {
	const rounds, sampleValues = 16, 1 << 21
	n, d := rows.Rows(), rows.Columns()
	_, first := rows.Entries(0)
	p := projector{rows: rows, mean: make([]float64, d), width: min(count+4, d)}
	sample := make([]int, min(n, max(2000, 4*p.width, sampleValues/max(len(first), 32))))
	sums := make([]float64, d)
	for i := range sample {
		sample[i] = int(int64(i) * int64(n) / int64(len(sample)))
		p.each(sample[i], func(column int, v float64) { sums[column] += v })
	}
	floats.ScaleTo(p.mean, 1/float64(len(sample)), sums)

	r := rand.New(rand.NewPCG(seed, 0))
	directions := linalg.Build(d, p.width, func(_, _ int) float64 { return r.NormFloat64() })
	var variances []float64
	for round := range rounds {
		if err := ctx.Err(); err != nil {
			return nil, 0, err
		}
		image := p.covarianceTimes(directions, sample)
		values, rotation, ok := Ritz(p.width, linalg.Inner(directions, directions).Data, linalg.Inner(directions, image).Data, 1e-7)
		if !ok {
			return make([]float32, n*count), 0, nil
		}
		variances = values
		if round == rounds-1 {
			image = directions
		}
		directions = linalg.Mul(image, rotation)
		for at := 0; round < rounds-1 && at < len(directions.Data); at++ {
			directions.Data[at] /= max(variances[at%p.width], 1e-14*variances[0], 1e-300)
		}
	}
	for found < min(count, p.width) && variances[found] > 1e-12*variances[0] {
		found++
	}

	components, shift := make([]float32, n*count), p.shift(directions)
	eachBlock(threads, n, func(start, end int) {
		scores := make([]float64, p.width)
		for i := start; i < end && ctx.Err() == nil; i++ {
			for j, score := range p.project(scores, i, directions, shift)[:found] {
				components[i*count+j] = float32(max(-1e30, min(score/math.Sqrt(variances[0]), 1e30)))
			}
		}
	})
	fixSigns(components, count)
	return components, found, ctx.Err()
}

// projector multiplies by the centred table. A dense row is centred as it is read,
// and a sparse one by a shift of its product.
type projector struct {
	rows  Rows
	mean  []float64
	width int
}

// each visits a row's stored values, less the mean if the row is dense.
func (p projector) each(i int, visit func(column int, v float64)) {
	indices, values := p.rows.Entries(i)
	for at, v := range values {
		if indices != nil {
			visit(int(indices[at]), float64(v))
		} else {
			visit(at, float64(v)-p.mean[at])
		}
	}
}

func (p projector) shift(directions linalg.Matrix) []float64 {
	shift := make([]float64, p.width)
	for column := 0; column < len(p.mean) && p.rows.IsSparse(); column++ {
		floats.AddScaled(shift, -p.mean[column], directions.Row(column))
	}
	return shift
}

func (p projector) project(scores []float64, i int, directions linalg.Matrix, shift []float64) []float64 {
	copy(scores, shift)
	data := directions.Data
	p.each(i, func(column int, v float64) {
		for j, direction := range data[column*p.width:][:len(scores)] {
			scores[j] += v * direction
		}
	})
	return scores
}

// covarianceTimes multiplies by the sample's covariance. The scores add up to 0, so a sparse row needs no centring here.
func (p projector) covarianceTimes(directions linalg.Matrix, sample []int) linalg.Matrix {
	image := make([]float64, len(p.mean)*p.width)
	scores := make([]float64, p.width)
	shift := p.shift(directions)
	for _, i := range sample {
		floats.Scale(1/float64(len(sample)), p.project(scores, i, directions, shift))
		p.each(i, func(column int, v float64) {
			sums := image[column*p.width:][:len(scores)]
			for j, score := range scores {
				sums[j] += v * score
			}
		})
	}
	return linalg.Matrix{Rows: len(p.mean), Cols: p.width, Data: image}
}
