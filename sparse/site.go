package sparse

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// site is one row of coordinates: batch, x, y, z.
type site [4]int32

func sitesOf(coords tensor.Array) []site { return mem.Cast[site](coords.Data) }

func (a site) compare(b site) int { return slices.Compare(a[:], b[:]) }

// coarser returns floor(a / stride).
func (a site) coarser(stride Triple) site {
	for axis, s := range stride {
		if v := a[axis+1]; v >= 0 {
			a[axis+1] = v / int32(s)
		} else {
			a[axis+1] = ^(^v / int32(s))
		}
	}
	return a
}

// wantCoords checks an input that is a list of sites.
func wantCoords(p *tensor.Plan, input int) (rows int, err error) {
	if err := p.Want(input, tensor.Int32, tensor.Dynamic, 4); err != nil {
		return 0, err
	}
	if rows = p.In[input].Shape[0]; rows > math.MaxInt32 {
		return 0, fmt.Errorf("got %d sites, want at most %d: %w", rows, math.MaxInt32, tensor.ErrShape)
	}
	return rows, nil
}

// siteGrain is the sites in one CPU task of a plain pass over them.
const siteGrain = 1 << 13

// box is the least and the greatest coordinate on each axis.
type box [2]site

var emptyBox = box{
	{math.MaxInt32, math.MaxInt32, math.MaxInt32, math.MaxInt32},
	{math.MinInt32, math.MinInt32, math.MinInt32, math.MinInt32},
}

func (b *box) add(s site) {
	for axis, v := range s {
		b[0][axis], b[1][axis] = min(b[0][axis], v), max(b[1][axis], v)
	}
}

// bits returns how many bits a coordinate takes, counted from the least.
func (b *box) bits(axis int) int { return bits.Len32(uint32(b[1][axis]) - uint32(b[0][axis])) }

// boxOf is for one site or more.
func boxOf(c *tensor.Call, sites []site) box {
	parts := mem.Cast[box](tensor.Scratch[int32](c, 8*ceilDiv(len(sites), siteGrain)))
	c.ParallelFor(len(sites), siteGrain, func(_, start, end int) {
		// Spelled out, the bounds stay in registers.
		b0, x0, y0, z0 := sites[start][0], sites[start][1], sites[start][2], sites[start][3]
		b1, x1, y1, z1 := b0, x0, y0, z0
		for i := range sites[start:end] {
			s := &sites[start+i]
			b0, x0, y0, z0 = min(b0, s[0]), min(x0, s[1]), min(y0, s[2]), min(z0, s[3])
			b1, x1, y1, z1 = max(b1, s[0]), max(x1, s[1]), max(y1, s[2]), max(z1, s[3])
		}
		parts[start/siteGrain] = box{{b0, x0, y0, z0}, {b1, x1, y1, z1}}
	})
	whole := emptyBox
	for _, part := range parts {
		whole.add(part[0])
		whole.add(part[1])
	}
	return whole
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// ascending returns the rows of sites in ascending order, ties by row, the slow way.
func ascending(sites []site, order []int32) {
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(sites[a].compare(sites[b]), cmp.Compare(a, b)) })
}
