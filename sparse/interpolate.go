package sparse

import (
	"cmp"
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// Devoxelize returns [points, channels]: the features at some points of one batch, interpolated
// trilinearly between the centres of the eight sites around each. xyz has three values for each point, and
// size is the side of a voxel of the finest grid, as given to [Voxelize].
//
// Absent sites take no part, and the weights of the others are scaled to a sum of 1. A point that has none, or
// that is not finite, gets zeros. The weights are computed on the host, and gradients reach the features.
func (x *Tensor) Devoxelize(xyz []float64, size float64, batch int) *tensor.Tensor {
	const function = "Devoxelize"
	if err := cmp.Or(x.Err(), named(function, Points{XYZ: xyz}.check(size))); err != nil {
		return tensor.Failed(err)
	}
	if batch < 0 || batch >= x.batches {
		return tensor.Failed(named(function, fmt.Errorf("batch: got %d, want 0 to %d: %w", batch, x.batches-1, tensor.ErrArgument)))
	}
	return x.interpolate(function, len(xyz)/3, func(i int) (int32, [3]float64) {
		return int32(batch), [3]float64{xyz[3*i] / size, xyz[3*i+1] / size, xyz[3*i+2] / size}
	})
}

// Upsample returns x's features at the centres of a target's sites, interpolated as by [Tensor.Devoxelize].
// The target may have any tensor stride. With nil it is the sites that x was strided from.
func (x *Tensor) Upsample(target *Tensor) *Tensor {
	const function = "Upsample"
	if err := cmp.Or(x.Err(), target.errIfAny()); err != nil {
		return &Tensor{err: err}
	}
	out := x.level.finer
	if target != nil {
		out = target.level
	}
	if out == nil {
		return &Tensor{err: named(function, fmt.Errorf("the tensor was not strided from other sites, so it needs a target: %w", tensor.ErrArgument))}
	}
	sites, err := out.read()
	if err != nil {
		return &Tensor{err: err}
	}
	features := x.interpolate(function, len(sites), func(i int) (int32, [3]float64) { return sites[i][0], out.centre(sites[i]) })
	return x.result(x.session, out, features).withBatchesOf(target)
}

// read returns a level's sites, on the host.
func (l *level) read() ([]site, error) {
	coords, err := l.sites.coords.Int32s()
	return mem.Cast[site](coords), err
}

// centre returns the middle of a site, in voxels of the finest grid.
func (l *level) centre(s site) (at [3]float64) {
	for axis, stride := range l.stride {
		at[axis] = (float64(s[axis+1]) + 0.5) * float64(stride)
	}
	return at
}

// interpolate takes each of n places as a batch, and a position in voxels of the finest grid.
func (x *Tensor) interpolate(function string, n int, place func(i int) (int32, [3]float64)) *tensor.Tensor {
	if err := wantFloats(x.features); err != nil {
		return tensor.Failed(named(function, err))
	}
	corners, weights := make([]site, 8*n), make([]float64, 8*n)
	for i := range n {
		batch, at := place(i)
		for corner := range 8 {
			corners[corner*n+i], weights[corner*n+i] = x.level.corner(batch, at, corner)
		}
	}
	return denseScoped(x.session, func(s *tensor.Session) *tensor.Tensor {
		rows := Lookup(s, x.Coords(), tensor.FromSlice(s, mem.Cast[int32](corners), 8*n, 4))
		found, err := rows.Int32s()
		if err != nil {
			return tensor.Failed(err)
		}
		normalise(weights, found, n)
		dtype := sumType(x.features.DType())
		features, sum := as(s, x.features, dtype), s.Zeros([]int{n, x.Channels()}, dtype)
		for corner := range 8 {
			step := s.Scope()
			share := hostFloats(step, weights[corner*n:][:n], dtype, n, 1)
			next := s.Keep(step.Add(sum, step.Mul(rowsOrZeros(step, features, tensor.FromSlice(step, found[corner*n:][:n], n)), share)))
			sum.Close()
			_ = step.Close() // next carries any error
			sum = next
		}
		return as(s, sum, x.features.DType())
	})
}

// corner returns one of the eight sites around a position, and its weight.
func (l *level) corner(batch int32, at [3]float64, corner int) (site, float64) {
	s, weight := site{batch}, 1.0
	for axis, stride := range l.stride {
		u := at[axis]/float64(stride) - 0.5
		c := math.Floor(u) + float64(corner>>axis&1)
		if !(c >= math.MinInt32 && c <= math.MaxInt32) {
			return site{}, 0
		}
		s[axis+1], weight = int32(c), weight*(1-math.Abs(u-c))
	}
	return s, weight
}

// normalise scales the weights of each place's corners that are present to a sum of 1. A corner of no weight becomes absent.
func normalise(weights []float64, rows []int32, places int) {
	for i := range places {
		var total float64
		for at := i; at < len(rows); at += places {
			if rows[at] < 0 || weights[at] == 0 {
				rows[at], weights[at] = -1, 0
			}
			total += weights[at]
		}
		for at := i; at < len(rows) && total > 0; at += places {
			weights[at] /= total
		}
	}
}

// hostFloats makes a tensor of float32 or float64, and rounds on the host, since some GPUs have no float64.
func hostFloats(s *tensor.Session, values []float64, dtype tensor.DType, shape ...int) *tensor.Tensor {
	if dtype == tensor.Float64 {
		return tensor.FromSlice(s, values, shape...)
	}
	rounded := make([]float32, len(values))
	for i, v := range values {
		rounded[i] = float32(v)
	}
	return tensor.FromSlice(s, rounded, shape...)
}
