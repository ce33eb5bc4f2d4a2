package tensor

import (
	"slices"

	"github.com/kiln/kiln/internal/formula/activation"
)

// A GPU convolves by products of the weights and the unfolded patches. Whatever follows
// a product is computed in the sums' own precision.

func (v convolution) compose(s *Session, attrs Attrs, in []*Tensor) ([]*Tensor, error) {
	p, err := v.sizes(attrs, in[convX].shape(), in[convWeight].shape())
	dtype, kind := in[convX].DType(), activation.Of(attrs)
	if v.transposed || in[convBias] != nil || in[convResidual] != nil || kind != activation.None {
		dtype = accumulatorOf(dtype)
	}
	x, terms := s.as(in[convX], dtype), p.ins*p.taps()
	weight := s.Reshape(s.as(in[convWeight], dtype), p.groups, p.outs, terms)
	var y *Tensor
	if v.transposed {
		patches := s.MatMulWith(weight, s.Reshape(x, p.batch, p.groups, p.outs, p.windows()), MatMulOptions{TransposeA: true})
		y = s.foldPatches(p.patches, s.Reshape(patches, p.batch, p.groups*p.ins, p.taps(), p.windows()))
	} else {
		multiply := func(s *Session, patches *Tensor) *Tensor {
			return s.MatMul(weight, s.Reshape(patches, patches.Dim(0), p.groups, terms, p.windows()))
		}
		if p.arePixels() {
			y = multiply(s, x)
		} else {
			y = overPatches(s, x, p.attrs(), p.patches, multiply)
		}
		y = s.Reshape(y, v.output(&p)...)
	}
	if bias := in[convBias]; bias != nil {
		y = s.Add(y, s.Reshape(s.as(bias, dtype), []int{bias.Len(), 1, 1, 1}[:1+p.rank]...))
	}
	if in[convResidual] != nil {
		y = s.Add(y, s.as(in[convResidual], dtype))
	}
	return []*Tensor{s.as(s.activate(y, kind), in[convX].DType())}, err
}

func composeWeightGradient(s *Session, attrs Attrs, in []*Tensor) ([]*Tensor, error) {
	p, err := weightGradientSizes(attrs, in[0].shape(), in[1].shape())
	wide := accumulatorOf(in[0].DType())
	patches := s.Reshape(s.Apply(unfoldOp, p.attrs(), s.as(in[0], wide)), p.batch, p.groups, p.ins*p.taps(), p.windows())
	grad := s.Reshape(s.as(in[1], wide), p.batch, p.groups, p.outs, p.windows())
	dw := s.Sum(s.MatMulWith(grad, patches, MatMulOptions{TransposeB: true}), 0)
	return []*Tensor{s.Reshape(s.as(dw, in[0].DType()), p.size(p.groups*p.outs, p.ins)...)}, err
}

// arePixels reports whether unfolding would only copy the images.
func (p *patches) arePixels() bool {
	return !slices.ContainsFunc(p.axes[:], func(s sliding) bool { return s.size != 1 || s.stride != 1 || s.padding != 0 || s.windows != s.length })
}

// patchElements returns about how many elements of patches are made at a time.
// CUDA's devices need more to be busy, and have no small limit on a buffer.
func patchElements(s *Session) int {
	if s.Backend() == CUDA {
		return 1 << 26
	}
	return 1 << 22
}

// overPatches applies f to the patches of a few samples at a time, since they
// are many times the size of the images.
func overPatches(s *Session, x *Tensor, attrs Attrs, p patches, f func(s *Session, patches *Tensor) *Tensor) *Tensor {
	step := max(1, patchElements(s)/max(1, x.Dim(1))/p.taps()/p.windows())
	if step >= x.Dim(0) {
		return f(s, s.Apply(unfoldOp, attrs, x))
	}
	var parts []*Tensor
	for start := 0; start < x.Dim(0); start += step {
		scope := s.Scope()
		parts = append(parts, s.Keep(f(scope, scope.Apply(unfoldOp, attrs, scope.Slice(x, 0, start, min(start+step, x.Dim(0)))))))
		scope.scope.close()
	}
	return s.Concat(0, parts...)
}
