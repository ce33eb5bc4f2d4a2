package sparse

import (
	"cmp"

	"github.com/kiln/kiln/tensor"
)

// PoolOptions is a local pool's geometry and output sites.
type PoolOptions struct {
	// Window is as for a convolution, except that a zero Stride means Size.
	Window
	// Target and Map are as in [ConvOptions].
	Target *Tensor
	Map    *KernelMap
}

// Pool3d returns the [Sum], [Mean] or [Max] of each window's inputs, for each
// channel, on the sites that [Tensor.Conv3d] would give. Features are floats.
//
// Absent inputs take no part: a mean divides by the number present, and an empty
// window gives 0. NaN wins a maximum, and of equal inputs the lowest tap does,
// which then gets the whole gradient.
func (x *Tensor) Pool3d(how Reduction, o PoolOptions) *Tensor { return x.pool("Pool3d", how, o, false) }

// PoolTranspose3d is [Tensor.Pool3d] over the pairs of [Tensor.ConvTranspose3d], and onto its sites: each gets the
// [Sum], [Mean] or [Max] of the inputs whose windows hold it. Where windows tile, that copies an input to its finer sites.
func (x *Tensor) PoolTranspose3d(how Reduction, o PoolOptions) *Tensor {
	return x.pool("PoolTranspose3d", how, o, true)
}

func (x *Tensor) pool(function string, how Reduction, o PoolOptions, transposed bool) *Tensor {
	if err := cmp.Or(x.Err(), o.Target.errIfAny()); err != nil {
		return &Tensor{err: err}
	}
	o.Stride = cmp.Or(o.Stride, o.Size)
	g, err := o.geometry(transposed)
	if err = cmp.Or(checkPool(x.features, how), err); err != nil {
		return &Tensor{err: named(function, err)}
	}
	out, err := x.outputLevel(function, g, o.Window, o.Target)
	if err != nil {
		return &Tensor{err: err}
	}
	windows, err := x.mapOnto(function, out, g, o.Map).windows(x.session)
	if err != nil {
		return &Tensor{err: err}
	}
	return x.result(x.session, out, denseScoped(x.session, func(s *tensor.Session) *tensor.Tensor {
		return reduce(s, x.features, how, windows)
	})).withBatchesOf(o.Target)
}

// GlobalPool returns the [Sum], [Mean] or [Max] of each batch's rows, for each
// channel: row b is at the site (b, 0, 0, 0), and is 0 for an empty batch.
// Features are floats, and the tensor stride stays. NaN wins a maximum, and of
// equal inputs the lowest row does, which then gets the whole gradient.
func (x *Tensor) GlobalPool(how Reduction) *Tensor {
	if err := x.Err(); err != nil {
		return &Tensor{err: err}
	}
	if err := checkPool(x.features, how); err != nil {
		return &Tensor{err: named("GlobalPool", err)}
	}
	s := x.session.Scope()
	defer s.Close()
	origins := s.Zeros([]int{x.batches, 3}, tensor.Int32)
	if err := origins.Err(); err != nil {
		return &Tensor{err: err}
	}
	stages, err := x.batchGroups(s)
	if err != nil {
		return &Tensor{err: err}
	}
	coords := s.Concat(1, s.Reshape(countUp(s, x.batches), x.batches, 1), origins)
	return x.onSites(coords, reduce(s, x.features, how, stages...), nil)
}
