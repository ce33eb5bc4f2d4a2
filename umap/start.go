package umap

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/kiln/kiln/internal/columns"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap/internal/spectral"
)

// The streams of random numbers that a seed gives.
const (
	scatterStream = iota
	noiseStream
	batchStream
	componentStreams
)

func (c *config) random(stream int) *rand.Rand { return rand.New(rand.NewPCG(c.Seed, uint64(stream))) }

// startPositions returns the positions that the layout starts from, each axis from 0 to 10.
func (f *fit) startPositions(ctx context.Context) (*tensor.Tensor, error) {
	if f.resumes {
		return tensor.FromSlice(f.session, gather(f.start, f.Components, f.copies.rows), f.rows.Rows(), f.Components), nil
	}
	if err := f.centreRows(); err != nil {
		return nil, err
	}
	s := f.session.Scope()
	defer s.Close()
	y, err := f.unscaledStart(ctx, s)
	if err != nil {
		return nil, err
	}
	if f.ownLabels != nil && f.start == nil {
		y = f.gatherClasses(s, y)
	}
	tiny := s.Full(nil, tensor.Float32, 0x1p-126)
	y = s.Div(y, s.Maximum(s.Max(s.Abs(y)), tiny))
	y = s.Add(y, s.Scale(s.Normal(y.Shape(), tensor.Float32, f.random(noiseStream).Uint64()), 1e-5))
	y = s.Sub(y, s.Min(y, 0))
	y = s.Div(y, s.Maximum(s.Max(y, 0), tiny))
	side := 10.0
	if g, curved := geometries[f.Output]; curved {
		side = g.high - g.low
		y = s.AddScalar(y, g.low/side)
	}
	start := f.session.Scale(y, side)
	return start, start.Err()
}

func (f *fit) unscaledStart(ctx context.Context, s *tensor.Session) (_ *tensor.Tensor, err error) {
	var positions []float32
	switch isSpectral := f.Init == Spectral && f.rows.Rows() > f.Components+1; {
	case f.start != nil:
		positions = gather(f.start, f.Components, f.copies.rows)
	case isSpectral && f.onDevice != nil:
		vectors, err := eigenvectorsOnDevice(ctx, s, *f.onDevice, f.Components, f.Seed)
		if vectors != nil || err != nil {
			return vectors, err
		}
		f.warn(notConverged)
	case isSpectral:
		positions, err = f.spectralStart(ctx)
		if positions == nil && err == nil {
			f.warn(notConverged)
		}
	case f.Init == Random:
		positions = make([]float32, f.rows.Rows()*f.Components)
		scatter(f.random(scatterStream), positions, f.Components, 0)
	}
	if positions == nil && err == nil {
		positions, err = f.principal(ctx, f.rows)
	}
	return tensor.FromSlice(s, positions, f.rows.Rows(), f.Components), err
}

const notConverged = "the eigensolver did not converge, as on a graph that is nearly disconnected, so the layout starts from PCA"

// centreRows takes a large offset out of float64 rows, since the starts read them as float32.
func (f *fit) centreRows() (err error) {
	m := f.model
	offset := max(slices.Max(m.means), -slices.Min(m.means))
	if f.rows.IsFloat64() && !f.rows.IsSparse() && !f.Standardize && offset > 64*slices.Max(m.deviations) {
		f.rows, err = scaled(f.host, columns.Centring(m.means), f.rows, false)
	}
	return err
}

// scatter makes the axes from the first on uniform between -1 and 1.
func scatter(r *rand.Rand, positions []float32, axes, first int) {
	for at := range positions {
		if at%axes >= first {
			positions[at] = 2*r.Float32() - 1
		}
	}
}

// scaleTo gives values a largest magnitude, unless they are all 0.
func scaleTo(values []float32, magnitude float32) {
	largest := max(slices.Max(values), -slices.Min(values))
	for i := 0; i < len(values) && largest > 0; i++ {
		values[i] = values[i] / largest * magnitude
	}
}

// principal returns the principal components of some rows between -1 and 1, with random axes for those that they lack.
func (f *fit) principal(ctx context.Context, rows *knn.Matrix) (positions []float32, err error) {
	positions, found := make([]float32, rows.Rows()*f.Components), 0
	if f.Metric != knn.Precomputed {
		defer f.host.Reserve(spectral.PCABytes(rows, f.Components))()
		positions, found, err = spectral.PCA(ctx, rows, f.Components, f.Seed, f.host.Threads())
		if err != nil {
			return nil, err
		}
	}
	scaleTo(positions, 1)
	scatter(f.random(scatterStream), positions, f.Components, found)
	return positions, nil
}

