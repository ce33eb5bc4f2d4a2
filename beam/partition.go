package kilnbeam

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/philox"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

const (
	maxOverlap   = 16 // the most cells that a row is in
	kMeansRounds = 10
)

// partition is overlapping cells. A row is in that of its nearest centroid, and
// in those whose centroids are at most Slack times as far.
type partition struct {
	Centroids []float32
	Columns   int
	Metric    string
	Slack     float32
	Parts     []int // into which each cell is split at random; more than 1 only where rows crowd, as duplicates do
}

func (p *partition) cells() int { return len(p.Centroids) / p.Columns }

// ranking is the nearest cells of some rows, each with its distance as a multiple of the row's nearest.
type ranking struct {
	K      int
	Cells  []int32
	Ratios []float32
}

func (p *partition) rank(ctx context.Context, s *tensor.Session, rows *knn.Matrix, k int) (ranking, error) {
	metric, _ := parseMetric(p.Metric)
	if metric != knn.Cosine && metric != knn.Correlation { // the mean of some rows is central to them only by these three
		metric = knn.Euclidean
	}
	centroids, err := knn.Dense(p.Centroids, p.Columns)
	if err != nil {
		return ranking{}, err
	}
	found, err := knn.Search(ctx, centroids, rows, min(k, p.cells()), knn.WithMetric(metric), knn.WithSession(s))
	if err != nil {
		return ranking{}, err
	}
	for list := range slices.Chunk(found.Distances, found.K) {
		nearest := list[0]
		for i, d := range list {
			if list[i] = d / nearest; d == nearest {
				list[i] = 1
			}
		}
	}
	return ranking{found.K, found.Indices, found.Distances}, nil
}

// within returns the cells of a row.
func (r ranking) within(row int, slack float32) []int32 {
	n := 1
	for n < r.K && r.Ratios[row*r.K+n] <= slack {
		n++
	}
	return r.Cells[row*r.K:][:n]
}

// cellsOf returns the cells of each row. Most are in few, so only those that fill a short ranking get a long one.
func (p *partition) cellsOf(ctx context.Context, s *tensor.Session, rows *knn.Matrix) ([][]int32, error) {
	short, err := p.rank(ctx, s, rows, 3)
	if err != nil {
		return nil, err
	}
	cells := make([][]int32, rows.Rows())
	var full []int32
	for row := range cells {
		if cells[row] = short.within(row, p.Slack); len(cells[row]) == short.K {
			full = append(full, int32(row))
		}
	}
	long, err := p.rank(ctx, s, rows.Select(full), maxOverlap)
	if err != nil {
		return nil, err
	}
	for i, row := range full {
		cells[row] = long.within(i, p.Slack)
	}
	return cells, nil
}

// slackToMeet returns the least at which a row shares a cell with one of another ranking, or infinity.
func (r ranking) slackToMeet(row int, other ranking, otherRow int) float32 {
	least := infinity
	for at := row * r.K; at < (row+1)*r.K; at++ {
		if i := slices.Index(other.Cells[otherRow*other.K:][:other.K], r.Cells[at]); i >= 0 {
			least = min(least, max(r.Ratios[at], other.Ratios[otherRow*other.K+i]))
		}
	}
	return least
}

// train runs k-means from evenly spaced rows. A cell's search grows with the square of its rows, so early rounds seed
// more centroids in crowded cells. A late one drops those that few rows choose, whose cells would hold outliers alone.
func (p *partition) train(ctx context.Context, s *tensor.Session, rows *knn.Matrix, cells int) error {
	n, row := rows.Rows(), make([]float32, p.Columns)
	if n == 0 {
		p.Centroids = row
		return nil
	}
	cells = min(cells, n)
	for i := range cells {
		p.Centroids = append(p.Centroids, rows.Row(i*n/cells, row)...)
	}
	for round := range kMeansRounds {
		nearest, err := p.rank(ctx, s, rows, 1)
		if err != nil {
			return err
		}
		sums, counts, share := make([]float64, len(p.Centroids)), make([]int, p.cells()), n/cells
		var seeds []float32
		for i, cell := range nearest.Cells {
			if counts[cell]++; round > 0 && round < kMeansRounds-3 && counts[cell] > share && counts[cell]%share == 0 {
				seeds = append(seeds, rows.Row(i, row)...)
			}
			for c, v := range rows.Row(i, row) {
				sums[int(cell)*p.Columns+c] += float64(v)
			}
		}
		p.Centroids = p.Centroids[:0]
		for cell, count := range counts {
			if count == 0 || round == kMeansRounds-2 && count < share/8 {
				continue
			}
			for _, sum := range sums[cell*p.Columns:][:p.Columns] {
				p.Centroids = append(p.Centroids, float32(sum/float64(count)))
			}
		}
		p.Centroids = append(p.Centroids, seeds...)
	}
	return nil
}

// split sets Parts, so that by a sample none has over eight times the mean of so many cells, or 32 times their own rows.
func (p *partition) split(sample ranking, cells int) {
	loads, sum, rows := make([]int, p.cells()), 0, len(sample.Cells)/sample.K
	for row := range rows {
		for _, cell := range sample.within(row, p.Slack) {
			loads[cell]++
			sum++
		}
	}
	for _, load := range loads {
		p.Parts = append(p.Parts, max(1, int(math.Ceil(float64(load)*float64(cells)/float64(min(8*sum, 32*rows)+1)))))
	}
}

// cellPart is the rows that are searched together.
type cellPart struct{ cell, part int32 }

func (c cellPart) group() string { return fmt.Sprint(c.cell, "/", c.part) }

func (p *partition) partOf(cell int32, number int64) cellPart {
	if p.Parts[cell] == 1 {
		return cellPart{cell, 0}
	}
	return cellPart{cell, int32(philox.At(uint64(number), uint64(cell))[0] % uint32(p.Parts[cell]))}
}
