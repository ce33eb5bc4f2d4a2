package sparse

import (
	"cmp"
	"fmt"
	"math"

	"github.com/kiln/kiln/tensor"
)

// Join is which sites [Align] keeps.
type Join uint8

// The joins. Each keeps the first tensor's order.
const (
	Outer Join = iota // those of either: the first's, and then the second's new ones
	Inner             // those of both
	Left              // the first's
)

// Align returns x and y on the same sites, which share their maps, with 0 where one has no row.
// Any arithmetic can follow, as [Tensor.Add], [Tensor.Mul] and [Cat]. They must have the same tensor stride. The
// results are on x's handle, with the greater batch count, and x's way back for [Tensor.ConvTranspose3d].
func Align(x, y *Tensor, how Join) (a, b *Tensor) {
	err := x.mustShareStride("Align", y)
	if how > Left {
		err = named("Align", fmt.Errorf("got the join %d, want Outer, Inner or Left: %w", how, tensor.ErrArgument))
	}
	if err != nil {
		return &Tensor{err: err}, &Tensor{err: err}
	}
	s := x.session.Scope()
	defer s.Close()
	if how == Left || x.level.sites == y.level.sites {
		a = x.In(x.session)
	} else {
		join := Union
		if how == Inner {
			join = Intersection
		}
		coords := join(s, x.Coords(), y.Coords())
		a = x.onSites(coords, rowsOrZeros(s, x.features, Lookup(s, x.Coords(), coords)), x.level.finer)
	}
	a = a.withBatchesOf(y)
	return a, a.WithFeatures(rowsOrZeros(s, y.features, Lookup(s, y.Coords(), a.Coords())))
}

// Sub is [Tensor.Add] for the difference.
func (x *Tensor) Sub(y *Tensor) *Tensor { return x.combine("Sub", y, (*tensor.Session).Sub) }

// Mul is [Tensor.Add] for the product.
func (x *Tensor) Mul(y *Tensor) *Tensor { return x.combine("Mul", y, (*tensor.Session).Mul) }

// Maximum is [Tensor.Add] for the greater of each two features.
func (x *Tensor) Maximum(y *Tensor) *Tensor {
	return x.combine("Maximum", y, (*tensor.Session).Maximum)
}

// Minimum is [Tensor.Add] for the lesser of each two features.
func (x *Tensor) Minimum(y *Tensor) *Tensor {
	return x.combine("Minimum", y, (*tensor.Session).Minimum)
}

func (x *Tensor) combine(function string, y *Tensor, f func(s *tensor.Session, a, b *tensor.Tensor) *tensor.Tensor) *Tensor {
	if err := cmp.Or(x.mustAlign(function, y), x.mustHaveChannels(function, y)); err != nil {
		return &Tensor{err: err}
	}
	return x.result(x.session, x.level, f(x.session, x.features, y.features)).withBatchesOf(y)
}

// Crop is [Tensor.Prune] to the sites from low to high on each axis, both included.
func (x *Tensor) Crop(low, high Triple) *Tensor {
	if err := cmp.Or(x.Err(), named("Crop", cmp.Or(low.within("low", math.MinInt32, math.MaxInt32), high.within("high", math.MinInt32, math.MaxInt32)))); err != nil {
		return &Tensor{err: err}
	}
	s := x.session.Scope()
	defer s.Close()
	inside := s.Ones([]int{x.Len()}, tensor.Bool)
	for axis := range 3 {
		c := column(s, x.Coords(), axis+1)
		inside = s.And(inside, s.And(s.GreaterEqual(c, integer(s, low[axis])), s.GreaterEqual(integer(s, high[axis]), c)))
	}
	return x.Prune(inside)
}