// spectralStart lays each component out by its eigenvectors, around a centre of its own.
// It returns nil if the solver fails.
func (f *fit) spectralStart(ctx context.Context) ([]float32, error) {
	axes, threads := f.Components, f.host.Threads()
	centres, radii, err := f.centres(ctx)
	if err != nil {
		return nil, err
	}
	places, positions := make([]int32, f.rows.Rows()), make([]float32, f.rows.Rows()*axes)
	defer f.host.Reserve(spectral.EigenvectorsBytes(spectral.Graph(*f.graph), axes))()
	var failed atomic.Bool
	failures := make([]error, len(f.components))
	solve := func(component int) {
		rows := f.components[component]
		own := make([]float32, len(rows)*axes)
		if len(f.components) > 1 && len(rows) < max(2*axes, axes+2) {
			scatter(f.random(componentStreams+component), own, axes, 0)
		} else {
			for place, i := range rows {
				places[i] = int32(place)
			}
			own, failures[component] = f.eigenvectors(ctx, f.graph.part(threads, rows, places))
		}
		if own == nil {
			failed.Store(true)
			return
		}
		scaleTo(own, radii[component])
		for at, v := range own {
			positions[int(rows[at/axes])*axes+at%axes] = centres[component*axes+at%axes] + v
		}
	}
	f.host.ParallelFor(len(f.components), 1, func(_, component, _ int) { // a large one takes the threads that the others leave
		if !failed.Load() {
			solve(component)
		}
	})
	if failed.Load() {
		positions = nil
	}
	return positions, cmp.Or(ctx.Err(), cmp.Or(failures...))
}

// eigenvectors returns those of a connected graph, or nil. A small one would only keep a GPU waiting.
func (f *fit) eigenvectors(ctx context.Context, g Graph) ([]float32, error) {
	const fewestOnDevice = 16384
	if f.session.Backend() == tensor.CPU || g.rows() < fewestOnDevice {
		return spectral.Eigenvectors(ctx, spectral.Graph(g), f.Components, f.Seed, f.host.Threads(), cpu.Tier(f.host.InstructionSet())), nil
	}
	s := f.session.Scope()
	defer s.Close()
	vectors, err := eigenvectorsOnDevice(ctx, s, g.on(s), f.Components, f.Seed)
	if vectors == nil {
		return nil, err
	}
	return vectors.Float32s()
}

// centres returns where each component lies, and half the way from there to the nearest other.
func (f *fit) centres(ctx context.Context) (centres, radii []float32, err error) {
	count, axes := len(f.components), f.Components
	centres = make([]float32, count*axes)
	switch half := (count + 1) / 2; {
	case count == 1:
		return centres, []float32{1}, nil
	case count <= 2*axes:
		for i := range count {
			centres[i*axes+i%half] = float32(1 - 2*(i/half))
		}
	default:
		centroids, err := f.centroids()
		if err == nil {
			centres, err = f.principal(ctx, centroids)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	places, err := knn.Dense(centres, axes)
	if err != nil {
		return nil, nil, err
	}
	nearest, err := knn.Graph(ctx, places, 1, knn.WithSession(f.session), knn.WithSeed(f.Seed))
	if err != nil {
		return nil, nil, fmt.Errorf("the components' centres: %w", err)
	}
	for _, gap := range nearest.Distances {
		radii = append(radii, cmp.Or(gap/2, 1/float32(count)))
	}
	return centres, radii, nil
}

// addRows adds some rows to sums, each column in their order.
func (f *fit) addRows(sums []float64, rows []int32) {
	const fewestValues = 1 << 16 // of a task
	grain := max(64, fewestValues/len(rows), len(sums)/f.host.Threads())
	if f.rows.IsSparse() {
		grain = len(sums)
	}
	f.host.ParallelFor(len(sums), grain, func(_, start, end int) {
		for _, i := range rows {
			indices, values := f.rows.Entries(int(i))
			for at, j := range indices {
				sums[j] += float64(values[at])
			}
			if indices == nil {
				own := sums[start:end]
				for j, v := range values[start:][:len(own)] {
					own[j] += float64(v)
				}
			}
		}
	})
}

// centroids returns the mean of each component's rows.
func (f *fit) centroids() (*knn.Matrix, error) {
	offsets, columns, means := []int{0}, []int32{}, []float32{}
	sums := make([]float64, f.rows.Columns())
	for _, rows := range f.components {
		f.addRows(sums, rows)
		for j, sum := range sums {
			if sum != 0 {
				columns, means = append(columns, int32(j)), append(means, float32(max(-math.MaxFloat32, min(sum/float64(len(rows)), math.MaxFloat32))))
			}
		}
		offsets = append(offsets, len(means))
		clear(sums)
	}
	return knn.CSR(offsets, columns, means, len(sums))
}
