package sparse

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// Points is a cloud to voxelise.
type Points struct {
	XYZ      []float64 // three for each point
	Features []float32 // Channels for each point
	Channels int       // with 0, each site gets one channel that holds 1
	Reduce   Reduction
}

// Reduction is how rows of features are combined: those of a voxel's points, of
// a repeated site, or of a pool.
type Reduction uint8

// The reductions. Max lets NaN win, and pools do not take First.
const (
	Mean Reduction = iota
	Sum
	Max
	First
)

// Voxelize returns a tensor with one site, in batch 0, for each distinct
// floor(point / size), computed in float64. Rows follow the first appearance of
// each site, and rows[i] is that of point i, or -1 if it is not finite.
//
// It runs on the host, whatever the back end, and sums in float64. A size that is
// not positive and finite, or that takes a coordinate beyond int32, is an error.
func Voxelize(s *tensor.Session, points Points, size float64) (x *Tensor, rows []int32, err error) {
	if err := s.Err(); err != nil {
		return nil, nil, err
	}
	if err := points.check(size); err != nil {
		return nil, nil, named("Voxelize", err)
	}
	sites, rows, err := voxelsOf(points.XYZ, size)
	if err != nil {
		return nil, nil, named("Voxelize", err)
	}
	coords := tensor.FromSlice(s, mem.Cast[int32](sites), len(sites), 4)
	defer coords.Close()
	var features *tensor.Tensor
	if points.Channels == 0 {
		features = s.Ones([]int{len(sites), 1}, tensor.Float32)
	} else {
		features = tensor.FromSlice(s, points.reduce(rows, len(sites)), len(sites), points.Channels)
	}
	defer features.Close()
	if x = New(s, coords, features, WithBatches(1)); x.Err() != nil {
		return nil, nil, x.Err()
	}
	return x, rows, nil
}

func (p Points) check(size float64) error {
	n := len(p.XYZ) / 3
	switch {
	case !(size > 0) || math.IsInf(size, 0):
		return fmt.Errorf("voxel size: got %v, want a positive, finite number: %w", size, tensor.ErrArgument)
	case len(p.XYZ)%3 != 0 || n > math.MaxInt32:
		return fmt.Errorf("XYZ: got %d values, want three for each of at most %d points: %w", len(p.XYZ), math.MaxInt32, tensor.ErrShape)
	case p.Channels < 0 || p.Channels > math.MaxInt32 || int64(len(p.Features)) != int64(n)*int64(p.Channels):
		return fmt.Errorf("features: got %d values, want %d channels for each of %d points: %w", len(p.Features), p.Channels, n, tensor.ErrShape)
	case p.Reduce > First:
		return fmt.Errorf("got the reduction %d, want Mean, Sum, Max or First: %w", p.Reduce, tensor.ErrArgument)
	}
	return nil
}

// voxelsOf finds each point's site in a hash table of rows, with linear probing.
func voxelsOf(xyz []float64, size float64) (sites []site, rows []int32, err error) {
	rows = make([]int32, len(xyz)/3)
	shift := 63 - bits.Len(uint(len(rows)))
	slots := make([]int32, 1<<(64-shift)) // a row plus one, or 0
	// Random factors keep any input from being slow, and do not affect the result.
	fx, fy, fz := rand.Uint64(), rand.Uint64(), rand.Uint64()
	for i := range rows {
		p := xyz[3*i : 3*i+3 : 3*i+3]
		if rows[i] = -1; !finite(p[0]) || !finite(p[1]) || !finite(p[2]) {
			continue
		}
		x, y, z := math.Floor(p[0]/size), math.Floor(p[1]/size), math.Floor(p[2]/size)
		if min(x, y, z) < math.MinInt32 || max(x, y, z) > math.MaxInt32 {
			return nil, nil, fmt.Errorf("voxel size: %v puts point %d, %v, at a coordinate that overflows int32: %w", size, i, p, tensor.ErrArgument)
		}
		s := site{0, int32(x), int32(y), int32(z)}
		hash := uint64(s[1])*fx + uint64(s[2])*fy + uint64(s[3])*fz
		slot := int((hash ^ hash>>32) * 0x9e3779b97f4a7c15 >> shift)
		for slots[slot] != 0 && sites[slots[slot]-1] != s {
			slot = (slot + 1) & (len(slots) - 1)
		}
		if slots[slot] == 0 {
			sites = append(sites, s)
			slots[slot] = int32(len(sites))
		}
		rows[i] = slots[slot] - 1
	}
	return sites, rows, nil
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func (p Points) reduce(rows []int32, voxels int) []float32 {
	totals, counts := make([]float64, voxels*p.Channels), make([]int32, voxels)
	for i, row := range rows {
		if row < 0 {
			continue
		}
		total := totals[int(row)*p.Channels:][:p.Channels]
		for c, v := range p.Features[i*p.Channels:][:p.Channels] {
			switch {
			case counts[row] == 0:
				total[c] = float64(v)
			case p.Reduce == Max:
				total[c] = max(total[c], float64(v))
			case p.Reduce != First:
				total[c] += float64(v)
			}
		}
		counts[row]++
	}
	features := make([]float32, len(totals))
	for i, total := range totals {
		if p.Reduce == Mean {
			total /= float64(counts[i/p.Channels])
		}
		features[i] = float32(total)
	}
	return features
}
