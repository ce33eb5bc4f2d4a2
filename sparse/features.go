package sparse

import (
	"cmp"
	"fmt"

	"github.com/kiln/kiln/tensor"
)

// Linear returns features·weightᵀ + bias, with x's sites and maps. weight is
// [out, in], and bias is [out] or nil.
func (x *Tensor) Linear(weight, bias *tensor.Tensor) *Tensor {
	if err := cmp.Or(x.Err(), weight.Err()); err != nil {
		return &Tensor{err: err}
	}
	if weight.Rank() != 2 || weight.Dim(1) != x.Channels() {
		return &Tensor{err: named("Linear", fmt.Errorf("weight: got shape %v, want [out %d] to match the channels: %w", weight.Shape(), x.Channels(), tensor.ErrShape))}
	}
	return x.result(x.session, x.level, x.session.MatMulWith(x.features, weight, tensor.MatMulOptions{TransposeB: true, Bias: bias}))
}

// ReLU returns max(0, features), with x's sites and maps. Its slope at 0 is 0.
func (x *Tensor) ReLU() *Tensor { return x.elementwise((*tensor.Session).ReLU) }

// Sigmoid returns 1 / (1 + exp(−features)), with x's sites and maps.
func (x *Tensor) Sigmoid() *Tensor { return x.elementwise((*tensor.Session).Sigmoid) }

func (x *Tensor) elementwise(f func(*tensor.Session, *tensor.Tensor) *tensor.Tensor) *Tensor {
	if err := x.Err(); err != nil {
		return &Tensor{err: err}
	}
	return x.result(x.session, x.level, f(x.session, x.features))
}

// Add returns the sum of the features, with x's sites and maps and the greater
// batch count. y must have the same sites, row order, tensor stride and channels.
func (x *Tensor) Add(y *Tensor) *Tensor { return x.combine("Add", y, (*tensor.Session).Add) }

// AddUnion returns the sum of the features on the [Union] of the sites, with 0
// where a tensor has no row. y must have the same tensor stride and channels.
// The result has the greater batch count, and x's way back for [Tensor.ConvTranspose3d].
func (x *Tensor) AddUnion(y *Tensor) *Tensor {
	if err := cmp.Or(x.mustShareStride("AddUnion", y), x.mustHaveChannels("AddUnion", y)); err != nil {
		return &Tensor{err: err}
	}
	if x.level.sites == y.level.sites {
		return x.Add(y)
	}
	s := x.session.Scope()
	defer s.Close()
	rows := Lookup(s, y.Coords(), x.Coords())
	fresh := trueRows(s, s.Less(Lookup(s, x.Coords(), y.Coords()), integer(s, 0)))
	features := s.Concat(0, s.Add(x.features, rowsOrZeros(s, y.features, rows)), s.Gather(y.features, fresh, 0))
	return x.onSites(s.Concat(0, x.Coords(), s.Gather(y.Coords(), fresh, 0)), features, x.level.finer).withBatchesOf(y)
}

// Cat returns the channels of one or more tensors side by side, with the first's
// sites and maps and the greatest batch count. They must have the same sites,
// row order and tensor stride.
func Cat(xs ...*Tensor) *Tensor {
	if len(xs) == 0 {
		return &Tensor{err: named("Cat", fmt.Errorf("got no tensor: %w", tensor.ErrArgument))}
	}
	x, features := xs[0], make([]*tensor.Tensor, len(xs))
	for i, y := range xs {
		if err := x.mustAlign("Cat", y); err != nil {
			return &Tensor{err: err}
		}
		features[i] = y.features
	}
	return x.result(x.session, x.level, x.session.Concat(1, features...)).withBatchesOf(xs...)
}

// mustAlign reports an error unless y has x's sites, row order and tensor stride.
func (x *Tensor) mustAlign(function string, y *Tensor) error {
	if err := x.mustShareStride(function, y); err != nil {
		return err
	}
	same, err := sameSites(x.session, x.Coords(), y.Coords())
	if err == nil && !same {
		err = named(function, fmt.Errorf("got %d and %d sites that differ, want the same sites in the same order: %w", x.Len(), y.Len(), tensor.ErrArgument))
	}
	return err
}

func (x *Tensor) mustShareStride(function string, y *Tensor) error {
	if err := cmp.Or(x.Err(), y.Err()); err != nil || x.Stride() == y.Stride() {
		return err
	}
	return named(function, fmt.Errorf("got the tensor strides %v and %v, want equal ones: %w", x.Stride(), y.Stride(), tensor.ErrArgument))
}

func (x *Tensor) mustHaveChannels(function string, y *Tensor) error {
	if x.Channels() == y.Channels() {
		return nil
	}
	return named(function, fmt.Errorf("got %d and %d channels, want equal counts: %w", x.Channels(), y.Channels(), tensor.ErrShape))
}
